"""A whole step of the default CPU model against cv2.TrackerNano, one thread each."""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import as_frames, busy_shots, report, side_by_side

from evtrackd import Tracker


def compare(size: int, peer_folder: str) -> None:
    shots = busy_shots(300, size)
    frames, box = as_frames(shots), shots[0].boxes[0]
    tracker, bare = Tracker(device="cpu", threads=1), [frame._replace(grey=None) for frame in frames]
    with_grey = tracker.fresh()
    tracker.start("target", box, bare[0])
    with_grey.start("target", box, frames[0])
    steps = {"ours": lambda index: tracker.update(bare[index]), "grey": lambda index: with_grey.update(frames[index])}
    if peer_folder:
        settings = cv2.TrackerNano.Params()
        settings.backbone, settings.neckhead = (str(Path(peer_folder, name)) for name in ("backbone.onnx", "head.onnx"))
        peer = cv2.TrackerNano.create(settings)
        pictures = [
            cv2.cvtColor((128 + 127 * np.sign(each.sums)).astype(np.uint8), cv2.COLOR_GRAY2BGR) for each in frames
        ]
        peer.init(pictures[0], tuple(box.round().astype(int)))
        steps["peer"] = lambda index: peer.update(pictures[index])
    ms = side_by_side(steps, len(frames))
    against = (
        {"nanotrack_ms": ms["peer"], "speed_up": ms["peer"] / ms["ours"]}
        if peer_folder
        else {"nanotrack": "not measured (give --nanotrack)"}
    )
    report(f"danet-s step, one thread, {size} px target", ms=ms["ours"], with_grey_ms=ms["grey"], **against)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    for size in (20, 48, 120):
        compare(size, sys.argv[2] if len(sys.argv) > 2 else "")
