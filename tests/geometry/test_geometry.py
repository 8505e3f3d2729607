from pathlib import Path

import cv2
import dv_processing as dv
import numpy as np
import pytest
import rig
from helpers import box_of, boxes_until, refused, rows_of, succeeds, until

from evtrackd import EvtrackdError
from evtrackd.geometry.calibrations import read_calibration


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
    example = Path(__file__).parents[2] / "calibration/example.json"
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
    assert daemon.status().calibration.fx == lens.fx
    assert lens.bearing_rate((lens.cx - 4.5, lens.cy - 4.5, 10, 10), (100, 0)) == pytest.approx(
        (100 / lens.fx, 0, 0), abs=1e-4
    )
    assert box.bearing_rate == lens.bearing_rate(box.box, box.velocity)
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
