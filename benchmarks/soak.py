"""Runs a daemon for SECONDS while faults come one after another. Fails if it dies, stalls or lets time go back."""

import contextlib
import itertools
import shutil
import signal
import sys
import tempfile
import time

import numpy as np
import zmq
from camera import Footage, Player, StreamServer
from common import report, resident_mb, seconds

from evtrackd import Client
from evtrackd.daemon.child import ChildDaemon, first_window
from evtrackd.events.frames import EVENT


class Soak:
    def __init__(self, server: StreamServer, child: ChildDaemon, daemon: Client) -> None:
        self.server, self.child, self.daemon = server, child, daemon
        self.rng, self.footage = np.random.default_rng(0), Footage(3e5)
        server.accept()
        self.player = Player(server, self.footage)
        self.last_us = self.boxes = 0

    def restart(self, between=lambda: None) -> None:
        self.player.stop()
        between()
        self.player = Player(self.server, self.footage)  # its timestamps begin at zero again

    def timestamps_reset(self) -> None:
        self.restart()

    def camera_unplugged(self) -> None:
        self.restart(lambda: (self.server.hang_up(), self.server.accept()))

    def camera_silent(self) -> None:
        self.restart(lambda: time.sleep(1))

    def garbage_events(self) -> None:
        self.restart(lambda: self.server.send(np.frombuffer(self.rng.bytes(16 * 5000), EVENT)))

    def garbage_requests(self) -> None:
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 100
            socket.connect(self.child.control)
            for _ in range(200):
                socket.send_multipart([b"", self.rng.bytes(self.rng.integers(30_000))])

    def process_frozen(self) -> None:
        self.child.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        self.child.process.send_signal(signal.SIGCONT)

    def recording(self) -> None:
        self.daemon.record_start(pre_roll_s=1)
        time.sleep(0.5)
        shutil.rmtree(self.daemon.record_stop())

    def check_serves(self) -> None:
        time.sleep(0.5)
        first_window(self.daemon)
        self.daemon.start((150, 100, 50, 50), "target")
        boxes, began = self.daemon.poll(), time.monotonic()
        before = len(boxes)
        while time.monotonic() < began + 1:
            boxes += self.daemon.poll(0.1)
        times = [self.last_us, *(box.t_us for box in boxes)]
        if len(boxes) == before or (np.diff(times) <= 0).any():
            sys.exit(f"The stream stalled or went back: {times}")
        self.last_us, self.boxes = times[-1], self.boxes + len(boxes)


if __name__ == "__main__":
    with (
        contextlib.closing(StreamServer()) as server,
        tempfile.TemporaryDirectory() as folder,
        ChildDaemon("--source", server.url, "--device", "cpu", "--record-dir", folder) as child,
        Client(child.control, timeout=10) as daemon,
    ):
        soak, memory, ends = Soak(server, child, daemon), [], time.monotonic() + seconds()
        faults = [soak.timestamps_reset, soak.camera_unplugged, soak.camera_silent, soak.garbage_events]
        for fault in itertools.cycle([*faults, soak.garbage_requests, soak.process_frozen, soak.recording]):
            soak.check_serves()
            memory.append(resident_mb(child.process.pid))
            if time.monotonic() > ends:
                break
            fault()
        thirds = {
            f"{name}_third_mb": float(np.median(part))
            for name, part in zip(("first", "second", "last"), np.array_split(memory, 3), strict=True)
            if len(part)
        }
        report(f"Soak, {seconds():g} s", faults=len(memory) - 1, boxes=soak.boxes, peak_mb=max(memory), **thirds)
