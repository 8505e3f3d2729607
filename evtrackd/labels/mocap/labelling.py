"""From a recording and a take to boxes: find the camera's pose, then the clocks' offset, then project the markers."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.formats.playback import Playback
from evtrackd.geometry.lens import Lens
from evtrackd.labels.mocap.marker_boxes import marker_boxes, offset_from_events
from evtrackd.labels.mocap.pose import MOST_WAND_MARKERS, Pose, find_markers, pose_from_points, pose_from_wand
from evtrackd.labels.mocap.takes import Take
from evtrackd.labels.tables import read_numbers
from evtrackd.protocol import check_name

LONGEST_OFFSET_S = 30


class Labels(NamedTuple):
    offset_s: float  # from the first event to the take's first frame
    times: np.ndarray
    tracks: dict[str, np.ndarray]  # a box for each time: NaN where it is not known, zero where the target is absent


@dataclass
class MocapLabelling:
    lens: Lens
    playback: Playback
    take: Take
    camera_body: str | None  # markers fixed to a camera that moves

    def pose_from_points(self, path: Path) -> Pose:
        """The file has rows of x, y in pixels and X, Y, Z in millimetres."""
        pairs = read_numbers(path, 5)
        return pose_from_points(self.lens, pairs[:, :2], pairs[:, 2:] / 1000)

    def pose_from_wand(
        self, subject: str, playback: Playback, take: Take, offset_s: float | None
    ) -> tuple[Pose, float]:
        """With the offset between that recording and take."""
        wand = self._body(take, subject)
        if not 4 <= len(wand.names) <= MOST_WAND_MARKERS:
            raise EvtrackdError(f"A wand has 4 to {MOST_WAND_MARKERS} markers, not {len(wand.names)}.")
        origin_us, seconds, spots = playback.first_event_us(), [], []
        for frame in playback.grey_frames():
            if (found := find_markers(frame.image, len(wand.names))) is not None:
                seconds.append(((frame.t_us + frame.exposure_end_us) / 2 - origin_us) / 1e6)
                spots.append(found)
        if len(spots) < 10:
            raise EvtrackdError(
                f"Only {len(spots)} grey frames of {playback.path} show the wand's spots and no others; 10 are needed."
            )
        return pose_from_wand(self.lens, wand, np.array(seconds), np.array(spots), offset_s)

    def labels(self, pose: Pose, subjects: list[str], offset_s: float | None) -> Labels:
        """With no offset, it is found from the events."""
        take, origin_us = self.take, self.playback.first_event_us()
        tracks = {
            check_name(name.replace(" ", "_"), "target"): marker_boxes(pose, self._body(take, name))
            for name in subjects
        }
        if offset_s is None:
            boxes = next(iter(tracks.values()))
            offset_s = offset_from_events(boxes, take.rate, self.playback.frames(), origin_us, LONGEST_OFFSET_S)
        times = origin_us + ((offset_s + np.arange(len(take.points)) / take.rate) * 1e6).round().astype(np.int64)
        recorded = (times >= origin_us) & (times <= self.playback.last_event_us())
        for name, boxes in tracks.items():
            if not (boxes[recorded, 2] > 0).any():
                raise EvtrackdError(f"'{name}' is never in the camera's view during the recording.")
        return Labels(offset_s, times[recorded], {name: boxes[recorded] for name, boxes in tracks.items()})

    def _body(self, take: Take, subject: str) -> Take:
        if not self.camera_body:
            return take.body(subject)
        return take.body(subject).seen_from(take.body(self.camera_body), self.take.body(self.camera_body).shape())
