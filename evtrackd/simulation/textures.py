"""Procedural log-intensity textures. Every one follows from its seed."""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def one_of[Option](rng: Generator, options: Sequence[Option], shares: Sequence[float] | None = None) -> Option:
    return options[rng.choice(len(options), p=np.divide(shares, sum(shares)) if shares else None)]


def clouds(rng: Generator, height: int, width: int, finest: float) -> np.ndarray:
    """Noise of unit variance with detail down to `finest` pixels: foliage, gravel, shading."""
    total = np.zeros((height, width), np.float32)
    slope = rng.uniform(0.1, 0.8)
    for cell in finest * 2.5 ** np.arange(3):
        coarse = rng.standard_normal((int(height / cell) + 2, int(width / cell) + 2), np.float32)
        total += cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC) * np.float32(cell**slope)
    return (total - total.mean()) / total.std()


def clutter(rng: Generator, height: int, width: int, items: int, largest: float) -> np.ndarray:
    """Man-made things piled on each other, in about -1..1: panels, frames, rails, dials, lettering."""
    canvas = np.full((height, width), 128, np.uint8)
    upright = rng.normal(0, 12)
    piles = rng.uniform(0, 1, (rng.integers(2, 9), 2)) * (width, height)
    spread = log_uniform(rng, 0.1, 0.6) * width
    for size in sorted((log_uniform(rng, largest / 14, largest) for _ in range(items)), reverse=True):
        centre = (piles[rng.integers(len(piles))] + rng.normal(0, spread, 2)) % (width, height)
        angle = upright + 90 * rng.integers(2) + rng.normal(0, 4) if rng.random() < 0.7 else rng.uniform(0, 180)
        _draw_item(rng, canvas, centre, size, angle)
    return (canvas.astype(np.float32) - 128) / 90


def _draw_item(rng: Generator, canvas: np.ndarray, centre: np.ndarray, size: float, angle: float) -> None:
    def panel(at: np.ndarray, length: float, breadth: float, shade: int) -> None:
        corners = cv2.boxPoints(((float(at[0]), float(at[1])), (length, breadth), angle))
        cv2.fillConvexPoly(canvas, (corners * 8).astype(np.int32), shade, cv2.LINE_AA, 3)

    shades = rng.integers(0, 256, 2).tolist()
    x, y = int(centre[0]), int(centre[1])
    breadth = size * rng.uniform(0.2, 1)
    kind = rng.random()
    if kind < 0.4:  # a panel, often with frames inside
        border = rng.uniform(3, 12)
        for ring in range(rng.integers(1, 4)):
            if breadth > ring * border:
                panel(centre, size - ring * border, breadth - ring * border, shades[ring % 2])
    elif kind < 0.65:  # one long rail or a row of them
        across = np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))]) * rng.uniform(4, 16)
        length, thickness = size * rng.uniform(1, 3), log_uniform(rng, 1, 6)
        for rail in range(rng.choice([1, 1, 2, 3, 7])):
            panel(centre + rail * across, length, thickness, shades[0])
    elif kind < 0.8:  # a blob or a dial
        rings = rng.choice([1, 1, 2, 5])
        for ring in range(rings):
            axes = (np.array([size, breadth]) * 0.35 * (1 - ring / rings)).astype(int).tolist()
            cv2.ellipse(canvas, (x, y), axes, angle, 0, 360, shades[ring % 2], -1, cv2.LINE_AA)
    elif kind < 0.88:  # a cable
        axes = [int(size), int(breadth)]
        cv2.ellipse(
            canvas, (x, y), axes, angle, 0, rng.uniform(60, 200), shades[0], int(rng.integers(1, 4)), cv2.LINE_AA
        )
    elif kind < 0.95:
        corners = centre + rng.normal(0, size / 3, (rng.integers(3, 7), 2))
        cv2.fillPoly(canvas, [corners.astype(np.int32)], shades[0], cv2.LINE_AA)
    else:
        word = "".join(rng.choice(list(string.ascii_letters), rng.integers(2, 8)))
        cv2.putText(canvas, word, (x, y), cv2.FONT_HERSHEY_SIMPLEX, min(size / 60, 1.5) + 0.3, shades[0], 2)


def backdrop(rng: Generator, height: int, width: int, density: float) -> np.ndarray:
    """What lies behind everything; `density` runs from a bare wall at 0 to a crammed workshop at 1."""
    picture = clutter(rng, height, width, int(4 + 520 * density**2), rng.uniform(90, 240)) * log_uniform(rng, 0.4, 1.5)
    picture += clouds(rng, height, width, 40) * rng.uniform(0.02, 0.3)
    grain = clouds(rng, height, width, log_uniform(rng, 2, 9))
    if rng.random() < 0.3 * density + 0.05:  # outdoors: patches of leaves or gravel
        patches = np.clip(3 * clouds(rng, height, width, 50) + rng.normal(0, 2), 0, 1)
        picture += patches * (np.tanh(grain * rng.uniform(0.5, 3)) * rng.uniform(0.15, 0.7) - 0.7 * picture)
    picture += grain * log_uniform(rng, 0.003, 0.05)
    return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 1.2))


def skin(rng: Generator, side: int) -> np.ndarray:
    """The surface of one part of an object, in about -1..1."""
    if rng.random() < 0.55:
        return clutter(rng, side, side, int(rng.integers(1, 14)), side * 0.9)
    return np.tanh(clouds(rng, side, side, log_uniform(rng, 3, 24)) * log_uniform(rng, 0.4, 4))
