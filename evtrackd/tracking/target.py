"""A target's life. Each window brings one observation, and the table says which state follows."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from evtrackd.events.frames import EventFrame
from evtrackd.events.support import LEAST_SUPPORT, support
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.estimate import Estimate
from evtrackd.tracking.evidence import Situation
from evtrackd.tracking.following import Hypothesis, Measurement, Request
from evtrackd.tracking.glances import Glance
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.sightings import Sighting
from evtrackd.tracking.template import EDGE_PX, Template


class State(Enum):
    TRACKING = "tracking"  # the network follows the box, and the judge believes it
    COASTING = "coasting"  # the network follows the box, but the target does not show or is doubted
    RESTING = "resting"  # the box is held in a quiet spot: the target has stopped there, or is occluded
    LOST = "lost"


class Observation(Enum):
    SEEN = "seen"  # in its own box
    UNSEEN = "unseen"
    QUIET = "quiet"  # unseen, and nothing stirs where it was
    GONE = "gone"  # over the edge, or doubted for too long, or the camera's time broke
    FOUND = "found"  # by reacquisition
    WOKEN = "woken"  # its place vouches for it: it was boxed while still, or the camera has looked back


TRANSITIONS = {
    (State.TRACKING, Observation.SEEN): State.TRACKING,
    (State.TRACKING, Observation.UNSEEN): State.COASTING,
    (State.TRACKING, Observation.QUIET): State.RESTING,
    (State.TRACKING, Observation.GONE): State.LOST,
    (State.COASTING, Observation.SEEN): State.TRACKING,
    (State.COASTING, Observation.UNSEEN): State.COASTING,
    (State.COASTING, Observation.QUIET): State.RESTING,
    (State.COASTING, Observation.GONE): State.LOST,
    (State.COASTING, Observation.FOUND): State.TRACKING,
    (State.RESTING, Observation.UNSEEN): State.RESTING,
    (State.RESTING, Observation.QUIET): State.RESTING,
    (State.RESTING, Observation.GONE): State.LOST,
    (State.RESTING, Observation.FOUND): State.TRACKING,
    (State.RESTING, Observation.WOKEN): State.COASTING,
    (State.LOST, Observation.UNSEEN): State.LOST,
    (State.LOST, Observation.QUIET): State.LOST,
    (State.LOST, Observation.GONE): State.LOST,
    (State.LOST, Observation.FOUND): State.TRACKING,
    (State.LOST, Observation.WOKEN): State.COASTING,
}
FOLLOWED = State.TRACKING, State.COASTING
PUBLISHED = {State.TRACKING: "tracking", State.COASTING: "coasting", State.RESTING: "coasting", State.LOST: "lost"}
CUT_AWAY = 0.65  # of its whole area; a box that has less was being hidden
WHOLE = 0.8  # of its width and of its height
IN_FULL = 0.9  # likewise
SIGMA_SPEED_SHARE = 0.6  # of a vanished target's speed; it may have stopped, and two sigmas must cover its going on


class Update(NamedTuple):
    target: str
    t_us: int
    box: tuple[float, float, float, float]
    confidence: float
    state: str
    velocity: tuple[float, float] | None  # of the centre, in pixels a second
    last_seen_us: int
    sigma: tuple[float, float]  # of the centre's error in x and y, in pixels

    def stopped(self, t_us: int) -> "Update":
        return self._replace(t_us=t_us, state="stopped", confidence=0.0, velocity=None)


class Search(NamedTuple):
    """Reacquisition's state while a target is unseen."""

    frame: EventFrame  # the last that was searched
    sightings: tuple[Sighting, ...] | None = None  # None before the first search
    candidates: tuple[Hypothesis, ...] = ()
    camera_moved_us: int | None = None  # when it first did, since the target vanished
    spot_wakes: bool = False  # it was quiet all round, and has stirred ever since it did so from within
    quiet_spot_in_grey: float = 0.0  # `Target.spot_in_grey`, when nothing last stirred there


class Target(NamedTuple):
    name: str
    state: State
    frame: EventFrame  # the last window that was built upon
    hypothesis: Hypothesis  # the box that is published
    anchor: Hypothesis  # the last that was trusted: the place to fall back to
    template: Template  # of what the box is on
    anchor_template: Template  # as it was then, before any stranger could get into it
    signature: np.ndarray  # of the last few seconds
    whole: CentreBox  # the box when last seen, at its size before anything began to hide it
    in_full: Estimate  # the last trusted one that nothing hid; its frame shows where the target stood in the scene
    last_seen_us: int
    sigma: tuple[float, float]
    last_velocity: tuple[float, float] = (0.0, 0.0)  # when last seen
    cruise: tuple[float, float] = (0.0, 0.0)  # the mean velocity before that, which no wall's edge has upset
    believed_us: int = 0  # when the box was last believed, or its spot quiet
    hopeful_us: int = 0  # when the box was last not hopeless
    search: Search | None = None
    newer: Update | None = None  # at high rates, the last update since `frame`
    twins: tuple[str, ...] = ()  # targets that had this object when it was started
    glance: Glance | None = None  # the last
    before_break: "Target | None" = None  # as it was a moment ago, if a steady picture has broken since
    as_it_rested: "Target | None" = None  # if it has lately been found in something that came by
    jerked_us: int | None = None  # when it was last carried along with the picture

    @property
    def is_known_only_by_place(self) -> bool:
        """It was boxed while still, and has never been followed."""
        return not self.anchor.windows

    @property
    def share_left(self) -> float:
        """Of its width, or of its height, when it was last trusted."""
        return self._share_of_whole(self.anchor.box)

    @property
    def vanished_whole(self) -> bool:
        """So it has most likely stopped, and not passed behind something."""
        return self.share_left >= WHOLE

    def spot_in_grey(self, frame: EventFrame) -> float:
        """From -1 to 1, whether the grey frame still shows it where it was; 0 if there is no telling."""
        last = self.anchor.estimate
        if not last.grey or not frame.grey or not last.last_crop:
            return 0.0
        return 2 * last.grey.match_at(frame.grey.image, last.box, side=last.last_crop[2]) - 1

    def update(self) -> Update:
        verdict, followed = self.hypothesis.verdict, self.state in FOLLOWED
        velocity = self.hypothesis.estimate.velocity if followed else (0.0, 0.0)
        return Update(
            target=self.name,
            t_us=self.frame.t_us,
            box=self.hypothesis.box.xywh(),
            confidence=verdict.belief * verdict.showing if followed else 0.0,
            state=PUBLISHED[self.state],
            velocity=None if self.state is State.LOST else velocity,
            last_seen_us=self.last_seen_us,
            sigma=self.sigma,
        )

    def request(
        self, hypothesis: Hypothesis, before: EventFrame, situation: Callable[[Estimate], Situation]
    ) -> Request:
        template = self.template if hypothesis is self.hypothesis and self.state in FOLLOWED else self.anchor_template
        return Request(self.name, hypothesis, template, self.signature, self.whole, before, situation)

    def rivals_among(self, others: list["Target"]) -> list[Hypothesis]:
        """The other targets' boxes, but for those that were started on the same object."""
        return [
            other.hypothesis
            for other in others
            if other.name != self.name and other.name not in self.twins and self.name not in other.twins
        ]

    def followed(self, parameters: Parameters, frame: EventFrame, measurement: Measurement) -> "Target":
        """After a window in which the network followed its box."""
        hypothesis, t_us = measurement.hypothesis, frame.t_us
        belief = hypothesis.verdict.belief
        is_trusted = belief >= parameters.trusted_belief and (
            stirs(frame, hypothesis.box) or shows(parameters, frame, hypothesis)
        )
        is_in_full = is_trusted and self._share_of_whole(hypothesis.box) >= IN_FULL
        target = self._replace(
            hypothesis=hypothesis,
            in_full=hypothesis.estimate if is_in_full else self.in_full,
            whole=self._doubted_whole(parameters, frame, hypothesis),
            anchor=hypothesis if is_trusted else self.anchor,
            anchor_template=self.template if is_trusted else self.anchor_template,
            signature=self._learned_signature(parameters, frame, hypothesis),
            believed_us=t_us if belief >= parameters.tracking_belief else self.believed_us,
            hopeful_us=t_us if belief >= parameters.hopeless_belief else self.hopeful_us,
        )
        return target.after(target._observed(parameters, frame), parameters, frame)

    def waited(self, parameters: Parameters, frame: EventFrame) -> "Target":
        """After a window in which its box was held."""
        if not stirs(frame, self.anchor.box):
            return self.after(Observation.QUIET, parameters, frame)
        overdue = frame.t_us - self.believed_us >= parameters.longest_coast_s * 1e6
        return self.after(Observation.GONE if overdue else Observation.UNSEEN, parameters, frame)

    def found(self, parameters: Parameters, hypothesis: Hypothesis) -> "Target":
        t_us = self.frame.t_us
        target = self._replace(
            hypothesis=hypothesis, anchor=hypothesis, template=self.anchor_template, believed_us=t_us, hopeful_us=t_us
        )
        return target._replace(before_break=None).after(Observation.FOUND, parameters, self.frame)

    def woken(self, parameters: Parameters, estimate: Estimate) -> "Target":
        """Its place vouches for the box, so the judge goes on from when it last trusted one."""
        t_us = self.frame.t_us
        target = self._replace(
            hypothesis=self.anchor._replace(estimate=estimate), last_seen_us=t_us, believed_us=t_us, hopeful_us=t_us
        )
        return target.after(Observation.WOKEN, parameters, self.frame)

    def interrupted(self, parameters: Parameters, frame: EventFrame) -> "Target":
        """The camera's time broke, so no later picture can be compared with an earlier one."""
        lost = self.after(Observation.GONE, parameters, frame)
        return lost._replace(glance=None, before_break=None, as_it_rested=None)

    def after(self, observation: Observation, parameters: Parameters, frame: EventFrame) -> "Target":
        state, elapsed_s = TRANSITIONS[self.state, observation], max(frame.t_us - self.frame.t_us, 0) / 1e6
        target = self._replace(state=state, frame=frame, newer=None)
        if state is State.TRACKING:
            return target._seen(parameters, elapsed_s)
        return target._replace(
            hypothesis=self.hypothesis if state in FOLLOWED else self.anchor,
            believed_us=frame.t_us if observation is Observation.QUIET else self.believed_us,
            sigma=target._grown_sigma(parameters, elapsed_s),
            search=self.search or Search(self.frame),
        )

    def left_by_edge(self, parameters: Parameters) -> bool:
        """When last seen, the sensor's edge had cut away much of it, or its centre was about to cross."""
        box, (height, width) = self.anchor.box, self.frame.sums.shape
        cut_away = box.clearance((height, width)) < EDGE_PX and box.size**2 < CUT_AWAY * self.whole.size**2
        ahead = self.whole.moved(*(speed * parameters.leave_after_s for speed in self.last_velocity))
        return cut_away or not (0 <= ahead.cx <= width and 0 <= ahead.cy <= height)

    def _share_of_whole(self, box: CentreBox) -> float:
        return min(box.w / self.whole.w, box.h / self.whole.h)

    def _observed(self, parameters: Parameters, frame: EventFrame) -> Observation:
        verdict, box = self.hypothesis.verdict, self.hypothesis.box
        if verdict.belief >= parameters.tracking_belief and shows(parameters, frame, self.hypothesis):
            return Observation.SEEN
        unseen_s, doubted_s, hopeless_s = (
            (frame.t_us - then) / 1e6 for then in (self.last_seen_us, self.believed_us, self.hopeful_us)
        )
        if unseen_s >= parameters.leave_after_s and self.left_by_edge(parameters):
            return Observation.GONE
        given_up = hopeless_s >= parameters.give_up_after_s or doubted_s >= parameters.longest_coast_s
        nothing_to_follow = given_up or not stirs(frame, box)
        if unseen_s >= parameters.rest_after_s and nothing_to_follow and not stirs(frame, self.anchor.box):
            return Observation.QUIET
        return Observation.GONE if given_up else Observation.UNSEEN

    def _learned_signature(self, parameters: Parameters, frame: EventFrame, hypothesis: Hypothesis) -> np.ndarray:
        """In proportion to the belief. A signature that stopped at the first doubt would age, and feed the doubt."""
        if hypothesis.box.clearance(frame.sums.shape) < EDGE_PX or not stirs(frame, hypothesis.box):
            return self.signature
        weight, elapsed_s = hypothesis.verdict.belief * hypothesis.estimate.seen, (frame.t_us - self.frame.t_us) / 1e6
        kept = math.exp(-weight * elapsed_s / parameters.signature_memory_s)
        return kept * self.signature + 0.3 * weight * hypothesis.signature

    def _doubted_whole(self, parameters: Parameters, frame: EventFrame, hypothesis: Hypothesis) -> CentreBox:
        """A target that recedes while it is doubted must not be doubted for ever because it is smaller."""
        box, verdict, elapsed_s = hypothesis.box, hypothesis.verdict, (frame.t_us - self.frame.t_us) / 1e6
        if verdict.belief >= parameters.tracking_belief or box.clearance(frame.sums.shape) < EDGE_PX:
            return self.whole
        share = min(verdict.belief * verdict.showing * elapsed_s / parameters.size_memory_s, 1.0)
        w, h = (kept + share * (now - kept) for now, kept in zip(box[2:], self.whole[2:], strict=True))
        return self.whole._replace(w=w, h=h)

    def _seen(self, parameters: Parameters, elapsed_s: float) -> "Target":
        hypothesis, box = self.hypothesis, self.hypothesis.box
        cut_off = box.clearance(self.frame.sums.shape) < EDGE_PX
        shrinking = 0.0 if cut_off else min(elapsed_s / parameters.size_memory_s, 1.0)
        w, h = (max(now, kept + shrinking * (now - kept)) for now, kept in zip(box[2:], self.whole[2:], strict=True))
        gain = min(elapsed_s / parameters.cruise_memory_s, 1.0)
        vx, vy = (old + gain * (new - old) for old, new in zip(self.cruise, hypothesis.estimate.velocity, strict=True))
        return self._replace(
            cruise=(vx, vy),
            whole=box._replace(w=w, h=h),
            last_seen_us=self.frame.t_us,
            last_velocity=hypothesis.estimate.velocity,
            sigma=_judged_sigma(hypothesis),
            search=None,
        )

    def _grown_sigma(self, parameters: Parameters, elapsed_s: float) -> tuple[float, float]:
        followed, (height, width) = self.state in FOLLOWED, self.frame.sums.shape
        astray = 1 - self.hypothesis.verdict.belief if followed else 1.0
        # A box slows as its target passes behind something.
        velocities = [self.last_velocity] if self.vanished_whole else [self.last_velocity, self.cruise]
        speeds = SIGMA_SPEED_SHARE * np.abs(velocities).max(0)
        # A doubted box may be on the wrong thing, and nothing then tells how its target moves.
        drift = parameters.drift_sizes_per_s + (1 - self.hypothesis.verdict.belief) * parameters.astray_sizes_per_s
        grown = self.sigma + elapsed_s * (drift * self.whole.size + astray * speeds)
        judged = np.multiply(_judged_sigma(self.hypothesis), followed)
        x, y = np.maximum(grown, judged).clip(max=(width / 2, height / 2)).tolist()
        return x, y


def stirs(frame: EventFrame, box: CentreBox) -> bool:
    """Whether there is more than noise in the box or at its rim."""
    return support(frame.sums, *box.xywh(margin=0.1 * max(box.w, box.h))) >= LEAST_SUPPORT


def _has_events(frame: EventFrame, box: CentreBox) -> bool:
    x, y, w, h = box.xywh(margin=1)
    return int(np.count_nonzero(frame.sums[max(int(y), 0) : int(y + h) + 1, max(int(x), 0) : int(x + w) + 1])) > 2


def shows(parameters: Parameters, frame: EventFrame, hypothesis: Hypothesis) -> bool:
    if stirs(frame, hypothesis.box):
        return hypothesis.verdict.showing >= parameters.showing_chance
    return hypothesis.verdict.showing >= parameters.surely_showing_chance and _has_events(frame, hypothesis.box)


def _judged_sigma(hypothesis: Hypothesis) -> tuple[float, float]:
    x, y = hypothesis.verdict.sigma
    return x * hypothesis.box.size, y * hypothesis.box.size
