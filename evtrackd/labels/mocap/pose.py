"""Where the camera stands in the capture system's space: from point pairs, or from a wand seen in the grey frames."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.geometry.lens import Lens
from evtrackd.labels.mocap.takes import Take, interpolate

LARGEST_ERROR_PX = 2.0
FEWEST_POINTS = 6
MOST_WAND_MARKERS = 6  # every order of them is tried


@dataclass(frozen=True)
class Pose:
    lens: Lens
    rotation: np.ndarray
    shift: np.ndarray
    error_px: float = np.inf

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.lens.project(points @ self.rotation.T + self.shift)

    def checked(self) -> "Pose":
        if not self.error_px <= LARGEST_ERROR_PX:
            raise EvtrackdError(
                f"The camera's pose is off by {self.error_px:.1f} px; check the calibration, points and clocks."
            )
        return self


def pose_from_points(lens: Lens, pixels: np.ndarray, points: np.ndarray) -> Pose:
    if len(points) < FEWEST_POINTS:
        raise EvtrackdError(f"A pose needs at least {FEWEST_POINTS} points, not {len(points)}.")
    return _solve(lens, pixels, _rays(lens, pixels), points).checked()


def find_markers(image: np.ndarray, count: int) -> np.ndarray | None:
    """The centres of the bright spots, if there are just `count` of them."""
    spots = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((15, 15), np.uint8))
    found, labels = cv2.connectedComponents((spots > max(30, spots.max() // 2)).astype(np.uint8))
    if found - 1 != count:
        return None
    y, x = np.nonzero(labels)
    weights, owners = spots[y, x] - spots[y, x].min() + 1.0, labels[y, x].astype(int) - 1
    return np.stack([np.bincount(owners, weights * axis) / np.bincount(owners, weights) for axis in (x, y)], 1) + 0.5


def pose_from_wand(
    lens: Lens, wand: Take, seconds: np.ndarray, spots: np.ndarray, offset: float | None
) -> tuple[Pose, float]:
    """`spots` is frames x markers x 2, in no order. `offset`, the take's start on the same clock, is found if None."""
    starts = [offset] if offset is not None else _likely_offsets(lens, wand, seconds, spots)
    rays = _rays(lens, spots.reshape(-1, 2)).reshape(spots.shape)
    fits = []
    for start in starts:
        pose = _first_guess(lens, spots, rays, wand.at(seconds - start))
        for reach in (0.1, 0.03, 0.01, 0.003) if offset is None else (0, 0):
            trials = [
                (_refit(pose, spots, rays, wand.at(seconds - each)), each)
                for each in np.unique(start + reach * np.linspace(-1, 1, 9))
            ]
            pose, start = min(trials, key=lambda trial: trial[0].error_px)
        fits.append((pose, float(start)))
    pose, start = min(fits, key=lambda fit: fit[0].error_px)
    return pose.checked(), start


def _rays(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    bearings = np.array([lens.bearing(*pixel) or (np.nan,) * 3 for pixel in pixels.tolist()])
    return bearings[:, :2] / bearings[:, 2:]


def _solve(lens: Lens, pixels: np.ndarray, rays: np.ndarray, points: np.ndarray) -> Pose:
    usable = np.isfinite(rays).all(1) & np.isfinite(points).all(1)
    try:
        problem = points[usable], rays[usable], np.eye(3), np.zeros(4)
        _, turn, shift = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_SQPNP)
        turn, shift = cv2.solvePnPRefineLM(*problem, turn, shift)
    except cv2.error:  # too few points, or all in a line
        return Pose(lens, np.eye(3), np.zeros(3))
    pose = Pose(lens, cv2.Rodrigues(turn)[0], shift.ravel())
    errors = np.linalg.norm(pose.project(points[usable]) - pixels[usable], axis=1)
    return Pose(lens, pose.rotation, pose.shift, float(np.sqrt(np.mean(np.nan_to_num(errors, nan=1e3) ** 2))))


def _distances(pose: Pose, spots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """frames x spots x markers."""
    return np.nan_to_num(np.linalg.norm(spots[:, :, None] - pose.project(points)[:, None], axis=3), nan=1e3)


def _first_guess(lens: Lens, spots: np.ndarray, rays: np.ndarray, points: np.ndarray) -> Pose:
    """One view of a flat wand fits several orders of its markers; only the right one fits the other views too."""
    frames = np.flatnonzero(np.isfinite(points).all((1, 2)))
    if len(frames) < 3:
        return Pose(lens, np.eye(3), np.zeros(3))
    frames = frames[np.linspace(0, len(frames) - 1, 24).astype(int)]
    orders = [list(order) for order in itertools.permutations(range(spots.shape[1]))]
    guesses = (
        _solve(lens, spots[frame], rays[frame], points[frame, order]) for frame in frames[2::5] for order in orders
    )
    return min(
        guesses, key=lambda pose: float(np.median(_distances(pose, spots[frames], points[frames]).min(2).max(1)))
    )


def _refit(pose: Pose, spots: np.ndarray, rays: np.ndarray, points: np.ndarray) -> Pose:
    distances = _distances(pose, spots, points)
    nearest, worst = distances.argmin(2), distances.min(2).max(1)
    good = (worst < 1e3) & (np.sort(nearest) == np.arange(spots.shape[1])).all(1)
    if good.sum() < max(3, (worst < 1e3).sum() / 3):
        return Pose(pose.lens, pose.rotation, pose.shift)
    good &= worst <= 3 * np.median(worst[good]) + 0.5  # a reflection may have been taken for a marker
    matched = np.take_along_axis(points, nearest[..., None], 1)
    return _solve(pose.lens, spots[good].reshape(-1, 2), rays[good].reshape(-1, 2), matched[good].reshape(-1, 3))


def _likely_offsets(lens: Lens, wand: Take, seconds: np.ndarray, spots: np.ndarray) -> list[float]:
    """Where some pose best takes the wand's centre, which needs no order of markers, to its place in the picture."""
    length, every = len(wand.points) / wand.rate, max(1, len(seconds) // 60)
    overlap = min(length, np.ptp(seconds)) / 2
    offsets = np.arange(seconds[0] - length + overlap, seconds[-1] - overlap, 0.04)
    centres, path = spots[::every].mean(1), wand.points.mean(1)
    rays = _rays(lens, centres)
    errors = [
        _solve(lens, centres, rays, interpolate(path, (seconds[::every] - offset) * wand.rate)).error_px
        for offset in offsets
    ]
    likely: list[float] = []
    for offset in offsets[np.argsort(errors)]:
        if len(likely) < 3 and all(abs(offset - each) > 0.15 for each in likely):
            likely.append(float(offset))
    return likely
