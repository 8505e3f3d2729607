"""Vicon's CSV export of marker trajectories."""

from collections import defaultdict
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.labels.tables import Row, read_rows

METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0}
SECTIONS = {"devices", "events", "joints", "model outputs", "objects", "segments", "trajectories"}
HEADER_ROWS = 5  # the section's name, the rate, marker names, axes and units


def read_vicon(path: Path) -> tuple[float, list[str], np.ndarray]:
    """The rate, the markers' names, and frames x markers x 3 in metres."""
    rows = read_rows(path, lambda cells: _section(cells) == "trajectories", context=9)
    header = list(islice(rows, HEADER_ROWS))
    if not header and next(read_rows(path, lambda cells: _section(cells) in ("objects", "segments")), None):
        raise EvtrackdError(f"{path} holds objects' poses, and boxes need their markers; export Trajectories, or C3D.")
    if not header:
        raise EvtrackdError(f"{path} is neither .c3d nor a Vicon CSV export with a Trajectories section.")
    row, frames = header[-1], {}
    try:
        if len(header) < HEADER_ROWS:
            raise ValueError("the header needs rows of the rate, marker names, axes and units")
        _, rate, names, axes, units = header
        markers, numbering = _markers(names, axes), [cell.lower() for cell in axes.cells].index("frame")
        columns = [column for marker in markers.values() for column in marker]
        if any(units.cells[column].lower() not in METRES for column in columns):
            raise ValueError("the units must be mm, cm or m")
        for row in takewhile(lambda row: _section(row.cells) not in SECTIONS, rows):
            frames[int(row.number(numbering))] = [row.number(column) for column in columns]
        if not frames:
            raise EvtrackdError(f"{path} has the header of its Trajectories section, but no frames.")
        if max(frames) - min(frames) > 10 * len(frames):
            raise ValueError("the frame numbers have long gaps")
        points = np.full((max(frames) - min(frames) + 1, len(columns)), np.nan)
        points[np.array(list(frames)) - min(frames)] = list(frames.values())
        points *= [METRES[units.cells[column].lower()] for column in columns]
        hertz = rate.number(next(column for column, cell in enumerate(rate.cells) if cell))
        return hertz, list(markers), points.reshape(len(points), -1, 3)
    except (ValueError, LookupError, OverflowError) as error:
        raise EvtrackdError(f"{path}, near line {row.line}: not as Vicon exports it ({error}).") from None


def _section(cells: list[str]) -> str | None:
    filled = [cell.lower() for cell in cells if cell]
    return filled[0] if len(filled) == 1 else None


def _markers(names: Row, axes: Row) -> dict[str, list[int]]:
    """Each marker's columns for X, Y and Z. Its name stands over the first of them, or over each."""
    columns = [column for column, axis in enumerate(axes.cells) if axis.upper() in ("X", "Y", "Z")]
    written = [names.cells[column] if column < len(names.cells) else "" for column in columns]
    if not all(written):
        # Once columns have been moved, nothing says whether the row of names was moved with them.
        order = "".join(axes.cells[column].upper() for column in columns)
        if order != "XYZ" * (len(columns) // 3) or not all(written[::3]) or any(written[1::3] + written[2::3]):
            raise ValueError("its columns were moved; each marker needs X, Y and Z in that order, with its name over X")
        written = [name for name in written[::3] for _ in range(3)]
    markers: dict[str, dict[str, int]] = defaultdict(dict)
    for name, column in zip(written, columns, strict=True):
        markers[name].setdefault(axes.cells[column].upper(), column)
    if not markers or any(len(marker) != 3 for marker in markers.values()):
        raise ValueError("each marker needs a column each for X, Y and Z")
    return {name: [marker[axis] for axis in "XYZ"] for name, marker in markers.items()}
