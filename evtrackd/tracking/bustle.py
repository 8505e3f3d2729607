"""How much of the whole picture fires. A jerk of the camera lights up every edge for a window or two."""

import math
from typing import NamedTuple

import numpy as np

from evtrackd.events.frames import EventFrame

MEMORY_S = 0.15
QUIET_SHARE = 0.02  # of the pixels; changes well below this mean nothing
FLARE = math.log(2.2)


class Bustle(NamedTuple):
    usual: float | None = None  # the share of the pixels that fire in a window
    flared_us: int | None = None

    def rise(self, frame: EventFrame) -> float:
        """The logarithm of this window's share over the usual one."""
        return 0.0 if self.usual is None else _rise(_share(frame), self.usual)

    def after(self, frame: EventFrame, elapsed_s: float) -> "Bustle":
        share = _share(frame)
        if self.usual is None:
            return Bustle(share)
        usual = self.usual + min(elapsed_s / MEMORY_S, 1.0) * (share - self.usual)
        return Bustle(usual, frame.t_us if _rise(share, self.usual) > FLARE else self.flared_us)


def _rise(share: float, usual: float) -> float:
    return math.log((share + QUIET_SHARE) / (usual + QUIET_SHARE))


def _share(frame: EventFrame) -> float:
    rows = frame.sums[::8]
    return np.count_nonzero(rows) / rows.size
