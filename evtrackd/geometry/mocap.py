"""Motion-capture takes, from C3D or Vicon's CSV export."""

import csv
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.text import read_text

METRES = {"mm": 1e-3, "cm": 1e-2, "m": 1.0}
OTHER_SECTIONS = {"devices", "events", "joints", "model outputs", "objects", "segments"}


@dataclass(frozen=True)
class Take:
    rate: float
    names: list[str]  # Subject:Marker
    points: np.ndarray  # frames x markers x 3, in metres; NaN where a marker is hidden

    def body(self, subject: str) -> "Take":
        """One subject's markers, in the order of their names. Hidden ones are put back where the rest say they are."""
        names = [name for name in self.names if name.partition(":")[0] == subject]
        names = sorted(set(names or (name for name in self.names if name.startswith(subject))))
        columns = [self.names.index(name) for name in names]
        if not columns:
            subjects = sorted({name.partition(":")[0] for name in self.names})
            raise EvtrackdError(f"The take has no subject '{subject}'; it has {', '.join(subjects)}.")
        points = self.points[:, columns]
        hidden = np.isnan(points).any(2)
        whole = np.flatnonzero(~hidden.any(1))
        if not len(whole):
            raise EvtrackdError(f"No frame shows all {len(columns)} markers of '{subject}'.")
        for frame in np.flatnonzero(hidden.any(1) & ((~hidden).sum(1) >= 3)):
            shape, seen = points[whole[np.abs(whole - frame).argmin()]], ~hidden[frame]
            spread = np.linalg.svd(shape[seen] - shape[seen].mean(0), compute_uv=False)
            if spread[1] > 0.05 * spread[0]:  # markers in a line leave the roll open
                [rotation], [shift] = rigid_fit(shape[None, seen], points[None, frame, seen])
                points[frame, ~seen] = shape[~seen] @ rotation.T + shift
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


def interpolate(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Rows at fractional indices; NaN beyond the ends."""
    low = np.floor(positions).astype(int).clip(0, len(rows) - 2)
    share = np.where((positions >= 0) & (positions <= len(rows) - 1), positions - low, np.nan)
    return rows[low] + share.reshape(*share.shape, *[1] * (rows.ndim - 1)) * (rows[low + 1] - rows[low])


def rigid_fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per frame, the rotation and shift that take `source` closest to `target` (Kabsch)."""
    source_centre, target_centre = source.mean(1, keepdims=True), target.mean(1, keepdims=True)
    u, _, vt = np.linalg.svd((target - target_centre).transpose(0, 2, 1) @ (source - source_centre))
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    rotation = u @ vt
    return rotation, (target_centre - source_centre @ rotation.transpose(0, 2, 1))[:, 0]


def read_take(path: Path) -> Take:
    take = _read_c3d(path) if path.suffix.lower() == ".c3d" else _read_vicon_csv(path)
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
            scale = METRES[(units.string_value.strip() if units else "") or "mm"]
            points = np.where(frames[..., 3:4] < 0, np.nan, frames[..., :3] * scale)
            return Take(
                float(reader.point_rate), [name.strip() for name in reader.point_labels][: points.shape[1]], points
            )
        except Exception as error:  # the library has no error type of its own
            raise EvtrackdError(f"{path} is not a readable C3D file ({error}).") from None


def _read_vicon_csv(path: Path) -> Take:
    lines = read_text(path).splitlines()
    start = next((number for number, line in enumerate(lines) if line.strip(' ",;\t').lower() == "trajectories"), None)
    if start is None:
        raise EvtrackdError(f"{path} is neither .c3d nor a Vicon CSV export with a Trajectories section.")
    delimiter = max(",;\t", key="".join(lines[start : start + 9]).count)
    cells = (
        [cell.strip() for cell in row]
        for row in csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    )
    rows = ((number, row) for number, row in enumerate(cells, start + 2) if any(row))
    number, frames = start + 1, {}
    try:
        (_, [rate, *_]), (_, names), (_, axes), (number, units) = (next(rows) for _ in range(4))
        columns = [column for column, axis in enumerate(axes) if axis.upper() == "X"]
        for number, row in rows:  # noqa: B007
            if row[0].lower() in OTHER_SECTIONS:
                break
            row += [""] * len(axes)
            frames[int(float(row[0]))] = [
                [float(cell.replace(",", ".") or "nan") for cell in row[x : x + 3]] for x in columns
            ]
        if not frames or not columns or units[columns[0]].lower() not in METRES:
            raise ValueError("expected rows of the rate, marker names, X,Y,Z and units (mm, cm or m), then frames")
        if max(frames) - min(frames) > 10 * len(frames):
            raise ValueError("the frame numbers have long gaps")
        points = np.full((max(frames) - min(frames) + 1, len(columns), 3), np.nan)
        points[np.array(list(frames)) - min(frames)] = list(frames.values())
        return Take(
            float(rate.replace(",", ".")), [names[x] for x in columns], points * METRES[units[columns[0]].lower()]
        )
    except (ValueError, LookupError, RuntimeError, OverflowError) as error:
        raise EvtrackdError(f"{path}, near line {number}: not as Vicon exports it ({error}).") from None
