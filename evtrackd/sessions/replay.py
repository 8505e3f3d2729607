"""Runs a recorded session again, doing in each window just what the journal says that the daemon did."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner
from evtrackd.events.frames import EVENT, RAW_EVENT
from evtrackd.events.grey import GreyFeed
from evtrackd.formats.playback import Playback
from evtrackd.formats.segments import segment_path
from evtrackd.sessions.folder import BOXES, read_journal, read_manifest
from evtrackd.sessions.saved_state import load_target
from evtrackd.tracking.target import Update
from evtrackd.tracking.tracker import Tracker

log = logging.getLogger(__name__)


def session_tracker(
    manifest: dict[str, Any], model: str | None, device: str | None, threads: int | None, runtime: str | None
) -> Tracker:
    """A tracker like the session's, where the arguments do not say otherwise."""
    settings, used = manifest["settings"], manifest["model"]
    own_model = used["name"] if settings["model"] == "auto" else settings["model"]
    own_model = "danet-s" if own_model == "danet-s-grey" else own_model  # which took its place
    device = device or ("cpu" if used["device"] == "cpu" else "auto")
    tracker = Tracker(model or own_model, device, threads or settings["threads"], runtime or settings["runtime"])
    if not model and tracker.backend.weights.sha256 != used["sha256"]:
        log.warning("The weights of %s have changed since this session, so the boxes will differ.", own_model)
    return tracker


def replay(folder: Path, tracker: Tracker) -> Iterator[Update]:
    """With another model or release than the session's, each target starts from its box where the daemon took it up."""
    same_model = read_manifest(folder)["model"]["sha256"] == tracker.backend.weights.sha256
    playback = Playback(folder)
    _check_segments(folder)
    ring = playback.new_ring()
    binner, chunks, newest_us = Binner(ring, playback.camera, tracker.binning), _flagged(playback, folder), None
    greys = GreyFeed(playback.grey_frames() if tracker.config.uses_grey else iter(()))
    latest: dict[str, Update] = {}
    stopping: dict[str, deque[Update]] = defaultdict(deque)  # a name may be in use again before its last message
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
                latest[entry["target"]] = _take_up(folder, entry, tracker, same_model)
            case "stop":
                tracker.stop(entry["target"])
                stopping[entry["target"]].append(latest[entry["target"]])
            case "stopped":
                own = stopping[entry["target"]].popleft() if stopping[entry["target"]] else None
                if "update" in entry and (same_model or not own):
                    yield Update(**entry["update"])
                elif own:
                    yield own.stopped(entry["t_us"])
            case "interrupted":
                for update in tracker.interrupt(entry["t_us"]):
                    latest[update.target] = update
                    yield update


def _check_segments(folder: Path) -> None:
    """The journal counts events from the first, and names windows up to the last."""
    numbers = [0, *(entry["number"] for entry in read_journal(folder) if entry["kind"] == "segment")]
    for path in (segment_path(folder, number) for number in numbers):
        if not path.exists():
            raise EvtrackdError(f"{path} is missing, and a replay needs every segment; 'evtrackd track' does not.")


def _take_up(folder: Path, entry: dict[str, Any], tracker: Tracker, same_model: bool) -> Update:
    saved = load_target(folder / Path(entry["state"]).name)
    if same_model and saved.state:
        tracker.targets[entry["target"]] = saved.state
        return saved.state.update()
    if saved.frame.binning.representation != tracker.binning.representation or (
        read_manifest(folder)["model"].get("window_us", saved.frame.binning.window_us) != tracker.binning.window_us
    ):
        raise EvtrackdError(
            f"The session ran on {saved.frame.binning}, and this model takes {tracker.binning}; "
            f"use 'evtrackd track {folder} --init {folder / BOXES}'."
        )
    # After a short step, the saved picture is only a part of a window.
    return tracker.start(entry["target"], saved.box, saved.frame._replace(binning=tracker.binning))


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
