"""Steers a pan-tilt head to keep a target in the middle of the picture. Replace `drive` with your motors."""

import argparse
import asyncio
import itertools

import evtrackd
from evtrackd.protocol import BoxMessage, SourceStatus

GAIN = 2.0  # radians a second, per picture width of error


def drive(pan: float, tilt: float) -> None:
    print(f"pan {pan:+.3f} tilt {tilt:+.3f}", flush=True)


def steer(update: BoxMessage, source: SourceStatus) -> None:
    if update.state != "tracking":  # in any other state the box is a guess, or old
        drive(0, 0)
        return
    x, y, w, h = update.box
    drive(GAIN * (x + w / 2 - source.width / 2) / source.width, GAIN * (y + h / 2 - source.height / 2) / source.width)


def follow(control: str, target: str, count: int | None) -> None:
    with evtrackd.Client(control) as daemon:
        # It gives the newest box, however long the motors take, and a `lost` one as soon as the boxes stop.
        for update in itertools.islice(daemon.follow(target), count):
            steer(update, daemon.last_status.source)


async def follow_with_asyncio(control: str, target: str, count: int | None) -> None:
    async with evtrackd.AsyncClient(control) as daemon:
        done, source = 0, None
        async for update in daemon.follow(target):
            source = source or (await daemon.status()).source
            steer(update, source)
            if (done := done + 1) == count:
                return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--control", default="tcp://127.0.0.1:7346")
    parser.add_argument("--count", type=int)
    parser.add_argument("--asyncio", action="store_true")
    arguments = parser.parse_args()
    try:
        if arguments.asyncio:
            asyncio.run(follow_with_asyncio(arguments.control, arguments.target, arguments.count))
        else:
            follow(arguments.control, arguments.target, arguments.count)
    finally:
        drive(0, 0)
