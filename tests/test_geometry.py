import json
from pathlib import Path

import c3d
import cv2
import dv_processing as dv
import numpy as np
import pytest
import rig
from helpers import box_of, boxes_until, refused, rows_of, succeeds, until

from evtrackd import EvtrackdError
from evtrackd.geometry.calibrations import read_calibration
from evtrackd.labels.boxes import read_boxes
from evtrackd.labels.datasets import find_sequences
from evtrackd.labels.mocap.takes import Take, read_take


@pytest.mark.parametrize(
    ("name", "camera", "fx"),
    [
        ("dv.xml", None, 264.692),
        ("dv.json", None, 264.692),
        ("kalibr-stereo.yaml", "cam0", 249.693),
        ("kalibr-stereo.yaml", "cam1", 258.614),
        ("kalibr-equidistant.yaml", None, 222.972),
        ("ros.yaml", None, 263.796),
    ],
)
def test_bearings_project_back_through_opencv(real_data, name, camera, fx):
    lens = read_calibration(real_data / "calibration" / name, camera)
    assert lens.fx == pytest.approx(fx, abs=1e-3)
    grid = np.array([(x, y) for x in np.linspace(0, 346, 40) for y in np.linspace(0, 260, 30)])
    bearings = np.array([lens.bearing(*pixel) or (np.nan,) * 3 for pixel in grid.tolist()])
    found = np.isfinite(bearings[:, 0])
    project = cv2.fisheye.projectPoints if lens.model == "equidistant" else cv2.projectPoints
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    back = project(bearings[found, None], np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))[0][:, 0]
    assert np.abs(back + 0.5 - grid[found]).max() < 0.01
    assert np.linalg.norm(bearings[found], axis=1) == pytest.approx(1)
    # Only the DV and the fisheye calibrations fold back, and only in the far corners.
    assert found.mean() > 0.9 if name.startswith(("dv", "kalibr-eq")) else found.all()


def test_a_stereo_calibration_needs_a_choice(real_data):
    with pytest.raises(EvtrackdError, match="cam0, cam1"):
        read_calibration(real_data / "calibration/kalibr-stereo.yaml")


def test_track_and_the_daemon_carry_bearings_and_refuse_another_resolution(scene, tmp_path, launch):
    example = Path(__file__).parents[1] / "calibration/example.json"
    lens = read_calibration(example)
    row = rows_of(succeeds("track", scene, "--init", scene / "labels.csv", "--calibration", example))[9]
    assert [float(row[f"bearing_{axis}"]) for axis in "xyz"] == pytest.approx(
        lens.bearing_of_box(box_of(row)), abs=1e-5
    )
    _, daemon = launch("sim", "--calibration", example)
    until(lambda: daemon.status().t_us)
    daemon.start((300, 10, 20, 20))
    box = boxes_until(daemon, lambda box: True)[0]
    assert box.bearing == lens.bearing_of_box(box.box) and box.bearing[0] > 0 > box.bearing[1]
    (tmp_path / "other.json").write_text(example.read_text().replace(" 346,", " 640,"))
    assert "640x260, but the camera is 346x260" in refused(
        "track", scene, "--box", "1,1,9,9", "--calibration", tmp_path / "other.json"
    )


def test_calibrate_recovers_a_known_lens_into_a_file_that_dv_loads(tmp_path):
    succeeds("calibrate", rig.write_chessboard(tmp_path / "board.aedat4", 40), "--out", tmp_path / "lens.json")
    theirs = dv.camera.CalibrationSet.LoadFromFile(str(tmp_path / "lens.json")).getCameraCalibration("C0")
    assert theirs.focalLength == pytest.approx((262, 261), rel=0.01)
    assert read_calibration(tmp_path / "lens.json").distortion[0] == pytest.approx(-0.38, abs=0.02)


@pytest.mark.parametrize(
    ("views", "cause"),
    [({"count": 4}, "found"), ({"count": 16, "spread": 0.15}, "covered only"), ({"count": 25, "tilt": 0.01}, "tilt")],
)
def test_calibrate_refuses_a_poor_set(tmp_path, views, cause):
    assert cause in refused(
        "calibrate", rig.write_chessboard(tmp_path / "a.aedat4", **views), "--out", tmp_path / "a.json"
    )
    assert not (tmp_path / "a.json").exists()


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
    turned = vicon(
        tmp_path / "b.csv", ",,A:N,,,A:M,,", "Z,Y,X,Z,Y,X,Sub Frame,Frame", "6,5,4,3,2,1,0,1", ",,,3,2,1,0,2"
    )
    for path in (usual, turned):
        take = read_take(path)
        assert take.body("A").points[0].ravel() == pytest.approx(np.arange(1, 7) / 1000) and take.rate == 100
    torn = vicon(tmp_path / "c.csv", ",A:M,A:N,,,,", "Frame,X,X,Y,Y,Z,Z", "1,1,4,2,5,3,6", "2,1,4,2,5,3,6")
    with pytest.raises(EvtrackdError, match="side by side"):
        read_take(torn)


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
