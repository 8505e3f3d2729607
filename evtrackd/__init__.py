"""Real-time object tracking for event cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evtrackd.async_client import AsyncClient
    from evtrackd.client import Client
    from evtrackd.errors import EvtrackdError
    from evtrackd.events.frames import EventFrame
    from evtrackd.recording.playback import read_frames
    from evtrackd.tracking.target import Update
    from evtrackd.tracking.tracker import Tracker

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Client", "EventFrame", "EvtrackdError", "Tracker", "Update", "read_frames"]

# Imported on first use, so that a subscriber never pays for the tracker's libraries.
_HOMES = {
    "AsyncClient": "async_client",
    "Client": "client",
    "EventFrame": "events.frames",
    "EvtrackdError": "errors",
    "Tracker": "tracking.tracker",
    "Update": "tracking.target",
    "read_frames": "recording.playback",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evtrackd' has no attribute '{name}'")
    return getattr(import_module(f"evtrackd.{_HOMES[name]}"), name)
