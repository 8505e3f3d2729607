"""The one rule for timestamps: which are strays, and where the camera's time really broke.

A timestamp that jumps is judged by the events after it, so it waits for them. Packet boundaries change nothing.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from evtrackd.caches import compiled
from evtrackd.events.frames import EVENT, RAW_EVENT

GOOD, STRAY, BREAK = range(3)  # the last is the first event of a new epoch
WITNESSES = 32  # events that judge a jump; a run of strays must be shorter
SMALLEST_JUMP_US = 5_000
LONGEST_STEP_BACK_US = 250_000  # further back is a reset, not disorder
LONGEST_GAP_US = 600_000_000  # further ahead is a jump, not silence
LATEST_TIME_US = 2**61  # beyond this a timestamp is garbage, and would overflow
UNKNOWN = -(2**62)

# How many more events may come.
MORE, PAUSE, END = range(3)


def with_outlooks[Chunk](chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk | np.ndarray, int]]:
    """A recording's chunks, and then an empty one that ends it."""
    return chain(zip(chunks, repeat(MORE)), [(np.empty(0, EVENT), END)])


class Sieve:
    def __init__(self) -> None:
        self._waiting = np.empty(0, EVENT)
        self._newest_us = self._clock_us = UNKNOWN

    def expect(self, t_us: int) -> None:
        """Another clock says that the camera's has come this far, so a jump up to here needs no witnesses."""
        self._clock_us = t_us

    def is_waiting(self) -> bool:
        return bool(len(self._waiting))

    def sift(self, events: np.ndarray, outlook: int = MORE) -> tuple[np.ndarray, np.ndarray]:
        """The events that can be judged by now, in order, with a verdict for each."""
        if len(self._waiting):
            events = np.concatenate([each.view(RAW_EVENT) for each in (self._waiting, events)]).view(EVENT)
        verdicts = np.zeros(len(events), np.uint8)
        judged, self._newest_us, self._clock_us = _sift(events, verdicts, self._newest_us, self._clock_us, outlook)
        self._waiting = events[judged:].view(RAW_EVENT).copy().view(EVENT)
        return events[:judged], verdicts[:judged]


@compiled()
def _sift(events: np.ndarray, verdicts: np.ndarray, newest: int, clock: int, outlook: int) -> tuple[int, int, int]:
    for at in range(len(events)):
        t, now = events[at].timestamp, max(newest, clock)
        if newest != UNKNOWN and newest - LONGEST_STEP_BACK_US <= t <= now + SMALLEST_JUMP_US:
            newest = max(newest, t)
            continue
        if not -LATEST_TIME_US < t < LATEST_TIME_US:
            verdicts[at] = STRAY
            continue
        later = events[at + 1 : at + 1 + WITNESSES]["timestamp"]
        if len(later) < WITNESSES and (outlook == MORE or (outlook == PAUSE and not len(later) and newest != UNKNOWN)):
            return at, newest, clock
        if _is_stray_first(t, later) if newest == UNKNOWN else _is_stray(t, later, newest, now):
            verdicts[at] = STRAY
            continue
        if newest != UNKNOWN and not newest <= t <= now + LONGEST_GAP_US:
            verdicts[at], clock = BREAK, UNKNOWN
        newest = t
    return len(events), newest, clock


@compiled()
def _is_stray(t: int, later: np.ndarray, newest: int, now: int) -> bool:
    """It is, if time goes on from where it was; or if it leaps, and most of the later events do not follow."""
    highest = t - SMALLEST_JUMP_US if t > newest else now + LONGEST_GAP_US
    going_on = _between(later, newest - SMALLEST_JUMP_US, highest)
    if going_on >= 2 or (going_on == 1 and len(later) == 1):
        return True
    following = _between(later, t - SMALLEST_JUMP_US, t + WITNESSES * LONGEST_GAP_US)
    leaps = not newest <= t <= now + LONGEST_STEP_BACK_US
    return leaps and 2 * following < max(len(later), 1)


@compiled()
def _is_stray_first(t: int, later: np.ndarray) -> bool:
    """It is, if most of the later events lie before it, or close together and long after it."""
    if len(later) < WITNESSES:
        return len(later) >= 3 and _between(later, t - SMALLEST_JUMP_US, t + LONGEST_GAP_US) == 0
    middle, last_quarter = _ranked(later, WITNESSES // 2), _ranked(later, 3 * WITNESSES // 4)
    close_together = abs(middle) < LATEST_TIME_US and last_quarter < middle + SMALLEST_JUMP_US * WITNESSES
    return middle < t - SMALLEST_JUMP_US or (close_together and middle > t + LONGEST_STEP_BACK_US)


@compiled()
def _between(times: np.ndarray, low: int, high: int) -> int:
    count = 0
    for t in times:
        count += low <= t < high
    return count


@compiled()
def _ranked(times: np.ndarray, rank: int) -> int:
    """As np.sort(times)[rank], which numba takes seconds to compile."""
    found = times[0]
    for t in times:
        below = up_to = 0
        for other in times:
            below += other < t
            up_to += other <= t
        found = t if below <= rank < up_to else found
    return found
