"""The simulator as a camera: an endless scene whose time starts at zero."""

import numpy as np

from evtrackd.events.frames import WINDOW_US, Camera
from evtrackd.formats.aedat4.packets import EVENTS, FRAMES
from evtrackd.simulation.datasets import packets_of
from evtrackd.simulation.filming import film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scene import render
from evtrackd.simulation.scripts import demo_scene
from evtrackd.simulation.sensor import SensorModel
from evtrackd.sources.pacing import paced
from evtrackd.sources.source import Connection


class SimulatedSource:
    live = False

    def __init__(self, period_us: int = WINDOW_US) -> None:
        self._scene, self._period_us = demo_scene(), period_us

    def connect(self) -> Connection:
        rng = np.random.default_rng(0)
        shots = film(self._scene, SensorModel(), rng, grey_model=GreyModel())
        packets = (packet for shot in shots for packet in packets_of(shot, rng))
        camera = Camera("sim", self._scene.width, self._scene.height)
        return Connection(camera, (EVENTS, FRAMES), paced(packets, self._period_us))

    def target_box(self, t_us: int) -> list[float]:
        """Where the scene's target truly is."""
        return next(render(self._scene, np.array([t_us / 1e6]))).boxes[-1].tolist()
