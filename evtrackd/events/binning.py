"""Sums a window's polarities per pixel."""

import numba
import numpy as np

from evtrackd.events.frames import WINDOW_US, Camera
from evtrackd.events.ring import Ring


class Binner:
    """Where windows overlap it slides: an event is added once and taken away once, whatever the rate."""

    def __init__(self, ring: Ring, camera: Camera) -> None:
        self._ring = ring
        self._sums = np.zeros((camera.height, camera.width), np.int16)
        self._begin = self._end = 0

    def sums(self, t_us: int) -> np.ndarray | None:
        """The closed window that ends at `t_us`, or None if the ring has lost some of it."""
        begin, end = self._ring.index_at(t_us - WINDOW_US), self._ring.index_at(t_us)
        slides = self._ring.oldest <= self._begin <= begin < self._end <= end
        sums = self._sums.copy() if slides else np.zeros_like(self._sums)
        for first, last, sign in [(self._begin, begin, -1), (self._end, end, 1)] if slides else [(begin, end, 1)]:
            for events in self._ring.views(first, last):
                add_events(sums, events.view(np.uint64), sign)
        if t_us - WINDOW_US < self._ring.whole_from_us or (slides and self._begin < self._ring.oldest):
            self._begin = self._end = 0
            return self.sums(t_us) if slides else None
        self._sums, self._begin, self._end = sums.copy(), begin, end  # the caller's frame is the caller's to change
        return sums


@numba.njit(cache=True, nogil=True)
def add_events(sums: np.ndarray, words: np.ndarray, sign: int) -> None:
    """`words` is events as pairs of uint64: the time, then x, y, polarity and `late`, which one load fetches."""
    pixels, width, mask = sums.reshape(-1), np.uint64(sums.shape[1]), np.uint64(0xFFFF)
    steps = np.zeros(1 << 9, np.int16)  # by polarity and `late` together
    steps[0], steps[1] = -sign, sign
    for index in range(len(words) // 2):
        word = words[np.uint64(2 * index + 1)]
        pixel = (word & mask) + (word >> np.uint64(16) & mask) * width
        if pixel < np.uint64(len(pixels)):  # the ring may be overwritten meanwhile, by a camera of another size
            pixels[pixel] += steps[word >> np.uint64(32) & np.uint64(0x101)]
