"""Delivers stored or simulated events at the pace at which they happened."""

import time
from collections.abc import Generator, Iterable

import numpy as np

from evtrackd.events.timeline import LONGEST_GAP_US, LONGEST_STEP_BACK_US
from evtrackd.recording.packets import Packet, SidePacket
from evtrackd.sources.source import Delivery, Tick

SLICE_US = 2000  # as often as a camera sends; a window's end is always a slice's end too
CHUNK = 1 << 15


def paced(packets: Iterable[Packet], period_us: int) -> Generator[Delivery, None, None]:
    began = last_t = None
    last_due = 0
    for packet in packets:
        if isinstance(packet, SidePacket):
            yield packet
            continue
        for start in range(0, len(packet), CHUNK):
            events = packet[start : start + CHUNK]
            times = events["timestamp"]
            if began is None or last_t is None:
                began, last_t = time.monotonic(), times[0]
            steps = np.diff(times, prepend=last_t)
            steps[(steps < -LONGEST_STEP_BACK_US) | (steps > LONGEST_GAP_US)] = 0  # a break in time takes none
            due = last_due + steps.cumsum()
            last_t, last_due = times[-1], due[-1]
            yield from _when_due(events, np.maximum.accumulate(due), began, period_us)


def _when_due(events: np.ndarray, due: np.ndarray, began: float, period_us: int) -> Generator[Delivery, None, None]:
    sent = 0
    while True:
        now = round((time.monotonic() - began) * 1e6)
        ready = int(due.searchsorted(now, "right"))
        if ready > sent:
            yield events[sent:ready]
            sent = ready
        if sent == len(events):
            return
        t_us = int(events["timestamp"][sent] - due[sent]) + now
        yield Tick(t_us)
        wake = now + min(SLICE_US, period_us - t_us % period_us)
        time.sleep(max(0.0, began + wake / 1e6 - time.monotonic()))
