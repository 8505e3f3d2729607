"""Points a sensor at a scene and labels what it saw."""

from collections.abc import Iterator
from dataclasses import dataclass

import numba
import numpy as np
from numpy.random import Generator

from evtrackd.events.frames import WINDOW_US
from evtrackd.simulation.scene import Scene, View, render
from evtrackd.simulation.sensor import Sensor, SensorModel

WINDOWS_PER_BATCH = 32


@dataclass
class Shot:
    """One window of a scene. The labels describe its end and have a row per target."""

    steps: list[np.ndarray]  # signed event counts of equal parts of the window
    sums: np.ndarray
    boxes: np.ndarray  # x, y, w, h, cut at the sensor's edge; NaN once the target has left
    unhidden: np.ndarray  # with enough of it in view to be found
    active: np.ndarray  # unhidden, and making events
    owner: np.ndarray  # height x width: the target seen at each pixel, or -1


def film(scene: Scene, model: SensorModel, rng: Generator, steps_per_window: int = 3) -> Iterator[Shot]:
    """Window after window, for ever. The first one ends at 25 ms."""
    step_s = WINDOW_US / 1e6 / steps_per_window
    views = _views(scene, step_s, steps_per_window * WINDOWS_PER_BATCH, first_step=-2 * steps_per_window)
    sensor = Sensor(model, next(views).light, rng)
    for _ in range(2 * steps_per_window):  # a sensor that was just switched on is unnaturally quiet
        sensor.expose(next(views).light, step_s)
    targets = np.array([actor.is_target for actor in scene.actors])
    target_of_actor = np.append(np.where(targets, targets.cumsum() - 1, -1), -1).astype(np.int8)
    while True:
        steps = []
        for _ in range(steps_per_window):
            view = next(views)
            steps.append(sensor.expose(view.light, step_s))
        sums = sum(steps[1:], steps[0])
        boxes, unhidden, active = _label(view, sums, model.noise_hz * WINDOW_US / 1e6)
        yield Shot(steps, sums, boxes[targets], unhidden[targets], active[targets], target_of_actor.take(view.owner))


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
