"""Training clips cut from labelled recordings, read piece by piece so that a dataset need not fit in memory."""

from itertools import dropwhile, takewhile
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.datasets import Sequence
from evtrackd.events.frames import WINDOW_US, round_up
from evtrackd.events.support import support
from evtrackd.recording.playback import Playback
from evtrackd.tracking.lead import LEAST_SUPPORT
from evtrackd.training.clips import CLIP_WINDOWS, TRAINING_STREAM, Clip, simulated_clip

LONGEST_LABEL_GAP_US = 210_000  # a longer one is a stretch that nobody labelled
SHORTEST_CLIP = 12


class RecordedClips:
    """Clips by number. A share stays simulated: real labels rarely show a target leave, and the scores need that."""

    def __init__(self, sequences: list[Sequence], seed: int, simulated_share: float) -> None:
        self._seed, self._simulated_share = seed, simulated_share
        self._playbacks: dict[Path, Playback] = {}
        self._stretches: list[tuple[Sequence, int, int]] = []  # the first window's end, and how many windows
        for sequence in sequences:
            for times in np.split(sequence.times, np.flatnonzero(np.diff(sequence.times) > LONGEST_LABEL_GAP_US) + 1):
                first = round_up(int(times[0]), WINDOW_US)
                if sequence.recording and (windows := (int(times[-1]) - first) // WINDOW_US + 1) >= SHORTEST_CLIP:
                    self._stretches.append((sequence, first, windows))
        if not self._stretches:
            raise EvtrackdError("No recording has 0.3 s of labels in a row, at five or more a second.")

    def __call__(self, index: int) -> Clip:
        rng = np.random.default_rng([TRAINING_STREAM, self._seed, index, 1])
        if rng.random() < self._simulated_share:
            return simulated_clip(self._seed, index)
        lengths = np.array([windows for *_, windows in self._stretches])
        sequence, first, windows = self._stretches[rng.choice(len(lengths), p=lengths / lengths.sum())]
        begin = first + WINDOW_US * int(rng.integers(max(1, windows - CLIP_WINDOWS + 1)))
        end = begin + WINDOW_US * min(windows, CLIP_WINDOWS)
        assert sequence.recording
        if sequence.recording not in self._playbacks:
            self._playbacks[sequence.recording] = Playback(sequence.recording)
        nearby = self._playbacks[sequence.recording].frames(skip_to_us=begin - 2 * WINDOW_US)
        frames = list(takewhile(lambda frame: frame.t_us < end, dropwhile(lambda frame: frame.t_us < begin, nearby)))
        if not frames:
            raise EvtrackdError(f"{sequence.name} has labels at t_us {begin}, where its recording has no events.")
        sums, boxes = np.stack([frame.sums for frame in frames]), sequence.boxes_at(np.array([f.t_us for f in frames]))
        sums, boxes = _mirrored(rng, sums, _cut_at_edges(boxes, sums.shape[1:]))
        present = ~np.isnan(boxes[:, 0])
        active = [
            here and support(frame, *box) >= LEAST_SUPPORT
            for here, frame, box in zip(present, sums, boxes, strict=True)
        ]
        return Clip(sums, boxes[:, None], np.array(active)[:, None], present[:, None])


def _cut_at_edges(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    corner = np.maximum(boxes[:, :2], 0)
    size = np.minimum(boxes[:, :2] + boxes[:, 2:], shape[::-1]) - corner
    return np.where((size > 1).all(1, keepdims=True), np.hstack([corner, size]), np.nan)


def _mirrored(rng: np.random.Generator, sums: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for column, axis in ((0, 2), (1, 1)):
        if rng.random() < 0.5:
            sums = np.flip(sums, axis)
            boxes[:, column] = sums.shape[axis] - boxes[:, column] - boxes[:, column + 2]
    return np.ascontiguousarray(-sums if rng.random() < 0.25 else sums), boxes
