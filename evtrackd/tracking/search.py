"""Where to look for a lost target: tiles that cover the frame, of which only the busy ones are worth a crop."""

import math
from collections.abc import Iterator

import numpy as np

from evtrackd.danet.config import ModelConfig
from evtrackd.events.support import support
from evtrackd.tracking.follower import Place, search_side

TILE_SPACING = 0.6  # of a crop's side; the network finds a target up to about a third of that from the centre
LEAST_SUPPORT = 6


def busy_tiles(config: ModelConfig, sums: np.ndarray, size: Place, cursor: int) -> Iterator[tuple[int, Place]]:
    """One sweep from `cursor` on. Each tile comes with the cursor that would resume after it."""
    height, width = sums.shape
    spacing = TILE_SPACING * search_side(config, size)
    columns, rows = math.ceil(width / spacing), math.ceil(height / spacing)
    w, h = width / columns, height / rows
    for position in range(cursor, cursor + rows * columns):
        row, column = divmod(position % (rows * columns), columns)
        if support(sums, column * w, row * h, w, h) >= LEAST_SUPPORT:
            yield position + 1, Place((column + 0.5) * w, (row + 0.5) * h, size.w, size.h)
