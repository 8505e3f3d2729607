"""One-pass evaluation: start at the first label, never reset, and score against every row."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.datasets import Sequence, read_table
from evtrackd.evaluation.metrics import Curves, average, curves
from evtrackd.evaluation.simulated import life_checks, staged_sequence
from evtrackd.events.frames import round_up
from evtrackd.recording.boxes import BoxRow
from evtrackd.recording.playback import Playback
from evtrackd.tracking.offline import track_frames
from evtrackd.tracking.tracker import Tracker


@dataclass
class Report:
    protocol: str
    sequences: dict[str, Curves] = field(default_factory=dict)
    boxes: dict[str, np.ndarray] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    checks: dict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, attributes: set[str], truth: np.ndarray, guess: np.ndarray, absent: np.ndarray) -> None:
        if name in self.sequences:
            raise EvtrackdError(f"Two sequences are named {name}; evaluate their folders one at a time.")
        self.sequences[name], self.boxes[name] = curves(truth, guess, absent, self.protocol), guess
        for attribute in attributes:
            self.attributes[attribute].append(name)

    def mean(self, names: Iterable[str] | None = None) -> Curves:
        return average([self.sequences[name] for name in names or self.sequences], self.protocol)


def score_tracker(tracker: Tracker, sequences: Iterable[Sequence], protocol: str) -> Report:
    report = Report(protocol)
    for sequence in sequences:
        first = int(sequence.present.argmax())  # rows before the target's first are not scored
        guess = _track(tracker.fresh(), sequence, first)
        report.add(sequence.name, sequence.attributes, sequence.boxes[first:], guess[first:], sequence.absent[first:])
        report.boxes[sequence.name] = guess
    return report


def score_results(folder: Path, sequences: Iterable[Sequence], protocol: str) -> Report:
    report = Report(protocol)
    for sequence in sequences:
        first = int(sequence.present.argmax()) if sequence.recording else 0
        guess = np.nan_to_num(read_table(folder / f"{sequence.name}.txt", 4))
        report.add(sequence.name, sequence.attributes, sequence.boxes[first:], guess[first:], sequence.absent[first:])
    return report


def score_simulated(tracker: Tracker, indices: Iterable[int], protocol: str) -> Report:
    report = Report(protocol)
    for sequence in (staged_sequence(index, tracker.config) for index in indices):
        start = BoxRow(sequence.frames[0].t_us, "target", tuple(sequence.boxes[0]))
        updates = [update for _, [update] in track_frames(tracker.fresh(), sequence.frames, [start])]
        guess = np.array([update.box for update in updates])
        report.add(sequence.name, sequence.attributes, sequence.boxes, guess, np.isnan(sequence.boxes[:, 0]))
        for promise, kept in life_checks(sequence, updates):
            report.checks[promise].append(bool(kept))
    return report


def _track(tracker: Tracker, sequence: Sequence, first: int) -> np.ndarray:
    """A box for each row. Labels rarely fall on a window's end, so boxes are interpolated to their times."""
    if not sequence.recording:
        raise EvtrackdError(f"{sequence.name} has annotations but no recording, so only --results can be scored on it.")
    window_us = tracker.binning.window_us
    t_us = round_up(int(sequence.times[first]), window_us)
    box = sequence.boxes_at(np.array([t_us]))[0]
    start = BoxRow(t_us, "target", tuple(sequence.boxes[first] if np.isnan(box).any() else box))
    recorded = Playback(sequence.recording).frames(tracker.binning, with_grey=tracker.config.uses_grey)
    frames = takewhile(lambda frame: frame.t_us <= sequence.times[-1] + window_us, recorded)
    try:
        updates = [update for _, updates in track_frames(tracker, frames, [start]) for update in updates]
    except EvtrackdError as error:
        raise EvtrackdError(f"{sequence.name}: {error}") from None
    times, boxes = np.array([each.t_us for each in updates]) - t_us, np.array([each.box for each in updates])
    guess = np.stack([np.interp(sequence.times - t_us, times, column) for column in boxes.T], 1)
    guess[: first + 1] = sequence.boxes[: first + 1]
    return guess
