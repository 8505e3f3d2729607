"""A DAVIS's grey frames, and which of them a window may use."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

READOUT_US = 15_000  # a DAVIS346 takes about this long to deliver a frame, so files must not offer it sooner
STALE_US = 120_000  # from the middle of the exposure; tracking goes on with events alone after that


class GreyFrame(NamedTuple):
    t_us: int  # the exposure begins
    start_us: int  # of the readout, which comes before the exposure
    exposure_end_us: int
    image: np.ndarray  # height x width, uint8

    def age_us(self, t_us: int) -> int:
        return t_us - (self.t_us + self.exposure_end_us) // 2

    def is_ready(self, t_us: int) -> bool:
        return self.exposure_end_us + READOUT_US <= t_us

    def shifted(self, shift_us: int) -> "GreyFrame":
        return GreyFrame(self.t_us + shift_us, self.start_us + shift_us, self.exposure_end_us + shift_us, self.image)


def newest_ready(newest_first: Iterable[GreyFrame], t_us: int, shape: tuple[int, ...]) -> GreyFrame | None:
    """The frame for the window that ends at `t_us`: a fresh one that covers the whole sensor."""
    grey = next((each for each in newest_first if each.is_ready(t_us)), None)
    return grey if grey and grey.age_us(t_us) <= STALE_US and grey.image.shape == shape else None


class GreyFeed:
    """Steps through stored frames beside the windows."""

    def __init__(self, frames: Iterator[GreyFrame]) -> None:
        self._frames, self._upcoming = frames, next(frames, None)
        self._passed: list[GreyFrame] = []
        self._t_us: int | None = None

    def at(self, t_us: int, shape: tuple[int, ...]) -> GreyFrame | None:
        """`t_us` is on the camera's own clock, which may have been reset since the last call."""
        if self._t_us is not None and t_us < self._t_us:
            while self._upcoming and not self._upcoming_follows_a_reset():
                self._advance()
            self._passed = []
        self._t_us = t_us
        while self._upcoming and self._upcoming.is_ready(t_us) and not self._upcoming_follows_a_reset():
            self._advance()
        return newest_ready(self._passed, t_us, shape)

    def taken_at(self, t_us: int | None) -> GreyFrame | None:
        while t_us is not None and self._upcoming and self._upcoming.t_us <= t_us:
            self._advance()
        return next((each for each in self._passed if each.t_us == t_us), None)

    def _upcoming_follows_a_reset(self) -> bool:
        return bool(self._upcoming and self._passed and self._upcoming.t_us < self._passed[0].t_us)

    def _advance(self) -> None:
        assert self._upcoming
        self._passed, self._upcoming = [self._upcoming], next(self._frames, None)
