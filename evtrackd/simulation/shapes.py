"""Objects as a few textured plates in 3D, so that their outline really changes as they turn."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from evtrackd.simulation.photographs import natural_skin
from evtrackd.simulation.textures import log_uniform, one_of, skin

TEXELS = 64
X, Y, Z = np.eye(3)


@dataclass
class Plate:
    """The parallelogram `centre ± u ± v`, in units of half the object's size."""

    picture: np.ndarray  # TEXELS x TEXELS x (log intensity, opacity)
    outline: np.ndarray  # points x (u, v), in -1..1
    centre: np.ndarray
    u: np.ndarray
    v: np.ndarray
    swing: float = 0.0  # radians that a limb or wing moves about its root
    lag: float = 0.0  # radians by which that swing trails the beat
    hangs_from: "Plate | None" = None  # as a shin from a thigh
    faces_camera: bool = False  # a ball looks the same from every side
    one_sided: bool = False
    in_box: bool = True  # strings, handles and shadows move along but are not the object


@dataclass
class Shape:
    plates: list[Plate]
    size: float  # pixels
    max_turn: float  # radians out of the image plane; a flat shape must not turn edge-on
    upright: bool = False


def _outline(rng: Generator, kind: str) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    if kind == "round":
        return circle
    if kind == "square":
        return circle / np.linalg.norm(circle, one_of(rng, [4, 8, 50]), axis=1, keepdims=True)
    if kind == "bow":  # a crescent, a V or a hook: most of its box is empty
        depth, thickness = rng.uniform(0.5, 1.6), log_uniform(rng, 0.08, 0.4)
        bend = depth * (0.5 - np.abs(circle[:, 0]) ** rng.uniform(1, 2.5))
        return np.stack([circle[:, 0], (bend + thickness * circle[:, 1]).clip(-1, 1)], 1)
    if kind == "star":
        radius = 1 - rng.uniform(0.3, 0.65) * np.abs(np.sin(angles * rng.integers(3, 7) / 2))
    else:
        knots = rng.integers(4, 12)
        radius = np.interp(angles, np.arange(knots) * 2 * np.pi / knots, rng.uniform(0.4, 1, knots), period=2 * np.pi)
    return circle * radius[:, None]


class _Workshop:
    """Cuts plates from one material, so that the parts of an object belong together."""

    def __init__(self, rng: Generator, size: float, faint: bool, natural: bool = False) -> None:
        self.rng, self.size, self.skin = rng, size, natural_skin if natural else skin
        self.shade = rng.normal(0, 0.25) if faint else rng.choice([-1, 1]) * rng.uniform(0.2, 2.0)
        self.contrast = log_uniform(rng, 0.03, 0.35) if faint else log_uniform(rng, 0.1, 1.3)

    def plate(self, kind: str, centre: np.ndarray, u: np.ndarray, v: np.ndarray, shade: float = 0.0) -> Plate:
        outline = _outline(self.rng, kind) * 0.94
        mask = np.zeros((TEXELS, TEXELS), np.uint8)
        cv2.fillPoly(mask, [((outline + 1) * 4 * (TEXELS - 1)).astype(np.int32)], 255, cv2.LINE_AA, 3)
        surface = self.shade + shade + self.contrast * (self.skin(self.rng, TEXELS) + self.rng.normal(0, 0.4))
        picture = np.dstack([surface, mask / 255]).astype(np.float32)
        # Blur to the size at which the plate is seen, or it would sparkle as it moves.
        sigma_u, sigma_v = (float(np.clip(0.3 * TEXELS / (self.size * np.linalg.norm(a)), 0.4, 3)) for a in (u, v))
        return Plate(cv2.GaussianBlur(picture, (0, 0), sigma_u, sigmaY=sigma_v), outline, centre, u, v)

    def cutout(self) -> list[Plate]:
        stretch = np.exp(self.rng.normal(0, 0.3 if self.rng.random() < 0.85 else 0.7))
        kind = one_of(self.rng, ["round", "square", "star", "blob", "blob", "bow"])
        return [self.plate(kind, 0 * X, X * stretch, Y / stretch)]

    def ball(self) -> list[Plate]:
        plate = self.plate("round", 0 * X, X, Y)
        plate.faces_camera = True
        return [plate]

    def crate(self) -> list[Plate]:
        """A box, a book or a vehicle, which may have a cabin."""
        half = np.exp(self.rng.normal(0, 0.3, 3)) * 0.85
        blocks = [(0 * X, half)]
        if self.rng.random() < 0.5:
            blocks = [(0 * X, half * (1, 0.6, 1)), (-Y * half[1] * 0.9, half * (0.7, 0.35, 0.75))]
        faces = []
        for centre, extent in blocks:
            for u, v, normal in ((X, Y, Z), (Y, X, -Z), (Y, Z, X), (Z, Y, -X), (Z, X, Y), (X, Z, -Y)):
                faces.append(self.plate("square", centre + normal * extent * 0.9, u * extent, v * extent))
                faces[-1].one_sided = True
        return faces

    def creature(self) -> list[Plate]:
        """A body with limbs, wings or arms: a person, a bird, a drone, a toy."""
        rng = self.rng
        stretch = np.exp(rng.normal(0, 0.4))
        girth = rng.uniform(0.22, 0.65)
        plates = [self.plate("blob", 0 * X, axis * girth * stretch, Y * girth / stretch) for axis in (X, Z)]
        if rng.random() < 0.35:  # a pair of wings or arms, which cross so that they show from every side
            span, height = rng.uniform(0.9, 1.5), rng.uniform(0.4, 1.1) * rng.choice([-1, 1])
            for sweep in (0.4, -0.4):
                plates.append(self.plate("bow", -Y * height / 2, X * span, Y * height + Z * sweep))
        swing = rng.choice([0, 1]) * rng.uniform(0.1, 0.7)
        for _ in range(rng.integers(1, 6)):
            along = rng.normal(0, 1, 3) * (stretch, 1 / stretch, 0.8)
            across = np.cross(along, Z + rng.normal(0, 0.6, 3))
            along *= rng.uniform(0.35, 0.8) / np.linalg.norm(along)
            across *= log_uniform(rng, 0.08, 0.4) / np.linalg.norm(across)
            plates.append(self.plate(one_of(rng, ["round", "square", "blob"]), along * 1.05, along, across))
            plates[-1].swing = swing * rng.choice([-1, 1])
        return plates

    def figure(self) -> list[Plate]:
        """A person who walks or runs, two to four times as tall as wide."""
        rng = self.rng
        girth, stride = rng.uniform(0.75, 1.3), rng.uniform(0.05, 0.65)
        shirt, trousers, flesh = rng.normal(0, 0.7, 3)
        plates = [self.plate("square", -0.75 * Y, 0.34 * girth * X, 0.66 * Y, shirt)]
        plates.append(self.plate("round", -1.6 * Y + rng.normal(0, 0.05) * X, 0.2 * X, 0.26 * Y, flesh))
        for side in (-1, 1):
            hip, shoulder = side * 0.14 * girth * X - 0.2 * Y, side * 0.33 * girth * X - 1.25 * Y
            plates += self._limb(hip, 0.52, 0.17 * girth, side * stride, trousers)
            plates += self._limb(shoulder, 0.33, 0.1 * girth, -side * stride * 1.3, rng.choice([shirt, flesh]))
        return plates

    def _limb(self, root: np.ndarray, half_length: float, half_width: float, swing: float, shade: float) -> list[Plate]:
        """Two segments with a joint between them."""
        angle = self.rng.normal(0, 0.1)
        along, across = np.cos(angle) * Y + np.sin(angle) * X, np.cos(angle) * X - np.sin(angle) * Y
        upper, lower = (
            self.plate("square", root + at * half_length * along, 1.1 * half_length * along, width * across, shade)
            for at, width in ((1, half_width), (3, 0.8 * half_width))
        )
        upper.swing, lower.swing, lower.lag, lower.hangs_from = swing, 1.3 * swing, self.rng.uniform(0.4, 1.2), upper
        return [upper, lower]

    def studs(self, body: list[Plate]) -> list[Plate]:
        """Small bright or dark balls: markers, lamps, wheels."""
        shade = self.rng.choice([-1, 1, 1]) * self.rng.uniform(0.5, 1.6)
        radius = self.rng.uniform(0.06, 0.14)
        studs = []
        for _ in range(self.rng.integers(2, 9)):
            host = body[self.rng.integers(len(body))]
            u, v = host.outline[self.rng.integers(len(host.outline))] * self.rng.uniform(0.4, 1.05)
            studs.append(self.plate("round", host.centre + u * host.u + v * host.v, X * radius, Y * radius, shade))
            studs[-1].faces_camera = True
        return studs

    def attachment(self) -> Plate:
        rng = self.rng
        if rng.random() < 0.25:  # a shadow
            plate = self.plate("round", Y * 0.9 + X * rng.normal(0, 0.4), X * 1.2, Y * 0.35)
            plate.picture[..., 0] = -0.8
            plate.picture[..., 1] *= rng.uniform(0.1, 0.4)
        else:  # a string, a stick or an arm
            angle = rng.normal(-np.pi / 2, 0.15) if rng.random() < 0.6 else rng.uniform(0, 2 * np.pi)
            along = np.array([np.cos(angle), np.sin(angle), 0])
            length, girth = rng.uniform(2, 6), log_uniform(rng, 0.015, 0.16)
            plate = self.plate("square", along * length, along * length, np.cross(Z, along) * girth)
            plate.picture[..., 1] *= rng.uniform(0.3, 1)
        plate.faces_camera, plate.in_box = True, False
        return plate


def random_shape(rng: Generator, size: float, faint: bool = False, natural: bool = False) -> Shape:
    """A `faint` shape has little contrast of its own and shows mostly by what it hides."""
    workshop = _Workshop(rng, size, faint, natural)
    kinds = [(workshop.cutout, 1.0), (workshop.ball, np.pi), (workshop.crate, np.pi), (workshop.creature, np.pi)]
    build, max_turn = kinds[rng.choice(4, p=[0.3, 0.07, 0.21, 0.42])]
    plates = build()
    if rng.random() < (0.6 if faint else 0.25):
        plates += workshop.studs(plates)
    if rng.random() < 0.3:
        plates.insert(0, workshop.attachment())
    return Shape(plates, size, max_turn)


def person(rng: Generator, size: float, natural: bool) -> Shape:
    workshop = _Workshop(rng, size, faint=rng.random() < 0.3, natural=natural)
    return Shape(workshop.figure(), size, max_turn=0.9, upright=True)


def pole(rng: Generator, width: float | None = None) -> Shape:
    """A post, trunk or wall that things pass behind."""
    workshop = _Workshop(rng, 300, faint=False)
    girth = width / 300 if width else log_uniform(rng, 0.01, 0.2)
    return Shape([workshop.plate("square", 0 * X, X * girth, Y * 1.5)], 300, 0.0)
