"""The thread that writes one session. It trails the ring by itself, so a slow disk holds nobody else up."""

import contextlib
import itertools
import json
import os
import shutil
import threading
import time
from collections import deque
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EVENT, RAW_EVENT
from evtrackd.events.grey import STALE_US
from evtrackd.events.ring import Ring
from evtrackd.events.timeline import Epoch, Timeline
from evtrackd.formats.aedat4.container import Writer
from evtrackd.formats.reader import MALFORMED
from evtrackd.formats.segments import segment_path
from evtrackd.labels.boxes import ResultWriter
from evtrackd.protocol import BoxMessage
from evtrackd.sessions import folder as session
from evtrackd.sessions.saved_state import dump_target
from evtrackd.sources.source import SideEntry

ROUND_S = 0.1  # what a kill -9 can cost
PACKET_EVENTS = 1 << 15
MOST_ENTRIES = 50_000


class Feed(Protocol):
    """What acquisition has delivered."""

    ring: Ring
    timeline: Timeline
    side: deque[SideEntry]
    kinds: tuple[str, ...]


class Limits(Protocol):
    @property
    def record_dir(self) -> Path: ...
    @property
    def segment_mb(self) -> float: ...
    @property
    def segment_s(self) -> float: ...
    @property
    def min_free_mb(self) -> float: ...


class _Log:
    """A text file that goes on in a new one when it is asked to."""

    def __init__(self, folder: Path, name: str) -> None:
        self._paths = (session.part_path(folder, name, number) for number in itertools.count())
        self.file = next(self._paths).open("x")

    def begin_next(self, last_line: str = "") -> None:
        with self.file as full:
            self.file = next(self._paths).open("x")
            full.write(last_line)

    def close(self) -> None:
        self.file.close()


class SessionWriter(threading.Thread):
    def __init__(
        self,
        settings: Limits,
        acquisition: Feed,
        epoch: Epoch,
        manifest: dict[str, Any],
        name: str | None,
        from_us: int,
    ) -> None:
        super().__init__(name="recorder", daemon=True)  # a write that never returns must not keep the process alive
        self._settings, self._acquisition, self._camera, self._name = settings, acquisition, epoch.camera, name
        self._kinds, now = acquisition.kinds, datetime.now(UTC)
        self._manifest = manifest | {"camera": epoch.camera._asdict(), "created": now.isoformat(timespec="seconds")}
        self.folder = settings.record_dir.absolute() / (name or now.strftime("%Y%m%dT%H%M%SZ"))
        ring, from_us = acquisition.ring, max(from_us, epoch.began_us)
        # A pre-roll keeps clear of the ring's oldest quarter, which may be overwritten before it is saved.
        self._first = self._cursor = max(ring.index_at(from_us), ring.written - ring.capacity * 3 // 4)
        first_us = (
            int(ring.views(self._first, self._first + 1)[0]["timestamp"][0]) if self._first < ring.written else from_us
        )
        self._side_from_us = max(first_us - STALE_US, epoch.began_us)  # the first window may use an older frame
        self._side_cursor: int | None = None
        self._entries: deque[dict[str, Any] | BoxMessage] = deque()
        self._finishing = threading.Event()
        self._segments, self._states = itertools.count(), itertools.count()
        self._closed_bytes, self._made_folder = 0, False
        self.began_at = self.progressed_at = time.monotonic()
        self.opened = self.closing = self.complete = False
        self.error: str | None = None
        self.size = 0

    def put(self, entry: dict[str, Any] | BoxMessage) -> None:
        if len(self._entries) >= MOST_ENTRIES:
            self.fail("the disk cannot keep up")
        elif not self._finishing.is_set():
            self._entries.append(entry)

    def finish(self) -> None:
        self._finishing.set()

    def fail(self, reason: str) -> None:
        self.error = self.error or f"Recording into {self.folder} failed: {reason}."
        self._finishing.set()

    def run(self) -> None:
        try:
            self._make_folder()
            with contextlib.ExitStack() as files:
                self._journal, self._boxes = (
                    files.enter_context(contextlib.closing(_Log(self.folder, name)))
                    for name in (session.JOURNAL, session.BOXES)
                )
                self._begin_results()
                self._open_segment()
                self.opened = not self.error  # the start may have been given up for stalling
                try:
                    last_round = False
                    while not last_round and not self.error:
                        last_round = self._finishing.wait(ROUND_S)
                        self._round()
                except EvtrackdError as error:  # the disk still works, so what was written can be closed properly
                    self.fail(str(error))
                self._close_segment()
            self.complete = True
        except (OSError, EvtrackdError) as error:
            self.fail(getattr(error, "strerror", None) or str(error))
        if self._made_folder and not self.opened:  # it holds nothing, and would keep its name from a second try
            shutil.rmtree(self.folder, ignore_errors=True)

    def _make_folder(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self._check_space()
        stem = self.folder.name
        for attempt in itertools.count(2):
            with contextlib.suppress(FileExistsError):
                self.folder.mkdir()
                self._made_folder = True
                break
            if self._name:
                raise EvtrackdError("it exists already, and nothing is ever overwritten")
            self.folder = self.folder.with_name(f"{stem}-{attempt}")
        (self.folder / session.MANIFEST).write_text(json.dumps(self._manifest, indent=2) + "\n")

    def _round(self) -> None:
        # Events go first, so that a journal cut off by a crash never names a window whose events are missing.
        entries = [self._entries.popleft() for _ in range(len(self._entries))]
        end, epoch = self._acquisition.ring.written, self._acquisition.timeline.epoch
        if epoch and epoch.camera[1:] != self._camera[1:]:
            raise EvtrackdError("the camera's resolution changed")
        while self._cursor < end and not self.error:
            self._write_events(min(end, self._cursor + PACKET_EVENTS))
        self._write_side_packets()
        for entry in entries:
            if isinstance(entry, BoxMessage):
                self._results.write(entry, entry.bearing)
                continue
            if entry["kind"] == "start":
                state = f"target-{next(self._states):06}.safetensors"
                (self.folder / state).write_bytes(dump_target(entry["state"]))
                entry = entry | {"t_us": entry["state"].frame.t_us, "box": entry["state"].update().box, "state": state}
            self._note(entry)
        self._flush_logs()
        self._segment.start_writeback()
        self._check_space()
        self.size, self.progressed_at = self._closed_bytes + self._segment.size, time.monotonic()

    def _note(self, entry: dict[str, Any]) -> None:
        self._journal.file.write(json.dumps(entry) + "\n")

    def _flush_logs(self) -> None:
        for log in (self._journal, self._boxes):
            log.file.flush()
        # Writing to a deleted file succeeds, and keeps nothing.
        if not all(
            os.path.exists(path) for path in (self._journal.file.name, self._boxes.file.name, self._segment.path)
        ):
            raise EvtrackdError("its files were deleted or moved")
        if self._journal.file.tell() >= self._settings.segment_mb * 1e6:
            self._journal.begin_next('{"kind": "continued"}\n')
        if self._boxes.file.tell() >= self._settings.segment_mb * 1e6:
            self._boxes.begin_next()
            self._begin_results()

    def _begin_results(self) -> None:
        self._results = ResultWriter(self._boxes.file, with_bearing=bool(self._manifest["calibration"]))

    def _write_events(self, end: int) -> None:
        ring = self._acquisition.ring
        events = ring.views(self._cursor, end)[0].view(RAW_EVENT).copy().view(EVENT)
        if self._cursor < ring.oldest:
            raise EvtrackdError("the disk or the CPU cannot keep up with the events")
        if events["late"].any():
            edges = np.flatnonzero(np.diff(events["late"], prepend=0, append=0)) + self._cursor - self._first
            self._note({"kind": "late", "runs": edges.reshape(-1, 2).tolist()})
            events["late"] = 0
        if (
            self._segment.size >= self._settings.segment_mb * 1e6
            or time.monotonic() - self._segment_began >= self._settings.segment_s
        ):
            self._close_segment()
            self._open_segment()
        self._segment.write(events, hurry=ring.written - self._cursor > ring.capacity // 8)
        self._cursor += len(events)
        self.progressed_at = time.monotonic()

    def _write_side_packets(self) -> None:
        side = self._acquisition.side.copy()
        if not side:
            return
        if self._side_cursor is None:
            self._side_cursor = next(
                (each.number for each in side if each.arrived_us >= self._side_from_us), side[-1].number + 1
            )
        if self._side_cursor < side[0].number:
            raise EvtrackdError("the disk cannot keep up with the frames")
        for entry in itertools.islice(side, self._side_cursor - side[0].number, None):
            try:
                self._segment.write(entry.packet.shifted(entry.shift_us))
            except MALFORMED:
                self.put({"kind": "bad_packet", "t_us": entry.arrived_us, "stream": entry.packet.kind})
        self._side_cursor = side[-1].number + 1

    def _open_segment(self) -> None:
        number = next(self._segments)
        self._segment = Writer(segment_path(self.folder, number), self._camera, self._kinds)
        self._note({"kind": "segment", "number": number})
        self._segment_began = time.monotonic()

    def _close_segment(self) -> None:
        self.closing = True
        self._segment.close()
        self.size = self._closed_bytes = self._closed_bytes + self._segment.size
        self.progressed_at, self.closing = time.monotonic(), False

    def _check_space(self) -> None:
        if shutil.disk_usage(self.folder.parent).free < self._settings.min_free_mb * 1e6:
            raise EvtrackdError(
                f"the disk is too full, with less than {self._settings.min_free_mb:g} MB (min_free_mb) free"
            )
