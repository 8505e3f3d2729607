"""A recording's frames, as fast as they can be read: through the same ring, timeline and binning as the daemon's."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner
from evtrackd.events.frames import WINDOW_US, EventFrame, period_of
from evtrackd.events.ring import Ring
from evtrackd.events.timeline import Epoch, Timeline
from evtrackd.recording.aedat4 import MALFORMED, Reader
from evtrackd.recording.packets import FRAMES, GreyFrame, SidePacket, unpack_frame
from evtrackd.recording.session import recordings_in

log = logging.getLogger(__name__)

CHUNK = 1 << 16
MOST_STRAY_EVENTS = 1000  # in one chunk; LZ4 without a checksum decodes damage into far more


def read_frames(path: str | os.PathLike[str], rate: float = 40) -> Iterator[EventFrame]:
    """Every 25 ms window of an aedat4 file or a session but a partial first one, `rate` times a second."""
    return Playback(Path(path)).frames(period_of(rate))


class Playback:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.readers = [Reader(each) for each in recordings_in(path)]
        self.camera = self.readers[0].camera
        self.size = sum(reader.size for reader in self.readers)

    @property
    def position(self) -> int:
        return sum(reader.position for reader in self.readers)

    def first_event_us(self) -> int:
        for chunk in self.chunks():
            return int(chunk["timestamp"][0])
        raise EvtrackdError(f"{self.path} holds no events.")

    def chunks(self) -> Iterator[np.ndarray]:
        for reader in self.readers:
            for packet in reader.events():
                yield from (packet[start : start + CHUNK] for start in range(0, len(packet), CHUNK))

    def grey_frames(self) -> Iterator[GreyFrame]:
        for reader in self.readers:
            try:
                yield from (unpack_frame(packet) for packet in reader.packets(FRAMES) if isinstance(packet, SidePacket))
            except MALFORMED:
                raise EvtrackdError(f"{reader.path} has a damaged frame at byte {reader.position}.") from None

    def new_ring(self) -> Ring:
        """Holds a window at 80 Mev/s, or one in which every pixel fires several times."""
        return Ring(max(1 << 21, 8 * self.camera.width * self.camera.height))

    def frames(self, period_us: int = WINDOW_US) -> Iterator[EventFrame]:
        ring = self.new_ring()
        binner = Binner(ring, self.camera)
        next_us = None
        for epoch in self._fill(Timeline(ring, period_us)):
            next_us = epoch.first_us if next_us is None else max(next_us, epoch.first_us)
            while next_us <= epoch.closed_us:
                sums = binner.sums(next_us)
                if sums is None:
                    raise EvtrackdError(f"{self.path} has more than {ring.capacity - CHUNK} events in one window.")
                yield EventFrame(next_us, sums, epoch.number)
                next_us += period_us

    def _fill(self, timeline: Timeline) -> Iterator[Epoch]:
        for rest in self.chunks():
            invalid_before = timeline.invalid_events
            while len(rest):
                rest = timeline.admit(rest, self.camera)
                if timeline.invalid_events - invalid_before > MOST_STRAY_EVENTS:
                    raise EvtrackdError(f"{self.path} is damaged near byte {self.position}: events lie off the sensor.")
                if timeline.epoch:
                    yield timeline.epoch
        if not timeline.epoch:
            raise EvtrackdError(f"{self.path} holds no events.")
        timeline.end_epoch()
        yield timeline.epoch
        if timeline.invalid_events or timeline.late_events:
            counts = timeline.invalid_events, timeline.late_events
            log.warning(
                "%s: left out %d events with an impossible place or time, and %d out of order.", self.path, *counts
            )
