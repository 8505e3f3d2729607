"""Events and the frames that they are summed into."""

from typing import Literal, NamedTuple

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.grey import GreyFrame

WINDOW_US = 25_000  # unless a model's weights say otherwise
VOXEL_BINS = 3
PLANE_UNIT = 16  # planes count in sixteenths of an event, which a voxel grid shares between two bins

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


Representation = Literal["polarity-sum", "event-count", "voxel-grid"]


class Binning(NamedTuple):
    """How a model wants its events."""

    window_us: int = WINDOW_US
    representation: Representation = "polarity-sum"

    @property
    def planes(self) -> int:
        return VOXEL_BINS if self.representation == "voxel-grid" else 1

    @property
    def unit(self) -> int:
        return 1 if self.representation == "polarity-sum" else PLANE_UNIT

    def __str__(self) -> str:
        return f"{self.window_us / 1000:g} ms windows of {self.representation}"


POLARITY_SUMS = Binning()


class EventFrame(NamedTuple):
    t_us: int  # the window is [t_us - binning.window_us, t_us)
    sums: np.ndarray  # height x width: ON events minus OFF events
    epoch: int = 0  # goes up where the camera's time broke
    grey: GreyFrame | None = None
    binning: Binning = POLARITY_SUMS
    planes: np.ndarray | None = None  # planes x height x width, for any other representation than the sums
    events: np.ndarray | None = None  # the window's own, in order; with them, fast motion gets shorter steps

    def seen(self) -> np.ndarray:
        """The planes that a network takes."""
        return self.sums[None] if self.planes is None else self.planes

    def blank(self, t_us: int) -> "EventFrame":
        planes = None if self.planes is None else np.zeros_like(self.planes)
        return self._replace(t_us=t_us, sums=np.zeros_like(self.sums), grey=None, planes=planes, events=None)

    def shifted(self, dx: int, dy: int) -> "EventFrame":
        """As if the camera had pointed elsewhere."""
        return self._replace(
            sums=shifted(self.sums, dx, dy),
            planes=None if self.planes is None else shifted(self.planes, dx, dy),
            grey=self.grey and self.grey._replace(image=shifted(self.grey.image, dx, dy)),
            events=None,
        )


def shifted(picture: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """What comes into view is blank."""
    height, width = picture.shape[-2:]
    margins = [(0, 0)] * (picture.ndim - 2) + [(abs(dy),) * 2, (abs(dx),) * 2]
    top, left = abs(dy) - dy, abs(dx) - dx
    return np.pad(picture, margins)[..., top : top + height, left : left + width].copy()


class Camera(NamedTuple):
    name: str
    width: int
    height: int


def period_of(rate_hz: float | None, window_us: int = WINDOW_US) -> int:
    """The time between two windows' ends, in microseconds. By default one window begins where the last ended."""
    if rate_hz is None:
        return window_us
    slowest = 1e6 / window_us  # any slower, and events between windows would go unseen
    if not slowest <= rate_hz <= 500 or abs(1e6 / rate_hz - round(1e6 / rate_hz)) > 1e-9:
        raise EvtrackdError(
            f"The rate must be {slowest:g} to 500 Hz and divide a second into whole microseconds, not {rate_hz:g}."
        )
    return round(1e6 / rate_hz)


def round_up(t_us: int, period_us: int) -> int:
    return -(-t_us // period_us) * period_us
