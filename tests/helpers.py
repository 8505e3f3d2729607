import contextlib
import csv
import io
import socket
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from evtrackd.cli.main import main
from evtrackd.danet.network import DANet
from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.metrics import iou
from evtrackd.events.frames import EVENT, Camera
from evtrackd.formats.aedat4.container import Writer
from evtrackd.formats.aedat4.packets import EVENTS
from evtrackd.simulation.datasets import write_scene
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scripts import demo_scene
from evtrackd.simulation.sensor import SensorModel
from evtrackd.training.experience import Supply, batches
from evtrackd.training.trainer import Trainer

CAMERA = Camera("test", 346, 260)
CAR = (40, 221, 48, 23)
QUICK = ("--device", "cpu", "--set", "batch=2", "--set", "unroll=2", "--set", "simulated_share=0")


STORED = Path(__file__).parent / "stored"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
    return Outcome(code, out.getvalue(), err.getvalue())


def succeeds(*arguments):
    outcome = cli(*arguments)
    assert outcome.code == 0, outcome.err
    return outcome.out


def refused(*arguments):
    """The one line with which a command fails."""
    outcome = cli(*arguments)
    assert outcome.code != 0
    [line] = outcome.err.splitlines()
    return line


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def box_of(row):
    return [float(row[key]) for key in "xywh"]


def is_near(box, truth):
    """Loose enough for any moment of a live run."""
    return iou(np.array([box], float), np.array([truth]))[0] > 0.4


def make_events(times, x=1, y=2, polarity=1):
    events = np.zeros(len(times), EVENT)
    events["timestamp"], events["x"], events["y"], events["polarity"] = times, x, y, polarity
    return events


def write_packets(path, packets, camera=CAMERA, kinds=(EVENTS,)):
    with contextlib.closing(Writer(path, camera, kinds)) as writer:
        for packet in packets:
            writer.write(packet)
    return path


def write_demo_scene(folder, seconds):
    write_scene(folder, demo_scene(), seconds, SensorModel(), GreyModel(), np.random.default_rng(0))
    return folder


def trained(config, recipe, clips, steps, progress=0.1):
    """A new network after so many steps, and their losses."""
    torch.manual_seed(0)
    trainer = Trainer(DANet(config), recipe)
    stream = batches(trainer.network, recipe, Supply(lambda index: clips[index % len(clips)], range(10**6), 0))
    return trainer.network, [trainer.step(next(stream), progress)[0] for _ in range(steps)]


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def boxes_until(daemon, done, seconds=20):
    """The published boxes up to and including the first for which `done` holds."""
    boxes, deadline = [], time.monotonic() + seconds
    while True:
        assert time.monotonic() < deadline, f"waited in vain, after {boxes[-2:]}"
        for box in daemon.poll(0.1):
            boxes.append(box)
            if done(box):
                return boxes


def missed_windows(status):
    """With any, a daemon's boxes rightly differ from those of `track`."""
    return status.drops.skipped_windows + status.drops.catch_up_windows


def start_on(daemon, box_at, target="target"):
    """Start a target on the newest window, given its true box as a function of time."""
    t_us = until(lambda: daemon.status().t_us) // 25_000 * 25_000
    daemon.subscribe()
    return daemon.start(box_at(t_us), target, t_us)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def movers_when_there_is_time(daemon):
    """A starved daemon refuses, and may be asked again."""

    def ask():
        try:
            return daemon.movers()
        except EvtrackdError as refusal:
            assert refusal.code == "too_slow"

    return until(ask)
