"""A stand-in for DV's network server, with a scene at any event rate. The tests use it too."""

import socket
import threading
import time

import numpy as np
from common import busy_shots

from evtrackd.events.frames import EVENT, RAW_EVENT, WINDOW_US, Camera
from evtrackd.formats.aedat4.container import PACKET_HEAD, pack_header
from evtrackd.formats.aedat4.packets import EVENTS, pack_events
from evtrackd.simulation.sensor import list_events

DAVIS346 = Camera("bench", 346, 260)
PACKET_US = 1000


class StreamServer:
    def __init__(self, camera: Camera = DAVIS346) -> None:
        self.camera = camera
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))  # connections are refused until the first `accept`
        self._listener.settimeout(30)
        self.url = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.link: socket.socket | None = None

    def accept(self) -> None:
        self._listener.listen(1)
        self.link = self._listener.accept()[0]
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.link.sendall(pack_header(self.camera, (EVENTS,), compressed=False))

    def send(self, events: np.ndarray) -> None:
        buffer = pack_events(events)
        self.link.sendall(PACKET_HEAD.pack(0, len(buffer)) + buffer)

    def hang_up(self) -> None:
        if self.link:
            self.link.close()

    def close(self) -> None:
        self.hang_up()
        self._listener.close()


class Footage:
    """A second and a half of a scene, played forwards and backwards for ever at a fixed event rate."""

    def __init__(self, events_hz: float) -> None:
        rng, shots = np.random.default_rng(0), busy_shots(61)
        count, self._windows = round(events_hz * WINDOW_US / 1e6), []
        for shot in shots[1:]:
            events = list_events(shot.steps, 0, WINDOW_US, rng)
            self._windows.append(events.view(RAW_EVENT)[np.linspace(0, len(events) - 1, count).astype(int)])
        self._boxes = [shot.boxes[0].tolist() for shot in shots]
        self._times = np.arange(count) * WINDOW_US // count

    def box(self, t_us: int) -> list[float]:
        window = t_us // WINDOW_US % 120
        return self._boxes[min(window, 120 - window)]

    def events(self, t_us: int, span_us: int = PACKET_US) -> np.ndarray:
        """Those from `t_us` on, within one window."""
        window, offset = divmod(t_us, WINDOW_US)
        backwards, part = window % 120 >= 60, slice(*self._times.searchsorted([offset, offset + span_us]))
        source = self._windows[119 - window % 120][::-1] if backwards else self._windows[window % 120]
        events = source[part].copy().view(EVENT)
        events["timestamp"] = self._times[part] + window * WINDOW_US
        events["polarity"] ^= backwards
        return events


class Player(threading.Thread):
    """Sends footage in real time, a packet a millisecond, and notes when each 5 ms boundary was crossed."""

    def __init__(self, server: StreamServer, footage: Footage, speed: float = 1.0) -> None:
        super().__init__(daemon=True)
        self._server, self._footage, self._speed = server, footage, speed
        self.sent_at: dict[int, float] = {}
        self.events = 0
        self._stopping = threading.Event()
        self.start()

    def run(self) -> None:
        began, t_us = time.monotonic(), 0
        while not self._stopping.is_set():
            events = self._footage.events(t_us)
            time.sleep(max(0, began + (t_us + PACKET_US) / 1e6 / self._speed - time.monotonic()))
            if t_us % 5000 == 0:
                self.sent_at[t_us] = time.monotonic()
            try:
                self._server.send(events)
            except OSError:
                return
            self.events, t_us = self.events + len(events), t_us + PACKET_US

    def stop(self) -> None:
        self._stopping.set()
        self.join()
