"""Finds unseen targets again: propose places, follow each briefly, and accept the one that the judge believes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.box import SAME_OBJECT_IOU, CentreBox
from evtrackd.tracking.circumstances import Circumstances
from evtrackd.tracking.following import Hypothesis, Measurement, Request
from evtrackd.tracking.movers import Movers, find_movers
from evtrackd.tracking.parameters import Parameters
from evtrackd.tracking.sightings import Sighting
from evtrackd.tracking.target import FOLLOWED, Search, State, Target, shows, stirs

Follow = Callable[[list[Request]], list[Measurement]]


def reacquired(
    parameters: Parameters, frame: EventFrame, unseen: list[Target], in_view: list[Target], follow: Follow
) -> list[Target]:
    """The unseen targets after one window's search."""
    befores = [target.search.frame for target in unseen if target.search]
    movers = {t_us: find_movers(sums, frame.sums) for t_us, sums in {f.t_us: f.sums for f in befores}.items()}
    searches = [
        _Candidates(parameters, target, movers[before.t_us], in_view)
        for target, before in zip(unseen, befores, strict=True)
    ]
    # In clutter every spot stirs, so those of lost targets take turns.
    lost = deque(search for search in searches if search.is_lost)
    lost.rotate(parameters.lost_spot_crops * (frame.t_us // frame.binning.window_us))
    chosen = list(_at_own_spots(search for search in searches if not search.is_lost))
    chosen += islice(_at_own_spots(lost), parameters.lost_spot_crops)

    # The rest share a few crops. Trials under way come first, but leave room for something new.
    trials = [(search, hypothesis) for search in searches for hypothesis in search.on_trial]
    trials = sorted(trials, key=lambda trial: -trial[1].verdict.belief)[: max(parameters.search_crops - 1, 1)]
    proposals = [(search, sighting) for search in searches for sighting in search.proposals()]
    proposals = sorted(proposals, key=lambda proposal: proposal[1].tried_us)[: parameters.search_crops - len(trials)]
    chosen += trials + [(search, search.at_mover(sighting)) for search, sighting in proposals]

    # The surest goes first, and takes its object out of the other targets' reach.
    measured = zip(chosen, follow([search.request(hypothesis) for search, hypothesis in chosen]), strict=True)
    by_search: dict[_Candidates, list[Measurement]] = {}
    for (search, _), measurement in sorted(measured, key=lambda each: -each[1].hypothesis.verdict.belief):
        by_search.setdefault(search, []).append(measurement)
    by_search |= {search: [] for search in searches if search not in by_search}
    return [search.concluded(measurements) for search, measurements in by_search.items()]


def _at_own_spots(searches: Iterable["_Candidates"]) -> Iterator[tuple["_Candidates", Hypothesis]]:
    return ((search, hypothesis) for search in searches for hypothesis in search.at_own_spot())


class _Candidates:
    """One target's share of a window's search."""

    def __init__(self, parameters: Parameters, target: Target, movers: Movers, in_view: list[Target]) -> None:
        assert target.search
        self._parameters, self._target, self._in_view = parameters, target, in_view
        self._frame, self._before, self.on_trial = target.frame, target.search.frame, target.search.candidates
        self._around = Circumstances(parameters, target, movers)
        self.is_lost = target.state is State.LOST
        self._holds_on = target.state in FOLLOWED and stirs(self._frame, target.hypothesis.box)
        self._own_belief = target.hypothesis.verdict.belief if self._holds_on else 0.0

    # Proposing

    def at_own_spot(self) -> Iterator[Hypothesis]:
        target, anchor = self._target, self._target.anchor
        if (place := self._around.place_in_scene) and self._is_free(place):
            yield Hypothesis.untried(target.in_full.looking_at(place, self._before), anchor)
        elif self._is_free(anchor.box) and stirs(self._frame, anchor.box):
            if target.left_by_edge(self._parameters):  # its last box is a sliver, and it may bounce back beside that
                yield self._hypothesis_at(anchor.box)
            else:
                still = anchor.estimate._replace(frame=self._before, velocity=(0.0, 0.0), seen=0.0)
                yield Hypothesis.untried(still, anchor)

    def proposals(self) -> list[Sighting]:
        """Movers that nothing follows yet, the nearest first."""
        if self._holds_on and self._target.believed_us == self._frame.t_us:
            return []  # its own box is believed, and only shows too little
        showing = [each for each in self._around.sightings if each.t_us == self._frame.t_us]
        possible = [each for each in showing if self._is_free(each.box) and not self._around.is_ruled_out(each)]
        nearest = sorted(possible, key=lambda each: each.box.distance(self._target.anchor.box))
        if self._own_belief >= self._parameters.slight_doubt_belief:  # it is probably right, so they take turns
            return sorted(nearest, key=lambda each: each.tried_us)[:1]
        return nearest

    def at_mover(self, sighting: Sighting) -> Hypothesis:
        sightings = self._around.sightings
        sightings[sightings.index(sighting)] = sighting._replace(tried_us=self._frame.t_us)
        return self._hypothesis_at(sighting.box)

    def _hypothesis_at(self, place: CentreBox) -> Hypothesis:
        anchor, box = self._target.anchor, self._target.whole._replace(cx=place.cx, cy=place.cy)
        return Hypothesis.untried(anchor.estimate.looking_at(box, self._before), anchor)

    def _is_free(self, box: CentreBox) -> bool:
        """Whether no other box is on it already."""
        followed = [self._target.hypothesis] if self._target.state in FOLLOWED else []
        others = *followed, *self.on_trial, *self._target.rivals_among(self._in_view)
        return all(other.box.shared_area(box) < 0.5 * box.w * box.h for other in others)

    # Following

    def request(self, hypothesis: Hypothesis) -> Request:
        rival_belief = max((each.verdict.belief for each in self.on_trial if each is not hypothesis), default=0.0)
        situation = partial(self._around.situation, self._in_view, not hypothesis.windows, rival_belief)
        return self._target.request(hypothesis, self._before, situation)

    def _goes_on(self, measurement: Measurement) -> bool:
        parameters, hypothesis = self._parameters, measurement.hypothesis
        sighting = self._around.sighting_at(hypothesis.box)
        if sighting and self._around.is_ruled_out(sighting):
            return False
        if hypothesis.windows < parameters.shortest_trial_windows and measurement.answer.seen > 0.5:
            return True
        if hypothesis.verdict.belief < self._own_belief / 2:
            return False
        is_long = hypothesis.windows >= parameters.longest_trial_windows
        return hypothesis.verdict.belief >= (parameters.tracking_belief if is_long else parameters.hopeless_belief)

    # Accepting

    def concluded(self, measurements: list[Measurement]) -> Target:
        """With the candidates that have had this window, the surest first."""
        target, around = self._target, self._around
        kept: list[Hypothesis] = []
        for measurement in measurements:
            hypothesis = measurement.hypothesis
            own = [target.hypothesis] if self._yields_to_own_box(hypothesis) else []
            others = *kept, *own, *target.rivals_among(self._in_view)
            kept = [each.merged_with(hypothesis, self._parameters.longest_trial_windows) for each in kept]
            if all(hypothesis.box.iou(other.box) <= SAME_OBJECT_IOU for other in others) and self._goes_on(measurement):
                kept.append(hypothesis)
        # Only one can be the target, so look-alikes that are in view together count against each other for good.
        kept = [each.contested_by(other for other in kept if other is not each) for each in kept]
        if any(map(self._has_woken, kept)):
            return target.woken(self._parameters, target.anchor.estimate._replace(frame=self._frame, seen=1.0))
        if back := next(filter(self._is_back_in_place, kept), None):
            return target.woken(self._parameters, back.estimate)
        if found := next(filter(self._is_accepted, kept), None):
            if target.state is State.RESTING and around.may_be_a_passer(found.box):
                target = target._replace(as_it_rested=target._replace(as_it_rested=None, before_break=None))
            self._in_view.append(target.found(self._parameters, found))
            return self._in_view[-1]
        search = Search(
            self._frame,
            tuple(around.sightings),
            tuple(kept),
            around.camera_moved_us,
            around.spot_wakes,
            around.quiet_spot_in_grey,
        )
        return target._replace(search=search)

    def _has_woken(self, hypothesis: Hypothesis) -> bool:
        """The judge has no look to compare with if the target never showed, but the place is enough."""
        target, parameters, box = self._target, self._parameters, hypothesis.box
        return (
            target.state is State.RESTING
            and target.is_known_only_by_place
            and box.iou(target.anchor.box) > SAME_OBJECT_IOU
            and hypothesis.verdict.belief >= parameters.found_by_place_belief
            and shows(parameters, self._frame, hypothesis)
            and self._around.wakes(box)
        )

    def _is_back_in_place(self, hypothesis: Hypothesis) -> bool:
        """What stands still in the scene looks like background to the judge. The nearer its place, the less belief."""
        parameters, belief = self._parameters, hypothesis.verdict.belief
        return (
            hypothesis.windows >= parameters.shortest_trial_windows
            and hypothesis.estimate.seen >= parameters.surely_showing_chance
            and belief >= parameters.found_by_place_belief
            and (place := self._around.place_in_scene) is not None  # last, since it matches whole pictures
            and belief >= hypothesis.box.distance(place) / place.size
        )

    def _is_accepted(self, hypothesis: Hypothesis) -> bool:
        parameters, belief = self._parameters, hypothesis.verdict.belief
        if not shows(parameters, self._frame, hypothesis) or self._yields_to_own_box(hypothesis):
            return False
        if self._is_moving_off(hypothesis.box):
            return belief >= parameters.tracking_belief
        trial = parameters.trial_after_break_windows if self._around.time_broke else parameters.shortest_trial_windows
        rival = hypothesis.rival_belief
        leads = belief * (1 - rival) >= parameters.found_odds_ratio * rival * (1 - belief)
        is_anywhere = self._around.time_broke or self._around.camera_moved
        needed = parameters.found_anywhere_belief if is_anywhere else parameters.found_belief
        if (sighting := self._around.sighting_at(hypothesis.box)) and self._around.is_unlikely(sighting):
            needed = parameters.found_against_odds_belief
        return hypothesis.windows >= trial and belief >= needed and leads

    def _yields_to_own_box(self, hypothesis: Hypothesis) -> bool:
        return self._holds_on and hypothesis.verdict.belief <= self._own_belief

    def _is_moving_off(self, box: CentreBox) -> bool:
        """Whether a resting target's own spot has begun to stir, and nothing came there from outside."""
        if self._target.state is not State.RESTING or box.iou(self._target.anchor.box) <= SAME_OBJECT_IOU:
            return False
        return self._around.movers.camera_moves or self._around.wakes(box)
