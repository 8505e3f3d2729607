from collections import defaultdict

import cv2
import numpy as np
import pytest
from helpers import CAR, box_of, refused, rows_of, succeeds

from evtrackd import EventFrame, EvtrackdError, read_frames
from evtrackd.evaluation.metrics import iou
from evtrackd.recording.boxes import read_boxes
from evtrackd.tracking.offline import track_frames
from evtrackd.tracking.saved import dump_target, load_target

PATTERN = np.random.default_rng(0).choice([-1.5, 0.6, 1.4], (4, 5)).repeat(7, 0).repeat(7, 1)


def film_block(path, others=lambda window: []):
    """Frames of a textured 35 x 28 block that follows `path`, a list of corners; None puts it out of view."""
    lights = []
    for window, corner in enumerate(path):
        light = np.zeros((460, 546))
        for (x, y), pattern in [*([(corner, PATTERN)] if corner else []), *others(window)]:
            light[100 + y : 100 + y + len(pattern), 100 + x : 100 + x + pattern.shape[1]] = pattern
        lights.append(cv2.GaussianBlur(light, (0, 0), 1)[100:360, 100:446])
    return [
        EventFrame(25_000 * i, (2 * step).astype(np.int16))
        for i, step in enumerate(np.diff(lights, axis=0, prepend=[lights[0]]))
    ]


def follow(tracker, path, start=1, **scene):
    frames = film_block(path, **scene)
    first = tracker.start("block", (*path[start], 35, 28), frames[start])
    return [first] * (start + 1) + [tracker.update(frame)[0] for frame in frames[start + 1 :]]


def is_on(update, corner):
    return iou(np.array([update.box]), np.array([(*corner, 35.0, 28)]))[0] > 0.6


def test_velocity_is_in_pixels_a_second(tracker):
    updates = follow(tracker, [(20 + 4 * i, 150 - 2 * i) for i in range(40)])
    assert np.mean([update.velocity for update in updates[10:]], 0) == pytest.approx((160, -80), abs=6)


def test_a_target_that_stands_still_coasts_and_is_held_when_it_moves_on(tracker):
    path = [(50 + 3 * i, 100) for i in range(30)] + [(137, 100)] * 200 + [(137, 100 + 3 * i) for i in range(1, 15)]
    updates = follow(tracker, path)
    assert {update.state for update in updates[31:230]} == {"coasting"}
    assert updates[229].velocity == (0, 0) and updates[229].last_seen_us == 29 * 25_000
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_a_box_drawn_round_a_still_object_works_once_it_moves(tracker):
    path = [(100, 100)] * 60 + [(100 + 3 * i, 100 + i) for i in range(1, 40)]
    updates = follow(tracker, path)
    assert {update.state for update in updates[:60]} == {"coasting"}
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


def test_the_template_follows_a_change_of_direction_but_keeps_the_first_look(tracker):
    path = [(50 + 3 * i, 60) for i in range(4)] + [(59, 60 + 3 * i) for i in range(1, 44)]
    follow(tracker, path)
    template, config = tracker.targets["block"].template, tracker.config
    latest = tracker.backend.embed(tracker.targets["block"].lead.follower.template(config, with_grey=False))
    change = (latest - template.first).ravel()
    assert (template.kernel - template.first).ravel() @ change / (change @ change) == pytest.approx(0.45, abs=0.1)


def test_a_target_that_leaves_is_lost_and_found_again_but_a_stranger_is_not_taken(tracker):
    path = [(200 + 5 * i, 100) for i in range(32)] + [None] * 50 + [(-35 + 5 * i, 170) for i in range(24)]
    updates = follow(tracker, path, others=lambda i: [((60 + 2 * i, 20), np.full((45, 14), 1.5))])
    assert {(update.state, update.velocity) for update in updates[40:82]} == {("lost", None)}
    assert updates[-1].state == "tracking" and is_on(updates[-1], path[-1])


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
        tracker.targets["block"] = load_target(tmp_path / "state")
    assert {updates[window].state for window in range(23, 36)} == {"coasting"}
    assert all(updates[window].state == "tracking" and is_on(updates[window], path[window]) for window in range(52, 62))


def test_the_real_car_is_found_again_beyond_a_still_wall(tracker, cars):
    frames = behind_a_wall(list(read_frames(cars))[:-1], 110, 200)
    tracker.start("car", CAR, frames[0])
    x, y, w, h = [tracker.update(frame)[0] for frame in frames[1:]][-1].box
    assert (x + w / 2, y + h / 2) == pytest.approx((260, 167), abs=8)


@pytest.mark.parametrize(
    "twin",
    [
        lambda window: (150 + 2 * window, 180),
        lambda window: (200 + 3 * max(window - 20, 0), 100),
        lambda window: (max(440 - 3 * window, 200), 150),
    ],
    ids=["already moving", "set off by it", "coming in"],
)
def test_a_target_that_stops_dead_is_not_given_up_for_its_twin(tracker, twin):
    path = [(50 + 3 * min(i, 20), 100) for i in range(70)]
    updates = follow(tracker, path, others=lambda window: [(twin(window), PATTERN)] * (twin(window)[0] < 400))
    assert {update.state for update in updates[23:]} == {"coasting"} and is_on(updates[-1], path[-1])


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
    tracker.start("car", CAR, frames[0])
    for frame in frames[1:]:
        tracker.update(frame)
    lamps = [frame.sums for frame in read_frames(real_data / "recordings/lamps.aedat4")]
    updates = [
        tracker.update(EventFrame(frames[-1].t_us + 25_000 * i, lamps[i % len(lamps)], 1))[0] for i in range(1, 200)
    ]
    assert {update.state for update in updates} == {"lost"}


def test_the_car_is_followed_past_the_oncoming_one(cars, tmp_path):
    rows = rows_of(succeeds("track", cars, "--box", "40,221,48,23", "--video", tmp_path / "a.mp4", "--heat"))
    assert {row["state"] for row in rows[:-1]} == {"tracking"} and (
        np.diff([int(row["t_us"]) for row in rows]) == 25_000
    ).all()
    x, y, w, h = box_of(rows[-2])
    assert (x + w / 2, y + h / 2) == pytest.approx((260, 167), abs=8)
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(rows)


@pytest.mark.parametrize(
    ("name", "target", "floor"), [("dove", "dove", 0.64), ("star", "star", 0.6), ("traffic", "car5", 0.8)]
)
def test_accuracy_on_real_sequences_has_not_fallen(tracker, real_data, name, target, floor):
    """The median of several starts, since a CPU's rounding can decide whether one run loses its target."""
    folder = real_data / "labelled" / name
    rows = read_boxes(folder / "labels.csv")[target]
    starts = [row._replace(target=f"run{number}") for number, row in enumerate(rows[:10:2])]
    frames = [frame for frame in read_frames(folder / "events.aedat4") if frame.t_us <= rows[-1].t_us]
    times, overlaps = [row.t_us for row in rows], defaultdict(list)
    for frame, updates in track_frames(tracker, frames, starts):
        truth = [np.interp(frame.t_us, times, column) for column in zip(*(row.box for row in rows), strict=True)]
        for update in updates:
            overlaps[update.target].append(iou(np.array([update.box]), np.array([truth]))[0])
    assert np.median([np.mean(each) for each in overlaps.values()]) > floor


def test_higher_rates_add_boxes_between_the_same_ones(scene):
    usual, fast = (succeeds("track", scene, "--init", scene / "labels.csv", "--rate", rate) for rate in (40, 200))
    assert rows_of(fast)[::5][:100] == rows_of(usual)[:100]
    truth = [row.box for row in read_boxes(scene / "labels.csv")["target1"]]
    between = (
        np.array(truth[:100]) * 0.6 + np.array(truth[1:101]) * 0.4,
        np.array(list(map(box_of, rows_of(fast)[2::5][:100]))),
    )
    assert iou(*between).mean() > 0.75


def test_a_target_does_not_depend_on_others_or_on_the_callers_array(tracker, scene, tmp_path):
    frames, box = list(read_frames(scene))[:30], read_boxes(scene / "labels.csv")["target1"][0].box
    crowded, buffer = tracker.fresh(), frames[0].sums.astype(np.int64)
    tracker.start("a", box, frames[0])
    crowded.start("a", box, frames[0]._replace(sums=buffer))
    crowded.start("b", (30, 20, 50, 50), frames[0])
    crowded.start("twin", box, frames[0])
    for frame in frames[1:]:
        buffer[:] = frame.sums
        first, _, twin = crowded.update(frame._replace(sums=buffer))
        assert first == twin._replace(target="a") == tracker.update(frame)[0]
        (tmp_path / "state").write_bytes(dump_target(tracker.targets["a"]))
        tracker.targets["a"] = load_target(tmp_path / "state")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--box", "1,1,0,9"], "empty"),
        (["--box", "1,nan,9,9"], "not finite"),
        (["--box", "-50,1,9,9"], "off the 346x260 sensor"),
        (["--box", "1,2,3"], "four numbers"),
        (["--box", "1,1,9,9", "--at", "99"], "after the last window"),
        (["--box", "1,1,9,9", "--out", "/nowhere/a.csv"], "folder does not exist"),
        (["--box", "1,1,9,9", "--model", "yolo"], "neither a file nor"),
    ],
)
def test_bad_arguments_get_one_sentence(scene, flags, cause):
    assert cause in refused("track", scene, *flags)


def test_inputs_are_not_overwritten(scene):
    assert "input" in refused("track", scene, "--init", scene / "labels.csv", "--out", scene / "labels.csv")
    assert "recording" in refused("track", scene, "--box", "1,1,9,9", "--out", scene / "events.aedat4")


def test_frames_out_of_order_are_refused(tracker):
    frame = EventFrame(50_000, np.zeros((26, 34), int))
    tracker.start("a", (1, 1, 9, 9), frame)
    with pytest.raises(EvtrackdError, match="in order"):
        tracker.update(frame)
