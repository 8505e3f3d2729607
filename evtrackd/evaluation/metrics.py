"""Success and precision, under the protocols of the public toolkits, which differ on absent targets."""

from dataclasses import dataclass

import numpy as np

PROTOCOLS = {
    "present": "only frames with the target present count",
    "pytracking": "pytracking's rules; absent frames count as misses, but as hits in normalised precision",
    "matlab": "the VisEvent and COESOT MATLAB toolkit's rules; absent frames count as misses",
}
OVERLAPS = np.linspace(0, 1, 21)
PIXELS = np.arange(51)
NORMALISED = np.arange(51) / 100


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of rows of x, y, w, h; 0 where either is NaN or both are empty."""
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(1)
    union = a[:, 2:].prod(1) + b[:, 2:].prod(1) - shared
    return np.divide(shared, union, np.zeros(len(a)), where=union > 0).clip(max=1)


@dataclass
class Curves:
    success: np.ndarray  # over OVERLAPS
    precision: np.ndarray  # over PIXELS
    normalised: np.ndarray  # over NORMALISED

    def scores(self) -> dict[str, float]:
        points = (self.success.mean(), self.success[10], self.success[15], self.precision[20], self.normalised[20])
        return {
            name: 100 * float(point) for name, point in zip(("AUC", "OP50", "OP75", "P20", "NP"), points, strict=True)
        }


def curves(
    truth: np.ndarray, guess: np.ndarray, absent: np.ndarray, protocol: str, counts_start: bool = True
) -> Curves:
    """The first row is the start box, which the toolkits count as a hit."""
    truth = np.nan_to_num(truth)
    guess = np.vstack([guess, np.zeros_like(truth)])[: len(truth)]
    guess[0] = truth[0]
    for row in range(1, len(guess)):
        if not (guess[row, 2:] > 0).all():
            guess[row] = guess[row - 1]
    # The toolkits also throw out a label that merely touches the top or left edge.
    invalid = (truth[:, 2:] <= 0).any(1) if protocol == "present" else (truth <= 0).any(1)
    offset = guess[:, :2] + guess[:, 2:] / 2 - truth[:, :2] - truth[:, 2:] / 2
    overlap = np.where(invalid | absent, -1, iou(truth, guess))
    pixels = np.where(invalid, -1 if protocol == "matlab" else np.inf, np.hypot(*offset.T))
    normalised = np.where(invalid, -1, np.hypot(*(offset / truth[:, 2:].clip(1e-9)).T))
    pixels[absent] = np.inf
    normalised[absent] = -1 if protocol == "pytracking" else np.inf
    counted = ~(invalid | absent) if protocol == "present" else np.ones(len(truth), bool)
    if not counts_start and counted[1:].any():
        counted[0] = False
    return Curves(
        (overlap[counted, None] > OVERLAPS).mean(0),
        (pixels[counted, None] <= PIXELS).mean(0),
        (normalised[counted, None] <= NORMALISED).mean(0),
    )


def state_errors(truth: np.ndarray, guess: np.ndarray, tracking: np.ndarray) -> dict[str, float]:
    """Percentages. `wrong`: of the `tracking` windows, those off the target. `shy`: of those on it, the others."""
    overlap = iou(truth, guess)
    shares = {"wrong": overlap[tracking] < 0.1, "shy": ~tracking[overlap > 0.5]}
    return {name: 100 * float(share.mean()) if len(share) else 0.0 for name, share in shares.items()}


def average(sequences: list[Curves], protocol: str) -> Curves:
    """Each sequence weighs the same."""

    def mean(rows: list[np.ndarray]) -> np.ndarray:
        kept = [row for row in rows if row.any()] if protocol == "matlab" else rows
        return np.mean(kept or rows, 0)

    return Curves(
        *(mean([getattr(each, name) for each in sequences]) for name in ("success", "precision", "normalised"))
    )
