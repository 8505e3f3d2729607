"""Finds things that move by themselves. Reacquisition's proposer says where to look, and a few windows confirm it."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.movers import find_movers
from evtrackd.tracking.outlines import is_compact, outlines, paired
from evtrackd.tracking.own_motion import BASELINES, Picture, moves_by_itself

VOTES, OF_WINDOWS = 3, 4
LONGEST_STRIDE = 3  # windows
MOST_CHECKS = 5  # a window
LEAST_TRAVEL_PX = 1.5
SMEARING_STEP_PX = 6.0
FRAGMENT_SHARE = 0.92  # of a thing's usual size
TAKEN_SHARE = 0.4  # of the smaller box, in common with a target's


class Thing(NamedTuple):
    outline: CentreBox
    origin: CentreBox  # where it first showed
    size: float  # a running mean, since outlines jitter
    votes: tuple[bool, ...] = ()  # whether it moved by itself, in each of the last windows
    step: tuple[float, float] = (0.0, 0.0)  # in one window

    @property
    def is_mover(self) -> bool:
        return sum(self.votes) >= VOTES and self.votes[-1]

    @property
    def box(self) -> CentreBox:
        """At the window's end. The outline of a fast thing is smeared over its whole step."""
        (cx, cy, w, h), (dx, dy) = self.outline, self.step
        if math.hypot(dx, dy) < SMEARING_STEP_PX:
            return self.outline
        across, down = min(abs(dx), 0.4 * w), min(abs(dy), 0.4 * h)
        return CentreBox(cx + math.copysign(across / 2, dx), cy + math.copysign(down / 2, dy), w - across, h - down)


class Discovery:
    """Give it windows in order. It starts over after a gap of more than LONGEST_STRIDE."""

    def __init__(self) -> None:
        self.frame: EventFrame | None = None
        self.things: list[Thing] = []  # the compact patches of events in `frame`, followed or not
        self._pictures: deque[Picture] = deque(maxlen=max(BASELINES) + 1)
        self._camera_moves = False

    def steps(self, frame: EventFrame, taken: Sequence[CentreBox]) -> Iterator[None]:
        """One window's work, with pauses in which a daemon can serve its live targets. `taken` are their boxes."""
        before = self.frame
        if not before or not _follows(before, frame):
            self.frame, self.things = frame, []
            self._pictures.clear()
            self._pictures.append(Picture.of(frame.sums))
            return
        self._pictures.append(Picture.of(frame.sums))
        blobs, camera_moves = find_movers(before.sums, frame.sums)
        whole: list[CentreBox] = []
        edges: list[CentreBox] = []
        for blob in blobs:
            yield
            for box in outlines(frame.sums, blob):
                (whole if is_compact(frame.sums, box) else edges).append(box)
        if not camera_moves:  # or every edge in the scene would show
            whole += [box for box in paired(edges) if is_compact(frame.sums, box, is_hollow=True)]
        stride = (frame.t_us - before.t_us) / frame.binning.window_us
        things = [self._continued(box, stride) for box in whole]
        # Before a still camera, what has stayed in its place is a lamp or a screen, however it glitters.
        shifted = [each for each in things if camera_moves or each.outline.distance(each.origin) >= LEAST_TRAVEL_PX]
        free = [thing for thing in shifted if not is_taken(thing.outline, taken)]
        not_background, moving = [*(thing.outline for thing in things), *taken], []
        for thing in sorted(free, key=lambda thing: (-sum(thing.votes), -thing.outline.size))[:MOST_CHECKS]:
            yield
            if moves_by_itself(self._pictures, thing.outline, not_background, camera_moves):
                moving.append(thing)
        self.frame, self._camera_moves = frame, camera_moves
        self.things = [thing._replace(votes=(*thing.votes, thing in moving)[-OF_WINDOWS:]) for thing in things]

    @property
    def can_tell(self) -> bool:
        """Whether it has had enough windows in a row to confirm a mover."""
        return len(self._pictures) > VOTES

    def movers(self, taken: Sequence[CentreBox]) -> list[Thing]:
        """The largest first."""
        free = [thing for thing in self.things if thing.is_mover and not is_taken(thing.outline, taken)]
        return sorted(free, key=lambda thing: -thing.box.size)

    def is_fragment(self, thing: Thing) -> bool:
        """Against a moving background, a window may show only one edge of a thing. A box on that holds little of it."""
        return self._camera_moves and thing.outline.size < FRAGMENT_SHARE * thing.size

    def _continued(self, box: CentreBox, stride: float) -> Thing:
        def distance(thing: Thing) -> float:
            expected = thing.outline.moved(*(stride * each for each in thing.step))
            return min(thing.outline.distance(box), expected.distance(box))

        alike = [each for each in self.things if 0.6 < each.outline.size / box.size < 1.7]
        earlier = min(alike, key=distance, default=None)
        if not earlier or distance(earlier) > box.size:
            return Thing(box, box, box.size)
        step = (box.cx - earlier.outline.cx) / stride, (box.cy - earlier.outline.cy) / stride
        return earlier._replace(outline=box, size=earlier.size + 0.3 * (box.size - earlier.size), step=step)


def is_taken(box: CentreBox, taken: Sequence[CentreBox]) -> bool:
    return any(box.shared_area(other) > TAKEN_SHARE * min(box.size, other.size) ** 2 for other in taken)


def _follows(before: EventFrame, frame: EventFrame) -> bool:
    same_epoch = (before.epoch, before.sums.shape) == (frame.epoch, frame.sums.shape)
    return same_epoch and 0 < frame.t_us - before.t_us <= LONGEST_STRIDE * frame.binning.window_us
