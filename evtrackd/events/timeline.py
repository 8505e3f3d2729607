"""Turns a camera's events, with all that can go wrong in them, into a time that only grows."""

from dataclasses import dataclass

import numba
import numpy as np

from evtrackd.events.frames import WINDOW_US, Camera, round_up
from evtrackd.events.ring import Ring

LONGEST_STEP_BACK_US = 250_000  # further back is a reset, not disorder
LONGEST_GAP_US = 600_000_000  # further ahead is a jump, not silence
LATEST_TIME_US = 2**61  # beyond this a timestamp is garbage, and would overflow


@dataclass
class Epoch:
    """An unbroken stretch of camera time."""

    number: int
    camera: Camera
    shift_us: int  # added to the camera's timestamps
    began_us: int  # the first event
    first_us: int  # the end of the first whole window
    newest_us: int  # the newest event
    closed_us: int  # windows that end up to here are complete
    ended: bool = False


class Timeline:
    def __init__(self, ring: Ring, period_us: int, window_us: int = WINDOW_US) -> None:
        self._ring, self._period_us, self._window_us = ring, period_us, window_us
        self.epoch: Epoch | None = None
        self.late_events = 0
        self.invalid_events = 0

    def admit(self, events: np.ndarray, camera: Camera) -> np.ndarray:
        """Put events into the ring. Returns the rest if time broke, so that the caller sees each epoch end."""
        while len(events):
            epoch = self.epoch
            if epoch is None or epoch.ended:
                if abs(int(events["timestamp"][0])) > LATEST_TIME_US:
                    self.invalid_events, events = self.invalid_events + 1, events[1:]
                    continue
                epoch = self._begin_epoch(int(events["timestamp"][0]), camera)
            room = self._ring.reserve(len(events))
            used, kept, late, broke, epoch.newest_us, closed_us = _admit(
                events, room, *camera[1:], epoch.shift_us, epoch.newest_us, epoch.closed_us, self._period_us
            )
            self._ring.commit(kept)
            epoch.closed_us = closed_us
            self.late_events += late
            self.invalid_events += used - kept
            events = events[used:]
            if broke:
                self.end_epoch()
                break
        return events

    def close_until(self, t_us: int) -> None:
        """Declare that no event before `t_us` is still to come."""
        if self.epoch and not self.epoch.ended:
            self.epoch.closed_us = max(self.epoch.closed_us, t_us - t_us % self._period_us)

    def end_epoch(self) -> None:
        if self.epoch and not self.epoch.ended:
            self.close_until(self.epoch.newest_us + self._period_us)  # the final, partial window
            self.epoch.ended = True

    def _begin_epoch(self, t_us: int, camera: Camera) -> Epoch:
        period, last = self._period_us, self.epoch
        # One period is left free for the message that tells subscribers that their targets are lost.
        shift = max(0, round_up(last.closed_us + period - t_us, period)) if last else 0
        t_us += shift
        first = round_up(t_us + self._window_us, period)
        self.epoch = Epoch(last.number + 1 if last else 0, camera, shift, t_us, first, t_us, t_us - t_us % period)
        return self.epoch


@numba.njit(cache=True, nogil=True)
def _admit(
    events: np.ndarray, room: np.ndarray, width: int, height: int, shift: int, newest: int, closed: int, period: int
) -> tuple[int, int, int, bool, int, int]:
    used = kept = late = 0
    while used < len(events) and kept < len(room):
        event = events[used]
        t = event.timestamp + shift
        valid = 0 <= event.x < width and 0 <= event.y < height
        if t < newest - LONGEST_STEP_BACK_US or t > closed + LONGEST_STEP_BACK_US:
            # One stray timestamp among good ones is a bad event, not a break in time.
            following = events[min(used + 1, len(events) - 1)].timestamp + shift
            if newest - LONGEST_STEP_BACK_US <= following <= closed + LONGEST_STEP_BACK_US:
                valid = False
            elif valid and not newest - LONGEST_STEP_BACK_US <= t <= closed + LONGEST_GAP_US:
                return used, kept, late, True, newest, closed
        used += 1
        if not valid:
            continue
        newest = max(newest, t)  # aedat4 readers, and the ring's search, need time in order
        if t >= closed + period:
            closed = t - t % period
        slot = room[kept]
        slot.timestamp, slot.x, slot.y, slot.polarity = newest, event.x, event.y, event.polarity > 0
        slot.late = t < closed
        late += t < closed
        kept += 1
    return used, kept, late, False, newest, closed
