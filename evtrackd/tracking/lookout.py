"""A target that vanishes while it moves has either stopped or gone behind something still. Both look the same.

So it is held where it was, while a lookout watches for something like it to come out of nowhere. Whatever was moving
already, or comes in over the sensor's edge, is something else.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.frames import EventFrame
from evtrackd.events.support import support
from evtrackd.tracking.follower import Follower
from evtrackd.tracking.lead import LEAST_SUPPORT, Lead
from evtrackd.tracking.search import LONGEST_TRIAL, TRIAL_FLOOR, TRIAL_WINDOWS, Wanted

CELL_PX = 8
CELL_SUPPORT = 0.5  # from here a cell stirs
TOUCH_CELLS = 2  # stirring cells this close belong to one thing
TRAIL_WINDOWS = 10  # for which a cell is remembered as another thing's
SOONEST_US = 75_000  # what starts sooner after the target vanished was set off by it, like a ball in a cradle
LONGEST_WATCH_US = 5_000_000
SLOWEST = 0.5  # pixels a window; a slower target has come to a stop
CREDIT = 0.1  # of evidence, for having come out of nowhere
LEEWAY = 2.0  # on its speed, and in its sizes


class Lookout(NamedTuple):
    since_us: int
    speed: float
    trails: np.ndarray  # per cell, the windows for which it is still another thing's
    candidate: Lead | None = None

    @classmethod
    def posted(cls, last: Follower, cut_away: bool) -> "Lookout | None":
        speed = math.hypot(*last.velocity)
        cells = [math.ceil(side / CELL_PX) for side in last.frame.sums.shape]
        return cls(last.frame.t_us, speed, np.zeros(cells, np.int8)) if cut_away or speed >= SLOWEST else None

    def watched(self, config: ModelConfig, wanted: Wanted, before: EventFrame, frame: EventFrame) -> "Lookout | None":
        """One window on, with the candidate to try in it, if there is one."""
        elapsed_us, last = frame.t_us - self.since_us, wanted.last.follower.place
        if elapsed_us > LONGEST_WATCH_US:
            return None
        rows, columns = CELL_PX * (np.indices(self.trails.shape) + 0.5)
        size, distance = max(wanted.size.w, wanted.size.h), np.hypot(columns - last.cx, rows - last.cy)
        stirring, trails = _stirring(frame.sums, *self.trails.shape), (self.trails - 1).clip(0)
        if elapsed_us <= SOONEST_US:
            trails[(stirring > 0) & (distance > size)] = TRAIL_WINDOWS
        _extend_trails(trails, stirring)
        if self.candidate:
            return self._replace(trails=trails)

        reach = LEEWAY * (size + max(self.speed, 1) * elapsed_us / config.window_us)
        new = stirring * ((trails < TRAIL_WINDOWS) & (distance < reach))
        busiest = new.argmax()
        weights = new * (np.hypot(columns - columns.flat[busiest], rows - rows.flat[busiest]) < size)
        if (total := weights.sum()) < LEAST_SUPPORT:
            return self._replace(trails=trails)
        cx, cy = (float((weights * axis).sum() / total) for axis in (columns, rows))
        return self._replace(trails=trails, candidate=wanted.lead_at(wanted.size._replace(cx=cx, cy=cy), before))

    def judged(self, config: ModelConfig, wanted: Wanted, lead: Lead) -> "Lead | Lookout":
        """The target, if the candidate has proved to be it."""
        if lead.trial >= TRIAL_WINDOWS and wanted.is_met_by(lead, config.thresholds.found - CREDIT):
            return lead
        return self._replace(candidate=lead if lead.score >= TRIAL_FLOOR and lead.trial < LONGEST_TRIAL else None)


@numba.njit(cache=True, nogil=True)
def _stirring(sums: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Each cell's support, or 0 where that is too little."""
    cells = np.zeros((rows, columns))
    for row, column in np.ndindex(rows, columns):
        shown = support(sums, float(column * CELL_PX), float(row * CELL_PX), CELL_PX - 1.0, CELL_PX - 1.0)
        cells[row, column] = shown * (shown >= CELL_SUPPORT)
    return cells


@numba.njit(cache=True, nogil=True)
def _extend_trails(trails: np.ndarray, stirring: np.ndarray) -> None:
    """Every stirring cell that is joined to a trail or to the sensor's edge becomes a fresh part of the trails."""
    rows, columns = trails.shape
    waiting = [(row, column) for row, column in np.ndindex(rows, columns) if trails[row, column]]
    waiting += [(row, column) for row in (-1, rows) for column in range(columns)]
    waiting += [(row, column) for column in (-1, columns) for row in range(rows)]
    while waiting:
        y, x = waiting.pop()
        for row in range(max(y - TOUCH_CELLS, 0), min(y + TOUCH_CELLS + 1, rows)):
            for column in range(max(x - TOUCH_CELLS, 0), min(x + TOUCH_CELLS + 1, columns)):
                if stirring[row, column] and trails[row, column] < TRAIL_WINDOWS:
                    trails[row, column] = TRAIL_WINDOWS
                    waiting.append((row, column))
