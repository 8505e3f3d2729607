"""Points a sensor at a scene and labels what it saw."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numba
import numpy as np
from numpy.random import Generator

from evtrackd.events.binning import bin_planes
from evtrackd.events.frames import POLARITY_SUMS, Binning, EventFrame
from evtrackd.events.grey import GreyFrame, newest_ready
from evtrackd.simulation.grey_camera import GreyCamera, GreyModel
from evtrackd.simulation.scene import Scene, View, render
from evtrackd.simulation.sensor import Sensor, SensorModel, list_events

WINDOWS_PER_BATCH = 32
STEPS_PER_WINDOW = 3
WARM_UP_STEPS = 6  # a sensor that was just switched on is unnaturally quiet


@dataclass
class Shot:
    """One window of a scene. The labels describe its end and have a row per target."""

    steps: list[np.ndarray]  # signed event counts of equal parts of the window
    exposed: list[GreyFrame]  # whose exposure ended in this window
    frame: EventFrame
    owner: np.ndarray  # height x width: the target seen at each pixel, or -1
    boxes: np.ndarray  # x, y, w, h, cut at the sensor's edge; NaN once the target has left
    unhidden: np.ndarray  # with enough of it in view to be found
    active: np.ndarray  # unhidden, and making events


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
    exposed: list[GreyFrame] = []
    targets = np.array([actor.is_target for actor in scene.actors])
    target_of_actor = np.append(np.where(targets, targets.cumsum() - 1, -1), -1).astype(np.int8)
    for step, view in enumerate(views, 1 - WARM_UP_STEPS):
        t_us = round(step * step_us)
        steps.append(sensor.expose(view.light, step_us / 1e6))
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
        labels = (each[targets] for each in _label(view, sums, model.noise_hz * binning.window_us / 1e6))
        yield Shot(counts, exposed, frame, target_of_actor.take(view.owner), *labels)
        exposed = []


def _views(scene: Scene, step_s: float, batch: int, first_step: int) -> Iterator[View]:
    while True:
        yield from render(scene, (first_step + np.arange(batch)) * step_s)
        first_step += batch


def _label(view: View, sums: np.ndarray, noise_share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    corner = np.maximum(view.boxes[:, :2], 0)
    size = np.minimum(view.boxes[:, :2] + view.boxes[:, 2:], sums.shape[::-1]) - corner
    on_sensor = (size > 1).all(1) & (size.prod(1) > 0.12 * view.boxes[:, 2:].prod(1))
    shown, firing = _count_pixels(view.owner, sums, len(view.boxes))
    unhidden = on_sensor & (shown > 0.25 * view.areas) & (shown >= 6)
    active = unhidden & (firing >= 4 + (0.015 + 2 * noise_share) * shown)
    return np.where(on_sensor[:, None], np.hstack([corner, size]), np.nan), unhidden, active


@numba.njit(cache=True, nogil=True)
def _count_pixels(owner: np.ndarray, sums: np.ndarray, actors: int) -> tuple[np.ndarray, np.ndarray]:
    shown, firing = np.zeros(actors), np.zeros(actors)
    for y in range(owner.shape[0]):
        for x in range(owner.shape[1]):
            if owner[y, x] >= 0:
                shown[owner[y, x]] += 1
                firing[owner[y, x]] += sums[y, x] != 0
    return shown, firing
