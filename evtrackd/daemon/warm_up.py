"""Compiles and allocates all that the first events and the first target need, so that neither stalls."""

import time

import numpy as np

from evtrackd.events.binning import Binner
from evtrackd.events.frames import EVENT, WINDOW_US, Camera, EventFrame
from evtrackd.events.ring import Ring
from evtrackd.events.timeline import Timeline
from evtrackd.tracking.tracker import Tracker

DAVIS346 = Camera("DAVIS346", 346, 260)


def warm_up(tracker: Tracker) -> float:
    """Returns the seconds that a step takes."""
    ring = Ring(16)
    timeline = Timeline(ring, WINDOW_US)
    for events in (np.zeros(1, EVENT), np.frombuffer(bytes(EVENT.itemsize), EVENT)):  # numba tells read-only apart
        timeline.admit(events, DAVIS346)
    sums = Binner(ring, DAVIS346).sums(WINDOW_US)
    assert sums is not None
    tracker.backend.prepare(*sums.shape)
    rehearsal, times = tracker.fresh(), []
    for _ in range(3):
        rehearsal.start("rehearsal", (0, 0, 40, 40), EventFrame(0, sums))
        began = time.perf_counter()
        rehearsal.update(EventFrame(WINDOW_US, sums))
        times.append(time.perf_counter() - began)
    return min(times)
