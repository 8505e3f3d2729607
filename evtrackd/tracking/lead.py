"""A box being followed, and what has been learnt about the thing in it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evtrackd.events.frames import EventFrame
from evtrackd.events.support import support
from evtrackd.inference.backend import Answer
from evtrackd.tracking.follower import Follower, Look

LEAST_SUPPORT = 2.0  # a box with less shows nothing but noise, whatever the network says
RICH_SUPPORT = 0.1  # per pixel of a box that shows its object well
CUT_OFF_WEIGHT = 0.15  # what the sensor's edge cuts off looks unlike itself


class Lead(NamedTuple):
    follower: Follower
    memory: np.ndarray
    signature: np.ndarray  # of the last few windows in which something showed
    score: float = 0.0  # that the target showed in the last window
    trial: int = 0  # for a candidate in a search, the windows it has been followed

    def likeness(self, signature: np.ndarray) -> float:
        """The cosine between the two signatures; 1 while either is still unknown."""
        lengths = math.sqrt((self.signature @ self.signature) * (signature @ signature))
        return float(self.signature @ signature) / lengths if lengths else 1.0

    def stirs(self, frame: EventFrame, reach: float = 0.1) -> bool:
        """Whether there is more than noise in the box, widened by `reach` times its size."""
        place = self.follower.place
        return support(frame.sums, *place.xywh(margin=reach * max(place.w, place.h))) >= LEAST_SUPPORT

    def waited(self, frame: EventFrame) -> "Lead":
        return self._replace(follower=replace(self.follower, frame=frame, velocity=(0.0, 0.0)), score=0.0)

    def at_edge(self) -> bool:
        x, y, w, h = self.follower.place.xywh(margin=3)
        height, width = self.follower.frame.sums.shape
        return x < 0 or y < 0 or x + w > width or y + h > height

    def overlaps(self, other: "Lead", reach: float = 0.5) -> bool:
        """At a reach of 1 the two boxes just touch."""
        a, b = self.follower.place, other.follower.place
        return abs(a.cx - b.cx) < reach * (a.w + b.w) / 2 and abs(a.cy - b.cy) < reach * (a.h + b.h) / 2


class Finding(NamedTuple):
    lead: Lead
    look: Look
    answer: Answer

    def followed(self) -> tuple[Lead, np.ndarray]:
        """The lead one window on, and that window's signature, weighted by how much there was to see."""
        follower, answer = self.look.advance(self.answer.box), self.answer
        shown = support(follower.frame.sums, *follower.place.xywh(margin=2))
        weight = min(max(shown, 0) / (RICH_SUPPORT * follower.place.w * follower.place.h), 1.0)
        score = answer.seen * (shown >= LEAST_SUPPORT)
        lead = self.lead._replace(follower=follower, memory=answer.memory, score=score, trial=self.lead.trial + 1)
        weight *= CUT_OFF_WEIGHT if lead.at_edge() else 1
        signature = weight * answer.signature
        return lead._replace(signature=(1 - 0.2 * weight) * lead.signature + signature), signature
