"""What happens to events after the scene and the sensor have had their say. Each changes a run of steps in place."""

import numpy as np
from numpy.random import Generator

from evtrackd.simulation.textures import clouds


def add_flicker(rng: Generator, steps: list[np.ndarray], step_s: float) -> None:
    """Pixels near their threshold fire ON and OFF with mains lighting, all over the picture or in its bright parts."""
    height, width = steps[0].shape
    share = rng.uniform(0.04, 0.55) * (1 if rng.random() < 0.6 else clouds(rng, height, width, 60) > 0)
    pixels = np.flatnonzero(rng.random((height, width)) < share)
    phases = rng.random() + rng.choice([0, 0.1, 1]) * rng.random(len(pixels))
    hertz, reliability = rng.choice([100, 100, rng.uniform(90, 125)]), rng.choice([1, rng.uniform(0.5, 1)])
    lit = phases % 1 < 0.5
    for number, step in enumerate(steps, 1):
        was_lit, lit = lit, (phases + hertz * number * step_s) % 1 < 0.5
        step.ravel()[pixels] += (lit.astype(np.int16) - was_lit) * (rng.random(len(pixels)) < reliability)


def drop_packets(rng: Generator, steps: list[np.ndarray]) -> None:
    for first in rng.integers(len(steps), size=rng.integers(2, 9)):
        for step in steps[first : first + rng.integers(1, 6)]:
            step[:] = 0
