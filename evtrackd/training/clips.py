"""Short labelled stretches of frames: what training draws its roll-outs from."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.simulation.filming import film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scripts import random_scene
from evtrackd.simulation.sensor import SensorModel

CLIP_WINDOWS = 61
TRAINING_STREAM = 1  # the first word of every seed; the validation set has another


@dataclass
class Clip:
    frames: list[EventFrame]
    boxes: np.ndarray  # windows x targets x (x, y, w, h); NaN where the target is absent
    active: np.ndarray  # windows x targets: it can be seen, and makes events
    unhidden: np.ndarray  # windows x targets: it could be seen if it moved
    owner: np.ndarray | None = None  # windows x height x width: the target seen at each pixel, if known
    signatures: dict[int, np.ndarray] = field(default_factory=dict)  # by target, from roll-outs that have ended

    def window_of(self, frame: EventFrame) -> int:
        return (frame.t_us - self.frames[0].t_us) // frame.binning.window_us


def simulated_clip(seed: int, config: ModelConfig, index: int) -> Clip:
    rng = np.random.default_rng([TRAINING_STREAM, seed, index])
    scene = random_scene(rng, CLIP_WINDOWS * config.window_us / 1e6)
    low_light = "low-light" in scene.attributes
    sensor = SensorModel.random(rng, low_light)
    grey = GreyModel.random(rng, low_light) if config.uses_grey else None
    shots = list(itertools.islice(film(scene, sensor, rng, config.binning, grey), CLIP_WINDOWS))
    # Public datasets often keep only a sign per pixel: that of the sum, or of the last event.
    storage = rng.random() if config.representation == "polarity-sum" else 1.0
    for shot in shots if storage < 0.42 else ():
        if storage < 0.25:
            shot.frame.sums[:] = sum(np.sign(step) << weight for weight, step in enumerate(shot.steps))
        np.sign(shot.frame.sums, out=shot.frame.sums)
    labels = {
        name: np.stack([getattr(shot, name) for shot in shots]) for name in ("boxes", "active", "unhidden", "owner")
    }
    return Clip(with_grey_outage(rng, [shot.frame for shot in shots]), **labels, signatures={})


def with_grey_outage(rng: np.random.Generator, frames: list[EventFrame]) -> list[EventFrame]:
    """Some clips lose their grey frames, for a while or for good, so that the network stays able to do without."""
    luck = rng.random()
    if luck > 0.35:
        return frames
    begin, end = (0, len(frames)) if luck < 0.25 else sorted(rng.integers(len(frames), size=2))
    return [frame._replace(grey=None) if begin <= window < end else frame for window, frame in enumerate(frames)]
