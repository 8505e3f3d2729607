"""Relates the camera's clock to the host's, which it drifts from."""

import time
from collections import deque

from evtrackd.protocol import Clock

MEMORY_US = 2_000_000


def monotonic_us() -> int:
    return time.monotonic_ns() // 1000


class CameraClock:
    """An event arrives after it happened, so the smallest recent difference is the best estimate of the offset."""

    def __init__(self) -> None:
        self._minima: deque[tuple[int, int]] = deque()  # arrival and offset, the offsets rising
        self.offset_us = 0  # monotonic host time minus camera time

    def observe(self, camera_us: int, arrival_us: int) -> None:
        offset = arrival_us - camera_us
        while self._minima and self._minima[-1][1] >= offset:
            self._minima.pop()
        self._minima.append((arrival_us, offset))
        while self._minima[0][0] < arrival_us - MEMORY_US:
            self._minima.popleft()
        self.offset_us = self._minima[0][1]

    def now(self) -> Clock:
        """This moment on all three clocks."""
        monotonic = monotonic_us()
        return Clock(t_us=monotonic - self.offset_us, host_time_us=time.time_ns() // 1000, monotonic_us=monotonic)
