"""A look at the whole picture, window by window: whether it holds steady, and whether it flares up.

A jerk of the camera breaks the picture, and lights up every edge for a window or two.
"""

import math
from typing import NamedTuple

import numpy as np

from evtrackd.events.frames import EventFrame
from evtrackd.tracking.sketches import Sketch

MEMORY_S = 0.15
QUIET_SHARE = 0.02  # of the pixels; changes well below this mean nothing
FLARE = math.log(2.2)


class Glance(NamedTuple):
    t_us: int
    sketch: Sketch
    usual_share: float  # of the pixels, that fire in a window
    steadiness: float = 0.0  # the sketch's likeness to the one before
    rise: float = 0.0  # the logarithm of this window's share over the usual one
    flared_us: int | None = None  # when it last did

    @classmethod
    def at(cls, frame: EventFrame) -> "Glance":
        rows = frame.sums[::8]
        return cls(frame.t_us, Sketch.of(frame.sums), np.count_nonzero(rows) / rows.size)

    def after(self, last: "Glance") -> "Glance":
        """A lone glance, with what the earlier ones add."""
        share, gain = self.usual_share, min((self.t_us - last.t_us) / 1e6 / MEMORY_S, 1.0)
        rise = math.log((share + QUIET_SHARE) / (last.usual_share + QUIET_SHARE))
        return self._replace(
            usual_share=last.usual_share + gain * (share - last.usual_share),
            steadiness=last.sketch.likeness(self.sketch),
            rise=rise,
            flared_us=self.t_us if rise > FLARE else last.flared_us,
        )
