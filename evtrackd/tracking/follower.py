"""One step of following a box: where to look next, and what the network's answer means in pixels.

Training rolls the network out through this same code, so it learns from the errors that it really makes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.events.grey import STALE_US
from evtrackd.inference.crops import Crop, Geometry

SMALLEST_BOX = 2.0
SMALLEST_CROP = 48.0  # a tiny target still moves several pixels a window
VELOCITY_GAIN = 0.7
LONGEST_PREDICTION = 3.0  # windows


class Place(NamedTuple):
    """A box by its centre."""

    cx: float
    cy: float
    w: float
    h: float

    @classmethod
    def from_xywh(cls, x: float, y: float, w: float, h: float) -> "Place":
        return cls(float(x + w / 2), float(y + h / 2), float(w), float(h))

    def xywh(self, margin: float = 0.0) -> tuple[float, float, float, float]:
        return self.cx - self.w / 2 - margin, self.cy - self.h / 2 - margin, self.w + 2 * margin, self.h + 2 * margin


def search_side(config: ModelConfig, place: Place) -> float:
    """The side of the search crop in sensor pixels; a long thin target must still fit."""
    return max(config.context * math.sqrt(place.w * place.h), 1.7 * max(place.w, place.h), SMALLEST_CROP)


@dataclass(frozen=True)
class Follower:
    """What is believed about a box at the end of `frame`."""

    place: Place
    frame: EventFrame
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels per window
    anchored: bool = True  # False while searching: `place` is then only somewhere to look
    last_crop: tuple[float, float, float] | None = None  # centre and side of the crop that the memory describes

    def template(self, config: ModelConfig, with_grey: bool) -> np.ndarray:
        side = search_side(config, self.place) * config.template_px / config.search_px
        at = Geometry(self.place.cx, self.place.cy, *self.place, side)
        return self._crop(self.frame, at, with_grey).pixels(config, config.template_px)

    def look(self, config: ModelConfig, frame: EventFrame, with_grey: bool) -> "Look":
        place, (vx, vy) = self.place, self.velocity
        height, width = frame.sums.shape
        windows = (frame.t_us - self.frame.t_us) / config.window_us
        ahead = min(windows, LONGEST_PREDICTION)
        cx, cy = _clamp(place.cx + vx * ahead, 0, width), _clamp(place.cy + vy * ahead, 0, height)
        side = search_side(config, place)
        w, h = (place.w, place.h) if self.anchored else (0.0, 0.0)
        last_cx, last_cy, last_side = self.last_crop or (place.cx, place.cy, side)
        hints = (
            # How to move the memory from the last crop into this one.
            (place.cx - last_cx) / last_side,
            (place.cy - last_cy) / last_side,
            math.log(side / last_side),
            # The motion that the crop already allows for, and the box's shape and scale.
            10 * (cx - place.cx) / side,
            10 * (cy - place.cy) / side,
            math.log(place.w * config.context / side),
            math.log(place.h * config.context / side),
            math.log(side / 128),
            2.0 * (not self.anchored),
            1.0 * (self.last_crop is None),
        )
        crop = self._crop(frame, Geometry(cx, cy, place.cx, place.cy, w, h, side), with_grey)
        return Look(self, frame, crop, np.array(hints, np.float32), windows)

    def _crop(self, frame: EventFrame, at: Geometry, with_grey: bool) -> Crop:
        if not (with_grey and frame.grey):
            return Crop(frame.seen(), self.frame.seen(), None, at)
        # The grey frame is the older, so the target is looked for where it was then.
        age_us = frame.grey.age_us(frame.t_us)
        dx, dy = (speed * age_us / frame.binning.window_us for speed in self.velocity)
        at = at._replace(grey_cx=at.cx - dx, grey_cy=at.cy - dy, freshness=1 - age_us / (2 * STALE_US))
        return Crop(frame.seen(), self.frame.seen(), frame.grey.image, at)


@dataclass(frozen=True)
class Look:
    """A search crop that awaits the network's answer."""

    follower: Follower
    frame: EventFrame
    crop: Crop
    hints: np.ndarray
    windows: float  # since the follower's frame

    def encode(self, truth: Place) -> tuple[float, float, float, float]:
        """The answer that would give `truth`."""
        crop, last = self.crop.at, self.follower.place
        dx, dy = (truth.cx - crop.cx) / crop.side, (truth.cy - crop.cy) / crop.side
        return dx, dy, math.log(truth.w / last.w), math.log(truth.h / last.h)

    def advance(self, answer: Sequence[float]) -> Follower:
        crop, last, (vx, vy) = self.crop.at, self.follower.place, self.follower.velocity
        height, width = self.frame.sums.shape
        place = Place(
            _clamp(crop.cx + answer[0] * crop.side, 0, width),
            _clamp(crop.cy + answer[1] * crop.side, 0, height),
            _clamp(last.w * math.exp(_clamp(answer[2], -1, 1)), SMALLEST_BOX, width),
            _clamp(last.h * math.exp(_clamp(answer[3], -1, 1)), SMALLEST_BOX, height),
        )
        if self.follower.anchored:
            vx += VELOCITY_GAIN * ((place.cx - last.cx) / self.windows - vx)
            vy += VELOCITY_GAIN * ((place.cy - last.cy) / self.windows - vy)
        return Follower(place, self.frame, (vx, vy), True, (crop.cx, crop.cy, crop.side))


def _clamp(value: float, low: float, high: float) -> float:
    return float(min(max(value, low), high))
