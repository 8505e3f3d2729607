"""Real-time object tracking for event cameras."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evtrackd.client.asynchronous import AsyncClient
    from evtrackd.client.blocking import Client
    from evtrackd.errors import EvtrackdError
    from evtrackd.events.frames import EventFrame
    from evtrackd.formats.playback import read_frames
    from evtrackd.tracking.target import Update
    from evtrackd.tracking.tracker import Tracker

# Otherwise ONNX Runtime queues a device id, paths and hardware for upload as soon as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.4.0"
__all__ = ["AsyncClient", "Client", "EventFrame", "EvtrackdError", "Tracker", "Update", "read_frames"]

# Imported on first use, so that a subscriber never pays for the tracker's libraries.
_HOMES = {
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "EventFrame": "events.frames",
    "EvtrackdError": "errors",
    "Tracker": "tracking.tracker",
    "Update": "tracking.target",
    "read_frames": "formats.playback",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evtrackd' has no attribute '{name}'")
    return getattr(import_module(f"evtrackd.{_HOMES[name]}"), name)
