"""`calibrate`."""

import argparse
import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from evtrackd.cli import options
from evtrackd.errors import EvtrackdError
from evtrackd.events.grey import GreyFrame
from evtrackd.formats.aedat4.packets import FRAMES, SidePacket, unpack_frame
from evtrackd.formats.playback import Playback
from evtrackd.geometry import chessboard
from evtrackd.geometry.calibrations import write_dv_json
from evtrackd.sources.davis.settings import DavisSettings
from evtrackd.sources.davis.source import DavisSource
from evtrackd.sources.source import Connection

EVERY_US = 190_000  # frames closer than this show the same view


def _corners(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([3-9]|[1-9]\d)[xX,]([3-9]|[1-9]\d)", text)):
        raise argparse.ArgumentTypeError(f"expected ACROSSxDOWN, each from 3 to 99, not {text!r}")
    return int(found[1]), int(found[2])


def calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="davis", help="davis, davis:SERIAL, an aedat4 file or a session")
    parser.add_argument("--out", type=Path, default=Path("calibration.json"), metavar="FILE.json", help="(%(default)s)")
    options.add_source_camera_option(parser)
    parser.add_argument("--corners", type=_corners, default=(9, 6), metavar="9x6", help="where four squares meet")
    parser.add_argument("--seconds", type=options.positive, default=60.0, help="to watch a live camera (%(default)s)")


def calibrate(arguments: argparse.Namespace) -> None:
    if arguments.out.exists() or arguments.out.suffix != ".json" or not arguments.out.parent.is_dir():
        raise EvtrackdError(f"--out must be a new .json file in a folder that exists, not {arguments.out}.")
    kind, _, serial = arguments.source.partition(":")
    if kind == "davis":
        connection = DavisSource(serial, DavisSettings()).connect()
        camera, frames = connection.camera, _live_frames(connection, arguments.seconds)
        print("Move the board slowly through the whole picture, near and far, and tilt it every way.")
    else:
        playback = Playback(Path(arguments.source), arguments.source_camera)
        camera, frames = playback.camera, playback.grey_frames()
    sightings, last_us = [], None
    for frame in (bar := tqdm(frames, unit=" frames", leave=False, disable=None)):
        if last_us is None or abs(frame.t_us - last_us) >= EVERY_US:
            last_us = frame.t_us
            if (corners := chessboard.find_corners(frame.image, arguments.corners)) is not None:
                sightings.append(corners)
                bar.set_postfix(boards=len(sightings))
    if last_us is None:
        raise EvtrackdError(f"{arguments.source} has no grey frames.")
    result = chessboard.calibrate(sightings, arguments.corners, camera)
    write_dv_json(result.lens, arguments.out, arguments.corners, result.error_px)
    print(f"{result.views} views, error {result.error_px:.2f} px, coverage {result.coverage:.0%}")
    print(f"Focal length {result.lens.fx:.1f}, {result.lens.fy:.1f} px. Use it with: --calibration {arguments.out}")


def _live_frames(connection: Connection, seconds: float) -> Iterator[GreyFrame]:
    ends = time.monotonic() + seconds
    with contextlib.closing(connection.deliveries) as deliveries:
        for delivery in deliveries:
            if time.monotonic() > ends:
                return
            if isinstance(delivery, SidePacket) and delivery.kind == FRAMES:
                yield unpack_frame(delivery)
