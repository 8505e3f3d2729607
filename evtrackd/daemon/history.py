"""The past that a target can be started in: the ring, and the frames held for an operator who is drawing a box."""

import time
from collections import deque

import lz4.block
import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner
from evtrackd.events.frames import WINDOW_US, EventFrame, round_up
from evtrackd.events.ring import Ring
from evtrackd.events.timeline import Epoch

HOLD_S = 120
HOLD_BYTES = 48_000_000
RECENT_FRAMES = 40


class History:
    def __init__(self, ring: Ring, period_us: int) -> None:
        self._ring, self._period_us = ring, period_us
        self.epoch: Epoch | None = None
        self.newest: EventFrame | None = None
        self._recent: deque[EventFrame] = deque(maxlen=RECENT_FRAMES)
        self._held: dict[int, tuple[bytes, tuple[int, ...], int]] = {}
        self._held_bytes, self._held_until = 0, 0.0

    def add(self, frame: EventFrame, epoch: Epoch) -> None:
        self.epoch, self.newest = epoch, frame
        self._recent.append(frame)
        if self._held and time.monotonic() > self._held_until:
            self._held = {}
        if self._held:
            self._keep(frame)

    def oldest_us(self) -> int | None:
        if not self.epoch:
            return None
        return max(self.epoch.first_us, round_up(self._ring.whole_from_us + WINDOW_US, self._period_us))

    def frame(self, t_us: int) -> EventFrame | None:
        if self.newest and t_us == self.newest.t_us:
            return self.newest
        if t_us in self._held:
            packed, shape, epoch = self._held[t_us]
            return EventFrame(t_us, np.frombuffer(lz4.block.decompress(packed), np.int16).reshape(shape), epoch)
        if self.epoch and self.newest and self.epoch.first_us <= t_us <= self.newest.t_us:
            sums = Binner(self._ring, self.epoch.camera).sums(t_us)
            return None if sums is None else EventFrame(t_us, sums, self.epoch.number)
        return None

    def template_frame(self, t_us: int | None) -> EventFrame:
        """The first window that ends at or after `t_us`; by default the newest."""
        if not self.newest or not self.epoch:
            raise EvtrackdError("The camera has not delivered a window yet.", "no_frames")
        if t_us is None:
            return self.newest
        if frame := self.frame(round_up(t_us, self._period_us)):
            return frame
        why = (
            "in the future"
            if t_us > self.newest.t_us
            else "too old"
            if t_us >= self.epoch.began_us
            else "before this epoch"
        )
        raise EvtrackdError(
            f"t_us {t_us} is {why}; the history covers {self.oldest_us()} to {self.newest.t_us}.", "bad_time"
        )

    def hold(self, t_us: int) -> None:
        """Keep this frame and those after it, however fast the ring turns. It takes the place of an earlier hold."""
        frames = [frame for frame in self._recent if frame.t_us >= t_us]
        if not frames or frames[0].t_us != t_us:
            frames.insert(0, self.template_frame(t_us))
        self._held, self._held_bytes, self._held_until = {}, 0, time.monotonic() + HOLD_S
        for frame in frames:
            self._keep(frame)

    def _keep(self, frame: EventFrame) -> None:
        if self._held_bytes < HOLD_BYTES:
            packed = lz4.block.compress(frame.sums.tobytes(), mode="fast")
            self._held[frame.t_us] = (packed, frame.sums.shape, frame.epoch)
            self._held_bytes += len(packed)
