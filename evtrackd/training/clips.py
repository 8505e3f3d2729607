"""Short labelled stretches of frames: what training draws its roll-outs from."""

import itertools
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import Binning, EventFrame
from evtrackd.simulation.faults import add_flicker, drop_packets
from evtrackd.simulation.filming import STEPS_PER_WINDOW, Shot, film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scripts import random_scene
from evtrackd.simulation.sensor import SensorModel

CLIP_WINDOWS = 61
TICKS = STEPS_PER_WINDOW  # to a window; a short step takes one or two
TRAINING_STREAM = 1  # the first word of every seed; the validation set has another


@dataclass
class Clip:
    """The labels have a row for the end of each tick."""

    frames: list[EventFrame]
    parts: list[np.ndarray]  # each tick's sums; none where the windows cannot be cut
    boxes: np.ndarray  # ticks x targets x (x, y, w, h); NaN where the target is absent
    active: np.ndarray  # ticks x targets: it can be seen, and makes events
    unhidden: np.ndarray  # ticks x targets: it could be seen if it moved
    owner: list[np.ndarray] | None = None  # the target seen at each pixel, if known
    camera_speed: np.ndarray | None = None  # pixels a tick, if known
    signatures: dict[int, np.ndarray] = field(default_factory=dict)  # by target, from roll-outs that have ended

    def frame(self, tick: int, span: int = TICKS) -> EventFrame:
        """The `span` ticks that end with `tick`."""
        window = self.frames[tick // TICKS]
        early = TICKS - 1 - tick % TICKS
        if span == TICKS and not early:
            return window
        tick_us, sums = window.binning.window_us / TICKS, self.parts[tick].astype(np.int16)
        for part in self.parts[tick - span + 1 : tick]:
            sums += part
        binning = Binning(round(span * tick_us))
        return window._replace(t_us=window.t_us - round(early * tick_us), sums=sums, binning=binning)


def simulated_clip(seed: int, config: ModelConfig, index: int) -> Clip:
    rng = np.random.default_rng([TRAINING_STREAM, seed, index])
    scene = random_scene(rng, CLIP_WINDOWS * config.window_us / 1e6)
    low_light = "low-light" in scene.attributes
    sensor = SensorModel.random(rng, low_light).worsened(rng)
    grey = GreyModel.random(rng, low_light) if config.uses_grey and rng.random() < 0.5 else None
    shots = list(itertools.islice(film(scene, sensor, rng, config.binning, grey), CLIP_WINDOWS))
    divisible = config.representation == "polarity-sum" and _store(rng, shots, scene.tempo) and config.short_steps
    parts = [step.astype(np.int8) for shot in shots for step in shot.steps] if divisible else []
    owner, *labels = zip(*(each for shot in shots for each in shot.labels), strict=True)
    boxes, unhidden, active = map(np.array, labels)
    clock = np.arange(len(boxes) + 1) * scene.tempo * config.window_us / TICKS / 1e6
    camera_speed = np.hypot(*np.diff((scene.camera.at(clock) + scene.pan.at(clock))[:, :2], axis=0).T)
    frames = with_grey_faults(rng, [shot.frame for shot in shots])
    return Clip(frames, parts, boxes, active, unhidden, list(owner), camera_speed)


def _store(rng: Generator, shots: list[Shot], tempo: float) -> bool:
    """Spoil the events as recordings and datasets do. Returns whether the windows can still be cut."""
    steps = [step for shot in shots for step in shot.steps]
    if rng.random() < 0.03:
        add_flicker(rng, steps, shots[0].frame.binning.window_us / TICKS / 1e6)
    if rng.random() < 0.08:
        drop_packets(rng, steps)
    storage = rng.random()
    by_window = storage < (0.1 if tempo > 1 else 0.3)
    for shot in shots:
        for step in shot.steps if not by_window and storage < 0.4 else ():  # a long refractory period
            np.sign(step, out=step)
        shot.frame.sums[:] = sum(shot.steps)
        if by_window and storage < 0.17:  # only the sign of each pixel's last event, or else of its sum
            shot.frame.sums[:] = sum(np.sign(step) << weight for weight, step in enumerate(shot.steps))
        if by_window:
            np.sign(shot.frame.sums, out=shot.frame.sums)
    return not by_window


def with_grey_faults(rng: Generator, frames: list[EventFrame]) -> list[EventFrame]:
    """Some clips lose their grey frames for a while, or have them mistimed, so that the network never leans on them."""
    luck, (begin, end) = rng.random(), sorted(rng.integers(len(frames), size=2))
    if luck < 0.12:
        return [frame._replace(grey=None) if begin <= window < end else frame for window, frame in enumerate(frames)]
    if luck < 0.4:
        error_us = round(rng.normal(0, 5000))
        return [frame._replace(grey=frame.grey and frame.grey.shifted(error_us)) for frame in frames]
    return frames
