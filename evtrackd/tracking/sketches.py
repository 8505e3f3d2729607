"""Where a whole window has structure, coarsely. Two such sketches tell how far the picture has jumped."""

from typing import NamedTuple

import cv2
import numpy as np

from evtrackd.events.frames import shifted
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.movers import TILE_CELLS, cell_side, pairs_per_cell

FINE_CELLS, COARSE_CELLS = 3, 11  # a sketch keeps the detail between these sizes
LONGEST_JERK = 0.35  # of the picture's side
LEAST_LIKENESS = 0.3  # of two sketches of the same things
WIDESPREAD_TILES = 16  # more than any one object covers


class Sketch(NamedTuple):
    cells: np.ndarray
    cell_px: int

    @classmethod
    def of(cls, sums: np.ndarray) -> "Sketch":
        cell_px = cell_side(sums)
        roots = np.sqrt(pairs_per_cell(sums, cell_px))
        return cls(cv2.blur(roots, (FINE_CELLS,) * 2) - cv2.blur(roots, (COARSE_CELLS,) * 2), cell_px)

    def likeness(self, later: "Sketch") -> float:
        """Up to 1."""
        return float(np.vdot(self.cells, later.cells)) / (cv2.norm(self.cells) * cv2.norm(later.cells) + 1)

    def shift_to(self, later: "Sketch") -> tuple[int, int]:
        """In pixels."""
        reach = round(LONGEST_JERK * max(self.cells.shape))
        matches = cv2.matchTemplate(np.pad(later.cells, reach), self.cells, cv2.TM_CCORR)
        column, row = cv2.minMaxLoc(matches)[3]
        around = np.pad(matches, 1, "edge")[row : row + 3, column : column + 3]
        x, y = column + _summit(*around[1]) - reach, row + _summit(*around[:, 1]) - reach
        return round(x * self.cell_px), round(y * self.cell_px)

    def moved(self, dx: float, dy: float) -> "Sketch":
        return self._replace(cells=shifted(self.cells, round(dx / self.cell_px), round(dy / self.cell_px)))

    def parted(self, box: CentreBox) -> tuple["Sketch", "Sketch"]:
        """What is in the box, and what lies clear of it and of its halo."""
        inside, outside = np.zeros_like(self.cells), self.cells.copy()
        own, halo = (self._region(box, margin) for margin in (FINE_CELLS, COARSE_CELLS // 2 + FINE_CELLS))
        inside[own], outside[halo] = self.cells[own], 0
        return self._replace(cells=inside), self._replace(cells=outside)

    def is_same_view(self, later: "Sketch") -> bool:
        return self.likeness(later) >= LEAST_LIKENESS and self._spread_with(later) >= WIDESPREAD_TILES

    def _spread_with(self, later: "Sketch") -> float:
        """Over how many tiles the two are alike, in effect."""
        rows, columns = (max(side // TILE_CELLS, 1) for side in self.cells.shape)
        shares = cv2.resize(self.cells * later.cells, (columns, rows), interpolation=cv2.INTER_AREA).clip(0)
        return float(shares.sum() ** 2 / (np.square(shares).sum() + 1e-9))

    def _region(self, box: CentreBox, margin_cells: int) -> tuple[slice, slice]:
        x, y, w, h = (round(each / self.cell_px) for each in box.xywh(margin=margin_cells * self.cell_px))
        return slice(max(y, 0), max(y + h, 0)), slice(max(x, 0), max(x + w, 0))


def _summit(before: float, top: float, after: float) -> float:
    """Of the parabola through three neighbours, from the middle one."""
    return float((after - before) / (2 * (2 * top - before - after) + 1e-6))
