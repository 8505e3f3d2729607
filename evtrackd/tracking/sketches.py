"""Where a whole window has structure, coarsely. Two such sketches tell how far the picture has jumped."""

from typing import NamedTuple

import cv2
import numpy as np

from evtrackd.events.frames import shifted
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.movers import cell_side, pairs_per_cell

FINE_CELLS, COARSE_CELLS = 3, 11  # a sketch keeps the detail between these sizes
LONGEST_JERK = 0.35  # of the picture's side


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

    def likeness_at(self, later: "Sketch", dx: int, dy: int, left_out: CentreBox | None = None) -> float:
        """Once the later one is moved back by this shift."""
        first, second = self.cells.copy(), shifted(later.cells, -round(dx / self.cell_px), -round(dy / self.cell_px))
        if left_out:
            with_halo = left_out.xywh(margin=(COARSE_CELLS // 2 + 3) * self.cell_px)
            x, y, w, h = (round(each / self.cell_px) for each in with_halo)
            first[max(y, 0) : y + h, max(x, 0) : x + w] = second[max(y, 0) : y + h, max(x, 0) : x + w] = 0
        return Sketch(first, self.cell_px).likeness(Sketch(second, self.cell_px))


def _summit(before: float, top: float, after: float) -> float:
    """Of the parabola through three neighbours, from the middle one."""
    return float((after - before) / (2 * (2 * top - before - after) + 1e-6))
