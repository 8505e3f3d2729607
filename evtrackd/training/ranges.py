"""Measures how large a network's features get while it tracks, so that a CPU can run it in int8."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evtrackd.danet.weights import Range
from evtrackd.inference.backend import Inputs
from evtrackd.inference.export import export_onnx
from evtrackd.inference.int8 import measure_ranges
from evtrackd.simulation import stories
from evtrackd.tracking.tracker import Tracker

RANGES_STREAM = 5  # the first word of every seed; training, validation and the judge have others
SECONDS = 1.0  # of each scene


def ranges_of(tracker: Tracker, scenes: int, seed: int) -> list[Range]:
    windows = (each for index in range(scenes) for each in _windows_of_scene(tracker.fresh(), seed, index))
    return measure_ranges(export_onnx(tracker.backend.weights)["step.onnx"], windows)


def _windows_of_scene(tracker: Tracker, seed: int, index: int) -> Iterator[Inputs]:
    rng = np.random.default_rng([RANGES_STREAM, seed, index])
    take = stories.crowd(rng, SECONDS).perform(rng, tracker.binning, tracker.config.uses_grey and index % 2 == 1)
    for frame, boxes, active in zip(take.frames, take.boxes, take.active, strict=True):
        tracker.update(frame)
        yield from (replace(measurement.crop).inputs() for measurement in tracker.measurements)
        for target in np.flatnonzero(active[:2]):
            if str(target) not in tracker.targets:
                tracker.start(str(target), boxes[target], frame)
