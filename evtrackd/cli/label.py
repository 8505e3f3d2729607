"""`label`."""

import argparse
import math
from pathlib import Path

import numpy as np

from evtrackd.cli import options
from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.datasets import read_table
from evtrackd.evaluation.label_files import write_labelled_folder
from evtrackd.geometry.calibrations import read_calibration
from evtrackd.geometry.lens import Lens
from evtrackd.geometry.marker_boxes import marker_boxes, offset_from_events
from evtrackd.geometry.mocap import Take, read_take
from evtrackd.geometry.pose import MOST_WAND_MARKERS, Pose, find_markers, pose_from_points, pose_from_wand
from evtrackd.protocol import check_name
from evtrackd.recording.playback import Playback

LONGEST_OFFSET_S = 30


def label_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="an aedat4 file or a session")
    parser.add_argument("take", type=Path, help="the motion capture: .c3d, or Vicon's CSV export")
    parser.add_argument("--target", action="append", required=True, metavar="SUBJECT", help="may be repeated")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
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
    playback, take = Playback(arguments.recording), read_take(arguments.take)
    lens.check_fits(playback.camera)
    origin_us = playback.first_event_us()
    offset = (playback.first_trigger_us() - origin_us) / 1e6 if arguments.sync else arguments.offset
    rest = take.body(arguments.camera_body).shape() if arguments.camera_body else None

    def body(source: Take, subject: str) -> Take:
        return (
            source.body(subject)
            if rest is None
            else source.body(subject).seen_from(source.body(arguments.camera_body), rest)
        )

    if arguments.points:
        pairs = read_table(arguments.points, 5)
        pose = pose_from_points(lens, pairs[:, :2], pairs[:, 2:] / 1000)
    elif arguments.wand_in:
        pose, _ = _wand_pose(
            lens, Playback(arguments.wand_in[0]), body(read_take(arguments.wand_in[1]), arguments.wand), None
        )
    else:
        pose, offset = _wand_pose(lens, playback, body(take, arguments.wand), offset)
    print(f"The camera's pose fits to {pose.error_px:.2f} px.")

    tracks = {
        check_name(name.replace(" ", "_"), "target"): marker_boxes(pose, body(take, name)) for name in arguments.target
    }
    if offset is None:
        offset = offset_from_events(
            next(iter(tracks.values())), take.rate, playback.frames(), origin_us, LONGEST_OFFSET_S
        )
    print(f"The take begins {offset:.4f} s after the first event.")
    times = origin_us + ((offset + np.arange(len(take.points)) / take.rate) * 1e6).round().astype(np.int64)
    recorded = (times >= origin_us) & (times <= playback.last_event_us())
    tracks = {name: boxes[recorded] for name, boxes in tracks.items()}
    for name, boxes in tracks.items():
        widths = boxes[:, 2]
        if not (widths > 0).any():
            raise EvtrackdError(f"'{name}' is never in the camera's view during the recording.")
        print(f"{name}: {(widths > 0).sum()} boxes, {(widths == 0).sum()} absent, {np.isnan(widths).sum()} unknown")
    write_labelled_folder(arguments.out, playback, times[recorded], tracks)
    print(f"Wrote {arguments.out}; check it by watching {arguments.out / 'overlay.mp4'}")


def _wand_pose(lens: Lens, playback: Playback, wand: Take, offset: float | None) -> tuple[Pose, float]:
    if not 4 <= len(wand.names) <= MOST_WAND_MARKERS:
        raise EvtrackdError(f"A wand has 4 to {MOST_WAND_MARKERS} markers, not {len(wand.names)}.")
    origin_us, seconds, spots = playback.first_event_us(), [], []
    for frame in playback.grey_frames():
        if (found := find_markers(frame.image, len(wand.names))) is not None:
            seconds.append(((frame.t_us + frame.exposure_end_us) / 2 - origin_us) / 1e6)
            spots.append(found)
    if len(spots) < 10:
        raise EvtrackdError(
            f"Only {len(spots)} grey frames of {playback.path} show the wand's spots and no others; 10 are needed."
        )
    return pose_from_wand(lens, wand, np.array(seconds), np.array(spots), offset)
