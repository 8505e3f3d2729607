"""Points a sensor at a scene and labels what it saw."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrackd.caches import compiled
from evtrackd.events.binning import bin_planes
from evtrackd.events.frames import POLARITY_SUMS, Binning, EventFrame
from evtrackd.events.grey import GreyFrame, newest_ready
from evtrackd.simulation.grey_camera import GreyCamera, GreyModel
from evtrackd.simulation.scene import Scene, View, render
from evtrackd.simulation.sensor import Sensor, SensorModel, list_events

WINDOWS_PER_BATCH = 32
STEPS_PER_WINDOW = 3
WARM_UP_STEPS = 6  # a sensor that was just switched on is unnaturally quiet


class Labels(NamedTuple):
    """The truth at one moment, with a row per target."""

    owner: np.ndarray  # height x width: the target seen at each pixel, or -1
    boxes: np.ndarray  # x, y, w, h, cut at the sensor's edge; NaN once the target has left
    unhidden: np.ndarray  # with enough of it in view to be found
    active: np.ndarray  # unhidden, and making events


@dataclass
class Shot:
    """One window of a scene."""

    steps: list[np.ndarray]  # signed event counts of equal parts of the window
    exposed: list[GreyFrame]  # whose exposure ended in this window
    frame: EventFrame
    labels: list[Labels]  # at the end of each step

    @property
    def boxes(self) -> np.ndarray:
        return self.labels[-1].boxes


def film(
    scene: Scene,
    model: SensorModel,
    rng: Generator,
    binning: Binning = POLARITY_SUMS,
    grey_model: GreyModel | None = None,
) -> Iterator[Shot]:
    """Window after window, for ever, from time zero. Grey frames and representations change no event."""
    step_us = binning.window_us / STEPS_PER_WINDOW
    views = _views(scene, step_us / 1e6, STEPS_PER_WINDOW * WINDOWS_PER_BATCH, first_step=-WARM_UP_STEPS)
    [side_rng], first_light = rng.spawn(1), next(views).light
    sensor = Sensor(model, first_light, rng)
    camera = GreyCamera(grey_model, first_light, side_rng) if grey_model else None
    greys: deque[GreyFrame] = deque(maxlen=4)  # the newest first
    steps: deque[np.ndarray] = deque(maxlen=STEPS_PER_WINDOW)
    moments: deque[View] = deque(maxlen=STEPS_PER_WINDOW)
    exposed: list[GreyFrame] = []
    targets = np.array([actor.is_target for actor in scene.actors])
    for step, view in enumerate(views, 1 - WARM_UP_STEPS):
        t_us = round(step * step_us)
        steps.append(sensor.expose(view.light, step_us / 1e6))
        moments.append(view)
        if camera and (grey := camera.expose(view.light, t_us, step_us)):
            greys.appendleft(grey)
            exposed += [grey] if grey.t_us >= 0 else []
        if step <= 0 or step % STEPS_PER_WINDOW:
            continue
        counts = list(steps)
        sums = sum(counts[1:], counts[0])
        events = (list_events(each, t_us - binning.window_us, binning.window_us, side_rng) for each in [counts])
        planes = bin_planes(binning, events, t_us, sums.shape)
        frame = EventFrame(t_us, sums, 0, newest_ready(greys, t_us, sums.shape), binning, planes)
        noise_share = model.noise_hz * binning.window_us / 1e6
        yield Shot(counts, exposed, frame, [_label(moment, targets, sums, noise_share) for moment in moments])
        exposed = []


def _views(scene: Scene, step_s: float, batch: int, first_step: int) -> Iterator[View]:
    while True:
        yield from render(scene, (first_step + np.arange(batch)) * step_s)
        first_step += batch


def _label(view: View, targets: np.ndarray, sums: np.ndarray, noise_share: float) -> Labels:
    corner = np.maximum(view.boxes[:, :2], 0)
    size = np.minimum(view.boxes[:, :2] + view.boxes[:, 2:], sums.shape[::-1]) - corner
    on_sensor = (size > 1).all(1) & (size.prod(1) > 0.12 * view.boxes[:, 2:].prod(1))
    numbers = np.where(targets, targets.cumsum() - 1, -1).astype(np.int8)
    owner, shown, firing = _count_pixels(view.owner, numbers, sums)
    unhidden = on_sensor & (shown > 0.25 * view.areas) & (shown >= 6)
    noise = noise_share * shown
    active = unhidden & (firing >= 3 + 0.01 * shown + noise + 2 * np.sqrt(noise))
    boxes = np.where(on_sensor[:, None], np.hstack([corner, size]), np.nan)
    return Labels(owner, boxes[targets], unhidden[targets], active[targets])


@compiled()
def _count_pixels(owner: np.ndarray, numbers: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """The owners by their `numbers` among the targets, and how many pixels of each actor show and fire."""
    renumbered, shown, firing = owner.copy(), np.zeros(len(numbers)), np.zeros(len(numbers))
    for y in range(owner.shape[0]):
        if owner[y].max() < 0:
            continue
        for x in range(owner.shape[1]):
            actor = owner[y, x]
            if actor >= 0:
                renumbered[y, x] = numbers[actor]
                shown[actor] += 1
                firing[actor] += sums[y, x] != 0
    return renumbered, shown, firing
