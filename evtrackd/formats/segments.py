"""A long recording is a folder of numbered aedat4 files."""

import re
from pathlib import Path

from evtrackd.errors import EvtrackdError


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"events-{number:06}.aedat4"


def recordings_in(path: Path) -> list[Path]:
    """The aedat4 files, in order, of a session, of a labelled folder, or just the one named."""
    if not path.is_dir():
        return [path]
    files = sorted(path.glob("*.aedat4"))
    numbers = [int(found[1]) for each in files if (found := re.fullmatch(r"events-(\d{6})", each.stem))]
    if not numbers:
        if not files:
            raise EvtrackdError(f"{path} is a folder with no aedat4 file in it.")
        return files[:1]
    segments = [segment_path(path, number) for number in range(numbers[0], numbers[-1] + 1)]
    if len(segments) > 1 and segments[-1].is_file() and not segments[-1].stat().st_size:
        segments.pop()  # a crash can fall between a segment's creation and its header
    if missing := [each for each in segments if each not in files]:
        raise EvtrackdError(f"{missing[0]} is missing from the middle of the recording.")
    return segments
