import json

import c3d
import cv2
import numpy as np
import pytest
import rig
from helpers import succeeds, until

from evtrackd import EvtrackdError
from evtrackd.labels.boxes import read_boxes
from evtrackd.labels.datasets import find_sequences
from evtrackd.labels.mocap.takes import Take, read_take


@pytest.fixture(scope="module")
def still_lab(tmp_path_factory):
    return rig.Rig(camera_moves=False).write_recording(tmp_path_factory.mktemp("lab") / "take.aedat4")


def label(lab, recording, take, *flags, within_px=1):
    folder = take.parent / "labelled"
    calibration = rig.write_calibration(take.parent / "lens.yaml")
    succeeds(
        "label",
        recording,
        lab.write_take(take),
        "--target",
        "Cube",
        "--calibration",
        calibration,
        "--out",
        folder,
        *flags,
    )
    rows = read_boxes(folder / "labels.csv")["Cube"]
    present = [row for row in rows if row.box]
    errors = np.array([row.box for row in present]) - [lab.box(row.t_us) for row in present]
    assert np.abs(errors[:-3]).max() < within_px  # the last ones border on the cube's leap
    assert len(present) == pytest.approx(5.5 * 240 - 20, abs=3) and len(rows) - len(present) == pytest.approx(
        120, abs=3
    )
    return folder


def test_labels_from_a_wand_with_a_moving_camera(tmp_path):
    lab = rig.Rig(camera_moves=True)
    label(
        lab,
        lab.write_recording(tmp_path / "a.aedat4"),
        tmp_path / "take.csv",
        "--wand",
        "Wand",
        "--camera-body",
        "Head",
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
# An offset from the events includes the sensor's own lag of a few milliseconds.
@pytest.mark.parametrize(("clock", "within_px"), [([], 2.5), (["--sync", "trigger"], 1)], ids=["events", "trigger"])
def test_labels_from_given_points_and_c3d(still_lab, tmp_path, clock, within_px):
    lab = rig.Rig(camera_moves=False)
    np.savetxt(
        tmp_path / "points.txt",
        np.vstack([np.hstack([lab.pixels("Wand", t), 1000 * lab.bodies(t)["Wand"]]) for t in range(5)]),
    )
    folder = label(
        lab, still_lab, tmp_path / "take.c3d", "--points", tmp_path / "points.txt", *clock, within_px=within_px
    )
    [sequence] = find_sequences(folder / "fe108", tmp_path)
    assert np.abs(sequence.boxes - [lab.box(t_us) for t_us in sequence.times])[:-1].max() < within_px
    assert cv2.VideoCapture(str(folder / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == pytest.approx(240, abs=1)


def test_the_whole_way_record_label_fine_tune_evaluate_and_serve(still_lab, launch, tmp_path):
    _, daemon = launch(still_lab, "--record")
    until(lambda: daemon.status().source.state == "ended")
    folder = label(rig.Rig(camera_moves=False), daemon.record_stop(), tmp_path / "take.csv", "--wand", "Wand")
    tuned = tmp_path / "tuned.safetensors"
    succeeds(
        "train",
        "--init",
        "danet-s",
        "--data",
        folder,
        "--steps",
        8,
        "--set",
        "simulated_share=0",
        "--device",
        "cpu",
        "--out",
        tuned,
    )
    before, after = (
        json.loads(succeeds("eval", folder, "--model", model, "--json"))["mean"]["AUC"] for model in ("danet-s", tuned)
    )
    assert after > max(before - 4, 65)  # a short fine-tune must not undo what the model knew
    assert json.loads(succeeds("stats", folder, "--out", tmp_path / "stats.png"))["median_aspect"] == pytest.approx(
        1, abs=0.3
    )
    _, served = launch("sim", "--model", tuned)
    assert served.status().model.name == "tuned" and served.status().model.sha256 != daemon.status().model.sha256


def vicon(path, names, axes, *rows):
    units = ",".join("mm" if axis in "XYZ" else "" for axis in axes.split(","))
    path.write_text("\n".join(["Trajectories", "100", names, axes, units, *rows]))
    return path


def test_vicon_columns_are_found_by_their_headers(tmp_path):
    usual = vicon(tmp_path / "a.csv", ",,A:M,,,A:N,,", "Frame,Sub Frame,X,Y,Z,X,Y,Z", "1,0,1,2,3,4,5,6", "2,0,1,2,3,,,")
    turned = vicon(tmp_path / "b.csv", "A:N,A:M,A:N,A:M,A:N,A:M,", "Z,Z,Y,Y,X,X,Frame", "6,3,5,2,4,1,1", ",3,,2,,1,2")
    for path in (usual, turned):
        take = read_take(path)
        assert take.body("A").points[0].ravel() == pytest.approx(np.arange(1, 7) / 1000) and take.rate == 100
    rows = "6,5,4,3,2,1,0,1", "6,5,4,3,2,1,0,2"
    with pytest.raises(EvtrackdError, match="columns were moved"):
        read_take(vicon(tmp_path / "c.csv", ",,A:M,,,A:N,,", "Z,Y,X,Z,Y,X,Sub Frame,Frame", *rows))


def test_exports_that_hold_no_markers_are_named(tmp_path):
    (tmp_path / "poses.csv").write_text("Objects\n100\n,,Global Angle Drone:Drone\nFrame,Sub Frame,RX,RY,RZ,TX,TY,TZ\n")
    with pytest.raises(EvtrackdError, match="objects' poses"):
        read_take(tmp_path / "poses.csv")
    with pytest.raises(EvtrackdError, match="but no frames"):
        read_take(vicon(tmp_path / "a.csv", ",,A:M,,", "Frame,Sub Frame,X,Y,Z"))


@pytest.mark.parametrize("separator", [":", "_"])
def test_a_subject_is_never_the_start_of_two_others(separator):
    take = Take(
        100, [f"Drone{number}{separator}M{marker}" for number in (1, 2) for marker in (1, 2)], np.ones((2, 4, 3))
    )
    assert len(take.body("Drone1").names) == 2
    with pytest.raises(EvtrackdError, match="it has Drone1, Drone2"):
        take.body("Drone")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_c3d_may_repeat_its_unit_for_each_point(tmp_path):
    writer = c3d.Writer(point_rate=100)
    writer.add_frames([(np.full((2, 5), 50, np.float32), np.zeros((0, 0)))] * 3)
    writer.set_point_labels(["A:M", "A:N"])
    writer._point_units = "cmcm"
    with (tmp_path / "a.c3d").open("wb") as file:
        writer.write(file)
    assert b"cmcm" in (tmp_path / "a.c3d").read_bytes() and read_take(tmp_path / "a.c3d").points[0, 0, 0] == 0.5
