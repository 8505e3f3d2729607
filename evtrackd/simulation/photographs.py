"""Natural textures, cut from the CC0 and public-domain photographs that scikit-image ships."""

import functools
from importlib.metadata import distribution

import cv2
import numpy as np
from numpy.random import Generator

from evtrackd.simulation.textures import backdrop, clouds, log_uniform

SCENES = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg", "coins.png")
SURFACES = ("brick.png", "grass.png", "gravel.png", "ihc.png", "text.png")
DARK_LEVEL = 12  # of 255; keeps the noise in shadows from becoming huge log changes


@functools.cache
def _photograph(name: str, channel: int) -> np.ndarray:
    """Log intensity. Each colour channel is another picture."""
    picture = cv2.imread(str(distribution("scikit-image").locate_file(f"skimage/data/{name}")))
    assert picture is not None
    light = np.log(picture[..., channel].astype(np.float32) + DARK_LEVEL)
    return light - light.mean()


def cutting(rng: Generator, height: int, width: int, zoom: float) -> np.ndarray:
    """A piece of a photograph, enlarged by `zoom`, turned, and at times a negative."""
    photograph = _photograph(str(rng.choice(SCENES if rng.random() < 0.7 else SURFACES)), int(rng.integers(3)))
    if zoom < 1:
        photograph, zoom = cv2.resize(photograph, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), 1.0
    angle = rng.normal(0, 4) + 90 * rng.integers(4) if rng.random() < 0.7 else rng.uniform(0, 360)
    centre = rng.uniform(0.1, 0.9, 2) * photograph.shape[::-1]
    warp = cv2.getRotationMatrix2D(centre.tolist(), angle, zoom)
    warp[:, 2] += np.array([width, height]) / 2 - centre
    piece = cv2.warpAffine(photograph, warp, (width, height), borderMode=cv2.BORDER_REFLECT)
    return piece * (1 if rng.random() < 0.75 else -1)


def natural_backdrop(rng: Generator, height: int, width: int, density: float) -> np.ndarray:
    """A photograph, parts of which may give way to another or to man-made clutter."""
    picture = cutting(rng, height, width, log_uniform(rng, 0.3, 1.3))
    for _ in range(rng.integers(3)):
        other = backdrop(rng, height, width, density) if rng.random() < 0.4 else cutting(rng, height, width, 0.5)
        picture += np.clip(8 * clouds(rng, height, width, 70) + rng.normal(-1, 3), 0, 1) * (other - picture)
    return cv2.GaussianBlur(picture * log_uniform(rng, 0.5, 1.5), (0, 0), rng.uniform(0.4, 1.2))


def natural_skin(rng: Generator, side: int) -> np.ndarray:
    """The surface of one part of an object, in about -1..1."""
    piece = cutting(rng, side, side, log_uniform(rng, 0.25, 1.5))
    return (piece - piece.mean()) * (0.6 / (piece.std() + 0.1))
