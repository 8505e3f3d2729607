"""Looks for movers in the worker's spare time: for `movers` requests, and to start targets with no operator."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from evtrackd.daemon.history import History
from evtrackd.daemon.retries import Reply
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.tracks import Tracks
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EventFrame, round_up
from evtrackd.protocol import Mover, Movers, StartRequest
from evtrackd.tracking.automatic import LOST_S, Automatic, taken_by
from evtrackd.tracking.box import CentreBox
from evtrackd.tracking.discovery import LONGEST_STRIDE

LOOK_BACK_WINDOWS = 10  # enough to confirm a slow mover
LINGER_S = 2.0  # it keeps looking for so long after a request, so that the next is answered at once
PATIENCE_S = 0.8
LEAST_PACE = 2.0  # of the camera's time over the clock's; a scout that is slower leaves windows out


class _Asked(NamedTuple):
    reply: Reply
    epoch: int
    t_us: int  # of the newest window at the time
    due: float


class Scout:
    def __init__(self, settings: Settings, tracks: Tracks, history: History) -> None:
        self._tracks, self._history = tracks, history
        self._automatic, self.is_automatic = Automatic(settings, settings.max_targets), settings.auto
        self._stride_us = round_up(tracks.tracker.binning.window_us, settings.period_us)
        self._window: Iterator[None] | None = None  # the rest of the work on one
        self._waiting: list[_Asked] = []
        self._wanted_until = 0.0
        self._window_s = 0.0  # that the work on one takes with all its pauses, a running mean

    def request(self, reply: Reply) -> None:
        newest = self._history.template_frame(None)
        self._waiting.append(_Asked(reply, newest.epoch, newest.t_us, time.monotonic() + PATIENCE_S))
        self._wanted_until = time.monotonic() + LINGER_S

    def give_way(self, name: str | None) -> None:
        """Before a start that somebody asked for. It takes over the target of its name, or else gets room."""
        self._automatic.started.pop(name or "", None)
        own = [self._tracks.live[each].latest for each in self._automatic.started if each in self._tracks.live]
        if own and not self._tracks.has_room_for(name):
            self._tracks.stop(min(own, key=lambda update: (update.last_seen_us, update.confidence)).target)

    def take_turn(self) -> None:
        """After a window. While a request waits, the scout gets as much time as a target, spare or not."""
        until = self._tracks.work_clock() + self._tracks.step_s
        while self._waiting and self._tracks.work_clock() < until and self.work_briefly():
            self.serve()

    def work_briefly(self) -> bool:
        """Whether there was anything to do."""
        if not self._window and (self.is_automatic or time.monotonic() < self._wanted_until):
            frame = self._next_frame()
            self._window = self._work_on(frame) if frame else None
        if not self._window:
            return False
        if next(self._window, True):
            self._window = None
        return True

    def serve(self) -> None:
        while self._waiting and self._has_looked_at(self._waiting[0]):
            self._waiting.pop(0).reply.set_result(self._movers())
        while self._waiting and time.monotonic() > self._waiting[0].due:
            error = EvtrackdError("The daemon has had too little time to look for movers; try again.", "too_slow")
            self._waiting.pop(0).reply.set_exception(error)

    def _has_looked_at(self, asked: _Asked) -> bool:
        """A busy scout may never be level with the camera, so the time of the request is enough."""
        discovery = self._automatic.discovery
        if not discovery.frame or not discovery.can_tell:
            return False
        return (discovery.frame.epoch, discovery.frame.t_us + self._stride_us) > (asked.epoch, asked.t_us)

    def _is_up_to_date(self) -> bool:
        last, newest = self._automatic.discovery.frame, self._history.newest
        return bool(last and newest and last.epoch == newest.epoch and newest.t_us - last.t_us < self._stride_us)

    def _next_frame(self) -> EventFrame | None:
        last, newest = self._automatic.discovery.frame, self._history.newest
        if not newest or self._is_up_to_date():
            return None
        known = min(LOOK_BACK_WINDOWS, (newest.t_us - (self._history.oldest_us() or 0)) // self._stride_us)
        earliest_us = newest.t_us - max(known, 0) * self._stride_us
        needed = round(LEAST_PACE * self._window_s * 1e6 / self._stride_us)
        strides = max(min(needed, LONGEST_STRIDE * newest.binning.window_us // self._stride_us), 1)
        t_us = max(last.t_us + strides * self._stride_us, earliest_us) if last else earliest_us
        return self._history.frame(min(t_us, newest.t_us)) or newest

    def _work_on(self, frame: EventFrame) -> Iterator[None]:
        began = time.monotonic()
        yield from self._automatic.discovery.steps(frame, self._taken())
        self._window_s += 0.3 * (time.monotonic() - began - self._window_s)
        if not self.is_automatic:
            return
        for name, box in self._automatic.orders(self._tracks.targets()) if self._is_up_to_date() else ():
            # A start that is refused, for lack of time or of its frame, is ordered again after the next window.
            with contextlib.suppress(EvtrackdError):
                if box:
                    start = StartRequest(box=list(box.xywh()), target=name, t_us=frame.t_us, forget_after_s=LOST_S)
                    self._tracks.start(start)
                else:
                    self._tracks.stop(name)

    def _taken(self) -> list[CentreBox]:
        return taken_by(self._tracks.targets().values())

    def _movers(self) -> Movers:
        discovery = self._automatic.discovery
        assert discovery.frame
        window_us = discovery.frame.binning.window_us
        movers = [
            Mover(box=mover.box.xywh(), velocity=tuple(step * 1e6 / window_us for step in mover.step))
            for mover in discovery.movers(self._taken())
        ]
        return Movers(t_us=discovery.frame.t_us, movers=movers)
