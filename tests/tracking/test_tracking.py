import json
import zlib

import cv2
import numpy as np
import pytest
from blocks import follow
from helpers import STORED, box_of, refused, rows_of, succeeds, write_packets

from evtrackd import EventFrame, EvtrackdError, Tracker, read_frames
from evtrackd.evaluation.metrics import iou
from evtrackd.evaluation.recorded import MOST_STARTS, score_tracker
from evtrackd.events.binning import split
from evtrackd.events.frames import EVENT
from evtrackd.formats.playback import Playback
from evtrackd.labels.boxes import read_boxes
from evtrackd.labels.datasets import find_sequences
from evtrackd.sessions.saved_state import dump_target, load_target


def test_velocity_is_in_pixels_a_second(tracker):
    updates = follow(tracker, [(20 + 4 * i, 150 - 2 * i) for i in range(40)])
    assert np.mean([update.velocity for update in updates[10:]], 0) == pytest.approx((160, -80), abs=6)


def test_the_template_follows_a_change_of_direction_but_keeps_the_first_look(tracker):
    path = [(50 + 3 * i, 60) for i in range(4)] + [(59, 60 + 3 * i) for i in range(1, 44)]
    follow(tracker, path)
    template, config = tracker.targets["block"].template, tracker.config
    latest = tracker.backend.embed(tracker.targets["block"].hypothesis.estimate.template(config, with_grey=False))
    change = (latest - template.first).ravel()
    assert (template.kernel - template.first).ravel() @ change / (change @ change) == pytest.approx(0.45, abs=0.1)


def test_the_car_is_followed_past_the_oncoming_one(cars, tmp_path):
    rows = rows_of(succeeds("track", cars, "--box", "40,221,48,23", "--video", tmp_path / "a.mp4", "--heat"))
    assert {row["state"] for row in rows[:-1]} == {"tracking"} and (
        np.diff([int(row["t_us"]) for row in rows]) == 25_000
    ).all()
    x, y, w, h = box_of(rows[-2])
    assert (x + w / 2, y + h / 2) == pytest.approx((260, 167), abs=8)
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(rows)


@pytest.mark.parametrize(("name", "floor"), [("dove", 64), ("star", 60), ("traffic", 80)])
def test_accuracy_on_real_sequences_has_not_fallen(tracker, real_data, tmp_path, name, floor):
    """A CPU's rounding can decide whether one run loses its target, but not more than one."""
    sequences = find_sequences(real_data / "labelled" / name, tmp_path)
    aucs = [run.scores()["AUC"] for run in score_tracker(tracker, sequences, "present", MOST_STARTS).runs]
    assert len(aucs) >= 7 and np.median(aucs) > floor and sum(auc < 45 for auc in aucs) <= 1


@pytest.mark.parametrize(
    ("model", "released"),
    [
        ("weights-1/danet-s", {"dove": 72.4, "traffic": 85.5}),
        ("weights-1/danet-s-grey", {"dove": 67.6, "traffic": 83.1}),
        ("weights-2/danet-s", {"dove": 71.2}),
        ("weights-3/danet-s", {"dove": 71.2}),
    ],
)
def test_weights_in_earlier_formats_score_as_they_did(real_data, model, released):
    for name, auc in released.items():
        flags = "--model", STORED / f"{model}.safetensors", "--json"
        assert json.loads(succeeds("eval", real_data / "labelled" / name, *flags))["mean"]["AUC"] > auc - 2


def test_the_name_of_the_retired_model_says_what_to_do():
    with pytest.raises(EvtrackdError, match="leave --model out"):
        Tracker("danet-s-grey", "cpu")


@pytest.mark.parametrize("style", [0.9, 1.35])
def test_a_box_stays_as_tight_or_loose_as_it_was_drawn(tracker, scene, style):
    frames, truth = list(read_frames(scene)), [row.box for row in read_boxes(scene / "labels.csv")["target1"]]
    x, y, w, h = truth[0]
    tracker.start("a", (x + w * (1 - style) / 2, y + h * (1 - style) / 2, w * style, h * style), frames[0])
    boxes = np.array([tracker.update(frame)[0].box for frame in frames[1:100]])
    assert np.sqrt(boxes[:, 2:].prod(1) / np.prod(truth[1:100], 1, where=[0, 0, 1, 1]))[-40:].mean() == pytest.approx(
        style, rel=0.1
    )


@pytest.fixture(scope="module")
def fast_star(real_data, tmp_path_factory):
    """A real sequence at three times its speed: its frames, and its true boxes."""
    folder = real_data / "labelled/star"
    events = np.concatenate([chunk.view("V16") for chunk in Playback(folder).chunks()]).view(EVENT)
    rows = read_boxes(folder / "labels.csv")["star"]
    origin_us = rows[0].t_us - 25_000
    events["timestamp"] = (events["timestamp"] - origin_us) // 3
    frames = list(read_frames(write_packets(tmp_path_factory.mktemp("fast") / "a.aedat4", [events])))[:-1]
    return frames, np.array([rows[3 * frame.t_us // 25_000 - 1].box for frame in frames])


def test_fast_motion_gets_short_steps_and_needs_them(tracker, fast_star):
    frames, truth = fast_star

    def overlap(frames, first):
        tracker.start("a", truth[first], frames[first])
        return iou(truth[first + 1 :], np.array([tracker.update(frame)[0].box for frame in frames[first + 1 :]])).mean()

    # From several starts, since rounding can decide whether one run loses its target.
    whole_windows = [overlap([frame._replace(events=None) for frame in frames], first) for first in range(5)]
    assert np.mean([overlap(frames, first) for first in range(5)]) > max(0.57, np.mean(whole_windows) + 0.15)
    # Events that do not add up to the sums, which the caller has changed, are left alone.
    assert overlap([frame._replace(events=split(frame, 2)[0].events) for frame in frames], 0) == whole_windows[0]


@pytest.mark.parametrize("rate", [50, 200, 500])
def test_every_rate_gives_real_updates_that_are_as_good(tracker, scene, rate):
    rows = read_boxes(scene / "labels.csv")["target1"]
    frames = [frame for frame in read_frames(scene, rate) if 100_000 <= frame.t_us <= 1_600_000]
    times = [row.t_us for row in rows]
    truth = np.array(
        [np.interp([frame.t_us for frame in frames], times, c) for c in np.array([r.box for r in rows]).T]
    ).T
    last = tracker.start("a", truth[0], frames[0])
    for frame, box in zip(frames[1:], truth[1:], strict=True):
        [update] = tracker.update(frame)
        assert update.state == "tracking" and iou(np.array([update.box]), box[None])[0] > 0.65
        if len(tracker.measurements) == 1:  # each crop is placed by the update just before it
            crop, (x, _, w, _) = tracker.measurements[0].crop, last.box
            assert crop.cx == pytest.approx(x + w / 2 + last.velocity[0] / rate, abs=0.5)
        last = update
    assert rate > 50 or tracker.targets["a"].hypothesis.windows == len(frames) - 1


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
        tracker.targets["a"] = load_target(tmp_path / "state").state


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


def test_the_network_gets_the_same_bits_wherever_arrays_lie_in_memory(tracker, scene):
    frames, box = list(read_frames(scene))[:40], read_boxes(scene / "labels.csv")["target1"][0].box

    def checksums():
        tracker.start("a", box, frames[0])
        return tuple(zlib.crc32(tracker.update(frame) and tracker.measurements[0].crop.cues) for frame in frames[1:])

    assert len({checksums() for _ in range(8)}) == 1
