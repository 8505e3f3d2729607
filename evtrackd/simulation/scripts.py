"""What happens in a scene: the random mix that training sees, and staged cases that test a target's life."""

import copy

import numpy as np
from numpy.random import Generator

from evtrackd.simulation.motion import ROLL, SIZE, Motion, shaking, swaying, travelling
from evtrackd.simulation.scene import Actor, Scene
from evtrackd.simulation.shapes import pole, random_shape
from evtrackd.simulation.textures import backdrop, log_uniform

WIDTH, HEIGHT = 346, 260


def random_scene(rng: Generator, seconds: float) -> Scene:
    """Several targets that are each other's distractors, busy for about `seconds`."""
    scene = _empty_stage(rng, camera_moves=rng.random() < 0.6)
    typical_size = log_uniform(rng, 20, 62)
    for _ in range(rng.integers(2, 7)):
        scene.actors.append(_random_actor(rng, scene, typical_size, seconds))
    rng.shuffle(scene.actors)  # type: ignore[arg-type]
    _add_props(rng, scene)
    return scene


def staged_scene(rng: Generator, story: str) -> tuple[Scene, float]:
    """A scene with one target, and its length in seconds. `story` is plain, leaves, returns or rests."""
    scene = _empty_stage(rng, camera_moves=story != "rests" and rng.random() < 0.45)
    scene.camera.amplitude[:2] *= 0.5
    shape = random_shape(rng, log_uniform(rng, 24, 60), faint=story == "plain" and rng.random() < 0.25)
    target = Actor(shape, swaying(rng, log_uniform(rng, 60, 350), shape.max_turn), shine=rng.uniform(0, 0.5))
    reach = target.motion.amplitude[:2].sum(1)
    target.motion.amplitude[:2] *= np.minimum(1, (90, 55) / reach)[:, None]
    scene.actors.append(target)
    for _ in range(rng.integers(0, 4)):
        other = _random_actor(rng, scene, shape.size, 4.0)
        other.is_target = False
        scene.actors.insert(rng.integers(len(scene.actors) + 1), other)
        scene.attributes.add("distractors")
    exit_way, way_back = (np.array([[400, 0], [-400, 0], [0, 320], [0, -320]])[rng.integers(4)] for _ in range(2))
    if story == "leaves":
        target.motion.detour = np.array([[1.0, 0, 0], [2.5, *exit_way]])
    elif story == "returns":
        target.motion.detour = np.array([[0.7, 0, 0], [2, *exit_way], [2.3, *exit_way], [2.3, *way_back], [3.6, 0, 0]])
    elif story == "rests":
        target.motion.pauses = [(1.0, 6.0, rng.uniform(0.05, 0.4))]
    scene.attributes.add(story)
    return scene, {"rests": 7.5, "returns": 4.5}.get(story, 4.0)


def demo_scene() -> Scene:
    """One clear target that stays in view for ever, and two bystanders, before a slightly shaking camera."""
    rng = np.random.default_rng(15)
    actors = []
    for size, centre, reach in ((30, (-110, -85), 25), (34, (105, 90), 25), (48, (0, 0), 85)):
        shape = random_shape(rng, size)
        motion = swaying(rng, 0, min(shape.max_turn, 0.6))
        motion.start[:2] = centre
        motion.amplitude[:2, 0], motion.hertz[:2, 0] = (reach, reach * 0.45), (0.3, 0.47)
        motion.amplitude[SIZE] *= 0.3
        actors.append(Actor(shape, motion, is_target=centre == (0, 0)))
    return Scene(WIDTH, HEIGHT, backdrop(rng, 400, 500, 0.45), shaking(rng, 22), actors)


def _empty_stage(rng: Generator, camera_moves: bool) -> Scene:
    density = rng.uniform(0.1, 1) ** 0.6 if camera_moves else rng.uniform(0, 1) ** 1.7
    scene = Scene(WIDTH, HEIGHT, backdrop(rng, 400, 500, density), Motion(), [])
    if camera_moves:
        scene.camera = shaking(rng, log_uniform(rng, 50, 450) if rng.random() < 0.8 else log_uniform(rng, 8, 50))
        if rng.random() < 0.2:
            scene.camera.pauses = [_random_pause(rng, 1.5)]
    scene.attributes.add("moving-camera" if camera_moves else "still-camera")
    if rng.random() < 0.1:
        strobe = rng.random() < 0.4
        depth = rng.uniform(0.2, 0.8) if strobe else rng.uniform(0.03, 0.2)
        scene.flicker = (depth, rng.uniform(1, 9) if strobe else rng.uniform(9, 55))
        scene.attributes.add("flicker")
    if rng.random() < 0.25:
        scene.attributes.add("low-light")
    return scene


def _random_pause(rng: Generator, seconds: float) -> tuple[float, float, float]:
    begin = rng.uniform(-0.2, seconds * 0.5)
    return begin, begin + rng.uniform(0.2, 1.3), log_uniform(rng, 0.01, 0.3)


def _random_actor(rng: Generator, scene: Scene, typical_size: float, seconds: float) -> Actor:
    camera_moves = "moving-camera" in scene.attributes
    other = scene.actors[rng.integers(len(scene.actors))] if scene.actors else None
    if other and rng.random() < 0.2:
        shape = other.shape
    else:
        size = float(np.clip(typical_size * np.exp(rng.normal(0, 0.4)), 8, 140))
        shape = random_shape(rng, size, faint=rng.random() < (0.4 if camera_moves else 0.1))
    speed = log_uniform(rng, 25, 450) if rng.random() < 0.92 else log_uniform(rng, 400, 900)
    speed = min(speed, shape.size * 22)
    motion = (
        swaying(rng, speed, shape.max_turn) if rng.random() < 0.65 else travelling(rng, speed * 0.7, shape.max_turn)
    )
    actor = Actor(shape, motion, parallax=rng.uniform(0.9, 1.4), shine=rng.uniform(0, 0.6))

    role = rng.random()
    if camera_moves and role < 0.15:  # part of the furniture
        actor.motion = motion = Motion(start=motion.start)
    elif camera_moves and role < 0.25:  # followed by the camera
        actor.parallax = rng.uniform(0, 0.3)
        motion.amplitude[:2] *= 0.3
    elif role > (0.88 if camera_moves else 0.65):
        motion.pauses = [_random_pause(rng, seconds)]

    moment = rng.uniform(0.15, 0.85) * seconds
    meeting = rng.random()
    if other and other.motion.pauses:  # pass over it while it stands still, and so shows nothing
        moment, meeting = rng.uniform(*other.motion.pauses[0][:2]), meeting * 0.55 + 0.07
    if other and meeting < 0.07:  # side by side
        actor.motion, actor.parallax = copy.deepcopy(other.motion), other.parallax
        angle = rng.uniform(0, 2 * np.pi)
        actor.motion.start[:2] += (shape.size + other.shape.size) * 0.65 * np.array([np.cos(angle), np.sin(angle)])
        actor.motion.phase += rng.normal(0, 0.15, motion.phase.shape)
    elif other and meeting < 0.45:  # crossing paths
        motion.pass_through(other.motion.at(np.array([moment]))[0, :2] + rng.normal(0, shape.size / 2, 2), moment)
    else:
        motion.pass_through(rng.uniform(-0.4, 0.4, 2) * (WIDTH, HEIGHT), moment)
    return actor


def _add_props(rng: Generator, scene: Scene) -> None:
    """Things that must not capture a target: poles in front of it, and blinking lamps."""
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        motion = swaying(rng, log_uniform(rng, 20, 200), 0.0) if rng.random() < 0.3 else Motion()
        motion.start[:2] = rng.uniform(-0.4, 0.4, 2) * (WIDTH, HEIGHT)
        motion.start[ROLL] = rng.normal(0, 0.1) if rng.random() < 0.6 else rng.uniform(0, np.pi)
        scene.actors.append(Actor(pole(rng), motion, parallax=rng.uniform(1.2, 2), is_target=False))
    for _ in range(rng.choice([0, 0, 0, 0, 1, 3])):
        motion = Motion()
        motion.start[:2] = rng.uniform(-0.45, 0.45, 2) * (WIDTH, HEIGHT)
        blink = (rng.uniform(0.3, 2), rng.uniform(5, 55))
        scene.actors.insert(0, Actor(random_shape(rng, log_uniform(rng, 5, 40)), motion, is_target=False, blink=blink))
