"""Short labelled stretches of frames: what training draws its roll-outs from."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from evtrackd.events.frames import WINDOW_US
from evtrackd.simulation.filming import film
from evtrackd.simulation.scripts import random_scene
from evtrackd.simulation.sensor import SensorModel

CLIP_WINDOWS = 61
TRAINING_STREAM = 1  # the first word of every seed; the validation set has another


@dataclass
class Clip:
    sums: np.ndarray  # windows x height x width
    boxes: np.ndarray  # windows x targets x (x, y, w, h); NaN where the target is absent
    active: np.ndarray  # windows x targets: it can be seen, and makes events
    unhidden: np.ndarray  # windows x targets: it could be seen if it moved
    owner: np.ndarray | None = None  # windows x height x width: the target seen at each pixel, if known
    signatures: dict[int, np.ndarray] = field(default_factory=dict)  # by target, from roll-outs that have ended


def simulated_clip(seed: int, index: int) -> Clip:
    rng = np.random.default_rng([TRAINING_STREAM, seed, index])
    scene = random_scene(rng, CLIP_WINDOWS * WINDOW_US / 1e6)
    sensor = SensorModel.random(rng, "low-light" in scene.attributes)
    shots = list(itertools.islice(film(scene, sensor, rng), CLIP_WINDOWS))
    sums = np.stack([shot.sums for shot in shots])
    # Public datasets often keep only a sign per pixel: that of the sum, or of the last event.
    storage = rng.random()
    if storage < 0.25:
        sums[:] = 0
        for frame, shot in zip(sums, shots, strict=True):
            for weight, step in enumerate(shot.steps):
                frame += np.sign(step) << weight
    if storage < 0.42:
        np.sign(sums, out=sums)
    labels = ("boxes", "active", "unhidden", "owner")
    return Clip(sums, **{name: np.stack([getattr(shot, name) for shot in shots]) for name in labels}, signatures={})
