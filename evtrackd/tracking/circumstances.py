"""What is known round an unseen target without the network: what moves, where it came from, how the camera moved."""

import math
from functools import cached_property

import numpy as np

from evtrackd.events.frames import EventFrame
from evtrackd.events.support import LEAST_SUPPORT, support
from evtrackd.tracking.box import CentreBox, clamp
from evtrackd.tracking.estimate import Estimate
from evtrackd.tracking.evidence import Situation, squashed
from evtrackd.tracking.movers import Movers
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.sightings import Sighting, sighted, touching
from evtrackd.tracking.sketches import Sketch
from evtrackd.tracking.target import Search, State, Target, stirs
from evtrackd.tracking.template import EDGE_PX

STILL_THERE = 0.4  # of `spot_in_grey`; the surroundings alone match a little
RIM_PX = 8.0
INSIDE_SHARE = 0.65  # of the support in a spot and its rim
SLOW_PX_PER_S = 20.0  # below this, a direction or a ratio of speeds means little


def own_situation(
    parameters: Parameters, target: Target, in_view: list[Target], frame: EventFrame, estimate: Estimate
) -> Situation:
    """Of the box that a target already follows, once it has been placed in `frame`."""
    overlaps = [(estimate.box.iou(each.box), each.verdict.belief) for each in target.rivals_among(in_view)]
    overlap, their_belief = max(overlaps, default=(0.0, 0.0))
    unseen_us = estimate.frame.t_us - target.last_seen_us - target.frame.binning.window_us
    cruising_speed = math.hypot(*target.cruise) + SLOW_PX_PER_S
    was_jerked = target.jerked_us is not None and frame.t_us - target.jerked_us < parameters.jerk_memory_s * 1e6
    return Situation(
        picture_shifted=was_jerked * estimate.box.iou(target.hypothesis.box),
        overlap=2 * overlap,
        other_surer=4 * overlap * (their_belief - target.hypothesis.verdict.belief),
        poor_template=math.exp(-30 * target.template.density),
        unseen_for=squashed(max(unseen_us, 0) / 2e5),
        braked=math.log((math.hypot(*target.last_velocity) + SLOW_PX_PER_S) / cruising_speed),
        cut_away=2 * max(math.log(target.share_left), -1.5),
        off_cruise=squashed(2 * math.dist(estimate.velocity, target.cruise) / cruising_speed),
        flare=clamp(target.glance.rise, -1, 2) if target.glance else 0.0,
    )


class Circumstances:
    def __init__(self, parameters: Parameters, target: Target, movers: Movers) -> None:
        assert target.search
        self._parameters, self._target, self.movers = parameters, target, movers
        frame, last = target.frame, target.anchor.estimate.frame
        self.sightings = list(sighted(target.search.sightings, movers.boxes, frame.t_us, target.anchor.box))
        self.unseen_s = (frame.t_us - target.last_seen_us) / 1e6
        self.time_broke = (last.epoch, last.sums.shape) != (frame.epoch, frame.sums.shape)
        self._cruised = target.whole.moved(*(each * self.unseen_s for each in target.cruise))
        self.camera_moved_us = target.search.camera_moved_us
        if self.camera_moved_us is None and (movers.camera_moves or self._was_jolted()):
            self.camera_moved_us = frame.t_us
        self.camera_moved = self.camera_moved_us is not None
        rests, spot_stirs = target.state is State.RESTING, stirs(frame, target.anchor.box)
        self.spot_wakes = rests and spot_stirs and (target.search.spot_wakes or self._stirs_from_within(target.search))
        self.quiet_spot_in_grey = self._spot_in_grey if rests and not spot_stirs else target.search.quiet_spot_in_grey

    def sighting_at(self, box: CentreBox) -> Sighting | None:
        return touching(self.sightings, box, self._target.frame.t_us)

    @cached_property
    def place_in_scene(self) -> CentreBox | None:
        """Where the target stood, if the camera has looked away from it and now shows its surroundings again."""
        target, (box, then, *_) = self._target, self._target.in_full
        went_out_of_view = target.state is State.LOST and (self.time_broke or target.left_by_edge(self._parameters))
        if not (went_out_of_view and self.camera_moved and target.glance) or then.sums.shape != target.frame.sums.shape:
            return None
        before, now = Sketch.of(then.sums), target.glance.sketch
        dx, dy = before.shift_to(now)
        (_, surroundings), (_, surroundings_now) = before.parted(box), now.moved(-dx, -dy).parted(box)
        is_back = (
            surroundings.is_same_view(surroundings_now) and box.moved(dx, dy).clearance(then.sums.shape) > -EDGE_PX
        )
        return box.moved(dx, dy) if is_back else None

    def is_native(self, sighting: Sighting) -> bool:
        """Whether it first showed within the target's own box."""
        spot = CentreBox.from_xywh(*self._target.anchor.box.xywh(margin=4))
        return sighting.origin.shared_area(spot) > 0.7 * sighting.origin.size**2

    def is_ruled_out(self, sighting: Sighting) -> bool:
        """Before a still camera, where a mover came from can settle that it is something else, however alike."""
        target, parameters, origin = self._target, self._parameters, sighting.origin
        if self.camera_moved or self.is_native(sighting):
            return False
        if self.spot_wakes and sighting.box.shared_area(target.anchor.box):
            return False
        if target.is_known_only_by_place:
            return not self._began_there(sighting)
        if self._may_have_moved_to(sighting):
            return False
        is_far = origin.distance(target.anchor.box) > parameters.reach_sizes * target.whole.size
        was_elsewhere = sighting.origin_us - target.last_seen_us <= parameters.leave_after_s * 1e6
        came_in = origin.clearance(target.frame.sums.shape) < EDGE_PX and target.state is not State.LOST
        return (was_elsewhere or came_in) and (is_far or self._was_beside(sighting))

    def is_unlikely(self, sighting: Sighting) -> bool:
        """What has stopped in plain view of a still camera can only move on from that spot."""
        target = self._target
        if target.state is not State.RESTING or self.camera_moved:
            return False
        if self._began_there(sighting) or self.is_native(sighting):
            return False
        may_have_left = not target.vanished_whole or self._is_on_course(sighting.origin)
        return self._spot_in_grey >= STILL_THERE or not (may_have_left or self._may_have_moved_to(sighting))

    def may_be_a_passer(self, box: CentreBox) -> bool:
        """Whether `box` is on something that came from elsewhere, while the grey frame had shown the target at rest."""
        sighting = self.sighting_at(box)
        return self.quiet_spot_in_grey >= STILL_THERE and sighting is not None and not self.is_native(sighting)

    def wakes(self, box: CentreBox) -> bool:
        """Whether what shows in `box` began in the target's own spot, by its own motion or by the camera's."""
        frame, sighting = self._target.frame, self.sighting_at(box)
        if self.camera_moved_us is not None and self._target.is_known_only_by_place:  # the spot soon means nothing
            return frame.t_us - self.camera_moved_us <= self._parameters.leave_after_s * 1e6
        return self.spot_wakes or sighting is None or self.is_native(sighting) or self._began_there(sighting)

    def _stirs_from_within(self, last: Search) -> bool:
        """Whatever comes from outside shows at the rim first, unless it is fast enough to leap that."""
        frame, before, spot = self._target.frame, last.frame, self._target.anchor.box
        if support(before.sums, *spot.xywh(margin=RIM_PX)) >= LEAST_SUPPORT:
            return False
        inside, with_rim = (support(frame.sums, *spot.xywh(margin)) for margin in (2, 2 + RIM_PX))
        if inside < INSIDE_SHARE * with_rim:
            return False
        near = touching(last.sightings or (), spot, frame.t_us)
        return not near or math.hypot(*near.velocity) * (frame.t_us - before.t_us) / 1e6 < RIM_PX

    def _began_there(self, sighting: Sighting) -> bool:
        spot = self._target.anchor.box
        return not sighting.was_there and sighting.origin.shared_area(spot) > 0.5 * spot.size**2

    def _may_have_moved_to(self, sighting: Sighting) -> bool:
        """Whether there is a way by which the target could be in a mover that began elsewhere."""
        target = self._target
        # A box that strayed before it was doubted may have left its target moving anywhere.
        strayed = target.whole.distance(target.anchor.box) > target.whole.size / 2
        has_room = sighting.has_met and sighting.box.size > self._parameters.crowd_sizes * target.whole.size
        ways = self._has_parted, self._has_replaced_it, self._comes_out_of_hiding
        return strayed or has_room or self.time_broke or any(way(sighting) for way in ways)

    def _has_replaced_it(self, sighting: Sighting) -> bool:
        """Whether it showed from nowhere just as the target vanished from its spot, as a lone object does in a jerk.

        Only a grey frame tells that from a target which stops as a look-alike sets off.
        """
        origin, then = sighting.origin, self._target.anchor.estimate.frame
        is_prompt = sighting.origin_us - then.t_us <= self._parameters.leave_after_s * 1e6
        if not is_prompt or origin.clearance(then.sums.shape) < EDGE_PX or not self._spot_is_empty:
            return False
        return support(then.sums, *origin.xywh(margin=origin.size / 2)) < LEAST_SUPPORT

    def _comes_out_of_hiding(self, sighting: Sighting) -> bool:
        """Whatever it has merged with there."""
        was_hidden = not self._target.vanished_whole and not self._target.left_by_edge(self._parameters)
        return was_hidden and self._is_on_course(sighting.box)

    def _is_on_course(self, box: CentreBox) -> bool:
        """A target that had all but stopped has no course: whatever passes its spot would be on it."""
        cruised = self._cruised
        has_course = math.hypot(*self._target.cruise) > 2 * SLOW_PX_PER_S
        return has_course and box.shared_area(cruised._replace(w=2 * cruised.w, h=2 * cruised.h)) > 0

    def _was_jolted(self) -> bool:
        """Whether the whole picture flared up at about the time that the target vanished."""
        flared_us = self._target.glance and self._target.glance.flared_us
        apart_s = math.inf if flared_us is None else abs(flared_us - self._target.last_seen_us) / 1e6
        return apart_s <= self._parameters.rest_after_s

    def _was_beside(self, sighting: Sighting) -> bool:
        """Whether a mover close by is a neighbour, and not the target after it slipped out of its box."""
        target, anchor = self._target, self._target.anchor
        if anchor.estimate.frame.t_us < target.last_seen_us or sighting.origin.shared_area(anchor.box):
            return False
        if target.state is State.RESTING:  # one that slipped out would have been found by now
            return True
        then = support(anchor.estimate.frame.sums, *sighting.origin.xywh())
        return then >= max(support(target.frame.sums, *sighting.box.xywh()) / 4, LEAST_SUPPORT)

    def _has_parted(self, sighting: Sighting) -> bool:
        """One thing came to the target's spot. If one thing leaves, it is that; if two do, either may be the target."""
        apart = max(self._target.whole.size, sighting.box.size)
        return sighting.has_split and any(
            (other.origin, other.t_us) == (sighting.origin, sighting.t_us) and other.box.distance(sighting.box) > apart
            for other in self.sightings
        )

    def situation(self, in_view: list[Target], is_fresh: bool, rival_belief: float, estimate: Estimate) -> Situation:
        """Of a candidate."""
        target, box, size = self._target, estimate.box, self._target.whole.size
        speed, own_speed = math.hypot(*target.last_velocity), math.hypot(*estimate.velocity) + SLOW_PX_PER_S
        distance, travelled = box.distance(target.anchor.box), speed * self.unseen_s
        on_course = target.whole.moved(*(each * self.unseen_s for each in target.last_velocity))
        cruised = self._cruised
        known = own_situation(self._parameters, target, in_view, target.frame, estimate)._replace(
            candidate=1.0,
            fresh=float(is_fresh),
            distance=squashed(2 * distance / size),
            distance_for_time=squashed(2 * distance / (size + travelled)),
            off_course=squashed(2 * box.distance(on_course) / (size + travelled / 2)),
            was_moving=squashed(speed / size / 2),
            same_way=2 * float(np.dot(estimate.velocity, target.last_velocity)) / own_speed / (speed + SLOW_PX_PER_S),
            faster=0.0 if is_fresh else math.log(own_speed / (speed + SLOW_PX_PER_S)),
            rival_belief=2 * rival_belief,
            was_resting=float(target.state is State.RESTING),
            left_by_edge=float(target.left_by_edge(self._parameters)),
            time_broke=float(self.time_broke),
            camera_moves=float(self.movers.camera_moves),
            movers=squashed(len(self.movers.boxes)),
            behind_cruise=squashed(2 * box.distance(cruised) / (size + cruised.distance(target.whole) / 2)),
            spot_stirs=float(stirs(target.frame, target.anchor.box)),
            spot_in_grey=self._spot_in_grey * (1 - box.iou(target.anchor.box)),
        )
        if mover := self.sighting_at(box):
            from_spot = np.subtract(mover.origin[:2], target.anchor.box[:2])
            lengths = (math.hypot(*from_spot) + size / 2) * (math.hypot(*target.cruise) + SLOW_PX_PER_S)
            known = known._replace(
                is_mover=1.0,
                mover_was_there=float(mover.was_there),
                mover_came_from_edge=math.exp(-max(mover.origin.clearance(target.frame.sums.shape), 0) / 8),
                mover_came_from_afar=squashed(3 * mover.origin.distance(target.anchor.box) / size),
                mover_age=squashed((target.frame.t_us - mover.origin_us) / 1e5),
                mover_size=clamp(math.log(mover.box.size / size), -2, 2),
                mover_came_ahead=2 * float(from_spot @ target.cruise) / lengths,
                mover_came_late=squashed(max(mover.origin_us - target.last_seen_us, 0) / 2e5),
                mover_is_native=float(self.is_native(mover)),
                mover_has_met=float(mover.has_met),
                mover_replaced_it=float(self._has_replaced_it(mover)),
            )
        return known.after_a_break() if self.time_broke else known

    @property
    def _spot_is_empty(self) -> bool:
        return self._spot_in_grey != 0 and self._spot_in_grey < STILL_THERE

    @cached_property
    def _spot_in_grey(self) -> float:
        return self._target.spot_in_grey(self._target.frame)
