"""Writes simulated events as labelled folders: events.aedat4 and labels.csv."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import WINDOW_US, Camera
from evtrackd.formats.aedat4.container import Writer
from evtrackd.formats.aedat4.packets import EVENTS, FRAMES, Packet, pack_frame
from evtrackd.labels.boxes import ATTRIBUTES, LABELS, BoxRow, write_labels
from evtrackd.simulation.filming import Shot, film
from evtrackd.simulation.grey_camera import GreyModel
from evtrackd.simulation.scene import Scene
from evtrackd.simulation.scripts import HEIGHT, WIDTH
from evtrackd.simulation.sensor import SensorModel, list_events
from evtrackd.simulation.video import events_between


@contextlib.contextmanager
def _new_sequence(folder: Path, camera: Camera, *kinds: str) -> Iterator[tuple[Writer, list[BoxRow]]]:
    folder.mkdir(parents=True)
    rows: list[BoxRow] = []
    try:
        with contextlib.closing(Writer(folder / "events.aedat4", camera, kinds)) as writer:
            yield writer, rows
        if rows:
            with (folder / LABELS).open("x") as file:
                write_labels(file, rows)
    except BaseException:
        shutil.rmtree(folder)  # made just above: half a sequence must not be taken for a whole one
        raise


def packets_of(shot: Shot, rng: np.random.Generator) -> Iterator[Packet]:
    """A window as a camera would send it."""
    yield list_events(shot.steps, shot.frame.t_us - WINDOW_US, WINDOW_US, rng)
    yield from (pack_frame(grey.t_us, grey.image, grey.exposure_end_us - grey.t_us) for grey in shot.exposed)


def write_scene(
    folder: Path, scene: Scene, seconds: float, model: SensorModel, grey_model: GreyModel, rng: np.random.Generator
) -> None:
    shots = itertools.islice(film(scene, model, rng, grey_model=grey_model), round(seconds * 1e6 / WINDOW_US))
    with _new_sequence(folder, Camera("sim", scene.width, scene.height), EVENTS, FRAMES) as (writer, rows):
        for window, shot in enumerate(shots):
            for packet in packets_of(shot, rng):
                writer.write(packet)
            for number, box in enumerate(shot.boxes if window else ()):  # the first window may count as partial
                rows.append(
                    BoxRow((window + 1) * WINDOW_US, f"target{number + 1}", None if np.isnan(box[0]) else tuple(box))
                )
    (folder / ATTRIBUTES).write_text("\n".join(sorted(scene.attributes)) + "\n")


def write_footage(
    folder: Path, pictures: Iterator[np.ndarray], rate: float, boxes: np.ndarray | None, rng: np.random.Generator
) -> None:
    """Pictures are scaled to fit a DAVIS346, keeping their shape. `boxes` has a row for each."""
    first_two = list(itertools.islice(pictures, 2))
    if len(first_two) < 2:
        raise EvtrackdError("Events come from change, so the footage needs at least two pictures.")
    height, width = first_two[0].shape
    scale = min(WIDTH / width, HEIGHT / height)
    size = max(round(width * scale), 32), max(round(height * scale), 32)
    scaled = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in itertools.chain(first_two, pictures))
    with _new_sequence(folder, Camera("sim", *size), EVENTS) as (writer, rows):
        count = 1
        for events in events_between(scaled, rate, SensorModel(), rng):
            writer.write(events)
            count += 1
        if boxes is not None and len(boxes) != count:
            raise EvtrackdError(f"There are {count} pictures but {len(boxes)} boxes; each picture needs one.")
        for number, box in enumerate(() if boxes is None else boxes * np.tile(np.divide(size, (width, height)), 2)):
            rows.append(
                BoxRow(
                    round(number * 1e6 / rate),
                    "target1",
                    tuple(box) if (box[2:] > 0).all() and np.isfinite(box).all() else None,
                )
            )
