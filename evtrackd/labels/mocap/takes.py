"""Motion-capture takes, from C3D or Vicon's CSV export."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.labels.mocap.vicon import METRES, read_vicon


@dataclass(frozen=True)
class Take:
    rate: float
    names: list[str]  # Subject:Marker
    points: np.ndarray  # frames x markers x 3, in metres; NaN where a marker is hidden

    def body(self, subject: str) -> "Take":
        """One subject's markers, in the order of their names. Hidden ones are put back where the rest say they are."""
        names = sorted({name for name in self.names if _subject_of(name) == subject})
        columns = [self.names.index(name) for name in names]
        if not columns:
            subjects = sorted(set(map(_subject_of, self.names)))
            raise EvtrackdError(f"The take has no subject '{subject}'; it has {', '.join(subjects)}.")
        points = self.points[:, columns]
        hidden = np.isnan(points).any(2)
        whole = np.flatnonzero(~hidden.any(1))
        if not len(whole):
            raise EvtrackdError(f"No frame shows all {len(columns)} markers of '{subject}'.")
        restorable = np.flatnonzero(hidden.any(1) & ((~hidden).sum(1) >= 3))
        patterns, pattern_of = np.unique(hidden[restorable], axis=0, return_inverse=True)
        for number, missing in enumerate(patterns):
            frames = restorable[pattern_of == number]
            points[frames] = _restored(points[frames], points[_nearest(whole, frames)], missing)
        return Take(self.rate, names, points)

    def shape(self) -> np.ndarray:
        """The markers in the first frame that has them all."""
        return self.points[np.isfinite(self.points).all((1, 2)).argmax()]

    def seen_from(self, body: "Take", shape: np.ndarray) -> "Take":
        """As if `body` had stood still in `shape`."""
        known = np.isfinite(body.points).all((1, 2))
        rotation, shift = rigid_fit(body.points[known], np.broadcast_to(shape, body.points[known].shape))
        points = np.full_like(self.points, np.nan)
        points[known] = self.points[known] @ rotation.transpose(0, 2, 1) + shift[:, None]
        return replace(self, points=points)

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return interpolate(self.points, seconds * self.rate)


def _subject_of(marker: str) -> str:
    """`Drone1:Left` is Drone1's. With no subject written, `Cube1` and `Cube_2` are Cube's, and `Cube1_2` Cube1's."""
    return marker.partition(":")[0] if ":" in marker else re.sub(r"[_ -][^_ -]*$|\d+$", "", marker, count=1)


def interpolate(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Rows at fractional indices; NaN beyond the ends."""
    low = np.floor(positions).astype(int).clip(0, len(rows) - 2)
    share = np.where((positions >= 0) & (positions <= len(rows) - 1), positions - low, np.nan)
    return rows[low] + share.reshape(*share.shape, *[1] * (rows.ndim - 1)) * (rows[low + 1] - rows[low])


def _nearest(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ordered[((ordered[:-1] + ordered[1:]) / 2).searchsorted(values)]


def _restored(points: np.ndarray, shapes: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Frames that all lack the same markers, with those put where each frame's whole shape says."""
    seen = shapes[:, ~missing]
    rotation, shift = rigid_fit(seen, points[:, ~missing])
    spread = np.linalg.svd(seen - seen.mean(1, keepdims=True), compute_uv=False)
    is_fixed = spread[:, 1] > 0.05 * spread[:, 0]  # markers in a line leave the roll open
    return np.where(is_fixed[:, None, None] & missing[:, None], shapes @ rotation.mT + shift[:, None], points)


def rigid_fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per frame, the rotation and shift that take `source` closest to `target` (Kabsch)."""
    source_centre, target_centre = source.mean(1, keepdims=True), target.mean(1, keepdims=True)
    u, _, vt = np.linalg.svd((target - target_centre).transpose(0, 2, 1) @ (source - source_centre))
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    rotation = u @ vt
    return rotation, (target_centre - source_centre @ rotation.transpose(0, 2, 1))[:, 0]


def read_take(path: Path) -> Take:
    take = _read_c3d(path) if path.suffix.lower() == ".c3d" else Take(*read_vicon(path))
    if len(take.points) < 2 or not 0 < take.rate < 1e5:
        raise EvtrackdError(f"{path} needs at least two frames and a frame rate.")
    return take


def _read_c3d(path: Path) -> Take:
    import c3d

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            reader = c3d.Reader(file)
            frames = np.array([points.copy() for _, points, _ in reader.read_frames()], float)
            units = reader.get("POINT:UNITS")
            # Some programs write the unit once for each point.
            [unit] = set(re.findall("mm|cm|m|[a-z]+", units.bytes.decode().lower()) if units else ()) or ["mm"]
            scale = METRES[unit]
            points = np.where(frames[..., 3:4] < 0, np.nan, frames[..., :3] * scale)
            return Take(
                float(reader.point_rate), [name.strip() for name in reader.point_labels][: points.shape[1]], points
            )
        except Exception as error:  # the library has no error type of its own
            raise EvtrackdError(f"{path} is not a readable C3D file ({error}).") from None
