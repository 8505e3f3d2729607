"""Finds what moves by itself, allowing for the camera's motion."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from evtrackd.caches import compiled
from evtrackd.tracking.box import CentreBox

COARSE_SIDE = 96  # the most cells across the grid on which activity is counted
TILE_CELLS = 8
LEAST_PAIRS = 4  # of neighbours that fired alike, in one mover
MOVING_CAMERA_SPREAD = 0.4  # of the tiles; only a camera that moves shows structure in more
LEAST_OWN_MOTION = 0.3  # cells a window, against the background
MOST_MOVERS = 8


class Movers(NamedTuple):
    boxes: list[CentreBox]  # the most active first
    camera_moves: bool


def find_movers(before: np.ndarray, sums: np.ndarray) -> Movers:
    """In two consecutive windows' sums."""
    cell_px = cell_side(sums)
    pairs = pairs_per_cell(sums, cell_px)
    # Noise makes pairs too, but evenly, and never many in one place.
    nearby, floor = cv2.blur(pairs, (3, 3)), 12 * _noise_pairs(sums, cell_px)
    active = (pairs > 0) & (9 * nearby >= 2 + floor + 2 * math.sqrt(floor))
    tiles = cv2.resize(active.astype(np.float32), _tiles(active), interpolation=cv2.INTER_AREA)
    camera_moves = bool((tiles > 0.04).mean() > MOVING_CAMERA_SPREAD)
    if camera_moves:
        active = _against_background(before, sums, active)
    return Movers(_blobs(active, pairs, cell_px, joined=3 if camera_moves else 4), camera_moves)


def cell_side(sums: np.ndarray) -> int:
    return max(math.ceil(max(sums.shape) / COARSE_SIDE), 2)


def _tiles(cells: np.ndarray) -> tuple[int, int]:
    return max(cells.shape[1] // TILE_CELLS, 1), max(cells.shape[0] // TILE_CELLS, 1)


def _noise_pairs(sums: np.ndarray, cell_px: int) -> float:
    """Per cell, if the quieter parts of the picture are all noise."""
    sample = (sums[::3] != 0).astype(np.float32)
    share = float(np.partition(cv2.resize(sample, (6, 5), interpolation=cv2.INTER_AREA).ravel(), 4)[4])
    return cell_px**2 * min(share, 0.12) ** 2


def _against_background(before: np.ndarray, sums: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The active cells whose flow the camera's motion does not explain."""
    rows, columns = active.shape
    if min(rows, columns) < 16:
        return active
    size = 2 * columns, 2 * rows
    earlier, now = (
        cv2.resize((128 + 50 * each.clip(-2, 2)).astype(np.uint8), size, interpolation=cv2.INTER_AREA)
        for each in (before, sums)
    )
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    matcher.setFinestScale(1)
    flow = matcher.calc(now, earlier, None)[::2, ::2] / 2  # type: ignore[call-overload]
    cells = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype(np.float32)
    sample = slice(None, None, max(int(active.sum()) // 200, 1))
    points = cells[active][sample].copy()
    camera, _ = cv2.estimateAffine2D(points, points + flow[active][sample], None, cv2.RANSAC, 0.25, 100)
    if camera is None:
        return active
    own_motion = np.linalg.norm(cells + flow - cv2.transform(cells, camera), axis=2)

    # Flow along a straight edge is a guess, so a mover must also look unlike the background that the camera moved.
    warp = camera * (1, 1, 2)
    moved = cv2.warpAffine(earlier, warp, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=(128,))
    a, b = (cv2.blur(each.astype(np.float32) - 128, (2, 2)) for each in (now, moved))
    product, energy = (cv2.blur(each, (7, 7))[::2, ::2] for each in (2 * a * b, a * a + b * b))
    return active & (own_motion > LEAST_OWN_MOTION) & (product < 0.45 * energy)


def _blobs(active: np.ndarray, pairs: np.ndarray, cell_px: int, joined: int) -> list[CentreBox]:
    """Active cells less than `joined` apart belong to one thing."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(active.astype(np.uint8), np.ones((joined, joined), np.uint8))
    )
    masses = np.bincount(labels[active], pairs[active], count)
    boxes = []
    for label in np.argsort(-masses, kind="stable")[:MOST_MOVERS]:
        if masses[label] >= LEAST_PAIRS:
            left, top, columns, rows, _ = stats[label]
            inside = np.s_[top : top + rows, left : left + columns]
            x, y, w, h = cv2.boundingRect(((labels[inside] == label) & active[inside]).astype(np.uint8))
            boxes.append(CentreBox.from_xywh(*(cell_px * each for each in (left + x, top + y, w, h))))
    return boxes


@compiled()
def pairs_per_cell(sums: np.ndarray, cell_px: int) -> np.ndarray:
    """Per cell, the pixels that fired like the one to their right or the one below."""
    height, width = sums.shape
    cells = np.zeros((-(-height // cell_px), -(-width // cell_px)), np.float32)
    counts = np.zeros(cells.shape[1] * cell_px, np.int16)
    for top in range(0, height - 1, cell_px):
        for y in range(top, min(top + cell_px, height - 1)):
            here, beside, below = sums[y, :-1], sums[y, 1:], sums[y + 1, :-1]
            for x in range(width - 1):
                on = (here[x] > 0) & ((beside[x] > 0) | (below[x] > 0))
                counts[x] += on | ((here[x] < 0) & ((beside[x] < 0) | (below[x] < 0)))
        for column in range(cells.shape[1]):
            total = 0
            for x in range(column * cell_px, (column + 1) * cell_px):
                total += counts[x]
                counts[x] = 0
            cells[top // cell_px, column] = total
    return cells
