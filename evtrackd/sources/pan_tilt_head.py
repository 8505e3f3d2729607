"""A simulated camera on a pan-tilt head, to try a controller without hardware. It serves DV's network stream."""

import contextlib
import itertools
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from evtrackd.events.frames import Camera
from evtrackd.formats.aedat4.container import pack_header
from evtrackd.formats.aedat4.packets import EVENTS, pack_events
from evtrackd.simulation.motion import Motion
from evtrackd.simulation.scene import render
from evtrackd.simulation.scripts import swerving_scene
from evtrackd.simulation.sensor import Sensor, SensorModel, list_events
from evtrackd.sources.pacing import paced
from evtrackd.sources.source import Tick
from evtrackd.sources.stream import send_packet

FOCAL_PX = 250.0
LAG_US = 30_000  # from a command until the motors obey it
FASTEST_RAD_PER_S = 4.0
STEP_US = 12_500  # the scene is drawn this often, and this far ahead; the lag leaves the head's path known


class PanTiltHead:
    def __init__(self) -> None:
        self._scene, self._listener = swerving_scene(), socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.camera = Camera("head", self._scene.width, self._scene.height)
        self.true_boxes: dict[int, list[float]] = {}  # of the target, by camera time
        self._commands: deque[tuple[int, np.ndarray]] = deque()
        self._now_us = 0
        self._clock_leads_s: list[float] = []  # of the host's over the camera's, at each packet
        cv2.setNumThreads(0)  # its pool would only contend with the daemon
        threading.Thread(target=self._serve, daemon=True).start()

    def drive(self, pan: float, tilt: float) -> None:
        """Radians a second, to the right and down."""
        self._commands.append((self._now_us + LAG_US, np.clip([pan, tilt], -FASTEST_RAD_PER_S, FASTEST_RAD_PER_S)))

    def off_centre_px(self, from_us: int) -> np.ndarray:
        """How far the target has truly been from the picture's middle, at each step since then."""
        boxes = np.array([box for t_us, box in list(self.true_boxes.items()) if t_us >= from_us])
        return np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2 - np.divide(self.camera[1:], 2), axis=1)

    def lateness_s(self) -> float:
        """By how much the drawing has been behind the camera's pace, on average. A busy machine cannot keep it."""
        leads_s = np.array(self._clock_leads_s)
        return float((leads_s - np.minimum.accumulate(leads_s)).mean())

    def _serve(self) -> None:
        """One daemon, until it hangs up."""
        with self._listener, self._listener.accept()[0] as link, contextlib.suppress(ConnectionError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.sendall(pack_header(self.camera, (EVENTS,), compressed=False))
            for delivery in paced(self._film(), STEP_US):
                if isinstance(delivery, Tick):
                    self._now_us = delivery.t_us
                elif isinstance(delivery, np.ndarray) and len(delivery):
                    self._now_us = int(delivery["timestamp"][-1])
                    self._clock_leads_s.append(time.monotonic() - self._now_us / 1e6)
                    send_packet(link, 0, pack_events(delivery))

    def _film(self) -> Iterator[np.ndarray]:
        rng, head, rates = np.random.default_rng(0), Motion(), np.zeros(2)
        scene, sensor = replace(self._scene, camera=head), None
        for end_us in itertools.count(0, STEP_US):
            moved_to_us = end_us - STEP_US
            while moved_to_us < end_us:
                changes = self._commands and self._commands[0][0] < end_us
                until_us, next_rates = self._commands.popleft() if changes else (end_us, rates)
                head.start[:2] -= FOCAL_PX * rates * max(until_us - moved_to_us, 0) / 1e6
                moved_to_us, rates = max(until_us, moved_to_us), next_rates
            view = next(render(scene, np.array([end_us / 1e6])))
            self.true_boxes[end_us] = view.boxes[-1].tolist()
            if sensor:
                yield list_events([sensor.expose(view.light, STEP_US / 1e6)], end_us - STEP_US, STEP_US, rng)
            sensor = sensor or Sensor(SensorModel(), view.light, rng)
