"""Whole runs of the tracker on simulated stories, kept as the evidence that its judge saw and the truth."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrackd.simulation import stories
from evtrackd.simulation.stories import STORIES
from evtrackd.simulation.takes import Take
from evtrackd.simulation.textures import one_of
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.following import Measurement
from evtrackd.tracking.tracker import Tracker
from evtrackd.training.rollouts import Style

JUDGE_STREAM = 4  # the first word of every seed; training and validation have others
# How often each is staged. Crowds hold the real drifts, and the rest strangers that could be taken, or hard finds.
SHARES = dict.fromkeys(STORIES, 1) | {"crowd": 7, "rests": 4, "returns": 4, "wall": 3, "leaves": 2, "flicker": 2}
SHARES |= {"jerk": 3, "bounce": 4}
OVERLAP, SHOWING, ERRORS = 0, 1, slice(2, 4)  # the truth's columns; errors are in box sizes, and NaN if it is away


class Chain(NamedTuple):
    """One hypothesis from its first window to its last."""

    evidence: np.ndarray
    truth: np.ndarray


class _Start(NamedTuple):
    window: int
    box: CentreBox
    target: int | None  # None for a box round nothing
    style: Style


def chains_of_scene(tracker: Tracker, seed: int, index: int) -> list[Chain]:
    rng = np.random.default_rng([JUDGE_STREAM, seed, index])
    name = one_of(rng, list(SHARES), list(SHARES.values()))
    story = {"crowd": stories.crowd, "rests": lambda rng: stories.rests(rng, 2.0)}.get(name, STORIES.get(name))
    assert story
    with_grey = tracker.config.uses_grey and rng.random() < 0.5
    take = story(rng).perform(rng, tracker.binning, with_grey, name == "crowd" or rng.random() < 0.4)
    # Filming costs about as much as a run, so each take is run again from other starts, with mishaps cut in.
    takes = take, _with_mishaps(take, rng)
    return [chain for each in takes for chain in _run(_exploring(tracker, rng), each, list(_starts(each, rng)))]


def _with_mishaps(take: Take, rng: Generator) -> Take:
    windows, kind = len(take.frames), one_of(rng, ["breaks", "jerks", "wall", "none"], [0.4, 0.2, 0.25, 0.15])
    if kind == "breaks" and not take.frames[-1].epoch:
        first = min(int(rng.integers(30, 55)), windows)
        begins = (0 if rng.random() < 0.3 else int(rng.integers(windows - 25)) for _ in range(3))
        return take.spliced(range(first), *(range(begin, begin + 25) for begin in begins))
    if kind == "jerks":
        dx, dy = rng.uniform(-1, 1, 2) * (90, 60)
        for sign, window in zip((1, -1, -1), range(int(rng.integers(28, 45)), windows, 25), strict=False):
            take = take.shifted(window, round(sign * dx), round(sign * dy))
    if kind == "wall" and "still-camera" in take.attributes:
        left = int(rng.integers(60, 220))
        return take.occluded(left, left + int(rng.integers(40, 110)))
    return take


def _exploring(tracker: Tracker, rng: Generator) -> Tracker:
    """The judge must also see what would have come of candidates that it is now quick to take or to drop."""
    explorer = tracker.fresh()
    if rng.random() < 0.35:
        patience = {"shortest_trial_windows": int(rng.integers(3, 7)), "found_belief": rng.choice([0.6, 0.97])}
        explorer.parameters = tracker.parameters.model_copy(update=patience)
    return explorer


def _starts(take: Take, rng: Generator) -> Iterator[_Start]:
    windows, targets = take.active.shape
    for target in rng.permutation(targets)[: rng.integers(1, 4)]:
        # Some are boxed while they stand still.
        still = np.flatnonzero((take.unhidden & ~take.active)[: windows // 2, target])
        usable = still if len(still) > 10 and rng.random() < 0.3 else np.flatnonzero(take.active[:-20, target])[:25]
        if len(usable):
            window, style = int(rng.choice(usable)), Style.random(rng)
            yield _Start(window, style.drawn(take.boxes[window, target]), int(target), style)
    # Others are boxed on an empty spot that something will cross.
    later = take.boxes[rng.integers(windows // 3, windows), rng.integers(targets)]
    if "still-camera" in take.attributes and rng.random() < 0.65 and not np.isnan(later[0]):
        box = Style.random(rng).drawn(later)
        if not any(box.shared_area(CentreBox.from_xywh(*each)) > 0 for each in take.boxes[0]):
            x, y, w, h = (round(max(value, 0)) for value in box.xywh())
            if np.count_nonzero(take.frames[0].sums[y : y + h, x : x + w]) < 0.01 * w * h:
                yield _Start(0, box, None, Style())


def _run(tracker: Tracker, take: Take, starts: list[_Start]) -> list[Chain]:
    chains: list[list[tuple[np.ndarray, list[float]]]] = []
    open_ends: dict[int, tuple[Measurement, int]] = {}  # by the identity of the judge's state, which it keeps alive
    for window, frame in enumerate(take.frames):
        tracker.update(frame)
        ends, open_ends = open_ends, {}
        for measurement in tracker.measurements:
            _, number = ends.get(id(measurement.request.hypothesis.verdict.state), (None, len(chains)))
            if number == len(chains):
                chains.append([])
            truth = _truth(take, window, starts[int(measurement.request.target)], measurement.hypothesis.box)
            chains[number].append((measurement.evidence, truth))
            open_ends[id(measurement.hypothesis.verdict.state)] = measurement, number
        for number, start in enumerate(starts):
            if start.window == window:
                tracker.start(str(number), start.box.xywh(), frame)
    return [Chain(*(np.array(column, np.float32) for column in zip(*rows, strict=True))) for rows in chains]


def _truth(take: Take, window: int, start: _Start, box: CentreBox) -> list[float]:
    if start.target is None or np.isnan(take.boxes[window, start.target, 0]):
        return [0.0, 0.0, np.nan, np.nan]
    true = start.style.drawn(take.boxes[window, start.target])
    errors = (box.cx - true.cx) / box.size, (box.cy - true.cy) / box.size
    return [box.iou(true), float(take.active[window, start.target]), *errors]
