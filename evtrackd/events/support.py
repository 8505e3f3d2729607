"""Tells structure from noise: an edge fires pixels side by side, shot noise and hot pixels fire alone."""

import numpy as np

from evtrackd.caches import compiled

LEAST_SUPPORT = 2.0  # a box with less shows nothing but noise


@compiled()
def support(sums: np.ndarray, x: float, y: float, w: float, h: float) -> float:
    """How many pairs of neighbours in the box fired alike, beyond what scattered events would give by chance."""
    height, width = sums.shape
    left, right = max(int(x), 0), min(int(x + w) + 1, width - 1)
    top, bottom = max(int(y), 0), min(int(y + h) + 1, height - 1)
    if left >= right or top >= bottom:
        return 0.0
    on = off = pairs = 0
    for row in range(top, bottom):
        here, beside, below = sums[row, left:right], sums[row, left + 1 : right + 1], sums[row + 1, left:right]
        for i in range(len(here)):
            is_on, is_off = here[i] > 0, here[i] < 0
            on += is_on
            off += is_off
            pairs += (is_on & (beside[i] > 0)) + (is_on & (below[i] > 0))
            pairs += (is_off & (beside[i] < 0)) + (is_off & (below[i] < 0))
    # No sensor's noise fires more than a tenth of the pixels in a window; above that, density itself is a signal.
    area = (right - left) * (bottom - top)
    chance = 2 * (on * min(on / area, 0.1) + off * min(off / area, 0.1))
    return pairs - chance - 2 * np.sqrt(chance)
