"""`label`."""

import argparse
import math
from pathlib import Path

from evtrackd.cli import options
from evtrackd.errors import EvtrackdError
from evtrackd.formats.playback import Playback
from evtrackd.geometry.calibrations import camera_to_read, read_calibration
from evtrackd.labels.mocap.labelling import MocapLabelling
from evtrackd.labels.mocap.output import write_labelled_folder
from evtrackd.labels.mocap.takes import read_take


def label_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="an aedat4 file or a session")
    parser.add_argument("take", type=Path, help="the motion capture: .c3d, or Vicon's CSV export")
    parser.add_argument("--target", action="append", required=True, metavar="SUBJECT", help="may be repeated")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    options.add_source_camera_option(parser)
    options.add_calibration_options(parser)
    pose = parser.add_mutually_exclusive_group(required=True)
    pose.add_argument("--wand", metavar="SUBJECT", help="find the camera's pose from this wand in the grey frames")
    pose.add_argument("--points", type=Path, metavar="FILE", help="or from rows of x,y (pixels) and X,Y,Z (mm)")
    parser.add_argument("--wand-in", type=Path, nargs=2, metavar=("RECORDING", "TAKE"), help="if the wand has its own")
    parser.add_argument("--camera-body", metavar="SUBJECT", help="markers fixed to a camera that moves")
    clock = parser.add_mutually_exclusive_group()
    clock.add_argument("--offset", type=float, metavar="SECONDS", help="from the first event to the take's first frame")
    clock.add_argument("--sync", choices=["trigger"], help="the take began at the first external trigger")


def label(arguments: argparse.Namespace) -> None:
    if not arguments.calibration:
        raise EvtrackdError("Labelling needs --calibration; 'evtrackd calibrate' makes one.")
    if arguments.out.exists():
        raise EvtrackdError(f"{arguments.out} exists already; choose a new folder.")
    if arguments.offset is not None and not math.isfinite(arguments.offset):
        raise EvtrackdError("--offset must be a number of seconds.")
    lens = read_calibration(arguments.calibration, arguments.calibration_camera)
    camera = camera_to_read(arguments.source_camera, arguments.calibration, arguments.calibration_camera)
    playback, take = Playback(arguments.recording, camera), read_take(arguments.take)
    lens.check_fits(playback.camera)
    offset = (playback.first_trigger_us() - playback.first_event_us()) / 1e6 if arguments.sync else arguments.offset
    labelling = MocapLabelling(lens, playback, take, arguments.camera_body)
    if arguments.points:
        pose = labelling.pose_from_points(arguments.points)
    elif arguments.wand_in:
        recording, own_take = Playback(arguments.wand_in[0], camera), read_take(arguments.wand_in[1])
        pose, _ = labelling.pose_from_wand(arguments.wand, recording, own_take, None)
    else:
        pose, offset = labelling.pose_from_wand(arguments.wand, playback, take, offset)
    print(f"The camera's pose fits to {pose.error_px:.2f} px.")

    labels = labelling.labels(pose, arguments.target, offset)
    print(f"The take begins {labels.offset_s:.4f} s after the first event.")
    for name, boxes in labels.tracks.items():
        present, absent = (boxes[:, 2] > 0).sum(), (boxes[:, 2] == 0).sum()
        print(f"{name}: {present} boxes, {absent} absent, {len(boxes) - present - absent} unknown")
    write_labelled_folder(arguments.out, playback, labels.times, labels.tracks)
    print(f"Wrote {arguments.out}; check it by watching {arguments.out / 'overlay.mp4'}")
