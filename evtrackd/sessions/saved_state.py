"""A target's whole state as a file, so that a replay can take it up exactly where the daemon had it.

The state is private to the release that wrote it. Every release can read a file's box and frame, and start from those.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import save

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import Binning, EventFrame
from evtrackd.tracking.appearance import EventMeans, GreyLooks
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.estimate import Estimate
from evtrackd.tracking.following import Hypothesis
from evtrackd.tracking.glances import Glance
from evtrackd.tracking.judge import Verdict
from evtrackd.tracking.sightings import Sighting
from evtrackd.tracking.sketches import Sketch
from evtrackd.tracking.target import Search, State, Target, Update
from evtrackd.tracking.template import Template

_PARTS: list[Any] = [Target, Update, Search, Sighting, Template, Hypothesis, Verdict, Estimate, EventMeans, GreyLooks]
_KINDS = {kind.__name__: kind for kind in (*_PARTS, Glance, Sketch, CentreBox, EventFrame, Binning)}
_LAYOUT = json.dumps({name: kind._fields for name, kind in _KINDS.items()})


class SavedTarget(NamedTuple):
    box: tuple[float, float, float, float]
    frame: EventFrame  # in which the target had that box
    state: Target | None  # None if another release wrote it


def dump_target(target: Target) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    keys: dict[int, str] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            key = keys.setdefault(id(value), str(len(keys)))
            arrays[key] = np.ascontiguousarray(value)
            return {"array": key}
        if isinstance(value, State):
            return {"state": value.value}
        if isinstance(value, EventFrame):
            value = value._replace(grey=None, events=None)  # no step looks back at these
        if type(value).__name__ in _KINDS:
            return {type(value).__name__: [encoded(each) for each in value]}
        return [encoded(each) for each in value] if isinstance(value, tuple) else value

    box, frame = target.hypothesis.box, target.hypothesis.estimate.frame
    sums, planes = (None if each is None else encoded(each)["array"] for each in (frame.sums, frame.planes))
    start = {"box": box.xywh(), "frame": [frame.t_us, sums, frame.epoch, frame.binning, planes]}
    state = json.dumps(encoded(target), default=lambda number: number.item())
    return save(arrays, {"start": json.dumps(start), "layout": _LAYOUT, "state": state})


def load_target(path: Path) -> SavedTarget:
    def decoded(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decoded, value))
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        if kind in _KINDS:
            return _KINDS[kind](*decoded(content))
        return arrays[content] if kind == "array" else State(content)

    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, arrays = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        start = json.loads(metadata["start"]) if "start" in metadata else _format_1_start(metadata["target"])
        t_us, sums, epoch, binning, planes = start["frame"]
        frame = EventFrame(t_us, arrays[sums], epoch, None, Binning(*binning), arrays[planes] if planes else None)
        state = decoded(json.loads(metadata["state"])) if metadata.get("layout") == _LAYOUT else None
        return SavedTarget(tuple(start["box"]), frame, state)
    except (OSError, safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise EvtrackdError(f"Cannot read {path}: {error}.") from None


def _format_1_start(text: str) -> dict[str, Any]:
    """Its first two leads are the box being followed, and the box when the target was last seen."""
    fields = json.loads(text)
    follower = fields["leads"][fields["state"] == "lost"]["follower"]
    return {"box": CentreBox(*follower["place"]).xywh(), "frame": follower["frame"]}
