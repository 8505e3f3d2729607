"""A target's life: tracking, coasting, lost, and found again. Each step makes a new Target from the last."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.tracking.follower import Place
from evtrackd.tracking.lead import Finding, Lead
from evtrackd.tracking.lookout import Lookout
from evtrackd.tracking.search import Search, Wanted
from evtrackd.tracking.template import Template

REST_AFTER_US = 150_000  # unseen for this long in a quiet spot, a target is at rest and the network is spared
DOUBT_US = 300_000  # doubted for this long, it is lost
LEAVING_WINDOWS = 3  # unseen for this long after running into the sensor's edge, it has left
SIGNATURE_MEMORY = 0.99  # a window; a few seconds
KNOWN_AFTER = 4.0  # a signature of this length has summed enough windows to tell strangers by
SHRINK_RATE = 0.05  # a window, at which the size to search for follows a shrinking box
LONGEST_COAST_US = 1_000_000  # among events, but never seen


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


@dataclass(frozen=True)
class Target:
    name: str
    template: Template
    signature: np.ndarray
    lead: Lead
    trusted: Lead  # the lead when the target was last seen
    whole: Place  # its size before anything began to hide it: the size to search for
    frame: EventFrame
    last_seen_us: int
    state: str = "coasting"
    doubted_us: int = 0
    rested_us: int = 0  # when it last lay still in a quiet spot
    home: Lead | None = None  # that spot, while something passes near it
    search: Search = field(default_factory=Search)
    lookout: Lookout | None = None  # while it may be hidden rather than still

    def update(self) -> Update:
        lost = self.state == "lost"
        follower = (self.trusted if lost else self.lead).follower
        vx, vy = (speed * 1e6 / self.frame.binning.window_us for speed in follower.velocity)
        confidence, velocity = (0.0, None) if lost else (self.lead.score, (vx, vy))
        return Update(
            self.name, self.frame.t_us, follower.place.xywh(), confidence, self.state, velocity, self.last_seen_us
        )

    def rests(self, frame: EventFrame) -> bool:
        """Whether nothing stirs where a target has stopped."""
        return frame.t_us - self.last_seen_us > REST_AFTER_US and not self.doubted_us and not self.lead.stirs(frame)

    def rested(self, frame: EventFrame) -> "Target":
        lead = (self.home or self.lead).waited(frame)
        # A target that moves off stirs its own box first. What comes from outside may be just passing by.
        home = lead if lead.stirs(frame, reach=0.6) else None
        return replace(
            self, lead=lead, trusted=lead, home=home, frame=frame, state="coasting", doubted_us=0, rested_us=frame.t_us
        )

    def followed(self, config: ModelConfig, finding: Finding) -> "Target":
        (lead, signature), frame, limits = finding.followed(), finding.look.frame, config.thresholds
        carried_off = self.home is not None and not lead.overlaps(self.home)
        known = self.signature @ self.signature >= KNOWN_AFTER**2
        # Only here is the signature asked: it changes too much with the direction of motion to overrule a good track.
        stranger = carried_off and known and lead.likeness(self.signature) < limits.stranger
        target = replace(self, lead=lead._replace(score=0.0) if stranger else lead, frame=frame, state="coasting")
        if lead.score >= limits.seen and not stranger:
            if not self.home:
                return replace(target, signature=SIGNATURE_MEMORY * self.signature + signature)._seen()
            return replace(target, home=self.home if lead.overlaps(self.home, reach=1.5) else None)._seen()

        if self._left() and frame.t_us - self.last_seen_us >= LEAVING_WINDOWS * config.window_us:
            return target.lost()
        doubted = stranger or finding.answer.held < limits.held
        doubted_us = self.doubted_us + frame.t_us - self.frame.t_us if doubted else 0
        overdue = doubted_us >= DOUBT_US or frame.t_us - max(self.last_seen_us, self.rested_us) >= LONGEST_COAST_US
        if self.home and (doubted or carried_off) and not self.home.stirs(frame):
            return target.rested(frame)
        return target.lost() if overdue else replace(target, doubted_us=doubted_us)

    def lost(self) -> "Target":
        return replace(
            self,
            state="lost",
            trusted=self.home or self.trusted,
            home=None,
            search=Search(),
            lookout=None,
            doubted_us=0,
        )

    def leads_to_try(self, config: ModelConfig, frame: EventFrame, crops: int) -> tuple[list[Lead], Search]:
        return self.search.leads(config, self._wanted(), self.frame, frame, crops)

    def searched(self, config: ModelConfig, frame: EventFrame, search: Search, findings: list[Finding]) -> "Target":
        outcome = search.judged(config, self._wanted(), [finding.followed()[0] for finding in findings])
        if isinstance(outcome, Search):
            return replace(self, frame=frame, search=outcome)
        return replace(self, frame=frame, search=Search(), lead=outcome)._seen()

    def watched(self, config: ModelConfig, before: "Target") -> "Target":
        """With a lookout, if it has just vanished or has one already."""
        lookout = self.lookout
        if not lookout and (before.state, self.state) == ("tracking", "coasting"):
            lookout = Lookout.posted(self.trusted.follower, self._is_cut_away())
        if not lookout:
            return self
        return replace(self, lookout=lookout.watched(config, self._wanted(), before.frame, self.frame))

    def sighted(self, config: ModelConfig, finding: Finding) -> "Target":
        assert self.lookout
        outcome = self.lookout.judged(config, self._wanted(), finding.followed()[0])
        if isinstance(outcome, Lookout):
            return replace(self, lookout=outcome)
        return replace(self, lead=outcome, home=None)._seen()

    def _seen(self) -> "Target":
        place = self.lead.follower.place
        w, h = (
            max(now, kept + SHRINK_RATE * (now - kept)) for now, kept in zip(place[2:], self.whole[2:], strict=True)
        )
        return replace(
            self,
            trusted=self.lead,
            whole=self.whole if self.lead.at_edge() else place._replace(w=w, h=h),
            state="tracking",
            last_seen_us=self.frame.t_us,
            doubted_us=0,
            lookout=self.lookout if self.home else None,  # what passes its spot may be taken for it for a moment
        )

    def _is_cut_away(self) -> bool:
        place = self.trusted.follower.place
        return place.w * place.h < 0.65 * self.whole.w * self.whole.h

    def _left(self) -> bool:
        """When last seen, the sensor's edge had cut away much of it, or its centre was about to cross."""
        follower = self.trusted.follower
        place, (height, width) = follower.place, follower.frame.sums.shape
        x, y = (now + LEAVING_WINDOWS * speed for now, speed in zip(place[:2], follower.velocity, strict=True))
        return (self.trusted.at_edge() and self._is_cut_away()) or not (0 <= x <= width and 0 <= y <= height)

    def _wanted(self) -> Wanted:
        return Wanted(self.trusted, self.whole, self.signature, self._left(), self.frame.t_us - self.last_seen_us)
