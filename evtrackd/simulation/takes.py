"""A scene as filmed, with its labels; and mishaps that can be cut into it afterwards."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evtrackd.events.frames import Binning, EventFrame
from evtrackd.simulation.faults import add_flicker
from evtrackd.simulation.filming import STEPS_PER_WINDOW, film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scene import Scene
from evtrackd.simulation.sensor import SensorModel, list_events


@dataclass
class Take:
    """The labels are windows x targets."""

    frames: list[EventFrame]
    boxes: np.ndarray  # NaN while a target is away
    unhidden: np.ndarray
    active: np.ndarray
    attributes: set[str]

    def window_at(self, seconds: float) -> int:
        """The first that ends after this time."""
        return round(seconds * 1e6) // self.frames[0].binning.window_us

    def shifted(self, window: int, dx: int, dy: int) -> "Take":
        """From `window` on, the picture is elsewhere, after a move too quick for the sensor."""
        boxes = self.boxes.copy()
        boxes[window:, :, :2] += (dx, dy)
        centres = boxes[..., :2] + boxes[..., 2:] / 2
        on_sensor = ((centres > 0) & (centres < self.frames[0].sums.shape[::-1])).all(2)
        boxes[~on_sensor] = np.nan
        frames = self.frames[:window] + [frame.shifted(dx, dy) for frame in self.frames[window:]]
        return Take(frames, boxes, self.unhidden & on_sensor, self.active & on_sensor, self.attributes)

    def occluded(self, left: int, right: int) -> "Take":
        """A blank wall stands before these columns."""

        def covered(picture: np.ndarray) -> np.ndarray:
            picture = picture.copy()
            picture[..., left:right] = picture.mean() if picture.dtype == np.uint8 else 0
            return picture

        x, w = self.boxes[..., 0], self.boxes[..., 2]
        shows = (np.minimum(x + w, right) - np.maximum(x, left)) < 0.75 * w
        frames = [_redrawn(frame, covered) for frame in self.frames]
        return replace(self, frames=frames, unhidden=self.unhidden & shows, active=self.active & shows)

    def spliced(self, *stretches: range) -> "Take":
        """These stretches of windows one after the other, each an epoch of its own."""
        frames: list[EventFrame] = []
        for epoch, stretch in enumerate(stretches):
            for frame in (self.frames[window] for window in stretch):
                shift_us = (len(frames) + 1) * frame.binning.window_us - frame.t_us
                grey, events = frame.grey and frame.grey.shifted(shift_us), None if shift_us else frame.events
                frames.append(frame._replace(t_us=frame.t_us + shift_us, epoch=epoch, grey=grey, events=events))
        rows = list(itertools.chain(*stretches))
        return Take(frames, self.boxes[rows], self.unhidden[rows], self.active[rows], self.attributes)


def shoot(
    scene: Scene,
    seconds: float,
    rng: Generator,
    binning: Binning,
    with_grey: bool,
    worsened: bool = False,
    flicker_from_s: float | None = None,
) -> Take:
    """With a random sensor. Grey frames change nothing else."""
    low_light, window_us = "low-light" in scene.attributes, binning.window_us
    sensor, grey = SensorModel.random(rng, low_light), GreyModel.random(rng, low_light)
    filming = film(scene, sensor.worsened(rng) if worsened else sensor, rng, binning, grey if with_grey else None)
    shots = list(itertools.islice(filming, round(seconds * 1e6 / window_us)))
    if flicker_from_s is not None:
        steps = [step for shot in shots if shot.frame.t_us > flicker_from_s * 1e6 for step in shot.steps]
        add_flicker(rng, steps, window_us / STEPS_PER_WINDOW / 1e6)
    frames = [
        shot.frame._replace(
            sums=sum(shot.steps[1:], shot.steps[0]),
            events=list_events(shot.steps, shot.frame.t_us - window_us, window_us),
        )
        for shot in shots
    ]
    _, *labels = zip(*(shot.labels[-1] for shot in shots), strict=True)
    boxes, unhidden, active = map(np.array, labels)
    return Take(frames, boxes, unhidden, active, set(scene.attributes))


def _redrawn(frame: EventFrame, change: Callable[[np.ndarray], np.ndarray]) -> EventFrame:
    return frame._replace(
        sums=change(frame.sums),
        planes=None if frame.planes is None else change(frame.planes),
        grey=frame.grey and frame.grey._replace(image=change(frame.grey.image)),
        events=None,
    )
