"""Box files: CSV with the header t_us,target,x,y,w,h, read as people and spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO

from evtrackd.errors import EvtrackdError
from evtrackd.protocol import Box, check_name
from evtrackd.text import read_text

COLUMNS = ("t_us", "target", "x", "y", "w", "h")


class BoxRow(NamedTuple):
    t_us: int
    target: str
    box: Box | None  # None: the target is absent
    source: str = ""  # the console marks its labels `key` or, where the tracker made them, `filled`


class Result(Protocol):
    @property
    def t_us(self) -> int: ...
    @property
    def target(self) -> str: ...
    @property
    def box(self) -> Box: ...
    @property
    def confidence(self) -> float: ...
    @property
    def state(self) -> str: ...
    @property
    def velocity(self) -> tuple[float, float] | None: ...


def read_boxes(path: Path) -> dict[str, list[BoxRow]]:
    """Each target's rows, in time order."""
    tracks: dict[str, dict[int, BoxRow]] = {}
    for number, cells, decimal_comma in _records(path):
        try:
            row = _parse(cells, decimal_comma)
            if tracks.setdefault(row.target, {}).setdefault(row.t_us, row) != row:
                raise EvtrackdError(f"'{row.target}' already has another box at {row.t_us}.")
        except EvtrackdError as error:
            raise EvtrackdError(f"{path}, line {number}: {error}") from None
    if not tracks:
        raise EvtrackdError(f"{path} has a header but no rows.")
    return {target: [rows[t_us] for t_us in sorted(rows)] for target, rows in tracks.items()}


def _records(path: Path) -> Iterator[tuple[int, list[str], bool]]:
    lines = enumerate(read_text(path).splitlines(), 1)
    for _, line in lines:  # titles and notes may stand above the header
        delimiter = next((each for each in ",;\t| " if set(COLUMNS) <= set(_split(line.lower(), each))), None)
        if delimiter:
            header = _split(line.lower(), delimiter)
            break
    else:
        raise EvtrackdError(f"{path} has no header line with the columns {','.join(COLUMNS)}.")
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise EvtrackdError(f"{path} has more than one column named {repeated[0]}.")
    for number, line in lines:
        cells = _split(line, delimiter)
        if not any(cells) or cells[0].startswith("#") or [cell.lower() for cell in cells] == header:
            continue
        if any(cell and not name for cell, name in zip(cells, header + [""] * len(cells), strict=False)) and header[0]:
            raise EvtrackdError(
                f"{path}, line {number}: there are more values than columns; is a decimal comma unquoted?"
            )
        cells += [""] * len(header)
        yield number, [cells[header.index(name)] for name in (*COLUMNS, "source") if name in header], delimiter != ","


def _split(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))]


def _parse(cells: list[str], decimal_comma: bool) -> BoxRow:
    time, target, numbers, source = cells[0], cells[1], cells[2:6], "".join(cells[6:])
    whole = re.fullmatch(r"([-+]?\d{1,18})([.,]0{1,2})?", time)
    if not whole:
        raise EvtrackdError(
            f"t_us must be whole microseconds with every digit (format the column as text), not '{time}'."
        )
    check_name(target, "target")
    if all(number.lower() in ("", "nan") for number in numbers):
        return BoxRow(int(whole[1]), target, None, source)
    values = []
    for name, number in zip(COLUMNS[2:], numbers, strict=True):
        try:
            values.append(float(number.replace(",", ".") if decimal_comma else number))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]) or (name in "wh" and values[-1] < 0):
            raise EvtrackdError(f"{name} must be a {'size' if name in 'wh' else 'number'} in pixels, not '{number}'.")
    x, y, w, h = values
    return BoxRow(int(whole[1]), target, (x, y, w, h) if w and h else None, source)


def write_labels(file: TextIO, rows: Sequence[BoxRow]) -> None:
    sourced = any(row.source for row in rows)
    file.write(",".join(COLUMNS) + ",source" * sourced + "\n")
    file.writelines(f"{row.t_us},{row.target},{_cells(row.box, 4, 3)}{f',{row.source}' * sourced}\n" for row in rows)


class ResultWriter:
    def __init__(self, file: TextIO, with_bearing: bool) -> None:
        self._file, self._with_bearing = file, with_bearing
        bearing = ["bearing_x", "bearing_y", "bearing_z"] if with_bearing else []
        file.write(",".join([*COLUMNS, "confidence", "state", "vx", "vy", *bearing]) + "\n")

    def write(self, result: Result, bearing: Sequence[float] | None = None) -> None:
        row = f"{result.t_us},{result.target},{_cells(result.box, 4, 3)},{result.confidence:.3f},{result.state}"
        self._file.write(
            f"{row},{_cells(result.velocity, 2, 1)}{',' + _cells(bearing, 3, 7) if self._with_bearing else ''}\n"
        )


def _cells(values: Sequence[float] | None, count: int, decimals: int) -> str:
    return ",".join([""] * count if values is None else (f"{value:.{decimals}f}" for value in values))
