"""Finds a lens's intrinsics from views of a chessboard."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import Camera
from evtrackd.geometry.lens import Lens

FEWEST_VIEWS, MOST_VIEWS = 10, 40
SMALLEST_CHANGE = 0.04  # between two views that count as different
LEAST_COVERAGE = 0.6
LEAST_TILT_DEGREES = 15
LARGEST_ERROR_PX = 0.8
LARGEST_FOCAL_DOUBT = 0.005  # one standard deviation
COVERAGE_GRID = (8, 6)


@dataclass
class Calibration:
    lens: Lens
    views: int
    error_px: float
    coverage: float  # the share of the picture's cells in which a corner was seen


def find_corners(image: np.ndarray, corners: tuple[int, int]) -> np.ndarray | None:
    found, points = cv2.findChessboardCornersSB(
        image, corners, flags=cv2.CALIB_CB_ACCURACY | cv2.CALIB_CB_NORMALIZE_IMAGE
    )
    return points.reshape(-1, 2) if found else None


def calibrate(sightings: Iterable[np.ndarray], corners: tuple[int, int], camera: Camera) -> Calibration:
    size = (camera.width, camera.height)
    views = _varied(list(sightings), corners, size)
    board = np.array([(x, y, 0) for y in range(corners[1]) for x in range(corners[0])], np.float32)
    for last_pass in (False, True):
        if len(views) < FEWEST_VIEWS:
            wanted = f"{FEWEST_VIEWS} different, sharp views of a board with {corners[0]}x{corners[1]} inner corners"
            raise EvtrackdError(f"Calibration needs {wanted}, and found {len(views)}; check --corners and the light.")
        fit = cv2.calibrateCameraExtended([board] * len(views), views, size, None, None)  # type: ignore[call-overload]
        error, matrix, distortion, rotations, _, doubts, _, view_errors = fit
        if not last_pass:  # a blurred view spoils the rest
            views = [
                view for view, each in zip(views, view_errors.ravel(), strict=True) if each < 3 * np.median(view_errors)
            ]
    cells = (np.vstack(views) / size * COVERAGE_GRID).astype(int)
    coverage = len(np.unique(cells, axis=0)) / float(np.prod(COVERAGE_GRID))
    normals = np.array([cv2.Rodrigues(rotation)[0][:, 2] for rotation in rotations])
    tilt = np.degrees(np.arccos(np.abs(normals @ normals.T).min().clip(max=1)))
    if coverage < LEAST_COVERAGE:
        raise EvtrackdError(
            f"The board covered only {coverage:.0%} of the picture; take it into the edges and corners too."
        )
    if tilt < LEAST_TILT_DEGREES or doubts.ravel()[0] > LARGEST_FOCAL_DOUBT * matrix[0, 0]:
        raise EvtrackdError(
            "The views leave the focal length uncertain; tilt the board in several directions, close up."
        )
    if error > LARGEST_ERROR_PX:
        raise EvtrackdError(f"The fit is off by {error:.2f} px; keep the board flat and move it more slowly.")
    intrinsics = {"fx": matrix[0, 0], "fy": matrix[1, 1], "cx": matrix[0, 2], "cy": matrix[1, 2]}
    lens = Lens(**camera._asdict(), **intrinsics, model="radial-tangential", distortion=distortion.ravel().tolist())
    return Calibration(lens, len(views), error, coverage)


def _varied(views: list[np.ndarray], corners: tuple[int, int], size: tuple[int, int]) -> list[np.ndarray]:
    """Each next view is the one whose outline is furthest from all that are already chosen."""
    if not views:
        return []
    outlines = np.array([view[[0, corners[0] - 1, -corners[0], -1]] / size for view in views])
    chosen: list[int] = []
    distances = np.full(len(views), np.inf)
    while len(chosen) < MOST_VIEWS and distances.max() > SMALLEST_CHANGE:
        chosen.append(pick := int(distances.argmax()))
        for outline in (outlines[pick], outlines[pick, ::-1]):  # the detector may number a board from either end
            distances = np.minimum(distances, np.linalg.norm(outlines - outline, axis=2).mean(1))
    return [views[index] for index in chosen]
