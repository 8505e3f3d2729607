"""Staged scenes that test a target's life: it leaves, hides, rests, is passed by, or the camera lets it down."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrackd.events.frames import Binning
from evtrackd.simulation.motion import Motion, swaying, travelling
from evtrackd.simulation.scene import Actor, Scene
from evtrackd.simulation.scripts import HEIGHT, WIDTH, empty_stage, random_actor, random_scene
from evtrackd.simulation.shapes import pole, random_shape
from evtrackd.simulation.takes import Take, shoot
from evtrackd.simulation.textures import log_uniform, one_of

EXITS = np.array([[400, 0], [-400, 0], [0, 320], [0, -320]])


class Story(NamedTuple):
    scene: Scene
    seconds: float
    turn_s: float | None = None  # from here the target has to be found again, or held as it moves on
    edit: Callable[[Take], Take] = lambda take: take
    flicker_from_s: float | None = None

    def perform(self, rng: Generator, binning: Binning, with_grey: bool, worsened: bool = False) -> Take:
        return self.edit(shoot(self.scene, self.seconds, rng, binning, with_grey, worsened, self.flicker_from_s))


def _stage(rng: Generator, camera_moves: bool, faint: bool = False, most_others: int = 3) -> tuple[Scene, Actor]:
    """One target that sways about the middle, among distractors."""
    scene = empty_stage(rng, camera_moves)
    scene.camera.amplitude[:2] *= 0.5
    target = _swaying_target(rng, faint)
    scene.actors.append(target)
    for _ in range(rng.integers(most_others + 1)):
        other = random_actor(rng, scene, target.shape.size, 4.0)
        other.is_target = False
        scene.actors.insert(rng.integers(len(scene.actors) + 1), other)
        scene.attributes.add("distractors")
    return scene, target


def _swaying_target(rng: Generator, faint: bool = False) -> Actor:
    shape = random_shape(rng, log_uniform(rng, 24, 60), faint)
    target = Actor(shape, swaying(rng, log_uniform(rng, 60, 350), shape.max_turn), shine=rng.uniform(0, 0.5))
    reach = target.motion.amplitude[:2].sum(1)
    target.motion.amplitude[:2] *= np.minimum(1, (90, 55) / reach)[:, None]
    return target


def _leave_and_return(rng: Generator, target: Actor) -> None:
    out, back = EXITS[rng.integers(4, size=2)]
    target.motion.detour = np.array([[0.7, 0, 0], [2, *out], [2.3, *out], [2.3, *back], [3.6, 0, 0]])


def plain(rng: Generator) -> Story:
    return Story(_stage(rng, rng.random() < 0.45, faint=rng.random() < 0.25)[0], 4.0)


def crowd(rng: Generator, seconds: float = 3.0) -> Story:
    """As training sees it: several targets that are each other's distractors."""
    return Story(random_scene(rng, seconds), seconds)


def leaves(rng: Generator) -> Story:
    scene, target = _stage(rng, rng.random() < 0.45)
    target.motion.detour = np.array([[1.0, 0, 0], [2.5, *EXITS[rng.integers(4)]]])
    return Story(scene, 4.0)


def returns(rng: Generator) -> Story:
    scene, target = _stage(rng, rng.random() < 0.45)
    _leave_and_return(rng, target)
    return Story(scene, 4.5, turn_s=2.3)


def several(rng: Generator) -> Story:
    """Three targets leave together, and come back together."""
    scene = empty_stage(rng, camera_moves=False)
    for x in (-95, 0, 95):
        scene.actors.append(target := _swaying_target(rng))
        target.motion.amplitude[:2] *= 0.5
        target.motion.start[:2] = x, rng.uniform(-60, 60)
        _leave_and_return(rng, target)
    return Story(scene, 4.5, turn_s=2.3)


def rests(rng: Generator, seconds: float = 5.0) -> Story:
    scene, target = _stage(rng, camera_moves=False)
    target.motion.pauses = [(1.0, 1.0 + seconds, rng.uniform(0.05, 0.4))]
    return Story(scene, seconds + 2.5, turn_s=1.0 + seconds)


def passer_by(rng: Generator) -> Story:
    """Something crosses the spot where the target rests."""
    scene, target = _stage(rng, camera_moves=False, most_others=0)
    target.motion.pauses = [(0.8, 3.2, rng.uniform(0.05, 0.3))]
    shape = random_shape(rng, target.shape.size * log_uniform(rng, 0.7, 1.6))
    other = Actor(shape, travelling(rng, log_uniform(rng, 70, 300), shape.max_turn), is_target=False)
    other.motion.pass_through(target.motion.at(np.array([2.0]))[0, :2] + rng.normal(0, shape.size / 5, 2), 2.0)
    scene.actors.insert(rng.integers(2), other)
    return Story(scene, 4.0, turn_s=3.2)


def wall(rng: Generator) -> Story:
    """It passes behind something still that is much wider than itself."""
    scene, target = _stage(rng, camera_moves=False, most_others=1)
    width, speed = min(target.shape.size * rng.uniform(1.5, 3), 130), rng.uniform(70, 130)
    target.motion.amplitude[:2] *= 0.1
    target.motion.drift[:2] = rng.choice([-1, 1]) * speed, rng.normal(0, 15)
    middle_s = 135 / speed
    target.motion.pass_through(np.array([0, rng.uniform(-50, 50)]), middle_s)
    scene.actors.append(Actor(pole(rng, width), Motion(), is_target=False))
    return Story(scene, 2 * middle_s + 0.3, turn_s=middle_s)


def bounce(rng: Generator) -> Story:
    """It flies over the sensor's edge, and comes straight back."""
    scene, target = _stage(rng, camera_moves=False, most_others=1)
    axis, away_s = rng.integers(2), log_uniform(rng, 0.1, 0.7)
    speed = target.shape.size * rng.uniform(8, 25)
    edge, start = (WIDTH, HEIGHT)[axis] / 2 + target.shape.size, rng.uniform(-40, 40)
    out_s, sign = 0.5 + edge / speed, rng.choice([-1, 1])
    seconds = [0.5, out_s, out_s + away_s, out_s + away_s + edge / speed]
    path = np.array([[0, start], [sign * edge, start + rng.normal(0, 25)], [sign * edge, 0], [0, rng.normal(0, 35)]])
    path[2, 1] = path[1, 1] + rng.normal(0, 60 * away_s)
    target.motion.amplitude[:2] *= 0.2
    target.motion.detour = np.column_stack([seconds, path[:, :: 1 - 2 * axis]])
    return Story(scene, seconds[-1] + 0.6, turn_s=out_s + away_s / 2)


def jerk(rng: Generator) -> Story:
    """The picture jumps by 40 to 100 px: within a few milliseconds, or so fast that the sensor misses the move."""
    scene, target = _stage(rng, rng.random() < 0.5, most_others=2)
    target.motion.amplitude[:2] *= 0.5
    angle = rng.uniform(0, 2 * np.pi)
    dx, dy = (rng.uniform(40, 100) * np.array([np.cos(angle), 0.7 * np.sin(angle)])).round().astype(int).tolist()
    if rng.random() < 0.5:
        scene.camera.detour = np.array([[1.5 - log_uniform(rng, 0.008, 0.05), 0, 0], [1.5, dx, dy]])
        return Story(scene, 2.6, turn_s=1.5)
    return Story(scene, 2.6, 1.5, lambda take: take.shifted(take.window_at(1.5), dx, dy))


def reconnect(rng: Generator) -> Story:
    """The camera is away for a while, or a file begins again."""
    scene, _ = _stage(rng, rng.random() < 0.3)
    resumes_s = 0.0 if rng.random() < 0.4 else rng.uniform(1.8, 2.5)

    def edit(take: Take) -> Take:
        length, resumes = take.window_at(1.5), take.window_at(resumes_s)
        return take.spliced(range(length), range(resumes, resumes + length))

    return Story(scene, 4.0, 1.5, edit)


def flicker(rng: Generator) -> Story:
    """The target is gone at once, and mains lighting makes many pixels fire."""
    scene, target = _stage(rng, camera_moves=False, most_others=1)
    target.motion.detour = np.array([[1.0, 0, 0], [1.0, 2000, 0]])
    return Story(scene, 2.5, flicker_from_s=one_of(rng, [0.3, 1.0]))


STORIES: dict[str, Callable[[Generator], Story]] = {
    story.__name__.replace("_", "-"): story
    for story in (plain, leaves, returns, rests, wall, passer_by, jerk, reconnect, flicker, bounce, several)
}
