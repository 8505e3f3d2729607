"""A recorded session's folder: aedat4 segments, the published boxes, a manifest and a journal."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evtrackd.errors import EvtrackdError
from evtrackd.text import read_text

FORMAT_VERSION = 1
MANIFEST, JOURNAL, BOXES, LABELS = "manifest.json", "journal.jsonl", "boxes.csv", "labels.csv"
ATTRIBUTES = "attributes.txt"


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"events-{number:06}.aedat4"


def recordings_in(path: Path) -> list[Path]:
    """The aedat4 files, in order, of a session, of a labelled folder, or just the one named."""
    if not path.is_dir():
        return [path]
    # A crash can fall between a segment's creation and its header.
    found = [each for each in sorted(path.glob("events-[0-9]*.aedat4")) if each.stat().st_size or not each.is_file()]
    found = found or sorted(path.glob("*.aedat4"))[:1]
    if not found:
        raise EvtrackdError(f"{path} is a folder with no aedat4 file in it.")
    return found


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(folder / MANIFEST))
        version = manifest["format"]
    except (ValueError, TypeError, KeyError):
        raise EvtrackdError(f"{folder / MANIFEST} is damaged.") from None
    if version != FORMAT_VERSION:
        raise EvtrackdError(f"{folder} has session format {version}, which needs a newer evtrackd.")
    return manifest


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    with (folder / JOURNAL).open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # cut off by a crash
                return
            try:
                yield json.loads(line)
            except ValueError:
                raise EvtrackdError(f"{folder / JOURNAL} is damaged at line {number}.") from None
