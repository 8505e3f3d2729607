"""Motion as a function of time, so that a scene can be drawn at any moment and for ever."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from evtrackd.simulation.textures import log_uniform

# The columns of a pose. Size is a logarithm, angles are radians, and `beat` drives the limbs.
X, Y, SIZE, ROLL, YAW, PITCH, BEAT = range(7)
FREEDOMS, WAVES = 7, 3


@dataclass
class Motion:
    """pose = start + drift * time + a few waves, on a clock that may pause."""

    start: np.ndarray = field(default_factory=lambda: np.zeros(FREEDOMS))
    drift: np.ndarray = field(default_factory=lambda: np.zeros(FREEDOMS))
    amplitude: np.ndarray = field(default_factory=lambda: np.zeros((FREEDOMS, WAVES)))
    hertz: np.ndarray = field(default_factory=lambda: np.zeros((FREEDOMS, WAVES)))
    phase: np.ndarray = field(default_factory=lambda: np.zeros((FREEDOMS, WAVES)))
    bounces: bool = False  # reverse at once, as on a hit, rather than slow down first
    pauses: list[tuple[float, float, float]] = field(default_factory=list)  # from, until, seconds to brake
    detour: np.ndarray | None = None  # rows of seconds, dx, dy

    def at(self, seconds: np.ndarray) -> np.ndarray:
        """Poses, times x FREEDOMS."""
        clock = seconds.copy()
        for begin, end, braking in self.pauses:
            clock -= _eased_ramp(seconds - begin + braking, braking) - _eased_ramp(seconds - end, braking)
        waves = np.sin(2 * np.pi * self.hertz * clock[:, None, None] + self.phase)
        if self.bounces:
            waves[:, :2, 0] = np.arcsin(waves[:, :2, 0])
        poses = self.start + self.drift * clock[:, None] + (self.amplitude * waves).sum(2)
        if self.detour is not None:
            for axis in (X, Y):
                poses[:, axis] += np.interp(seconds, self.detour[:, 0], self.detour[:, 1 + axis])
        return poses

    def pass_through(self, point: np.ndarray, second: float) -> None:
        self.start[:2] += point - self.at(np.array([second]))[0, :2]

    def add_waves(self, rng: Generator, freedom: int, speed: float, reach: float, hertz: float) -> None:
        """Sway at about `speed` units a second, but no further than about `reach`."""
        self.hertz[freedom] = hertz * np.array([1, 2.3, 6]) * rng.uniform(0.7, 1.4, WAVES)
        share = np.array([1, 0.6, 0.25]) * rng.uniform((0.5, 0, 0), 1.3)
        self.amplitude[freedom] = np.minimum(speed * share / (2 * np.pi * self.hertz[freedom]), reach * share)
        self.phase[freedom] = rng.uniform(0, 2 * np.pi, WAVES)


def _eased_ramp(seconds: np.ndarray, ease: float) -> np.ndarray:
    """max(seconds, 0), but reaching its full slope only after `ease`."""
    return np.clip(seconds, 0, ease) ** 2 / (2 * ease) + np.maximum(seconds - ease, 0)


def swaying(rng: Generator, speed: float, max_turn: float) -> Motion:
    """Held in a hand, hung on a string or flying: stays around, turns and tumbles."""
    motion = Motion(bounces=rng.random() < 0.12)
    hertz = log_uniform(rng, 0.2, 1.3)
    motion.add_waves(rng, X, speed, 110, hertz)
    motion.add_waves(rng, Y, speed * rng.uniform(0.2, 1), 70, hertz)
    motion.add_waves(rng, SIZE, log_uniform(rng, 0.15, 2.2), 0.5, hertz)
    agility = log_uniform(rng, 0.4, 6)
    motion.add_waves(rng, ROLL, agility * rng.uniform(0, 0.7), 1.0, hertz)
    for freedom in (YAW, PITCH):
        motion.add_waves(rng, freedom, agility * rng.uniform(0, 1), max_turn * 0.7, hertz * 0.7)
    if max_turn > 2:
        motion.start[[YAW, PITCH]] = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.4)
        motion.drift[YAW] = rng.normal(0, agility / 2)
    motion.start[ROLL] = rng.normal(0, 0.1) if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    motion.drift[BEAT] = 2 * np.pi * log_uniform(rng, 0.7, 5)
    return motion


def travelling(rng: Generator, speed: float, max_turn: float) -> Motion:
    """Driving or walking by: a steady course, growing or shrinking on the way."""
    motion = Motion()
    heading = rng.uniform(0, 2 * np.pi)
    motion.drift[[X, Y]] = speed * np.cos(heading), speed * np.sin(heading)
    motion.drift[SIZE] = rng.normal(0, 0.35)
    motion.drift[BEAT] = 2 * np.pi * log_uniform(rng, 0.7, 2.5)
    motion.start[ROLL] = rng.normal(0, 0.1)
    if max_turn > 2:
        motion.start[[YAW, PITCH]] = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.3)
        motion.drift[YAW] = rng.normal(0, 0.25)
    for freedom in (X, Y):
        motion.add_waves(rng, freedom, speed * rng.uniform(0, 0.3), 30, log_uniform(rng, 0.2, 1.5))
    return motion


def shaking(rng: Generator, speed: float) -> Motion:
    """A camera in a hand or on a robot."""
    motion = Motion()
    hertz = log_uniform(rng, 0.25, 1.8)
    motion.add_waves(rng, X, speed, 80, hertz)
    motion.add_waves(rng, Y, speed * rng.uniform(0.3, 1.1), 60, hertz)
    motion.add_waves(rng, ROLL, speed * rng.uniform(0, 0.005), 0.35, hertz)
    motion.add_waves(rng, SIZE, speed * rng.uniform(0, 0.002), 0.2, hertz)
    return motion


def panning(rng: Generator, speed: float) -> Motion:
    """How the backdrop slides past a camera that follows something."""
    motion, heading = Motion(), rng.normal(0, 0.35) if rng.random() < 0.7 else rng.uniform(0, np.pi)
    motion.drift[[X, Y]] = rng.choice([-1, 1]) * speed * np.array([np.cos(heading), np.sin(heading)])
    motion.add_waves(rng, X, speed * rng.uniform(0, 0.8), 200, log_uniform(rng, 0.15, 0.8))
    return motion


def jolts(rng: Generator, seconds: float, hertz: float, pixels: float) -> np.ndarray:
    """A detour of sudden moves, each over in 15 to 120 ms: a bump, a gimbal's jerk, a fish that darts."""
    rows, at = [np.zeros(3)], 0.0
    while (at := at + rng.exponential(1 / hertz)) < seconds:
        here, duration = rows[-1][1:], log_uniform(rng, 0.015, 0.12)
        rows += [np.array([at, *here]), np.array([at + duration, *(0.8 * here + rng.normal(0, pixels, 2))])]
        at += duration
    return np.array(rows)
