"""Video as events, after ESIM (Rebecq et al., 2018): in-between pictures from optical flow, then the sensor."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from evtrackd.errors import EvtrackdError
from evtrackd.simulation.photographs import DARK_LEVEL
from evtrackd.simulation.sensor import Sensor, SensorModel, list_events

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}
MOST_STEPS = 12


def open_footage(path: Path) -> tuple[Iterator[np.ndarray], float | None]:
    """Grey pictures from a video or a folder, and the frame rate if it is known."""
    if path.is_dir():
        files = [each for each in path.iterdir() if each.suffix.lower() in PICTURE_SUFFIXES and each.name[0] != "."]
        files.sort(key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(20), each.name))
        return map(_read_picture, files), None
    if not path.is_file() or not (video := cv2.VideoCapture(str(path.absolute()))).isOpened():
        raise EvtrackdError(f"{path} is neither a video that OpenCV reads nor a folder of pictures.")
    return _read_video(video), video.get(cv2.CAP_PROP_FPS) or None


def _read_picture(path: Path) -> np.ndarray:
    picture = cv2.imdecode(np.frombuffer(path.read_bytes() or b"\0", np.uint8), cv2.IMREAD_GRAYSCALE)
    if picture is None:
        raise EvtrackdError(f"{path} is not a readable picture.")
    return picture


def _read_video(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (result := video.read())[0]:
        yield cv2.cvtColor(result[1], cv2.COLOR_BGR2GRAY)


def events_between(
    pictures: Iterable[np.ndarray], rate: float, model: SensorModel, rng: Generator
) -> Iterator[np.ndarray]:
    """For each picture after the first, the events since the one before. Picture i is at i / rate seconds."""
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    pictures = iter(pictures)
    before = next(pictures)
    sensor = Sensor(model, _log_light(before), rng)
    grid = np.dstack(np.meshgrid(*map(np.arange, before.shape[::-1]))).astype(np.float32)
    for number, after in enumerate(pictures):
        flow = matcher.calc(before, after, None)  # type: ignore[call-overload]
        steps = int(np.clip(np.abs(flow).max(), 2, MOST_STEPS))  # about a pixel of motion a step
        counts = []
        for share in np.arange(1, steps + 1, dtype=np.float32) / steps:
            early, late = (
                cv2.remap(
                    _log_light(picture), grid + offset * flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
                )  # type: ignore[call-overload]
                for picture, offset in ((before, -share), (after, 1 - share))
            )
            counts.append(sensor.expose(early + share * (late - early), 1 / rate / steps))
        begin, end = round(number * 1e6 / rate), round((number + 1) * 1e6 / rate)
        yield list_events(counts, begin, end - begin, rng)
        before = after


def _log_light(picture: np.ndarray) -> np.ndarray:
    return 1.5 * np.log((picture.astype(np.float32) + DARK_LEVEL) / 128)  # video is gamma-compressed
