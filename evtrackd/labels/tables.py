"""Tables as people and spreadsheets save them: any separator, quotes, decimal commas, blank lines and comments."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.text import read_text

SEPARATORS = ";\t|, "  # where several would do, the first counts: beside semicolons, a comma is a decimal one
COMMENT = re.compile(r"#(?!DIV/0|N/A|NAME|NUM|REF|VALUE)")  # a spreadsheet's error is no comment


class Row(NamedTuple):
    line: int
    cells: list[str]
    separator: str

    def number(self, column: int) -> float:
        """NaN for an empty cell. Raises ValueError."""
        cell = self.cells[column] if column < len(self.cells) else ""
        return float((cell if self.separator == "," else cell.replace(",", ".")) or "nan")


def read_rows(path: Path, is_first: Callable[[list[str]], bool], context: int = 1) -> Iterator[Row]:
    """The rows that hold anything, from the one that `is_first` accepts; titles and notes may stand above it.

    The separator is one with which that row is accepted: the commonest in the `context` lines from there.
    """
    lines = read_text(path).splitlines()
    for start, line in enumerate(lines):
        if fitting := [each for each in SEPARATORS if is_first(_split(line, each))]:
            separator = _commonest(fitting, lines[start : start + context])
            break
    else:
        return
    for number, line in enumerate(lines[start:], start + 1):
        cells = _split(line, separator)
        if any(cells) and not COMMENT.match(cells[0]):
            yield Row(number, cells, separator)


def read_numbers(path: Path, columns: int | None = None) -> np.ndarray:
    """A table with no header. Some datasets change their separator from line to line."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        separator = ";" if ";" in line else ","
        row = Row(
            number, [word for cell in _split(line, separator) for word in re.findall(r'[^\s"]+', cell)], separator
        )
        if row.cells and row.cells[0] != "#":
            columns = columns or len(row.cells)
            try:
                rows.append(np.array([row.number(at) for at in range(len(row.cells))]).reshape(columns))
            except ValueError:
                raise EvtrackdError(f"{path}, line {number}: expected {columns} numbers, not {line!r:.60}.") from None
    if not rows:
        raise EvtrackdError(f"{path} is empty.")
    return np.array(rows)


def _commonest(separators: list[str], lines: list[str]) -> str:
    """A space separates only where nothing else does, since it also pads."""
    return max([each for each in separators if each != " "] or separators, key="".join(lines).count)


def _split(line: str, separator: str) -> list[str]:
    line = (line.strip() if separator == " " else line)[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
