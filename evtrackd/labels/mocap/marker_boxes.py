"""A target's markers as boxes, and the offset between the clocks at which those boxes sit on the events."""

from collections.abc import Iterable

import cv2
import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import WINDOW_US, EventFrame
from evtrackd.labels.mocap.pose import Pose
from evtrackd.labels.mocap.takes import Take, interpolate

MOST_SYNC_FRAMES = 400
LEAST_SHARPNESS = 1.15  # of the best offset's score over that of any a third of a second away


def marker_boxes(pose: Pose, target: Take) -> np.ndarray:
    """A box per capture frame: NaN where it is not known, and zero where the target is out of view."""
    pixels, sensor = pose.project(target.points), (pose.lens.width, pose.lens.height)
    low, high = pixels.min(1), pixels.max(1)
    boxes = np.hstack([low, high - low])
    # With only some markers behind the camera or beyond the lens model, the rest say nothing about the box.
    ahead = np.isfinite(pixels).all(2)
    nothing_shows = ~(ahead & (pixels >= 0).all(2) & (pixels < sensor).all(2)).any(1)
    outside = (high <= 0).any(1) | (low >= sensor).any(1) | (~ahead.all(1) & nothing_shows)
    boxes[outside & np.isfinite(target.points).all((1, 2))] = 0
    return boxes


def offset_from_events(
    boxes: np.ndarray, rate: float, frames: Iterable[EventFrame], origin_us: int, reach_s: float
) -> float:
    """When the take began, in seconds from `origin_us`: where the boxes hold the most events for their size."""
    times, tables, stride = [], [], 1
    for number, frame in enumerate(frames):
        if number % stride == 0:
            times.append((frame.t_us - WINDOW_US / 2 - origin_us) / 1e6)
            tables.append(cv2.integral((frame.sums != 0).astype(np.uint8)))
            if len(times) > MOST_SYNC_FRAMES:
                times, tables, stride = times[::2], tables[::2], stride * 2
    if not tables:
        raise EvtrackdError("The recording is shorter than one window.")
    seconds, table, known = np.array(times), np.stack(tables), np.where(boxes[:, 2:3] > 0, boxes, np.nan)
    limits, rows = np.array(table.shape[:0:-1]) - 1, np.arange(len(table))

    def score(offset: float) -> float:
        box = np.nan_to_num(interpolate(known, (seconds - offset) * rate))
        (x0, y0), (x1, y1) = (
            corner.round().clip(0, limits).astype(int).T for corner in (box[:, :2], box[:, :2] + box[:, 2:])
        )
        inside = table[rows, y1, x1] - table[rows, y0, x1] - table[rows, y1, x0] + table[rows, y0, x0]
        return float((inside - table[:, -1, -1] * (x1 - x0) * (y1 - y0) / limits.prod()).sum())

    offsets = np.arange(-reach_s, reach_s, 0.01)
    scores = np.array([score(offset) for offset in offsets])
    best = offsets[scores.argmax()]
    if scores.max() <= max(LEAST_SHARPNESS * scores[np.abs(offsets - best) > 0.33].max(initial=0), 0):
        raise EvtrackdError("The events do not show how the clocks are offset; give --offset, or use --sync trigger.")
    fine = np.linspace(-0.03, 0.03, 61)
    curve = np.array([score(best + step) for step in fine])
    top = (curve - np.median(curve)).clip(0)  # the peak is flat, so take its middle
    return float(best + (np.average(fine, weights=top) if top.any() else 0))
