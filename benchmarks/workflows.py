"""What users wait for besides boxes: a start in the past, a replay, a score, and labels from motion capture."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from camera import Footage, Player, StreamServer
from commands import timed
from common import report

from evtrackd import Client, EvtrackdError
from evtrackd.daemon.child import ChildDaemon, first_window
from evtrackd.events.frames import WINDOW_US
from evtrackd.labels.mocap.takes import Take

CAPTURE_HZ = 240


def catching_up(daemon: Client, footage: Footage, age_s: float) -> float | str:
    t_us, began = daemon.status().t_us - round(age_s * 1e6) // WINDOW_US * WINDOW_US, time.monotonic()
    try:
        track_id = daemon.start(footage.box(t_us), "toy", t_us=t_us).track_id
    except EvtrackdError as error:
        return f"refused ({error.code})"
    next(box for box in daemon.updates() if box.track_id == track_id)
    return time.monotonic() - began


def live_session(folder: Path) -> Path:
    """Times catching up and `Client.updates` while it is recorded."""
    footage = Footage(1e6)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(StreamServer()))
        flags = "--source", server.url, "--device", "cpu", "--record", "--record-dir", folder
        daemon = stack.enter_context(Client(stack.enter_context(ChildDaemon(*flags)).control))
        server.accept()
        stack.callback(Player(server, footage).stop)
        first_window(daemon)
        daemon.subscribe()
        time.sleep(5.5)
        for age_s in (0.25, 5):
            report(f"First box of a start {age_s:g} s in the past", s=catching_up(daemon, footage, age_s))
        now_us = daemon.status().t_us
        daemon.start(footage.box(now_us), "toy")  # a slow machine may have refused both
        began = time.thread_time()
        boxes = list(itertools.islice(daemon.updates(), 400))
        report("Client.updates", cpu_us_per_box=1e6 * (time.thread_time() - began) / len(boxes))
        return Path(daemon.record_stop())


def restore_markers(minutes: int) -> None:
    rng, frames = np.random.default_rng(0), minutes * 60 * CAPTURE_HZ
    points = rng.normal(0, 0.05, (5, 3)) + rng.normal(0, 0.001, (frames, 1, 3)).cumsum(0)
    points[rng.random(frames) < 0.3, 0] = np.nan
    began = time.monotonic()
    Take(CAPTURE_HZ, [f"Toy:{number}" for number in range(5)], points).body("Toy")
    report(f"Restoring hidden markers, {minutes} min", s=time.monotonic() - began)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        session = live_session(Path(scratch))
        boxes = len((session / "boxes.csv").read_text().splitlines()) - 1
        report("replay", s=timed("replay", session)[0], boxes=boxes)
        timed("simulate", labelled := Path(scratch, "labelled"), "--sequences", 4)
        report("eval, four sequences of 4 s", s=timed("eval", labelled, "--device", "cpu")[0])
    report("eval sim, 22 stories", s=timed("eval", "sim", "--sequences", 22, "--device", "cpu")[0])
    for minutes in (1, 20):
        restore_markers(minutes)
