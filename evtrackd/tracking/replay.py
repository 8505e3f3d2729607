"""Runs a recorded session again, doing in each window just what the journal says that the daemon did."""

import logging
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner
from evtrackd.events.frames import EVENT, RAW_EVENT
from evtrackd.events.grey import GreyFeed
from evtrackd.recording.playback import Playback
from evtrackd.recording.session import BOXES, read_journal, read_manifest
from evtrackd.tracking.saved import load_target
from evtrackd.tracking.target import Update
from evtrackd.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def session_tracker(
    manifest: dict[str, Any], model: str | None, device: str | None, threads: int | None, runtime: str | None
) -> Tracker:
    """A tracker like the session's, where the arguments do not say otherwise."""
    settings, used = manifest["settings"], manifest["model"]
    own_model = used["name"] if settings["model"] == "auto" else settings["model"]
    device = device or ("cpu" if used["device"] == "cpu" else "auto")
    tracker = Tracker(model or own_model, device, threads or settings["threads"], runtime or settings["runtime"])
    if not model and tracker.backend.weights.sha256 != used["sha256"]:
        log.warning("The weights of %s have changed since this session, so the boxes will differ.", own_model)
    return tracker


def replay(folder: Path, tracker: Tracker) -> Iterator[Update]:
    """With another model than the session's, each target is started from its box where the daemon took it up."""
    same_model = read_manifest(folder)["model"]["sha256"] == tracker.backend.weights.sha256
    playback = Playback(folder)
    ring = playback.new_ring()
    binner, chunks, newest_us = Binner(ring, playback.camera, tracker.binning), _flagged(playback, folder), None
    greys = GreyFeed(playback.grey_frames() if tracker.config.uses_grey else iter(()))
    latest: dict[str, Update] = {}
    for entry in read_journal(folder):
        match entry["kind"]:
            case "window":
                while (newest_us is None or newest_us < entry["t_us"]) and (chunk := next(chunks, None)) is not None:
                    ring.extend(chunk)
                    newest_us = int(chunk["timestamp"][-1])
                frame = binner.frame(entry["t_us"], entry["epoch"])
                if frame is None:
                    raise EvtrackdError(f"{folder} has more events in one window than a replay can hold.")
                # The daemon had only the grey frames that had arrived. Another model gets what `track` would give it.
                grey = greys.taken_at(entry.get("grey_us")) if same_model else greys.at(frame.t_us, frame.sums.shape)
                for update in tracker.updates(frame._replace(grey=grey)):
                    latest[update.target] = update
                    yield update
            case "start":
                target = load_target(folder / Path(entry["state"]).name)
                if same_model:
                    tracker.targets[target.name] = target
                elif target.frame.binning != tracker.binning:
                    raise EvtrackdError(
                        f"The session ran on {target.frame.binning}, and this model takes {tracker.binning}; "
                        f"use 'evtrackd track {folder} --init {folder / BOXES}'."
                    )
                else:
                    follower = (target.trusted if target.state == "lost" else target.lead).follower
                    tracker.start(target.name, follower.place.xywh(), follower.frame)
                latest[target.name] = tracker.targets[target.name].update()
            case "stop":
                tracker.stop(entry["target"])
            case "stopped":
                if entry["target"] in latest:
                    yield latest[entry["target"]].stopped(entry["t_us"])
            case "interrupted":
                for update in tracker.interrupt(entry["t_us"]):
                    latest[update.target] = update
                    yield update


def _flagged(playback: Playback, folder: Path) -> Iterator[np.ndarray]:
    """The events, with those marked that came too late for the daemon to bin."""
    runs = deque(run for entry in read_journal(folder) if entry["kind"] == "late" for run in entry["runs"])
    offset = 0
    for stored in playback.chunks():
        chunk = stored.view(RAW_EVENT).copy().view(EVENT)
        while runs and runs[0][0] < offset + len(chunk):
            begin, end = runs.popleft()
            chunk["late"][begin - offset : end - offset] = 1
            if end > offset + len(chunk):
                runs.appendleft([offset + len(chunk), end])
        offset += len(chunk)
        yield chunk
