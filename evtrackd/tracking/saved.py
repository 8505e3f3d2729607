"""A target's whole state as a file, so that a replay can take it up exactly where the daemon had it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import save

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import Binning, EventFrame
from evtrackd.tracking.follower import Follower, Place
from evtrackd.tracking.lead import Lead
from evtrackd.tracking.lookout import Lookout
from evtrackd.tracking.search import Search
from evtrackd.tracking.target import Target
from evtrackd.tracking.template import Template

_PLAIN_FIELDS = ("name", "last_seen_us", "state", "doubted_us", "rested_us")


def dump_target(target: Target) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    keys: dict[int, str] = {}

    def array(values: np.ndarray) -> str:
        key = keys.setdefault(id(values), str(len(keys)))
        arrays[key] = np.ascontiguousarray(values)
        return key

    def frame(frame: EventFrame) -> list[Any]:
        # No step looks back at a grey frame.
        planes = None if frame.planes is None else array(frame.planes)
        return [frame.t_us, array(frame.sums), frame.epoch, frame.binning, planes]

    def lead(lead: Lead) -> dict[str, Any]:
        follower = vars(lead.follower) | {"frame": frame(lead.follower.frame)}
        return lead._asdict() | {"follower": follower, "memory": array(lead.memory), "signature": array(lead.signature)}

    fields = {name: getattr(target, name) for name in (*_PLAIN_FIELDS, "whole")}
    kernel, first, density, grey = target.template
    fields["template"] = [array(kernel), array(first), density, grey]
    fields |= {"signature": array(target.signature), "frame": frame(target.frame)}
    fields["leads"] = [lead(each) for each in (target.lead, target.trusted, *target.search.candidates)]
    fields["home"] = target.home and lead(target.home)
    if lookout := target.lookout:
        fields["lookout"] = [*lookout[:2], array(lookout.trails), lookout.candidate and lead(lookout.candidate)]
    fields |= {"others": [array(each) for each in target.search.others], "cursor": target.search.cursor}
    return save(arrays, {"target": json.dumps(fields)})


def load_target(path: Path) -> Target:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads(file.metadata()["target"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise EvtrackdError(f"Cannot read {path}: {error}.") from None

    def frame(t_us: int, sums: str, epoch: int, binning: list[Any], planes: str | None) -> EventFrame:
        return EventFrame(t_us, arrays[sums], epoch, None, Binning(*binning), arrays[planes] if planes else None)

    def lead(follower: dict[str, Any], memory: str, signature: str, **rest: Any) -> Lead:
        follower |= {"place": Place(*follower["place"]), "frame": frame(*follower["frame"])}
        return Lead(Follower(**follower), arrays[memory], arrays[signature], **rest)

    def lookout(since_us: int, speed: float, trails: str, candidate: dict[str, Any] | None) -> Lookout:
        return Lookout(since_us, speed, arrays[trails], lead(**candidate) if candidate else None)

    current, trusted, *candidates = (lead(**each) for each in fields["leads"])
    kernel, first, density, grey = fields["template"]
    return Target(
        template=Template(arrays[kernel], arrays[first], density, grey),
        lead=current,
        trusted=trusted,
        whole=Place(*fields["whole"]),
        frame=frame(*fields["frame"]),
        signature=arrays[fields["signature"]],
        home=fields["home"] and lead(**fields["home"]),
        lookout=lookout(*fields["lookout"]) if "lookout" in fields else None,
        search=Search(tuple(candidates), tuple(arrays[key] for key in fields["others"]), fields["cursor"]),
        **{name: fields[name] for name in _PLAIN_FIELDS},
    )
