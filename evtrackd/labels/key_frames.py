"""Labels for one recording: boxes set at key frames, and the tracker's between them."""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import WINDOW_US, EventFrame
from evtrackd.formats.playback import Playback
from evtrackd.labels.boxes import LABELS, BoxRow, read_boxes, write_labels
from evtrackd.protocol import Box
from evtrackd.tracking.tracker import Tracker

FILL_WINDOWS = 60  # at a time, so that scrubbing stays quick meanwhile


@dataclass
class Key:
    box: Box | None  # None: absent from here on
    filled: dict[int, Box | None] = field(default_factory=dict)  # by time, up to the next key
    filling: Iterator[None] | None = None


class Labelling:
    def __init__(self, path: Path) -> None:
        self._path, self._playback = path, Playback(path)
        self._times = [frame.t_us for frame in self._playback.frames()]
        if not self._times:
            raise EvtrackdError(f"{path} is shorter than one window.")
        # A lone file gets a folder, since training and evaluation take folders.
        self._folder = (
            path
            if path.is_dir()
            else path.parent
            if path.name == "events.aedat4"
            else path.with_name(f"{path.stem}-labelled")
        )
        self._keys: dict[str, dict[int, Key]] = {}
        self._cursor, self._cursor_at = self._frames_from(0), 0
        if (self._folder / LABELS).exists():
            for target, rows in read_boxes(self._folder / LABELS).items():
                keys = self._keys[target] = {}
                for row in rows:
                    if row.source == "filled" and keys:
                        keys[next(reversed(keys))].filled[row.t_us] = row.box
                    else:
                        keys[row.t_us] = Key(row.box)

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(device="cpu")

    def frame(self, index: int) -> EventFrame:
        if not 0 <= index < len(self._times):
            raise EvtrackdError(f"The recording has no frame {index}.")
        if not 0 <= index - self._cursor_at < 20:
            self._cursor, self._cursor_at = self._frames_from(index), index
        frame, self._cursor_at = next(itertools.islice(self._cursor, index - self._cursor_at, None)), index + 1
        return frame

    def boxes_at(self, index: int) -> list[dict[str, Any]]:
        t_us, shown = self._times[index], []
        for target, keys in self._keys.items():
            if (key_us := max((each for each in keys if each <= t_us), default=None)) is not None:
                key, is_key = keys[key_us], t_us - key_us < WINDOW_US
                if is_key or t_us in key.filled:
                    box = key.box if is_key else key.filled[t_us]
                    shown.append(
                        {
                            "target": target,
                            "box": box,
                            "state": "absent" if not box else "key" if is_key else "filled",
                            "is_key": is_key,
                        }
                    )
        return shown

    def overview(self) -> dict[str, Any]:
        def index(t_us: int) -> int:
            return bisect_left(self._times, t_us)

        targets = {
            target: [
                [index(t_us), index(max(key.filled, default=t_us)), bool(key.box)] for t_us, key in sorted(keys.items())
            ]
            for target, keys in self._keys.items()
        }
        return {"frames": len(self._times), "targets": targets, "filling": any(self._unfilled())}

    def set_key(self, target: str, index: int, box: list[float] | None) -> None:
        frame = self.frame(index)
        checked = self._tracker.fresh().start(target, box or (0, 0, 9, 9), frame).box
        keys = self._keys.setdefault(target, {})
        self._drop_keys(keys, frame.t_us)
        for key in keys.values():
            key.filled = {
                t_us: each
                for t_us, each in key.filled.items()
                if t_us < frame.t_us or t_us > self._next_key(keys, frame.t_us)
            }
        keys[frame.t_us] = Key(checked if box else None)
        self._refill(target, frame.t_us)

    def remove_key(self, target: str, index: int) -> None:
        keys, t_us = self._keys.get(target, {}), self._times[index]
        self._drop_keys(keys, t_us)
        if earlier := [each for each in keys if each < t_us]:
            self._refill(target, max(earlier))
        if not keys:
            self._keys.pop(target, None)

    def fill_some(self) -> None:
        for key in itertools.islice(self._unfilled(), 1):
            if len(list(itertools.islice(key.filling or (), FILL_WINDOWS))) < FILL_WINDOWS:
                key.filling = None

    def save(self) -> Path:
        """Earlier labels are kept beside the new ones."""
        if not self._keys:
            raise EvtrackdError("There is nothing to save; draw a box first.")
        while any(self._unfilled()):
            self.fill_some()
        rows = []
        for target, keys in self._keys.items():
            for key_us, key in sorted(keys.items()):
                rows += [
                    BoxRow(key_us, target, key.box, "key"),
                    *(BoxRow(t, target, box, "filled") for t, box in key.filled.items()),
                ]
        if not self._folder.exists():
            self._folder.mkdir()
            (self._folder / "events.aedat4").symlink_to(Path("..", self._path.name))
        path, partial = self._folder / LABELS, self._folder / f"{LABELS}.partial"
        with partial.open("w") as file:
            write_labels(file, rows)
        if path.exists():
            path.rename(
                next(old for n in itertools.count(1) if not (old := self._folder / f"labels.before-{n}.csv").exists())
            )
        return partial.replace(path)

    def _unfilled(self) -> Iterator[Key]:
        return (key for keys in self._keys.values() for key in keys.values() if key.filling)

    def _drop_keys(self, keys: dict[int, Key], t_us: int) -> None:
        for each in [each for each in keys if t_us - WINDOW_US < each <= t_us]:
            del keys[each]

    def _next_key(self, keys: dict[int, Key], t_us: int) -> int:
        return min((each for each in keys if each > t_us), default=self._times[-1] + 1)

    def _refill(self, target: str, key_us: int) -> None:
        keys = self._keys[target]
        keys[key_us].filled, keys[key_us].filling = {}, self._fill(target, keys, key_us)

    def _fill(self, target: str, keys: dict[int, Key], key_us: int) -> Iterator[None]:
        key, tracker = keys[key_us], self._tracker.fresh()
        if not key.box:
            key.filled = dict.fromkeys(
                self._times[bisect_right(self._times, key_us) : bisect_left(self._times, self._next_key(keys, key_us))]
            )
            return
        frames = self._frames_from(bisect_left(self._times, key_us))
        tracker.start(target, key.box, next(frames))
        for frame in frames:
            if frame.t_us >= self._next_key(keys, key_us):  # asked each time: a key may be set meanwhile
                return
            [update] = tracker.update(frame)
            if update.state != "lost":  # a lost target is not known to be absent, so it stays unlabelled
                key.filled[frame.t_us] = update.box
            yield

    def _frames_from(self, index: int) -> Iterator[EventFrame]:
        t_us = self._times[index]
        return itertools.dropwhile(
            lambda frame: frame.t_us < t_us, self._playback.frames(skip_to_us=t_us - 2 * WINDOW_US)
        )
