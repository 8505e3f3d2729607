"""Frames of a textured block, with nothing but sums, as users make them."""

import cv2
import numpy as np

from evtrackd import EventFrame
from evtrackd.evaluation.metrics import iou
from evtrackd.events.grey import GreyFrame

PATTERN = np.random.default_rng(0).choice([-1.5, 0.6, 1.4], (4, 5)).repeat(7, 0).repeat(7, 1)
LORRY = np.kron(np.random.default_rng(1).choice([-1, 1.0], (10, 14)), np.ones((6, 6)))


def film_block(path, others=lambda window: [], with_grey=False):
    """Frames of a textured 35 x 28 block that follows `path`, a list of corners; None puts it out of view."""
    lights = []
    for window, corner in enumerate(path):
        light = np.zeros((460, 546))
        for (x, y), pattern in [*([(corner, PATTERN)] if corner else []), *others(window)]:
            light[100 + y : 100 + y + len(pattern), 100 + x : 100 + x + pattern.shape[1]] = pattern
        lights.append(cv2.GaussianBlur(light, (0, 0), 1)[100:360, 100:446])
    greys = [
        GreyFrame(25_000 * i, 25_000 * i, 25_000 * i, (128 + 60 * each).astype(np.uint8))
        for i, each in enumerate(lights)
    ]
    return [
        EventFrame(25_000 * i, (2 * step).astype(np.int16), grey=greys[i] if with_grey else None)
        for i, step in enumerate(np.diff(lights, axis=0, prepend=[lights[0]]))
    ]


def follow(tracker, path, start=1, **scene):
    frames = film_block(path, **scene)
    first = tracker.start("block", (*path[start], 35, 28), frames[start])
    return [first] * (start + 1) + [tracker.update(frame)[0] for frame in frames[start + 1 :]]


def is_on(update, corner):
    return iou(np.array([update.box]), np.array([(*corner, 35.0, 28)]))[0] > 0.6
