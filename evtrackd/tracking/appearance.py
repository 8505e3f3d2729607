"""What the tracker learns of one target as it goes, and the cues that this gives the network.

All pictures here are centred on the box and scaled with it, so a target stays sharp in their means while its
surroundings blur. The numbers are part of the network's input: weights are trained on them.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from evtrackd.caches import compiled
from evtrackd.danet import hints
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.correlation import correlate

EVENT_RATES = np.array([0.3, 0.08], np.float32)  # a step; the signs change with each turn, and the magnitudes do not
GREY_RATE = 0.06  # a frame
FULL_WEIGHT = 12.0  # in steps
EVENT_FLOOR, GREY_FLOOR = 2e-3, 2e-4  # variances below which a picture is blank
SHADES = 24

_ROOTS = np.sqrt(np.arange(256, dtype=np.float32) / 255)  # a scale on which a sensor's noise is even


class EventMeans(NamedTuple):
    """One window shows little of a faint or sparse target, and several laid on each other show it well."""

    pictures: np.ndarray  # signed, and the magnitude
    weight: float = 0.0

    def learned(self, pictures: np.ndarray, weight: float) -> "EventMeans":
        if weight < 0.02:
            return self
        rates = np.maximum(EVENT_RATES * weight, weight / (self.weight + weight))[:, None, None]
        return EventMeans(self.pictures + rates * (pictures - self.pictures), min(self.weight + weight, FULL_WEIGHT))

    def draw_cues(self, cues: np.ndarray, pictures: np.ndarray, w: float, h: float) -> None:
        cues[hints.EVENT_MEANS] = 2 * self.pictures
        for match, picture, mean in zip(cues[hints.EVENT_MATCHES], pictures, self.pictures, strict=True):
            correlate(match, picture, mean, w, h, EVENT_FLOOR)
        cues[hints.EVENT_MATCHES] *= 3


class GreyLooks(NamedTuple):
    first: np.ndarray
    recent: np.ndarray
    shades: np.ndarray  # histograms: of the box, and of its surroundings
    t_us: int  # of the frame that was learnt last

    @classmethod
    def of(cls, patch: np.ndarray, w: float, h: float, t_us: int) -> "GreyLooks":
        return cls(patch, patch, _histograms(patch, w, h), t_us)

    def learned(self, patch: np.ndarray, w: float, h: float, t_us: int, weight: float) -> "GreyLooks":
        if t_us == self.t_us:
            return self
        rate = np.float32(GREY_RATE * weight)
        shades = self.shades + rate * (_histograms(patch, w, h) - self.shades)
        return GreyLooks(self.first, self.recent + rate * (patch - self.recent), shades, t_us)

    def draw_cues(self, cues: np.ndarray, patch: np.ndarray, w: float, h: float) -> float:
        """Returns the patch's contrast."""
        correlate(cues[hints.GREY_RECENT_MATCH], patch, self.recent, w, h, GREY_FLOOR)
        correlate(cues[hints.GREY_FIRST_MATCH], patch, self.first, w, h, GREY_FLOOR)
        inside, around = self.shades
        mean, contrast = (each.item() for each in cv2.meanStdDev(patch))
        _finish_grey_cues(cues, patch, (inside - around) / (inside + around + np.float32(0.01)), mean, contrast)
        return contrast

    def match_at(self, image: np.ndarray, box: CentreBox, side: float) -> float:
        """From 0 to 1, the best match with the recent look close to `box`. `side` is that of the box's crop."""
        size, matches = len(self.recent), np.zeros_like(self.recent)
        patch = grey_patch(image, box.cx, box.cy, side, size)
        correlate(matches, patch, self.recent, box.w * size / side, box.h * size / side, GREY_FLOOR)
        close = slice(size // 2 - 3, size // 2 + 3)
        return max(float(matches[close, close].max()), 0.0)


def halved(crop: np.ndarray, planes: tuple[int, ...]) -> np.ndarray:
    """At the cues' size."""
    pictures = np.empty((len(planes), *((side + 1) // 2 for side in crop.shape[1:])), np.float32)
    for picture, plane in zip(pictures, planes, strict=True):
        cv2.pyrDown(crop[plane], picture)
    return pictures


def grey_patch(image: np.ndarray, cx: float, cy: float, side: float, size: int) -> np.ndarray:
    """A square of a grey frame. It is sampled finely and then halved, so that large targets do not alias."""
    halvings = min(max(math.ceil(math.log2(side / size / 1.6)), 0), 2)
    samples = size << halvings
    step = side / samples
    # Halving keeps the even samples, which lie towards the top left; the pixel at `size / 2` is right of the centre.
    left, top = (centre - 0.5 - side / 2 + side / size / 2 for centre in (cx, cy))
    warp = np.array([[step, 0, left], [0, step, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.LUT(cv2.warpAffine(image, warp, (samples, samples), None, flags, cv2.BORDER_REPLICATE), _ROOTS)
    for _ in range(halvings):
        patch = cv2.pyrDown(patch)
    return patch


def _histograms(patch: np.ndarray, w: float, h: float) -> np.ndarray:
    counts = _count_shades(patch, w, h)
    return counts / (counts.sum(1, keepdims=True) + np.float32(1e-6))


@compiled(fastmath=False)
def _count_shades(patch: np.ndarray, w: float, h: float) -> np.ndarray:
    size, counts = len(patch), np.zeros((2, SHADES + 2), np.float32)
    for row in range(size):
        for column in range(size):
            out = max(abs(column + 0.5 - size / 2) / max(w, 2.0), abs(row + 0.5 - size / 2) / max(h, 2.0))
            weight = 1.0 - 1.6 * out if out < 0.5 else 1.0  # a box's rim is often background
            shade = patch[row, column] * SHADES
            counts[int(out >= 0.5), int(shade)] += weight * (1 - shade % 1)
            counts[int(out >= 0.5), int(shade) + 1] += weight * (shade % 1)
    return counts


@compiled(fastmath=False)
def _finish_grey_cues(cues: np.ndarray, patch: np.ndarray, belongs: np.ndarray, mean: float, contrast: float) -> None:
    """Draws the patch itself and how much each pixel's shade belongs to the target, and sharpens the matches."""
    for row in range(len(patch)):
        for column in range(len(patch)):
            shade = patch[row, column] * SHADES
            low, share = int(shade), shade % 1
            cues[hints.GREY_PICTURE, row, column] = 0.7 * (patch[row, column] - mean) / (contrast + 0.04)
            cues[hints.GREY_SHADES, row, column] = 1.5 * ((1 - share) * belongs[low] + share * belongs[low + 1])
            for plane in (hints.GREY_RECENT_MATCH, hints.GREY_FIRST_MATCH):
                cues[plane, row, column] = 4 * max(cues[plane, row, column], 0) ** 3
