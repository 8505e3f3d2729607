"""Targets through a jerk of the camera, and targets that were boxed before anything moved."""

import numpy as np
import pytest
from blocks import LORRY, PATTERN, film_block, follow, is_on

from evtrackd import EventFrame
from evtrackd.evaluation.metrics import iou
from evtrackd.events.frames import POLARITY_SUMS
from evtrackd.simulation.motion import Motion
from evtrackd.simulation.scripts import demo_scene
from evtrackd.simulation.takes import shoot


def run(tracker, frames, box):
    return [tracker.start("a", box, frames[0])] + [tracker.update(frame)[0] for frame in frames[1:]]


def share_tracked(updates, boxes):
    on = iou(np.array([update.box for update in updates]), boxes) > 0.5
    return np.mean(on & [update.state == "tracking" for update in updates])


@pytest.fixture(scope="module")
def clutter():
    return shoot(demo_scene(), 1.2, np.random.default_rng(0), POLARITY_SUMS, with_grey=False)


@pytest.mark.parametrize("shift", [(90, 0), (40, 70)])
def test_a_jerk_in_clutter_costs_no_window(tracker, clutter, shift):
    take = clutter.shifted(30, *shift)
    updates = run(tracker, take.frames[2:], take.boxes[2, 0])
    assert share_tracked(updates[28:], take.boxes[30:, 0]) == 1


def test_a_jerk_that_puts_a_twin_in_the_targets_place_fools_nobody(tracker):
    path = [(200, 40 + 3 * i) for i in range(40)]
    frames = film_block(path, lambda i: [((290, 40 + 3 * i), PATTERN), ((100 + i, 170), LORRY)])
    frames[20:] = [frame.shifted(-90, 0) for frame in frames[20:]]
    last = run(tracker, frames[1:], (*path[1], 35, 28))[-1]
    assert last.state == "tracking" and is_on(last, (110, path[-1][1]))


def test_a_target_that_is_jerked_off_the_sensor_is_lost_at_once(tracker, clutter):
    updates = run(tracker, clutter.shifted(30, -110, 0).frames[2:31], clutter.boxes[2, 0])
    assert [update.state for update in updates[-2:]] == ["tracking", "lost"]


@pytest.mark.parametrize("rests", [False, True])
def test_another_thing_that_leaps_carries_no_target_along(tracker, rests):
    path = [(60 + 3 * (min(i, 10) if rests else i), 40) for i in range(40)]
    updates = follow(tracker, path, others=lambda i: [((20 + 2 * i + 60 * (i >= 25), 170), LORRY)])
    assert all(is_on(update, corner) for update, corner in zip(updates[1:], path[1:], strict=True))


def test_a_still_thing_that_was_boxed_is_tracked_once_the_camera_turns(tracker):
    scene = demo_scene()
    for actor in scene.actors:
        actor.motion = Motion(start=actor.motion.start)
    scene.camera = Motion(detour=np.array([[0.5, 0, 0], [0.7, 8, 3], [1.5, 70, 30]]))
    take = shoot(scene, 1.4, np.random.default_rng(0), POLARITY_SUMS, with_grey=False)
    updates = run(tracker, take.frames[8:], take.boxes[8, 0])
    assert {update.state for update in updates[:12]} == {"coasting"}
    assert share_tracked(updates[20:], take.boxes[28:, 0]) >= 0.95


def test_a_still_thing_that_was_boxed_sets_off_beside_something_that_passes(tracker):
    path = [(150, 100 - 3 * max(i - 30, 0)) for i in range(50)]
    updates = follow(tracker, path, others=lambda i: [((20 + 3 * i, 141), LORRY)])
    assert {update.state for update in updates[:30]} == {"coasting"}
    assert all(updates[i].state == "tracking" and is_on(updates[i], path[i]) for i in range(35, 50))


@pytest.mark.parametrize("speed", [2, 7, 15])
def test_an_empty_box_is_not_woken_by_what_crosses_it(tracker, speed):
    frames = film_block([(x, 100) for x in range(60, 240, speed)])
    blank = EventFrame(-25_000, 0 * frames[0].sums)
    assert "tracking" not in {update.state for update in run(tracker, [blank, *frames], (160, 98, 38, 32))}


def looking_away_and_back(tracker, leaves):
    scene = demo_scene()
    for actor in scene.actors:
        actor.motion = Motion(start=actor.motion.start)
    scene.camera.detour = np.array([[0.3, 0, 0], [1.0, 280, 20], [1.3, 280, 20], [2.0, 10, -15]])
    if leaves:
        scene.actors[-1].motion.detour = np.array([[1.1, 0, 0], [1.1, 3000, 0]])
    take = shoot(scene, 2.2, np.random.default_rng(0), POLARITY_SUMS, with_grey=False)
    return run(tracker, take.frames[2:], take.boxes[2, 0]), take.boxes[2:, 0]


def test_a_still_thing_is_found_when_the_camera_looks_back(tracker):
    updates, boxes = looking_away_and_back(tracker, leaves=False)
    assert updates[48].state == "lost" and share_tracked(updates[70:], boxes[70:]) >= 0.95


def test_nothing_is_found_at_the_place_of_a_thing_that_left_while_the_camera_looked_away(tracker):
    updates, _ = looking_away_and_back(tracker, leaves=True)
    assert {update.state for update in updates[48:]} == {"lost"}
