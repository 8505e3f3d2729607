"""A target's life: tracking, coasting, lost, and found again. Each step makes a new Target from the last."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.events.support import support
from evtrackd.inference.backend import Answer
from evtrackd.tracking.follower import Follower, Look, Place
from evtrackd.tracking.search import busy_tiles

LEAST_SUPPORT = 2.0  # a box with less shows nothing but noise, whatever the network says
REST_AFTER_US = 200_000  # unseen for this long in a quiet spot, a target is at rest and the network is spared
DOUBT_US = 300_000  # doubted for this long, it is lost
TRIAL_WINDOWS = 4  # a candidate is followed for this many windows before it is believed
TRIAL_FLOOR = 0.4


class Update(NamedTuple):
    target: str
    t_us: int
    box: tuple[float, float, float, float]
    confidence: float
    state: str
    velocity: tuple[float, float] | None  # of the centre, in pixels a second
    last_seen_us: int

    def stopped(self, t_us: int) -> "Update":
        return self._replace(t_us=t_us, state="stopped", confidence=0.0, velocity=None)


class Lead(NamedTuple):
    """A box being followed, with the network's memory of it."""

    follower: Follower
    memory: np.ndarray
    trial: int | None = None  # for a candidate in a search, the windows it has been followed
    score: float = 0.0


class Finding(NamedTuple):
    lead: Lead
    look: Look
    answer: Answer

    def followed(self) -> Lead:
        follower = self.look.advance(self.answer.box)
        shows = support(follower.frame.sums, *follower.place.xywh(margin=2)) >= LEAST_SUPPORT
        trial = None if self.lead.trial is None else self.lead.trial + 1
        return Lead(follower, self.answer.memory, trial, self.answer.seen * shows)


@dataclass(frozen=True)
class Target:
    name: str
    kernel: np.ndarray
    template_support: float
    lead: Lead
    trusted: Lead  # the lead when it was last beyond doubt
    whole: Place  # the last trusted box that did not touch the sensor's edge: the size to search for
    frame: EventFrame
    last_seen_us: int
    state: str = "coasting"
    confidence: float = 0.0
    doubted_us: int = 0
    candidates: tuple[Lead, ...] = ()
    cursor: int = 0  # of the sweep over the frame

    def update(self) -> Update:
        follower = (self.trusted if self.state == "lost" else self.lead).follower
        velocity = None if self.state == "lost" else (follower.velocity[0] * 40, follower.velocity[1] * 40)
        box = follower.place.xywh()
        return Update(self.name, self.frame.t_us, box, self.confidence, self.state, velocity, self.last_seen_us)

    def rests(self, frame: EventFrame) -> bool:
        """Whether nothing stirs where a target has stopped."""
        if frame.t_us - self.last_seen_us < REST_AFTER_US or self.doubted_us:
            return False
        return not _stirs(frame, self.lead.follower.place)

    def rested(self, frame: EventFrame) -> "Target":
        lead = _waiting(self.lead, frame)
        return replace(self, lead=lead, trusted=lead, frame=frame, state="coasting", confidence=0.0)

    def followed(self, config: ModelConfig, finding: Finding) -> "Target":
        lead, frame = finding.followed(), finding.look.frame
        target = replace(self, lead=lead, frame=frame, confidence=lead.score, state="coasting")
        if lead.score >= config.thresholds.seen:
            return target._seen()
        if finding.answer.held >= config.thresholds.held:
            return replace(target, doubted_us=0)
        doubted_us = self.doubted_us + frame.t_us - self.frame.t_us
        return replace(target, doubted_us=doubted_us) if doubted_us < DOUBT_US else target.lost()

    def lost(self) -> "Target":
        # Its last trusted place is the first candidate: it may only have been hidden.
        return replace(self, state="lost", confidence=0.0, candidates=(), doubted_us=0)

    def leads_to_try(self, config: ModelConfig, frame: EventFrame, crops: int) -> tuple[list[Lead], int]:
        """For a lost target: at most `crops` leads, and where the sweep will go on."""
        leads, cursor = list(self.candidates[: max(1, crops // 2)])[:crops], self.cursor
        blank = np.zeros_like(self.lead.memory)
        for cursor, place in islice(busy_tiles(config, frame.sums, self.whole, self.cursor), crops - len(leads)):  # noqa: B007
            leads.append(Lead(Follower(place, self.frame, anchored=False), blank, trial=0))
        return leads, cursor

    def searched(self, config: ModelConfig, frame: EventFrame, findings: list[Finding], cursor: int) -> "Target":
        leads = sorted((finding.followed() for finding in findings), key=lambda lead: -lead.score)
        target = replace(self, frame=frame, cursor=cursor)
        candidates: list[Lead] = []
        for lead in leads:
            if lead.trial == TRIAL_WINDOWS and lead.score >= config.thresholds.found:
                return replace(target, lead=lead._replace(trial=None), confidence=lead.score, candidates=())._seen()
        for lead in sorted(leads, key=lambda lead: -(lead.score + 0.1 * (lead.trial or 0))):
            repeats = any(_coincide(lead.follower.place, kept.follower.place) for kept in candidates)
            if lead.trial != TRIAL_WINDOWS and lead.score >= TRIAL_FLOOR and not repeats:
                candidates.append(lead)
        return replace(target, candidates=tuple(candidates))

    def _seen(self) -> "Target":
        place = self.lead.follower.place
        x, y, w, h = place.xywh(margin=2)
        height, width = self.frame.sums.shape
        whole = place if x > 0 and y > 0 and x + w < width and y + h < height else self.whole
        return replace(
            self, trusted=self.lead, whole=whole, state="tracking", last_seen_us=self.frame.t_us, doubted_us=0
        )


def _stirs(frame: EventFrame, place: Place) -> bool:
    return support(frame.sums, *place.xywh(margin=0.15 * max(place.w, place.h))) >= LEAST_SUPPORT


def _waiting(lead: Lead, frame: EventFrame) -> Lead:
    return lead._replace(follower=replace(lead.follower, frame=frame, velocity=(0.0, 0.0)))


def _coincide(a: Place, b: Place) -> bool:
    return abs(a.cx - b.cx) < (a.w + b.w) / 4 and abs(a.cy - b.cy) < (a.h + b.h) / 4
