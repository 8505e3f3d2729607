"""Carries targets along with a sudden move of the camera, which would throw them out of their crops.

When a steady picture breaks, a target is remembered as it was. If the same picture shows elsewhere within a few
windows, that target goes on from there, and what it made of the windows in between is forgotten.
"""

import math
from functools import cached_property

import numpy as np

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.following import SHORTEST_STRIDE
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.sketches import Sketch
from evtrackd.tracking.target import Glance, Observation, Search, State, Target

STEADY = 0.25  # the likeness of one window's sketch to the last
BROKEN_SHARE = 0.6  # of that likeness a window earlier
LEAST_LIKENESS = 0.3  # of the pictures before and after a jerk
WIDESPREAD_TILES = 16  # more than any one object covers
LONGEST_JERK_WINDOWS = 4


class Jerks:
    """For one window."""

    def __init__(self, parameters: Parameters, frame: EventFrame) -> None:
        self._parameters, self._frame = parameters, frame
        self._shifts: dict[int, tuple[int, int]] = {}  # by the time of the picture before

    def allowed_for(self, target: Target) -> Target:
        last, t_us, window_us = target.glance, self._frame.t_us, self._frame.binning.window_us
        if last and t_us - last.t_us < SHORTEST_STRIDE * window_us:
            return target
        steadiness = last.sketch.likeness(self._sketch) if last else 0.0
        before = target.before_break
        if not before and last and last.steadiness >= STEADY and steadiness < BROKEN_SHARE * last.steadiness:
            before = target
        if before and t_us - before.frame.t_us > LONGEST_JERK_WINDOWS * window_us:
            before = None
        if before and (shift := self._jerk_since(before, target)):
            target, before, steadiness = self._carried(before, *shift), None, STEADY
        return target._replace(glance=Glance(t_us, self._sketch, steadiness), before_break=before)

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch.of(self._frame.sums)

    def _jerk_since(self, before: Target, target: Target) -> tuple[int, int] | None:
        assert before.glance
        then_us, sketch, _ = before.glance
        if then_us not in self._shifts:
            self._shifts[then_us] = sketch.shift_to(self._sketch)
        shift, elapsed_s = np.array(self._shifts[then_us], float), (self._frame.t_us - then_us) / 1e6
        box, window_us = before.hypothesis.box, self._frame.binning.window_us
        travel = np.multiply(before.update().velocity or (0, 0), elapsed_s)
        least_px = self._parameters.jerk_px_per_s * window_us / 1e6
        if math.hypot(*shift) < least_px + before.hypothesis.background_speed * elapsed_s:
            return None
        own, others = sketch.parted(box)
        own_now, others_now = self._sketch.moved(*-shift).parted(box)
        others_went, it_went = (a.likeness(b) >= LEAST_LIKENESS for a, b in ((others, others_now), (own, own_now)))
        if not (others_went and others.spread_with(others_now) >= WIDESPREAD_TILES):
            # One thing that leaps may be that thing's own doing, and so may one that stops as its like sets off.
            has_flared = (target.bustle.flared_us or 0) > then_us - window_us
            is_sudden = before.state is State.TRACKING and math.dist(shift, travel) >= least_px
            if not (is_sudden and it_went and (others_went or has_flared)):
                return None
            shift -= travel
        followed = target.hypothesis.box
        has_kept_up = target.state is State.TRACKING and followed.distance(box.moved(*shift)) < box.size / 2
        return None if target is not before and has_kept_up else (round(shift[0]), round(shift[1]))

    def _carried(self, target: Target, dx: int, dy: int) -> Target:
        (height, width), box = self._frame.sums.shape, target.hypothesis.box.moved(dx, dy)
        if target.state is State.LOST or not (0 <= box.cx <= width and 0 <= box.cy <= height):
            lost = target.after(Observation.GONE, self._parameters, target.frame)
            return lost._replace(search=Search(target.frame, camera_moved_us=target.frame.t_us))
        frame = target.frame.shifted(dx, dy)
        hypothesis, anchor = (
            each._replace(estimate=each.estimate.shifted(dx, dy)) for each in (target.hypothesis, target.anchor)
        )
        return target._replace(
            frame=frame,
            hypothesis=hypothesis,
            anchor=anchor,
            whole=target.whole.moved(dx, dy),
            search=target.search and Search(frame, camera_moved_us=target.search.camera_moved_us),
            newer=None,
            jerked_us=self._frame.t_us,
        )
