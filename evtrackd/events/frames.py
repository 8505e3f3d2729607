"""Events and the frames that they are summed into."""

from typing import NamedTuple

import numpy as np

from evtrackd.errors import EvtrackdError

WINDOW_US = 25_000

# dv-processing's own 16-byte record, so that events pass from camera to disk unconverted.
# `late` lives in its padding: it means something only inside the ring, and is zero in files.
EVENT = np.dtype(
    {
        "names": ["timestamp", "x", "y", "polarity", "late"],
        "formats": ["<i8", "<i2", "<i2", "i1", "u1"],
        "offsets": [0, 8, 10, 12, 13],
        "itemsize": 16,
    }
)
RAW_EVENT = np.dtype((np.void, EVENT.itemsize))  # numpy copies these many times faster than field by field


class EventFrame(NamedTuple):
    t_us: int  # the window is [t_us - 25000, t_us)
    sums: np.ndarray  # height x width: ON events minus OFF events
    epoch: int = 0  # goes up where the camera's time broke


class Camera(NamedTuple):
    name: str
    width: int
    height: int


def period_of(rate_hz: float) -> int:
    """The time between two windows' ends, in microseconds."""
    if not 40 <= rate_hz <= 500 or 1e6 % rate_hz:
        raise EvtrackdError(
            f"The rate must be 40 to 500 Hz and divide a second into whole microseconds, not {rate_hz:g}."
        )
    return round(1e6 / rate_hz)


def round_up(t_us: int, period_us: int) -> int:
    return -(-t_us // period_us) * period_us
