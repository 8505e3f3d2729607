"""What happens in a scene: the random mix that training sees, and the demo."""

import copy

import numpy as np
from numpy.random import Generator

from evtrackd.simulation.motion import BEAT, ROLL, SIZE, Motion, jolts, panning, shaking, swaying, travelling
from evtrackd.simulation.photographs import natural_backdrop
from evtrackd.simulation.scene import Actor, Scene
from evtrackd.simulation.shapes import Shape, person, pole, random_shape
from evtrackd.simulation.textures import backdrop, log_uniform, one_of

WIDTH, HEIGHT = 346, 260
MAINS_HZ = 100
SIZES_PX = {"things": (20, 70), "people": (18, 50), "tiny": (6, 15), "large": (65, 115)}


def random_scene(rng: Generator, seconds: float) -> Scene:
    """Several targets that are each other's distractors, busy for about `seconds`."""
    scene = empty_stage(rng, camera_moves=rng.random() < 0.62)
    cast = one_of(rng, list(SIZES_PX), [0.57, 0.22, 0.1, 0.11])
    pace = rng.random()
    if pace < (0.24 if cast == "things" else 0.08):
        scene.tempo = log_uniform(rng, 1.5, 3.5)
    elif pace > 0.78:
        scene.tempo = log_uniform(rng, 0.2, 0.6)
    seconds *= scene.tempo
    typical_size = log_uniform(rng, *SIZES_PX[cast])
    for _ in range(rng.integers(2, 4 if cast == "large" else 7) + (cast == "people")):
        scene.actors.append(random_actor(rng, scene, typical_size, seconds, people=cast == "people"))
        if cast != "people" and rng.random() < 0.2:  # it swings towards the camera and away
            scene.actors[-1].motion.add_waves(rng, SIZE, log_uniform(rng, 1, 3), 0.7, log_uniform(rng, 0.3, 0.8))
    rng.shuffle(scene.actors)  # type: ignore[arg-type]
    if "moving-camera" in scene.attributes:
        _handle_camera(rng, scene, seconds, follows=rng.random() < (0.6 if cast == "people" else 0.2))
    _add_props(rng, scene)
    return scene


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


def swerving_scene() -> Scene:
    """The demo's target, alone, on a wide and uneven course."""
    scene = demo_scene()
    motion = scene.actors[-1].motion
    motion.amplitude[:2] = (85, 22, 4), (45, 16, 3)
    motion.hertz[:2] = (0.37, 0.93, 2.1), (0.51, 1.17, 1.9)
    return Scene(WIDTH, HEIGHT, scene.backdrop, Motion(), scene.actors[-1:])


def empty_stage(rng: Generator, camera_moves: bool) -> Scene:
    density = rng.uniform(0.1, 1) ** 0.6 if camera_moves else rng.uniform(0, 1) ** 1.7
    natural = rng.random() < 0.42
    scene = Scene(WIDTH, HEIGHT, (natural_backdrop if natural else backdrop)(rng, 400, 500, density), Motion(), [])
    if camera_moves:
        scene.camera = shaking(rng, log_uniform(rng, 50, 450) if rng.random() < 0.8 else log_uniform(rng, 8, 50))
        if rng.random() < 0.2:
            scene.camera.pauses = [_random_pause(rng, 1.5)]
    scene.attributes.add("moving-camera" if camera_moves else "still-camera")
    if rng.random() < 0.1:
        strobe = rng.random() < 0.4
        depth = rng.uniform(0.2, 0.8) if strobe else rng.uniform(0.03, 0.2)
        scene.flicker = (depth, rng.uniform(1, 9) if strobe else one_of(rng, [rng.uniform(9, 55), MAINS_HZ]))
        scene.attributes.add("flicker")
    if rng.random() < 0.25:
        scene.attributes.add("low-light")
    return scene


def _handle_camera(rng: Generator, scene: Scene, seconds: float, follows: bool) -> None:
    if follows:
        scene.pan = panning(rng, log_uniform(rng, 30, 400))
        scene.camera.amplitude *= log_uniform(rng, 0.05, 0.6)
        for actor in scene.actors:
            actor.left_behind = rng.random() < 0.2
            actor.motion.amplitude[:2] *= rng.uniform(0.15, 0.8)
        scene.attributes.add("following-camera")
    if rng.random() < 0.2:  # it drives or zooms
        scene.camera.drift[SIZE] = np.clip(rng.normal(0, 0.5), -0.7, 0.9) / seconds
    if rng.random() < 0.25:  # from a car's rattle to a rare, hard knock
        hertz = log_uniform(rng, 1.5, 20)
        scene.camera.detour = jolts(rng, seconds, hertz, pixels=rng.uniform(8, 24) / hertz**0.5)


def _random_pause(rng: Generator, seconds: float) -> tuple[float, float, float]:
    begin = rng.uniform(-0.2, seconds * 0.5)
    return begin, begin + rng.uniform(0.2, 1.3), log_uniform(rng, 0.01, 0.3)


def random_actor(rng: Generator, scene: Scene, typical_size: float, seconds: float, people: bool = False) -> Actor:
    camera_moves = "moving-camera" in scene.attributes
    other = scene.actors[rng.integers(len(scene.actors))] if scene.actors else None
    size = float(np.clip(typical_size * np.exp(rng.normal(0, 0.15 if people else 0.4)), 5, 140))
    natural = rng.random() < 0.4
    if other and rng.random() < 0.2:
        shape = other.shape
    elif people:
        shape = person(rng, size, natural)
    else:
        shape = random_shape(rng, size, rng.random() < (0.35 if camera_moves else 0.1), natural)
    motion = _random_motion(rng, shape, seconds)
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


def _random_motion(rng: Generator, shape: Shape, seconds: float) -> Motion:
    speed = log_uniform(rng, 25, 450) if rng.random() < 0.92 else log_uniform(rng, 400, 900)
    speed = min(speed * (0.4 if shape.upright else 1), shape.size * 22)
    sways = rng.random() < 0.62
    motion = swaying(rng, speed, shape.max_turn) if sways else travelling(rng, speed * 0.7, shape.max_turn)
    if not sways and rng.random() < 0.35:  # coming closer or going away
        motion.drift[SIZE] = rng.normal(0, 0.9)
        motion.start[SIZE] = -motion.drift[SIZE] * min(seconds, 1.5) / 2
    if shape.upright:
        motion.start[ROLL], motion.drift[BEAT] = rng.normal(0, 0.06), 2 * np.pi * rng.uniform(0.6, 2.4)
    if shape.upright or rng.random() < 0.25:  # most things keep their size and stay the right way up
        motion.amplitude[[SIZE, ROLL]] *= 0.2
    if rng.random() < (0.4 if shape.size < 16 else 0.06):
        motion.detour = jolts(rng, seconds, log_uniform(rng, 1, 5), pixels=min(0.6 * shape.size, 14))
    return motion


def _add_props(rng: Generator, scene: Scene) -> None:
    """Things that must not capture a target: poles in front of it, and blinking lamps."""
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        motion = swaying(rng, log_uniform(rng, 20, 200), 0.0) if rng.random() < 0.3 else Motion()
        motion.start[:2] = rng.uniform(-0.4, 0.4, 2) * (WIDTH, HEIGHT)
        motion.start[ROLL] = rng.normal(0, 0.1) if rng.random() < 0.6 else rng.uniform(0, np.pi)
        scene.actors.append(Actor(pole(rng), motion, parallax=rng.uniform(1.2, 2), is_target=False, left_behind=True))
    for _ in range(rng.choice([0, 0, 0, 0, 1, 3])):
        motion = Motion()
        motion.start[:2] = rng.uniform(-0.45, 0.45, 2) * (WIDTH, HEIGHT)
        blink = (rng.uniform(0.3, 2), rng.uniform(5, 55))
        scene.actors.insert(0, Actor(random_shape(rng, log_uniform(rng, 5, 40)), motion, is_target=False, blink=blink))
