"""The simulator as a camera: an endless scene whose time starts at zero."""

import numpy as np

from evtrackd.events.frames import WINDOW_US, Camera
from evtrackd.recording.packets import EVENTS
from evtrackd.simulation.filming import film
from evtrackd.simulation.scene import render
from evtrackd.simulation.scripts import demo_scene
from evtrackd.simulation.sensor import SensorModel, list_events
from evtrackd.sources.pacing import paced
from evtrackd.sources.source import Connection


class SimulatedSource:
    live = False

    def __init__(self, period_us: int = WINDOW_US) -> None:
        self._scene, self._period_us = demo_scene(), period_us

    def connect(self) -> Connection:
        rng = np.random.default_rng(0)
        shots = enumerate(film(self._scene, SensorModel(), rng))
        events = (list_events(shot.steps, window * WINDOW_US, WINDOW_US, rng) for window, shot in shots)
        return Connection(
            Camera("sim", self._scene.width, self._scene.height), (EVENTS,), paced(events, self._period_us)
        )

    def target_box(self, t_us: int) -> list[float]:
        """Where the scene's target truly is."""
        return next(render(self._scene, np.array([t_us / 1e6]))).boxes[-1].tolist()
