"""A real daemon on a network stream. Latency runs from sending the event that closes a window to receiving its box."""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from camera import Footage, Player, StreamServer
from common import report, resident_mb, seconds

from evtrackd import Client, EvtrackdError
from evtrackd.daemon.child import ChildDaemon, first_window
from evtrackd.formats.playback import Playback


def run(what: str, footage: Footage, targets: int = 1, rate: int = 40, record: bool = False, viewer: str = "") -> None:
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(StreamServer()))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        flags = ["--source", server.url, "--device", "cpu", "--rate", rate, "--record-dir", folder]
        child = stack.enter_context(ChildDaemon(*flags, *["--record"] * record))
        daemon = stack.enter_context(Client(child.control))
        if viewer:
            watcher = stack.enter_context(
                subprocess.Popen([sys.executable, __file__, viewer, child.control], stdout=subprocess.PIPE)
            )
            stack.callback(watcher.kill)
            watcher.stdout.readline()
        server.accept()
        player = Player(server, footage)
        first_window(daemon)
        time.sleep(0.5)
        for _ in range(targets):
            t_us = daemon.status().t_us // 25_000 * 25_000
            try:
                daemon.start(footage.box(t_us), t_us=t_us)
            except EvtrackdError as error:
                if error.code != "too_slow":
                    raise
                daemon.start(footage.box(daemon.status().t_us))
        daemon.subscribe()
        time.sleep(0.5)
        daemon.poll()
        before, began, arrivals, tracking = daemon.status().drops, time.monotonic(), [], 0
        while time.monotonic() < began + seconds():
            boxes, now = daemon.poll(0.1), time.monotonic()
            arrivals += [(box.t_us, now) for box in boxes]
            tracking += sum(box.state == "tracking" for box in boxes)
        after = daemon.status().drops
        player.stop()
        ms = [1e3 * (now - player.sent_at[t_us]) for t_us, now in arrivals if t_us in player.sent_at]
        figures = {
            "hz": (len(arrivals) / targets - 1) * 1e6 / (arrivals[-1][0] - arrivals[0][0]),
            "median_ms": float(np.median(ms)),
            "step_ms": daemon.status().latency.step_us / 1e3,
            "p99_ms": float(np.percentile(ms, 99)),
            "skipped": after.skipped_windows - before.skipped_windows,
            "dropped_events": after.late_events + after.invalid_events,
            "overrun": after.overrun_windows,
            "tracking_share": tracking / len(arrivals),
            "mb": resident_mb(child.process.pid),
        }
        if record:
            time.sleep(0.3)
            try:
                recorded = sum(map(len, Playback(Path(daemon.record_stop())).chunks()))
            except EvtrackdError as error:  # on a busy machine, that is the result
                return report(what, result=str(error))
            figures["unrecorded_events"] = player.events - recorded
        report(what, **figures)


async def view(control: str, stalled: bool) -> None:
    """A console with one page open, less the browser, which would run on another machine."""
    import aiohttp

    from evtrackd.console.server import start_console

    address = start_console(control)
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{address}socket", compress=15) as link:
        await link.send_json({"cmd": "view", "live": True, "grey": True})
        print(flush=True)
        if stalled:
            await asyncio.sleep(3600)
        async for message in link:
            if message.type == aiohttp.WSMsgType.BINARY:
                await link.send_json({"cmd": "drawn"})


if __name__ == "__main__":
    if sys.argv[1:2] in (["open"], ["stalled"]):
        asyncio.run(view(sys.argv[2], sys.argv[1] == "stalled"))
    else:
        usual = Footage(1e6)
        run("1 Mev/s, one target", usual)
        run("1 Mev/s, console open", usual, viewer="open")
        run("1 Mev/s, console stalled", usual, viewer="stalled")
        for targets in (8, 16):
            run(f"1 Mev/s, {targets} targets", usual, targets=targets)
        for rate in (200, 500):
            run(f"1 Mev/s, --rate {rate}", usual, rate=rate)
        peak = Footage(12e6)
        run("12 Mev/s, one target", peak)
        run("12 Mev/s, recording", peak, record=True)
