"""Steers a pan-tilt head to keep a target in the middle of the picture. Replace `drive` with your motors.

With --simulate it steers a simulated head, without and with prediction, and compares the errors.
"""

import argparse
import asyncio
import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from statistics import fmean

import evtrackd
from evtrackd.prediction import Prediction
from evtrackd.protocol import BoxMessage, SourceStatus

LAG_S = 0.03  # from a command until the motors obey it
BOLDNESS = 0.55  # the share of an error that is made up within the loop's delay; much more, and the head swings
KEPT_SHARE = 0.8  # of the head's own rate, so that it keeps up with a moving target; 0 is gentler
FOCAL_PX = 250.0  # for a daemon that has no calibration


def drive(pan: float, tilt: float) -> None:
    print(f"pan {pan:+.3f} tilt {tilt:+.3f}", flush=True)


def angles(aim: BoxMessage | Prediction, source: SourceStatus) -> tuple[float, float]:
    x, y, w, h = aim.box
    right, down, forward = aim.bearing or (x + w / 2 - source.width / 2, y + h / 2 - source.height / 2, FOCAL_PX)
    return math.atan2(right, forward), math.atan2(down, forward)


def gain(update: BoxMessage) -> float:
    """Radians a second for each radian of error. It falls when boxes come late."""
    return BOLDNESS / (LAG_S + max(time.time() - update.host_time_us / 1e6, 0))


class Steering:
    """Aims at where the target will be when the motors obey."""

    def __init__(self) -> None:
        self._commands: deque[tuple[float, float, float]] = deque(maxlen=100)  # time, pan and tilt

    def rates(self, update: BoxMessage, source: SourceStatus) -> tuple[float, float]:
        if update.state != "tracking":  # in any other state the box is a guess, or old
            self._commands.clear()
            return 0.0, 0.0
        now = time.time()
        errors = angles(update.predict(round((now + LAG_S) * 1e6)), source)
        # The picture's motion is relative to the head, which was obeying these commands.
        obeyed_until = update.host_time_us / 1e6 - LAG_S
        seen = [rates for sent, *rates in self._commands if 0 < obeyed_until - sent < 0.05] or [[0.0, 0.0]]
        pan, tilt = (KEPT_SHARE * fmean(own) + gain(update) * error for *own, error in zip(*seen, errors, strict=True))
        self._commands.append((now, pan, tilt))
        return pan, tilt


class PlainSteering(Steering):
    """For comparison: it aims at the box as it comes. Without prediction, keeping the head's rate makes it swing."""

    def rates(self, update: BoxMessage, source: SourceStatus) -> tuple[float, float]:
        pan, tilt = angles(update, source) if update.state == "tracking" else (0.0, 0.0)
        return 1.6 * gain(update) * pan, 1.6 * gain(update) * tilt


def follow(control: str, target: str, count: int | None, steering: Steering, motors: Callable = drive) -> None:
    with evtrackd.Client(control) as daemon:
        # It gives the newest box, however long the motors take, and a `lost` one as soon as the boxes stop.
        for update in itertools.islice(daemon.follow(target), count):
            motors(*steering.rates(update, daemon.last_status.source))


async def follow_with_asyncio(control: str, target: str, count: int | None) -> None:
    async with evtrackd.AsyncClient(control) as daemon:
        steering, done, source = Steering(), 0, None
        async for update in daemon.follow(target):
            source = source or (await daemon.status()).source
            drive(*steering.rates(update, source))
            if (done := done + 1) == count:
                return


def simulate(count: int) -> None:
    from evtrackd.daemon.child import ChildDaemon, first_window
    from evtrackd.sources.pan_tilt_head import PanTiltHead

    for way, steering in (("without prediction", PlainSteering()), ("with prediction", Steering())):
        head = PanTiltHead()
        with ChildDaemon("--source", head.url) as child, evtrackd.Client(child.control) as daemon:
            t_us = first_window(daemon).t_us
            daemon.start(head.true_boxes[t_us], "toy", t_us)
            follow(child.control, "toy", count, steering, head.drive)
            errors = head.off_centre_px(from_us=t_us + 500_000)  # once the head has swung round
        figures = f"mean {errors.mean():5.1f} px from the middle, at most {errors.max():5.1f}"
        if (late_s := head.lateness_s()) > LAG_S:
            figures = f"void: this machine drew the scene {late_s:.2f} s late"
        print(f"{way:20} {figures}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("target", nargs="?")
    which.add_argument("--simulate", action="store_true")
    parser.add_argument("--control", default="tcp://127.0.0.1:7346")
    parser.add_argument("--count", type=int, help="end after this many boxes")
    parser.add_argument("--asyncio", action="store_true")
    arguments = parser.parse_args()
    if arguments.simulate:
        simulate(max(arguments.count or 320, 40))
    else:
        try:
            if arguments.asyncio:
                asyncio.run(follow_with_asyncio(arguments.control, arguments.target, arguments.count))
            else:
                follow(arguments.control, arguments.target, arguments.count, Steering())
        finally:
            drive(0, 0)
