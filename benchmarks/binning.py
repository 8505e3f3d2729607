"""Binning one window against dv-processing's accumulators."""

import tempfile
from pathlib import Path

import dv_processing as dv
from camera import DAVIS346, Footage
from common import report, side_by_side

from evtrackd.events.binning import Binner
from evtrackd.events.frames import WINDOW_US
from evtrackd.events.ring import Ring
from evtrackd.formats.aedat4.container import Writer


def compare(count: int) -> None:
    events = Footage(count * 40).events(20 * WINDOW_US, WINDOW_US)
    ring, store = Ring(1 << 22), dv.EventStore()
    ring.extend(events)
    with tempfile.TemporaryDirectory() as folder:  # an EventStore cannot be built from an array
        writer = Writer(path := Path(folder, "window.aedat4"), DAVIS346)
        writer.write(events)
        writer.close()
        store.add(dv.io.MonoCameraRecording(str(path)).getNextEventBatch())

    def theirs(accumulator):
        return lambda _: (accumulator.accept(store), accumulator.generateFrame())

    steps = {name: theirs(getattr(dv, name)(DAVIS346[1:])) for name in ("Accumulator", "EdgeMapAccumulator")}
    ms = side_by_side(steps | {"ours": lambda _: Binner(ring, DAVIS346).frame(21 * WINDOW_US)}, 200)
    ours = ms.pop("ours")
    report(
        f"Binning {count:,} events",
        ms=ours,
        **{f"{name}_ms": each for name, each in ms.items()},
        speed_up=min(ms.values()) / ours,
    )


if __name__ == "__main__":
    for count in (25_000, 300_000):
        compare(count)
