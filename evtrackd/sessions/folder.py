"""A recorded session's folder: aedat4 segments, the published boxes, a manifest and a journal."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evtrackd.errors import EvtrackdError
from evtrackd.text import read_text

FORMAT_VERSION = 2
MANIFEST, JOURNAL, BOXES = "manifest.json", "journal.jsonl", "boxes.csv"


def part_path(folder: Path, name: str, number: int) -> Path:
    """The journal and the boxes go on in numbered files once they are as large as a segment."""
    return (folder / name).with_stem(f"{Path(name).stem}-{number:06}") if number else folder / name


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(folder / MANIFEST))
        version = manifest["format"]
    except (ValueError, TypeError, KeyError):
        raise EvtrackdError(f"{folder / MANIFEST} is damaged.") from None
    if version not in (1, FORMAT_VERSION):
        raise EvtrackdError(f"{folder} has session format {version}, which needs a newer evtrackd.")
    return manifest


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    for part in itertools.count():
        path, entry = part_path(folder, JOURNAL, part), {}
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):  # cut off by a crash
                    return
                try:
                    yield (entry := json.loads(line))
                except ValueError:
                    raise EvtrackdError(f"{path} is damaged at line {number}.") from None
        if entry.get("kind") != "continued":
            return
