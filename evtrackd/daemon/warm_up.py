"""Compiles and allocates all that the first events and the first target need, so that neither stalls."""

import time
from dataclasses import replace

import numpy as np

from evtrackd.events.binning import Binner
from evtrackd.events.frames import EVENT, Camera
from evtrackd.events.grey import GreyFrame
from evtrackd.events.ring import Ring
from evtrackd.events.timeline import Timeline
from evtrackd.tracking.lookout import Lookout
from evtrackd.tracking.tracker import Tracker

DAVIS346 = Camera("DAVIS346", 346, 260)


def warm_up(tracker: Tracker) -> float:
    """Returns the seconds that a step takes."""
    ring, window_us = Ring(16), tracker.binning.window_us
    timeline = Timeline(ring, window_us)
    for events in (np.zeros(1, EVENT), np.frombuffer(bytes(EVENT.itemsize), EVENT)):  # numba tells read-only apart
        timeline.admit(events, DAVIS346)
    frame = Binner(ring, DAVIS346, tracker.binning).frame(window_us)
    assert frame
    frame = frame._replace(grey=GreyFrame(0, 0, 0, np.zeros(frame.sums.shape, np.uint8)))
    tracker.backend.prepare(*frame.sums.shape)
    rehearsal, times = tracker.fresh(), []
    for _ in range(3):
        rehearsal.start("rehearsal", (0, 0, 40, 40), frame._replace(t_us=0))
        began = time.perf_counter()
        rehearsal.update(frame)
        times.append(time.perf_counter() - began)
    target = rehearsal.targets["rehearsal"]
    replace(target, lookout=Lookout.posted(target.lead.follower, cut_away=True)).watched(tracker.config, target)
    return min(times)
