"""A scene and how it looks at any moment: log intensity, and where each object is."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from evtrackd.caches import compiled
from evtrackd.simulation.motion import BEAT, PITCH, ROLL, SIZE, YAW, Motion
from evtrackd.simulation.shapes import TEXELS, Plate, Shape


@dataclass
class Actor:
    shape: Shape
    motion: Motion  # from the picture's centre
    parallax: float = 1.0  # how much of the camera's motion it shows; 0 if the camera follows it
    is_target: bool = True
    shine: float = 0.0  # change of log intensity as a plate turns from the light
    blink: tuple[float, float] = (0.0, 0.0)  # a lamp's depth in log intensity, and hertz
    left_behind: bool = False  # by a camera that pans


@dataclass
class Scene:
    width: int
    height: int
    backdrop: np.ndarray
    camera: Motion
    actors: list[Actor]  # far to near
    flicker: tuple[float, float] = (0.0, 0.0)  # the room light's depth and hertz
    attributes: set[str] = field(default_factory=set)
    pan: Motion = field(default_factory=Motion)  # of the backdrop, where the camera follows the actors
    tempo: float = 1.0  # of all motion


@dataclass
class View:
    light: np.ndarray  # height x width, log intensity
    owner: np.ndarray  # height x width, the index of the actor seen there, or -1
    boxes: np.ndarray  # actors x (x, y, w, h), not cut at the sensor's edge
    areas: np.ndarray  # pixels that each actor would cover on the sensor with nothing in front


def render(scene: Scene, seconds: np.ndarray) -> Iterator[View]:
    clock = seconds * scene.tempo
    camera, pan = scene.camera.at(clock), scene.pan.at(clock)
    middle = np.array([scene.width, scene.height]) / 2
    placed = [_place(actor, camera + actor.left_behind * pan, middle, clock) for actor in scene.actors]
    plates = [(index, plate) for index, actor in enumerate(scene.actors) for plate in actor.shape.plates]
    pictures = np.stack([plate.picture for _, plate in plates])
    owners = np.array([index if plate.in_box else -1 for index, plate in plates])
    placements = np.concatenate([placement for placement, _ in placed], 1)
    boxes = np.stack([box for _, box in placed], 1)
    spin = _rotation(camera[:, ROLL], 0, 1)[:, :2, :2] * np.exp(camera[:, SIZE, None, None])
    shift = middle + camera[:, :2] + pan[:, :2] - spin @ (np.array(scene.backdrop.shape[::-1]) / 2)
    room_light = _pulse(scene.flicker, seconds)
    for step in range(len(seconds)):
        warp = np.column_stack([spin[step], shift[step]])
        light = cv2.warpAffine(scene.backdrop, warp, (scene.width, scene.height), borderMode=cv2.BORDER_REFLECT)
        owner = np.full(light.shape, -1, np.int8)
        areas = np.zeros(len(scene.actors))
        _paint(light, owner, areas, pictures, owners, placements[step])
        if room_light[step]:
            # Bright surfaces flicker more.
            light = light + float(room_light[step]) * (1 + 0.4 * np.tanh(light))
        yield View(light, owner, boxes[step], areas)


def _pulse(depth_and_hertz: tuple[float, float], seconds: np.ndarray) -> np.ndarray:
    depth, hertz = depth_and_hertz
    return depth * np.tanh(3 * np.sin(2 * np.pi * hertz * seconds))


def _rotation(angles: np.ndarray, first: int, second: int) -> np.ndarray:
    matrices = np.tile(np.eye(3), (len(angles), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angles)
    matrices[:, second, first] = np.sin(angles)
    matrices[:, first, second] = -np.sin(angles)
    return matrices


def _place(actor: Actor, camera: np.ndarray, middle: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each plate's centre, u and v in pixels and its extra brightness (times x plates x 7), and the boxes."""
    pose = actor.motion.at(seconds)
    follows = min(actor.parallax, 1.0)
    spin = _rotation(camera[:, ROLL] * follows, 0, 1)[:, :2, :2] * np.exp(camera[:, SIZE, None, None] * follows)
    position = middle + actor.parallax * camera[:, :2] + (spin @ pose[:, :2, None])[..., 0]
    zoom = actor.shape.size / 2 * np.exp(np.clip(pose[:, SIZE, None, None], -1.2, 1.2))
    upright = _rotation(pose[:, ROLL], 0, 1)
    turned = upright @ _rotation(pose[:, PITCH], 1, 2) @ _rotation(pose[:, YAW], 2, 0)
    project, project_upright = (zoom * spin @ rotation[:, :2] for rotation in (turned, upright))
    blink = _pulse(actor.blink, seconds)

    placements, outlines = [], []
    for plate in actor.shape.plates:
        u, v = _swung(plate, pose[:, BEAT, None])
        moved = plate.centre + u - plate.u
        if joint := plate.hangs_from:
            moved += 2 * (_swung(joint, pose[:, BEAT, None])[0] - joint.u)
        centre = ((project if plate.in_box else project_upright) @ moved[..., None])[..., 0]
        axes = (project_upright if plate.faces_camera else project) @ np.stack([u, v], 2)  # times x xy x uv
        if plate.one_sided:
            axes *= np.linalg.det(axes)[:, None, None] > 0
        normal = np.cross(plate.u, plate.v)
        brightness = blink + actor.shine * (turned[:, 0] @ normal) / np.linalg.norm(normal)
        placements.append(np.column_stack([position + centre, axes[..., 0], axes[..., 1], brightness]))
        if plate.in_box:
            outlines.append((position + centre)[..., None] + axes @ plate.outline.T)
    points = np.concatenate(outlines, 2)
    return np.stack(placements, 1), np.hstack([points.min(2), np.ptp(points, axis=2)])


def _swung(plate: Plate, beat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    angle = plate.swing * np.sin(beat - plate.lag)
    scale = np.linalg.norm(plate.u) / np.linalg.norm(plate.v)
    u = np.cos(angle) * plate.u + np.sin(angle) * plate.v * scale
    v = np.cos(angle) * plate.v - np.sin(angle) * plate.u / scale
    return u, v


@compiled(fastmath=True)
def _paint(
    light: np.ndarray,
    owner: np.ndarray,
    areas: np.ndarray,
    pictures: np.ndarray,
    owners: np.ndarray,
    placements: np.ndarray,
) -> None:
    height, width = light.shape
    half = (TEXELS - 1) / 2
    for plate in range(len(pictures)):
        cx, cy, ux, uy, vx, vy, brightness = placements[plate]
        area = ux * vy - uy * vx
        if abs(area) < 0.05:
            continue
        picture, actor = pictures[plate], owners[plate]
        reach_x, reach_y = abs(ux) + abs(vx), abs(uy) + abs(vy)
        du, dv = half * vy / area, -half * uy / area
        for y in range(max(0, int(cy - reach_y)), min(height, int(cy + reach_y) + 1)):
            row_u, row_v = half - half * (y + 0.5 - cy) * vx / area, half + half * (y + 0.5 - cy) * ux / area
            for x in range(max(0, int(cx - reach_x)), min(width, int(cx + reach_x) + 1)):
                u, v = row_u + (x + 0.5 - cx) * du, row_v + (x + 0.5 - cx) * dv
                if not (0 <= u < TEXELS - 1 and 0 <= v < TEXELS - 1):
                    continue
                opacity = _bilinear(picture, u, v, 1)
                if opacity < 0.01:
                    continue
                light[y, x] += opacity * (_bilinear(picture, u, v, 0) + brightness - light[y, x])
                if opacity > 0.5 and actor >= 0 and owner[y, x] != actor:
                    owner[y, x] = actor
                    areas[actor] += 1


@compiled(fastmath=True, inline="always")
def _bilinear(picture: np.ndarray, u: float, v: float, channel: int) -> float:
    column, row = int(u), int(v)
    right, down = u - column, v - row
    top = picture[row, column, channel] * (1 - right) + picture[row, column + 1, channel] * right
    bottom = picture[row + 1, column, channel] * (1 - right) + picture[row + 1, column + 1, channel] * right
    return top * (1 - down) + bottom * down
