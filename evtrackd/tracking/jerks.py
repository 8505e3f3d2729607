"""Carries targets along with a sudden move of the camera, which would throw them out of their crops.

When a steady picture breaks, a target is remembered as it was. If the same picture shows elsewhere within a few
windows, that target goes on from there, and what it made of the windows in between is forgotten.
"""

import math
from functools import cached_property

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.following import SHORTEST_STRIDE
from evtrackd.tracking.glances import Glance
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.sketches import LEAST_LIKENESS
from evtrackd.tracking.target import Observation, Search, State, Target

STEADY = 0.25  # the likeness of one window's sketch to the last
BROKEN_SHARE = 0.6  # of that likeness a window earlier
LONGEST_JERK_WINDOWS = 4

Shift = tuple[int, int]  # pixels


class Jerks:
    """For one window."""

    def __init__(self, parameters: Parameters, frame: EventFrame) -> None:
        self._parameters, self._frame = parameters, frame
        self._shifts: dict[int, Shift] = {}  # by the time of the picture before
        self._least_px = parameters.jerk_px_per_s * frame.binning.window_us / 1e6

    def allowed_for(self, target: Target) -> Target:
        last, t_us, window_us = target.glance, self._frame.t_us, self._frame.binning.window_us
        if last and t_us - last.t_us < SHORTEST_STRIDE * window_us:
            return target
        glance, before = self._glance.after(last) if last else self._glance, target.before_break
        breaks = last and last.steadiness >= STEADY and glance.steadiness < BROKEN_SHARE * last.steadiness
        if breaks and (not before or target.state is State.TRACKING):
            before = target
        if before and t_us - before.frame.t_us > LONGEST_JERK_WINDOWS * window_us:
            before = None
        has_kept_up = target is not before and target.state is State.TRACKING
        if before and not has_kept_up and (shift := self._jerk_since(before, target)):
            target, before, glance = self._carried(before, *shift), None, glance._replace(steadiness=0.0)
        return target._replace(glance=glance, before_break=before)

    @cached_property
    def _glance(self) -> Glance:
        return Glance.at(self._frame)

    def _jerk_since(self, before: Target, target: Target) -> Shift | None:
        assert before.glance and target.glance
        then_us, sketch, now = before.glance.t_us, before.glance.sketch, self._glance.sketch
        if then_us not in self._shifts:
            self._shifts[then_us] = sketch.shift_to(now)
        (dx, dy), elapsed_s = self._shifts[then_us], (self._frame.t_us - then_us) / 1e6
        if math.hypot(dx, dy) < self._least_px + before.hypothesis.background_speed * elapsed_s:
            return None
        own, others = sketch.parted(before.hypothesis.box)
        own_now, others_now = now.moved(-dx, -dy).parted(before.hypothesis.box)
        others_went = others.likeness(others_now) >= LEAST_LIKENESS
        it_went = before.state is State.TRACKING and own.likeness(own_now) >= LEAST_LIKENESS
        if others.is_same_view(others_now):
            # Smears match by chance if they are given time, but not the target's own patch as well.
            return (dx, dy) if it_went or target is before or before.state is State.RESTING else None

        # Before a still camera only a few things show. One that leaps may do so by itself, and a target may stop as
        # its like sets off, so it takes the target and a second sign.
        has_flared = (target.glance.flared_us or 0) > then_us - self._frame.binning.window_us
        vx, vy = before.hypothesis.estimate.velocity
        leap = round(dx - vx * elapsed_s), round(dy - vy * elapsed_s)
        return leap if it_went and (others_went or has_flared) and math.hypot(*leap) >= self._least_px else None

    def _carried(self, target: Target, dx: int, dy: int) -> Target:
        (height, width), box = self._frame.sums.shape, target.hypothesis.box.moved(dx, dy)
        whole = target.whole.moved(dx, dy)
        if target.state is State.LOST or not (0 <= box.cx <= width and 0 <= box.cy <= height):
            lost = target._replace(whole=whole).after(Observation.GONE, self._parameters, target.frame)
            return lost._replace(search=Search(target.frame, camera_moved_us=target.frame.t_us))
        frame = target.frame.shifted(dx, dy)
        hypothesis, anchor = (
            each._replace(estimate=each.estimate.shifted(dx, dy)) for each in (target.hypothesis, target.anchor)
        )
        return target._replace(
            frame=frame,
            hypothesis=hypothesis,
            anchor=anchor,
            whole=whole,
            search=target.search and Search(frame, camera_moved_us=target.search.camera_moved_us),
            newer=None,
            jerked_us=self._frame.t_us,
        )
