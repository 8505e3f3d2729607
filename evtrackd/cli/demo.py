"""`demo`."""

import argparse
import signal
import sys
import time

import numpy as np

from evtrackd.cli import options
from evtrackd.cli.operate import describe
from evtrackd.client.blocking import Client
from evtrackd.console.server import start_console
from evtrackd.daemon.child import ChildDaemon, first_window
from evtrackd.errors import EvtrackdError
from evtrackd.evaluation.metrics import iou
from evtrackd.sources.simulated import SimulatedSource


def demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=options.positive, default=5.0, help="how long to track (%(default)s)")
    parser.add_argument("--keep", action="store_true", help="then keep running, for a look at the console")
    options.add_weights_option(parser)
    options.from_environment(parser, "--device", "auto", help="auto, cuda or cpu")


def demo(arguments: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the daemon is stopped too
    print("Starting the daemon on a simulated camera (the first start compiles, and takes longer)...", flush=True)
    scene = SimulatedSource()
    scene.target_box(0)
    flags = ("--source", "sim", "--model", arguments.model, "--device", arguments.device)
    with ChildDaemon(*flags) as child, Client(child.control, timeout=10) as daemon:
        address = start_console(child.control)
        print(f"Console: {address}\nControl: {child.control}", flush=True)
        t_us = first_window(daemon).t_us or 0
        daemon.start(scene.target_box(t_us), "demo", t_us)
        boxes = []
        for box in daemon.updates("demo"):
            boxes.append(box)
            if box.seq % 8 == 0:
                print(f"{box.t_us / 1e6:6.2f} s  {describe(box)}  age {box.age_us / 1e3:.1f} ms", flush=True)
            if box.t_us - boxes[0].t_us >= arguments.seconds * 1e6:
                break
        overlap = iou(
            np.array([box.box for box in boxes]), np.array([scene.target_box(box.t_us) for box in boxes])
        ).mean()
        age_ms = np.median([box.age_us for box in boxes]) / 1e3
        print(
            f"{len(boxes)} boxes, mean overlap with the true box {overlap:.2f}, median age {age_ms:.1f} ms.", flush=True
        )
        if not arguments.keep:
            print("To look at it in a browser, run: evtrackd demo --keep")
            return
        print(f"Still running; open {address} or press Ctrl-C.", flush=True)
        while child.process.poll() is None:
            time.sleep(0.5)
        raise EvtrackdError("The daemon has ended.")
