"""`tracking` means on the target: each way in which a target can be lost, and found again."""

import functools
import itertools

import numpy as np
import pytest
from blocks import LORRY, PATTERN, film_block, follow, is_on
from helpers import CAR

from evtrackd import EventFrame, read_frames
from evtrackd.evaluation.metrics import iou
from evtrackd.events.frames import POLARITY_SUMS
from evtrackd.labels.boxes import read_boxes
from evtrackd.sessions.saved_state import dump_target, load_target
from evtrackd.simulation.filming import film
from evtrackd.simulation.motion import Motion, shaking
from evtrackd.simulation.scripts import demo_scene, swerving_scene
from evtrackd.simulation.sensor import SensorModel
from evtrackd.simulation.takes import shoot
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.judge import Verdict
from evtrackd.tracking.movers import find_movers
from evtrackd.tracking.sightings import sighted
from evtrackd.tracking.sketches import Sketch
from evtrackd.tracking.target import TRANSITIONS, Search, State

VAN, EMPTY_ROAD = (152, 162, 39, 18), (150, 195, 40, 22)


def run(tracker, frames, **starts):
    """Each target's updates, a window each."""
    tracker = tracker.fresh()
    windows = [[tracker.start(name, box, frames[0]) for name, box in starts.items()]]
    windows += [tracker.update(frame) for frame in frames[1:]]
    return dict(zip(starts, zip(*windows, strict=True), strict=True))


def tracked_on(updates, boxes):
    """For each window: 1 if it says `tracking` on the box, -1 if it says so elsewhere, and otherwise 0."""
    on = iou(np.array([update.box for update in updates]), np.array(boxes, float)) > 0.3
    return np.array([update.state == "tracking" for update in updates]) * np.where(on, 1, -1)


@pytest.fixture(params=["grey frames", "events alone"])
def road(request, cars):
    frames = list(read_frames(cars))[:-1]
    return frames if request.param == "grey frames" else [frame._replace(grey=None) for frame in frames]


@pytest.fixture
def car_boxes(tracker, road):
    return np.array([update.box for update in run(tracker, road, car=CAR)["car"]])


def test_every_state_can_be_reached_and_left():
    moves = {(before, after) for (before, _), after in TRANSITIONS.items() if before is not after}
    assert {before for before, _ in moves} == {after for _, after in moves} == set(State)


def test_a_target_that_stands_still_coasts_and_is_held_when_it_moves_on(tracker):
    path = [(50 + 3 * i, 100) for i in range(30)] + [(137, 100)] * 200 + [(137, 100 + 3 * i) for i in range(1, 15)]
    updates = follow(tracker, path)
    assert {update.state for update in updates[31:230]} == {"coasting"}
    assert updates[229].velocity == (0, 0) and updates[229].last_seen_us == 29 * 25_000
    assert (np.diff([update.sigma for update in updates[30:120]], axis=0) > 0).all()
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1]) and max(updates[-1].sigma) < 5


def test_a_box_drawn_round_a_still_object_works_once_it_moves(tracker):
    path = [(100, 100)] * 60 + [(100 + 3 * i, 100 + i) for i in range(1, 40)]
    updates = follow(tracker, path)
    assert {update.state for update in updates[:60]} == {"coasting"}
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_a_target_that_leaves_is_lost_and_found_again_but_a_stranger_is_not_taken(tracker):
    path = [(200 + 5 * i, 100) for i in range(32)] + [None] * 50 + [(-35 + 5 * i, 170) for i in range(24)]
    updates = follow(tracker, path, others=lambda i: [((60 + 2 * i, 20), np.full((45, 14), 1.5))])
    assert {(update.state, update.velocity) for update in updates[40:82]} == {("lost", None)}
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_a_target_that_bounces_over_the_edge_is_tracked_as_soon_as_it_is_back(tracker):
    path = [(100 + 2 * i, 120 + 14 * min(i, 28 - i)) for i in range(32)]
    updates = follow(tracker, path)
    back = next(window for window in range(15, 32) if path[window][1] + 28 <= 260)
    assert updates[14].state != "tracking"
    assert all(
        updates[window].state == "tracking" and is_on(updates[window], path[window]) for window in range(back + 3, 32)
    )


def test_a_target_that_bounces_back_beside_something_large_is_found_where_it_left(tracker):
    path = [(100, 190 + 8 * min(i, 28 - i)) for i in range(32)]
    updates = follow(tracker, path, others=lambda i: [((140 + i % 2 * 2, 100), np.tile(LORRY, (3, 2)))])
    assert updates[14].state == "lost" and updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_the_real_ball_is_tracked_within_three_windows_of_being_in_full_view(tracker, real_data):
    folder = real_data / "benchmark/clips/ball95"
    [rows] = read_boxes(folder / "labels.csv").values()
    boxes, times = np.array([row.box or (np.nan,) * 4 for row in rows]), [row.t_us for row in rows]
    frames = [frame for frame in read_frames(folder) if times[0] <= frame.t_us <= times[-1]]
    truth = np.array([np.interp([frame.t_us for frame in frames], times, column) for column in boxes.T]).T
    whole = (truth[:, 2:] > 31.9).all(1)
    first = whole.argmax()
    outcome = tracked_on(run(tracker, frames[first:], ball=truth[first])["ball"], truth[first:])
    settled = np.convolve(whole[first:], np.ones(4))[: len(outcome)] == 4
    assert not whole[first:].all() and (outcome[settled] == 1).mean() >= 0.95


def behind_a_wall(frames, left, right):
    for frame in frames:
        frame.sums[:, left:right] = 0
    return frames


def test_a_target_is_found_again_beyond_a_still_wall(tracker, tmp_path):
    path = [(40 + 4 * i, 100 + i) for i in range(62)]
    frames = behind_a_wall(film_block(path), 120, 220)
    tracker.start("block", (*path[1], 35, 28), frames[1])
    updates = {}
    for window in range(2, len(path)):
        [updates[window]] = tracker.update(frames[window])
        (tmp_path / "state").write_bytes(dump_target(tracker.targets["block"]))
        tracker.targets["block"] = load_target(tmp_path / "state").state
    assert {updates[window].state for window in range(23, 36)} == {"coasting"}
    assert all(updates[window].state == "tracking" and is_on(updates[window], path[window]) for window in range(52, 62))


def test_a_target_that_was_cut_away_by_a_wall_is_looked_for_even_in_what_came_in_at_the_edge(tracker):
    path, rope = [(40 + 4 * i, 100) for i in range(62)], np.full((100, 3), 1.5)
    frames = behind_a_wall(film_block(path, lambda i: [((path[i][0] + 34, 0), rope)] * (i > 30)), 120, 220)
    tracker.start("a", (*path[1], 35, 28), frames[1])
    for frame in frames[2:31]:
        tracker.update(frame)
    target = tracker.targets["a"]
    sliver = target.anchor.estimate._replace(box=target.anchor.box._replace(w=15))
    tracker.targets["a"] = target._replace(anchor=target.anchor._replace(estimate=sliver))
    *_, [last] = map(tracker.update, frames[31:])
    assert last.state == "tracking" and is_on(last, path[-1])


def test_sigma_keeps_up_with_a_target_that_goes_on_behind_a_wall(tracker):
    path = [(40 + 4 * i, 100) for i in range(50)]
    hidden = run(tracker, behind_a_wall(film_block(path), 120, 346)[1:], a=(*path[1], 35, 28))["a"][-1]
    assert hidden.state == "coasting" and path[-1][0] + 17.5 - CentreBox.from_xywh(*hidden.box).cx < 2 * hidden.sigma[0]


def test_sigma_grows_faster_for_a_resting_box_that_was_doubted(tracker):
    follow(tracker, [(50 + 3 * min(i, 10), 100) for i in range(25)])
    target = tracker.targets["block"]

    def sigma_after_a_second(belief):
        anchor = target.anchor._replace(verdict=target.anchor.verdict._replace(belief=belief))
        quiet = target.frame.blank(target.frame.t_us + 1_000_000)
        return target._replace(anchor=anchor, hypothesis=anchor).waited(tracker.parameters, quiet).sigma[1]

    assert sigma_after_a_second(0.8) > sigma_after_a_second(1.0) + 0.3 * target.whole.size


def test_the_real_car_is_found_again_beyond_a_still_wall(tracker, cars):
    frames = behind_a_wall([frame._replace(grey=None) for frame in read_frames(cars)][:-1], 110, 200)
    x, y, w, h = run(tracker, frames, car=CAR)["car"][-1].box
    assert (x + w / 2, y + h / 2) == pytest.approx((260, 167), abs=8)


@pytest.mark.parametrize(
    "twin",
    [
        lambda window: (150 + 2 * window, 180),
        lambda window: (200 + 3 * max(window - 20, 0), 100),
        lambda window: (max(440 - 3 * window, 200), 150),
        lambda window: (60 + 2 * window, 146),
        lambda window: (125 + 2 * window, 100),
    ],
    ids=["already moving", "set off by it", "coming in", "close by", "just ahead"],
)
def test_a_target_that_stops_dead_is_not_given_up_for_its_twin(tracker, twin):
    path = [(50 + 3 * min(i, 20), 100) for i in range(70)]
    updates = follow(tracker, path, others=lambda window: [(twin(window), PATTERN)] * (twin(window)[0] < 400))
    assert {update.state for update in updates[23:]} == {"coasting"} and is_on(updates[-1], path[-1])


@pytest.mark.parametrize(("needed", "state"), [(0.0, "tracking"), (1.0, "coasting")])
def test_a_twin_that_sets_off_behind_a_target_that_stopped_in_plain_view_meets_a_bar_of_its_own(tracker, needed, state):
    tracker.parameters = tracker.parameters.model_copy(update={"found_against_odds_belief": needed})
    path = [(90 + 3 * min(i, 20), 100) for i in range(60)]
    updates = follow(tracker, path, others=lambda window: [((80 - 3 * max(window - 45, 0), 150), PATTERN)])
    assert updates[-1].state == state


@pytest.mark.parametrize(("with_grey", "state"), [(False, "tracking"), (True, "coasting")])
def test_a_twin_on_its_course_meets_that_bar_while_the_grey_frame_shows_the_target(tracker, with_grey, state):
    tracker.parameters = tracker.parameters.model_copy(update={"found_against_odds_belief": 1.0})
    path, twin = [(60 + 3 * min(i, 20), 100) for i in range(60)], [(180 + 3 * max(i - 45, 0), 100) for i in range(60)]
    frames = film_block(path, lambda window: [(twin[window], PATTERN)], with_grey)
    assert run(tracker, frames[1:], a=(*path[1], 35, 28))["a"][-1].state == state


@pytest.mark.parametrize("is_picked_up", [False, True])
def test_a_box_that_leaves_with_a_passer_is_taken_back_if_the_grey_frame_still_shows_its_target(tracker, is_picked_up):
    passing = [(300 - 3 * i, 100) for i in range(98)]
    path = [passing[i] if is_picked_up and i > 50 else (90 + 3 * min(i, 20), 100) for i in range(98)]

    def passer(window):
        """A lorry that is either pushing a twin, or comes to fetch the target."""
        return [((passing[window][0] + 35, 84), LORRY)] + [(passing[window], PATTERN)] * (not is_picked_up)

    updates = run(tracker, film_block(path, passer, with_grey=True)[1:], a=(*path[1], 35, 28))["a"]
    assert updates[74].state == "tracking" and is_on(updates[74], passing[75])
    assert is_on(updates[-1], path[-1]) and updates[-1].state == ("tracking" if is_picked_up else "coasting")


def test_the_size_that_is_expected_follows_a_box_that_is_doubted(tracker):
    follow(tracker, [(50 + 3 * i, 100) for i in range(10)])
    target, [measurement] = tracker.targets["block"], tracker.measurements
    smaller = measurement.hypothesis.estimate._replace(box=target.whole._replace(w=20, h=16))

    def width_after_a_window(belief):
        doubted = measurement.hypothesis._replace(estimate=smaller, verdict=Verdict.given(True)._replace(belief=belief))
        frame = target.frame._replace(t_us=target.frame.t_us + 25_000)
        return target.followed(tracker.parameters, frame, measurement._replace(hypothesis=doubted)).whole.w

    assert 20 < width_after_a_window(0.25) < width_after_a_window(0) == target.whole.w


def test_a_twin_that_crosses_a_resting_target_is_still_a_stranger_beyond_it(tracker):
    path = [(90 + 3 * min(i, 20), 100) for i in range(120)]
    updates = follow(tracker, path, others=lambda window: [((min(390 - 3 * window, 400), 100 + 14), PATTERN)])
    assert {update.state for update in updates[23:]} == {"coasting"} and is_on(updates[-1], path[-1])


@pytest.mark.parametrize(("parts_at", "may_hold_the_target"), [(100, True), (200, False)])
def test_only_a_mover_that_parts_at_the_targets_spot_may_have_taken_it_along(parts_at, may_hold_the_target):
    spot, known = CentreBox(100, 100, 30, 30), None
    for x in range(20, parts_at + 1, 10):
        known = sighted(known, [CentreBox(x, 100, 40, 40)], 2500 * x, spot)
    parts = sighted(known, [CentreBox(x + 10, y, 20, 20) for y in (80, 120)], 2500 * (x + 10), spot)
    assert [(each.has_met, each.has_split) for each in parts] == [(True, may_hold_the_target)] * 2


def test_a_target_under_slight_doubt_gets_one_new_rival_a_window(tracker):
    corners = (20, 20), (150, 200), (260, 30), (270, 190)
    frames = film_block([(120 + i, 100) for i in range(12)], lambda i: [((x + i, y), PATTERN) for x, y in corners])

    def crops(slight_doubt_belief):
        doubter = tracker.fresh()
        doubter.parameters = tracker.parameters.model_copy(
            update={"tracking_belief": 1.0, "slight_doubt_belief": slight_doubt_belief}
        )
        doubter.start("a", (129, 100, 35, 28), frames[9])
        doubter.targets["a"] = doubter.targets["a"]._replace(search=Search(frames[9], camera_moved_us=0))
        doubter.update(frames[10])
        return len(doubter.measurements)

    assert (crops(0.0), crops(1.0)) == (2, 5)


def test_a_resting_target_moves_off_although_a_large_stranger_is_passing_close_by(tracker):
    path = [(90 + 3 * min(i, 20), 100 - 2 * max(i - 62, 0)) for i in range(73)]
    lorry = np.kron(np.random.default_rng(1).choice([-1, 1.0], (10, 22)), np.ones((6, 6)))
    updates = follow(tracker, path, others=lambda window: [((300 - 3 * window, 126), lorry)])
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_a_lost_target_does_not_take_anothers_object(tracker):
    path = [(250 + 6 * i, 40) for i in range(18)] + [None] * 40
    frames = film_block(path, others=lambda window: [((300 - window % 2 * 3, 45 + 3 * window), PATTERN)])
    updates = run(tracker, frames[12:], leaves=(322, 40, 24, 28), stays=(300, 81, 35, 28))
    assert "tracking" not in {update.state for update in updates["leaves"][12:]}
    assert updates["stays"][-1].state == "tracking"


def test_many_lost_targets_in_clutter_cost_a_few_crops_and_each_spot_gets_its_turn(tracker):
    stripes = np.tile([1, 1, 1, 0, -1, -1, -1, 0], 44)[:346] * np.ones((260, 1), int)
    for number in range(8):
        tracker.start(f"t{number}", (40 * number + 5, 100, 30, 30), EventFrame(0, 0 * stripes))
    tried = set()
    for window in range(1, 9):
        tracker.update(EventFrame(25_000 * window, np.roll(stripes, window), epoch=1))
        assert len(tracker.measurements) <= tracker.parameters.search_crops + tracker.parameters.lost_spot_crops
        tried |= {each.request.target for each in tracker.measurements}
    assert len(tried) == 8


def test_a_surer_box_on_the_same_object_does_not_begin_its_trial_again(tracker):
    follow(tracker, [(50 + 3 * i, 100) for i in range(10)])
    on_trial = tracker.targets["block"].hypothesis
    new, elsewhere = (on_trial._replace(estimate=on_trial.estimate.shifted(dx, 0), windows=1) for dx in (4, 60))
    assert (new.merged_with(on_trial, 12).windows, elsewhere.merged_with(on_trial, 12).windows) == (8, 1)
    assert [new.merged_with(on_trial._replace(rival_belief=0.9), long).rival_belief for long in (12, 8)] == [0, 0.9]


def test_a_file_that_loops_confuses_no_target(tracker, road, car_boxes):
    span_us = road[-1].t_us - road[0].t_us + 75_000
    looped = [
        frame._replace(
            t_us=frame.t_us + lap * span_us, epoch=lap, grey=frame.grey and frame.grey.shifted(lap * span_us)
        )
        for lap in range(3)
        for frame in road
    ]
    updates = run(tracker, looped, van=VAN, car=CAR)
    assert np.mean([update.state == "tracking" for update in updates["van"]]) < 0.05
    assert (tracked_on(updates["car"], np.tile(car_boxes, (3, 1))) == -1).mean() < 0.05


def test_a_start_on_an_empty_road_adopts_no_car(tracker, road):
    assert np.mean([update.state == "tracking" for update in run(tracker, road, road=EMPTY_ROAD)["road"]]) < 0.05


@pytest.mark.parametrize("shift", [60, 90])
def test_a_target_is_followed_through_a_jerk_of_the_camera(tracker, road, car_boxes, shift):
    moved = functools.partial(np.roll, shift=-shift, axis=0)
    jerked = [
        frame._replace(sums=moved(frame.sums), grey=frame.grey and frame.grey._replace(image=moved(frame.grey.image)))
        for frame in road[40:]
    ]
    car_boxes[40:, 1] -= shift
    assert (tracked_on(run(tracker, road[:40] + jerked, car=CAR)["car"], car_boxes) == 1).mean() >= 0.95


def lone_target(rng, windows, camera=None, grey=False):
    scene = swerving_scene()
    scene.actors[0].motion.amplitude[:2] *= 0.3
    scene.camera = camera or scene.camera
    return shoot(scene, windows / 40, rng, POLARITY_SUMS, grey)


def last_windows_tracked(tracker, take):
    return tracked_on(run(tracker, take.frames, a=take.boxes[0, 0])["a"], take.boxes[:, 0])[-10:]


def test_a_lone_target_is_found_after_a_jerk_that_only_the_grey_frames_show(tracker):
    take = lone_target(np.random.default_rng(0), 60, grey=True).shifted(30, 130, 60)
    assert (last_windows_tracked(tracker, take) == 1).all()


def test_a_target_is_found_after_a_jerk_that_lights_up_the_whole_picture(tracker):
    jerked = Motion(detour=np.array([[0.74, 0, 0], [0.75, -90, 60]]))
    assert (last_windows_tracked(tracker, lone_target(np.random.default_rng(0), 60, jerked)) == 1).all()


@pytest.mark.parametrize("share", [0.06, 0.2, 0.5])
@pytest.mark.parametrize("in_phase", [True, False])
def test_mains_flicker_is_never_tracked(tracker, cars, share, in_phase):
    rng, frames = np.random.default_rng(0), list(read_frames(cars))[:40]
    pixels = (rng.random((260, 346)) < share) * (1 if in_phase else rng.choice([-1, 1], (260, 346)))
    flicker = [EventFrame(frames[-1].t_us + 25_000 * i, pixels * (-1) ** i) for i in range(1, 100)]
    for updates in (run(tracker, frames + flicker, a=CAR)["a"][40:], run(tracker, flicker, a=(200, 60, 40, 30))["a"]):
        assert np.mean([update.state == "tracking" for update in updates]) < 0.05


@pytest.mark.parametrize("share", [0, 0.002, 0.01, 0.06])
def test_noise_and_hot_pixels_are_never_tracked(tracker, share):
    rng = np.random.default_rng(1)
    follow(tracker, [(100 + 3 * i, 100) for i in range(20)])
    states = set()
    for window in range(20, 140):
        sums = (rng.choice([-1, 1, 1], (260, 346)) * (rng.random((260, 346)) < share)).astype(np.int16)
        sums[[110, 115, 30], [165, 180, 40]] = 6
        if window == 60:
            states.add(tracker.start("noise", (20, 20, 50, 50), EventFrame(window * 25_000 - 25_000, sums)).state)
        states |= {update.state for update in tracker.update(EventFrame(window * 25_000, sums))}
    assert "tracking" not in states


def test_real_flickering_lamps_do_not_capture_a_lost_target(tracker, real_data, cars):
    frames = list(read_frames(cars))[:30]
    lamps = [frame.sums for frame in read_frames(real_data / "recordings/lamps.aedat4")]
    frames += [EventFrame(frames[-1].t_us + 25_000 * i, lamps[i % len(lamps)], 1) for i in range(1, 200)]
    assert {update.state for update in run(tracker, frames, car=CAR)["car"][30:]} == {"lost"}


@pytest.mark.parametrize("camera_speed", [0, 120])
def test_movers_are_found_before_a_still_or_a_moving_camera(camera_speed):
    rng, scene = np.random.default_rng(3), demo_scene()
    scene.camera = shaking(rng, camera_speed)
    shots = list(itertools.islice(film(scene, SensorModel(), rng), 40))
    found = []
    for before, shot in itertools.pairwise(shots):
        target, movers = CentreBox.from_xywh(*shot.boxes[0]), find_movers(before.frame.sums, shot.frame.sums)
        found.append(
            any(box.distance(target) < target.size / 2 and box.size < 2 * target.size for box in movers.boxes[:4])
        )
    assert np.mean(found) > 0.7
    shift = Sketch.of(before.frame.sums).shift_to(Sketch.of(shot.frame.shifted(70, -30).sums))
    assert shift == pytest.approx((70, -30), abs=9)
