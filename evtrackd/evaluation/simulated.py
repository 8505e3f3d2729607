"""The simulated validation set: scenes from seeds, and so with textures, that training never sees."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.evaluation.metrics import iou
from evtrackd.events.frames import EventFrame
from evtrackd.simulation.filming import film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scripts import staged_scene
from evtrackd.simulation.sensor import SensorModel
from evtrackd.tracking.target import Update

VALIDATION_STREAM = 2  # the first word of every seed; training has another
STORIES = ("plain", "plain", "leaves", "returns", "rests")
SEQUENCES = 150
ON_TARGET = 0.3  # IoU


@dataclass
class StagedSequence:
    name: str
    attributes: set[str]
    frames: list[EventFrame]
    boxes: np.ndarray  # NaN while the target is away
    active: np.ndarray


def staged_sequence(index: int, config: ModelConfig) -> StagedSequence:
    """Starts at the first window in which the target shows. Grey frames change nothing else."""
    story = STORIES[index % len(STORIES)]
    for attempt in itertools.count():
        rng = np.random.default_rng([VALIDATION_STREAM, index, attempt])
        scene, seconds = staged_scene(rng, story)
        low_light = "low-light" in scene.attributes
        sensor = SensorModel.random(rng, low_light)
        grey = GreyModel.random(rng.spawn(1)[0], low_light) if config.uses_grey else None
        filming = film(scene, sensor, rng, config.binning, grey)
        shots = list(itertools.islice(filming, round(seconds * 1e6 / config.window_us)))
        first = next((at for at, shot in enumerate(shots[: 250_000 // config.window_us]) if shot.active[0]), None)
        if first is not None:
            break
    frames = [shot.frame for shot in shots[first:]]
    boxes, active = (np.array([getattr(shot, name)[0] for shot in shots[first:]]) for name in ("boxes", "active"))
    return StagedSequence(f"{story}-{index:03}", scene.attributes, frames, boxes, active)


def life_checks(sequence: StagedSequence, updates: list[Update]) -> Iterator[tuple[str, bool]]:
    """Each window or event at which a promise about a target's life applies, and whether it was kept."""
    tracking = np.array([update.state == "tracking" for update in updates])
    on_target = iou(sequence.boxes, np.array([update.box for update in updates])) > ON_TARGET
    seconds = np.array([frame.t_us / 1e6 for frame in sequence.frames])
    away = np.isnan(sequence.boxes[:, 0])
    quarter = 250_000 // sequence.frames[0].binning.window_us  # of a second, in windows
    for window in range(1, len(updates)):
        if window >= quarter and away[window - quarter : window + 1].all():
            yield "gone: not tracking from 250 ms on", not tracking[window]
        if sequence.active[window] and not away[:window].any():
            yield "visible and moving: tracking", tracking[window]
            yield "visible and moving: tracking, on target", tracking[window] and on_target[window]
    if "returns" in sequence.attributes:
        back = np.flatnonzero(sequence.active & (seconds > 2.3))
        if len(back) and away[: back[0]].any():
            yield "returns: found within 0.5 s", (tracking & on_target)[back[0] : back[0] + 2 * quarter + 1].any()
    if "rests" in sequence.attributes:
        moves = np.flatnonzero(sequence.active & (seconds > 6.0))
        if len(moves):
            yield (
                "still for 5 s: held when it moves on",
                (tracking & on_target)[moves[0] : moves[0] + quarter + 1].any(),
            )
