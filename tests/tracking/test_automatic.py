"""Targets with no operator, and the motion that subscribers predict from."""

import itertools
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from blocks import PATTERN, film_block
from helpers import box_of, boxes_until, is_near, movers_when_there_is_time, refused, rows_of, succeeds, until

from evtrackd import EventFrame, EvtrackdError, Update, read_frames
from evtrackd.daemon.retries import Reply
from evtrackd.daemon.scout import Scout
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.tracks import Tracks
from evtrackd.labels.boxes import read_boxes
from evtrackd.prediction import travel
from evtrackd.simulation.motion import Motion
from evtrackd.simulation.scene import Actor
from evtrackd.simulation.scripts import empty_stage
from evtrackd.simulation.shapes import random_shape
from evtrackd.simulation.takes import shoot
from evtrackd.sources.simulated import SimulatedSource
from evtrackd.tracking.automatic import Automatic
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.limits import AutoLimits
from evtrackd.tracking.motion import MotionFilter
from evtrackd.tracking.offline import track_frames


def left_alone(tracker, frames, max_targets=16, **limits):
    """Each target's updates."""
    tracks = {}
    for _, updates in track_frames(tracker.fresh(), frames, [], Automatic(AutoLimits(**limits), max_targets)):
        for update in updates:
            tracks.setdefault(update.target, []).append(update)
    return tracks


def test_each_thing_that_crosses_gets_a_target_of_its_own_which_ends_after_it(tracker):
    path = [(200 + 6 * i, 40) for i in range(25)] + [None] * 30 + [(20 + 4 * i, 180) for i in range(15)]
    tracks = left_alone(tracker, film_block(path))
    assert list(tracks) == ["auto1", "auto2"]
    assert tracks["auto1"][0].t_us <= 250_000 and tracks["auto1"][-1].state == "stopped"
    assert tracks["auto1"][-1].t_us - tracks["auto1"][-1].last_seen_us < 800_000
    assert is_near(tracks["auto2"][-1].box, (*path[-1], 35, 28))


@pytest.mark.parametrize("first", range(10))
def test_a_start_in_clutter_is_not_on_a_fragment(tracker, scene, first):
    truth = {row.t_us: row.box for row in read_boxes(scene / "labels.csv")["target1"]}
    frames = list(itertools.islice(read_frames(scene), first, first + 16))
    last = left_alone(tracker, frames, max_targets=1, auto_min_px=40)["auto1"][-1]
    assert is_near(last.box, truth[last.t_us])


def test_the_first_box_grows_as_more_of_the_object_shows(tracker):
    lorry = np.tile(PATTERN, (1, 3))[:, :100]
    frames = film_block([None] * 45, others=lambda window: [((-99 + 3 * window, 100), lorry)])
    [updates] = left_alone(tracker, frames).values()
    assert updates[0].box[2] < 45 and CentreBox.from_xywh(*updates[-1].box).iou(CentreBox(83, 114, 100, 28)) > 0.7


def test_limits_choose_among_the_movers(tracker):
    large = np.full((56, 70), 1.5)  # plain, so that only its front and back show
    frames = film_block([(30 + 3 * i, 30) for i in range(14)], others=lambda window: [((250 - 3 * window, 150), large)])

    def started_at(**limits):
        return sorted(round(updates[0].box[1], -1) for updates in left_alone(tracker, frames, **limits).values())

    assert started_at() == [30, 150]
    assert started_at(auto_min_px=45) == started_at(max_targets=1) == [150]
    assert started_at(auto_max_px=45) == started_at(auto_region="(0, 0, 346, 100)") == [30]


@pytest.mark.parametrize("seed", range(4))
def test_a_shaking_camera_over_a_still_scene_starts_nothing(tracker, seed):
    rng = np.random.default_rng(seed)
    scene = empty_stage(rng, camera_moves=True)
    for x, blink in ((-90, (0, 0)), (0, (1.0, 23.0)), (90, (0, 0))):
        scene.actors.append(
            Actor(random_shape(rng, 40), Motion(np.array([x, x / 3, 0, 0, 0, 0, 0.0])), 1.2, blink=blink)
        )
    assert left_alone(tracker, shoot(scene, 1.2, rng, tracker.binning, with_grey=False).frames) == {}


def test_lamps_screens_and_noise_start_nothing(tracker):
    rng, frames = np.random.default_rng(0), []
    for window in range(40):
        sums = (rng.choice([-1, 1], (260, 346)) * (rng.random((260, 346)) < 0.03)).astype(np.int16)
        sums[30:60, 40:70] = 3 * (-1) ** window
        sums[150:200, 200:260] = rng.integers(-2, 3, (50, 60))
        frames.append(EventFrame(25_000 * window, sums))
    assert left_alone(tracker, frames, auto_min_px=0) == {}


def test_real_lamps_start_nothing(tracker, real_data):
    lamps = [frame.sums for frame in read_frames(real_data / "recordings/lamps.aedat4")]
    assert left_alone(tracker, [EventFrame(25_000 * i, lamps[i % len(lamps)]) for i in range(40)]) == {}


@pytest.mark.parametrize(("clip", "shows_at_s"), [("ball95", 1.375), ("toycar4", 0)])
def test_a_real_mover_is_picked_up_within_a_quarter_second(real_data, clip, shows_at_s):
    folder = real_data / "benchmark/clips" / clip
    first = rows_of(succeeds("track", folder, "--auto"))[0]
    [labels] = read_boxes(folder / "labels.csv").values()
    truth = min(labels, key=lambda row: abs(row.t_us - int(first["t_us"]))).box
    assert int(first["t_us"]) - next(read_frames(folder)).t_us <= (shows_at_s + 0.25) * 1e6
    assert CentreBox.from_xywh(*box_of(first)).iou(CentreBox.from_xywh(*truth)) > 0.5


def test_eval_scores_real_traffic_by_identity(real_data):
    scores = json.loads(succeeds("eval", real_data / "labelled/traffic", "--auto", "--json"))["mean"]
    assert scores["targets"] == 7 and scores["IDF1"] >= 78 and 55 < scores["HOTA"] < scores["IDF1"]


@pytest.mark.parametrize("name", ["dove", "star"])
def test_prediction_beats_going_straight_on_real_targets(real_data, name):
    scores = json.loads(succeeds("eval", real_data / "labelled" / name, "--ahead", 0.1, "--json"))["mean"]
    assert scores["predict"] < 0.93 * scores["straight"] < scores["held"] and scores["2 sigma"] > 80


@pytest.mark.parametrize("period_us", [2000, 25_000])
def test_a_steady_course_is_predicted_straight_and_a_leap_is_no_motion(period_us):
    motions = MotionFilter(25_000)
    for t_us in range(0, 1_500_000, period_us):
        motion = motions.next(Update("a", t_us, (t_us / 1e4, 50, 20, 20), 1, "tracking", (100, 0), t_us, (1, 1)))
    assert travel(motion.drift, motion.swerve, motion.acceleration, 0.5) == pytest.approx((50, 0), abs=1)
    assert motion.error < 1
    found = Update("a", t_us + period_us, (20, 200, 20, 20), 1, "tracking", (0, 0), t_us, (1, 1))
    assert motions.next(found).swerve == (0, 0) and motions.next(found._replace(state="lost", velocity=None)) is None


def test_bad_limits_are_named(scene):
    assert "auto_region" in refused("track", scene, "--auto", "--auto-region", "1,2,3")
    assert "auto_min_px is more" in refused("track", scene, "--auto", "--auto-max-px", 10)
    assert "--auto" in refused("track", scene)


@pytest.mark.parametrize("pause_s", [0, 0.02])
def test_a_scout_with_no_spare_time_finds_a_mover_and_its_speed(tracker, monkeypatch, pause_s):
    """With pauses between its turns, it has to leave windows out."""
    monkeypatch.setattr("evtrackd.daemon.scout.PATIENCE_S", 60)
    frames = {frame.t_us: frame for frame in film_block([(60 + 3 * i, 90) for i in range(20)])}
    newest, settings = frames[max(frames)], Settings().fitted_to(25_000)
    history = SimpleNamespace(newest=newest, frame=frames.get, template_frame=lambda _: newest, oldest_us=lambda: 0)
    tracks, reply = Tracks(settings, tracker.fresh(), history, None), Reply()
    scout, tracks.step_s = Scout(settings, tracks, history), 1e-4
    scout.request(reply)
    for _ in range(200):
        scout.take_turn()
        time.sleep(0 if reply.done() else pause_s)
    [mover] = reply.result(0).movers
    assert is_near(mover.box, (117, 90, 35, 28)) and mover.velocity == pytest.approx((120, 0), abs=25)


def test_a_daemon_lists_movers_and_starts_them_when_switched_on(launch):
    _, daemon = launch("sim", "--max-targets", 1, "--auto-min-px", 40)
    true_box = SimulatedSource().target_box

    def on_the_target():
        found = movers_when_there_is_time(daemon)
        return [mover for mover in found.movers if is_near(mover.box, true_box(found.t_us))]

    until(lambda: daemon.status().t_us)
    until(on_the_target)
    assert daemon.status().targets == [] and not daemon.status().auto
    path = daemon.record_start()
    daemon.subscribe()
    daemon.auto(True)
    box = boxes_until(daemon, lambda box: box.seq == 5)[-1]
    assert box.target == "auto1" and is_near(box.box, true_box(box.t_us)) and not on_the_target()
    with pytest.raises(EvtrackdError, match="off the"):
        daemon.start((900, 9, 9, 9))
    assert [target.target for target in daemon.status().targets] == ["auto1"]
    daemon.start((9, 9, 30, 30), "mine")  # an operator's start is never refused for the sake of an automatic one
    assert [target.target for target in daemon.status().targets] == ["mine"]
    daemon.record_stop()
    with open(f"{path}/boxes.csv") as boxes:
        assert succeeds("replay", path) == boxes.read()
