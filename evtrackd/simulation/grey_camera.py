"""The DAVIS's other half: slow, blurred, noisy grey frames with little dynamic range."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from evtrackd.events.grey import GreyFrame
from evtrackd.simulation.textures import log_uniform


@dataclass(frozen=True)
class GreyModel:
    period_us: int = 40_000
    exposure_us: int = 4_000
    median: float = 80.0  # the grey level that auto-exposure steers to
    contrast: float = 1.0
    noise: float = 1.5  # in grey levels
    blur_px: float = 0.5
    vignette: float = 0.3  # log intensity lost in the corners

    @classmethod
    def random(cls, rng: Generator, low_light: bool) -> "GreyModel":
        period_us = round(log_uniform(rng, 28_000, 70_000))
        return cls(
            period_us=period_us,
            exposure_us=round(log_uniform(rng, 10_000, 28_000) if low_light else log_uniform(rng, 300, 20_000)),
            median=log_uniform(rng, 1.5, 50) if low_light else log_uniform(rng, 25, 190),
            contrast=log_uniform(rng, 0.35, 1.4),
            noise=log_uniform(rng, 0.4, 3.5),
            blur_px=rng.uniform(0.3, 1.1),
            vignette=rng.uniform(0, 1),
        )


class GreyCamera:
    def __init__(self, model: GreyModel, first_light: np.ndarray, rng: Generator) -> None:
        self._model, self._rng = model, rng
        y, x = (np.linspace(-1, 1, size, dtype=np.float32) for size in first_light.shape)
        self._shading = -model.vignette * (y[:, None] ** 2 + x**2) / 2
        self._level = float(np.median(first_light[::8, ::8]))
        self._noise = model.noise * rng.standard_normal(2 * first_light.size, np.float32)
        self._columns = model.noise * 0.5 * rng.standard_normal(first_light.shape[1], np.float32)
        self._next_us = -2 * model.period_us - int(rng.integers(model.period_us))
        self._begin_us = 0
        self._lights: list[np.ndarray] = []

    def expose(self, light: np.ndarray, t_us: int, step_us: float) -> GreyFrame | None:
        """Takes the scene at each step, and gives a frame when an exposure is over."""
        if t_us < self._next_us:
            return None
        self._begin_us = self._begin_us if self._lights else t_us
        self._lights.append(light)
        if t_us + step_us - self._begin_us <= self._model.exposure_us + step_us / 2:
            return None
        image, self._lights = self._develop(), []
        self._next_us = max(self._next_us + self._model.period_us, t_us)
        return GreyFrame(self._begin_us, self._begin_us, t_us, image)

    def _develop(self) -> np.ndarray:
        model, lights = self._model, self._lights
        self._level += 0.3 * (float(np.median(lights[0][::8, ::8])) - self._level)
        gathered = sum(np.exp(model.contrast * (light - self._level) + self._shading) for light in lights)
        image = cv2.GaussianBlur(np.asarray(gathered) * (model.median / len(lights)), (5, 5), model.blur_px)
        first = self._rng.integers(image.size)
        image += self._noise[first : first + image.size].reshape(image.shape) + self._columns
        return image.clip(0, 255).astype(np.uint8)
