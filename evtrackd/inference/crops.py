"""The network's inputs: square crops of frames, scaled the same way for training and for tracking."""

import functools
import math
from typing import NamedTuple

import numpy as np

from evtrackd.caches import compiled
from evtrackd.danet.config import ModelConfig

GREY_KNEE = 6.0  # grey levels; above this the scale is logarithmic, like the events', and exposure only shifts it
_GREY_LEVELS = np.log1p(np.arange(-255, 256).clip(0) / GREY_KNEE).astype(np.float32)


class Geometry(NamedTuple):
    """This window around (cx, cy), the last window around the last box, and a guide.

    The guide is 1 inside a centred w x h box and -1 beyond the sensor's edge. All lengths are in sensor pixels.
    """

    cx: float
    cy: float
    last_cx: float
    last_cy: float
    w: float
    h: float
    side: float
    grey_cx: float = 0.0  # where the target was when the grey frame was taken
    grey_cy: float = 0.0
    freshness: float = 0.0  # of the grey frame: from 1 down to a half, or 0 for none


class Crop(NamedTuple):
    planes: np.ndarray  # planes x height x width
    last_planes: np.ndarray
    grey: np.ndarray | None
    at: Geometry

    def pixels(self, config: ModelConfig, size: int) -> np.ndarray:
        at, pixels = self.at, np.zeros((config.channels, size, size), np.float32)
        levels, count = _event_levels(config.clip, config.binning.unit), len(self.planes)
        for plane in range(count):
            _resample(pixels[2 * plane :], self.planes[plane], at.cx, at.cy, at.side, levels)
            _resample(pixels[2 * (count + plane) :], self.last_planes[plane], at.last_cx, at.last_cy, at.side, levels)
        _, height, width = self.planes.shape
        _draw_guide(pixels[4 * count], height, width, at.cx, at.cy, at.w, at.h, at.side)
        if config.fuses_grey:
            if self.grey is not None:
                _resample(pixels[-2:], self.grey, at.grey_cx, at.grey_cy, at.side, _GREY_LEVELS)
            pixels[-1] = at.freshness
        return pixels


@functools.cache
def _event_levels(clip: int, unit: int) -> np.ndarray:
    counts = np.arange(-clip * unit, clip * unit + 1) / unit
    return (np.sign(counts) * np.sqrt(np.abs(counts))).astype(np.float32)


@compiled()
def _draw_guide(
    guide: np.ndarray, height: int, width: int, cx: float, cy: float, w: float, h: float, side: float
) -> None:
    size = len(guide)
    zoom = size / side
    box_x, box_y = _coverage(size, -w / 2 * zoom, w / 2 * zoom), _coverage(size, -h / 2 * zoom, h / 2 * zoom)
    on_x, on_y = _coverage(size, -cx * zoom, (width - cx) * zoom), _coverage(size, -cy * zoom, (height - cy) * zoom)
    for row in range(size):
        for column in range(size):
            guide[row, column] = box_y[row] * box_x[column] + on_y[row] * on_x[column] - np.float32(1)


@compiled()
def _coverage(size: int, low: float, high: float) -> np.ndarray:
    """How much of each crop pixel lies between `low` and `high`, which count from the crop's centre."""
    shares = np.empty(size, np.float32)
    for pixel in range(size):
        edge = pixel - size / 2
        shares[pixel] = max(min(edge + 1, high) - max(edge, low), 0.0)
    return shares


@compiled(fastmath=True)
def _resample(out: np.ndarray, sums: np.ndarray, cx: float, cy: float, side: float, levels: np.ndarray) -> None:
    """A tent filter as wide as the coarser of the two grids, so that shrinking drops no event.

    It scatters the few pixels that fired. The magnitude is taken first: ON and OFF edges would cancel.
    `levels` is the input for each count from -clip to clip. The results are added to the first two channels of `out`.
    """
    size = out.shape[1]
    height, width = sums.shape
    zoom = size / side
    left, first_columns, column_weights = _taps(cx - side / 2, zoom, size, width)
    top, first_rows, row_weights = _taps(cy - side / 2, zoom, size, height)
    taps = column_weights.shape[1]
    clip = len(levels) // 2
    fired = np.empty(len(first_columns), np.uint32)
    signed, magnitude = np.zeros(size + taps, np.float32), np.zeros(size + taps, np.float32)
    for y in range(len(first_rows)):
        pixels = sums[top + y, left : left + len(first_columns)]
        count = 0
        for x in range(len(pixels)):  # listed without a branch, which the CPU would keep guessing wrong
            fired[np.uint64(count)] = x
            count += pixels[x] != 0
        if not count:
            continue
        for column in fired[:count]:
            clipped = min(max(int(pixels[column]), -clip), clip)
            signed_level, first = levels[np.uint64(clipped + clip)], np.uint64(first_columns[column])
            for tap in range(np.uint64(taps)):
                signed[first + tap] += signed_level * column_weights[column, tap]
                magnitude[first + tap] += abs(signed_level) * column_weights[column, tap]
        for tap in range(min(taps, size - first_rows[y])):
            weight, row = row_weights[y, tap], first_rows[y] + tap
            for x in range(size):
                out[0, row, x] += weight * signed[x]
            for x in range(size):
                out[1, row, x] += weight * magnitude[x]
        signed[:] = 0
        magnitude[:] = 0


@compiled(fastmath=False)
def _taps(origin: float, zoom: float, size: int, extent: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Along one axis: the first sensor pixel used, and for each the first crop pixel it feeds and its weights."""
    radius = max(zoom, 1.0)
    begin = min(max(math.floor(origin - radius / zoom), 0), extent)
    end = max(min(math.ceil(origin + (size + radius) / zoom), extent), begin)
    firsts = np.empty(end - begin, np.int64)
    weights = np.empty((end - begin, math.ceil(2 * radius)), np.float32)
    for pixel in range(begin, end):
        centre = (pixel + 0.5 - origin) * zoom - 0.5
        first = firsts[pixel - begin] = min(max(math.floor(centre - radius) + 1, 0), size)
        for tap in range(weights.shape[1]):
            weights[pixel - begin, tap] = max(0.0, 1 - abs(first + tap - centre) / radius) * min(zoom, 1.0)
    return begin, firsts, weights
