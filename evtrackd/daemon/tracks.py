"""The daemon's targets: starting, catching up, stepping and stopping them. Only the worker's thread comes here."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evtrackd.daemon.history import History
from evtrackd.daemon.settings import Settings
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EventFrame, round_up
from evtrackd.protocol import Started, StartRequest, TargetStatus
from evtrackd.tracking.target import Update
from evtrackd.tracking.tracker import Tracker

BUSY_SHARE = 0.8  # of each period; catching up needs what the live targets leave of it
LONGEST_RUSH_S = 0.025  # with no time to spare, a start that is only this much work behind is caught up at once


@dataclass
class Track:
    track_id: int
    latest: Update
    seq: int = -1  # of the last message
    behind: Tracker | None = None  # its own tracker, until it has caught up

    def next(self, update: Update) -> "Track":
        self.latest, self.seq = update, self.seq + 1
        return self

    def status(self) -> TargetStatus:
        name, _, box, confidence, state, *_ = self.latest
        return TargetStatus(
            target=name,
            track_id=self.track_id,
            state=state,
            box=box,
            confidence=confidence,
            catching_up=bool(self.behind),
        )


class Tracks:
    def __init__(self, settings: Settings, tracker: Tracker, history: History, journal: Callable[..., None]) -> None:
        self._settings, self.tracker, self._history, self._journal = settings, tracker, history, journal
        self._ids = itertools.count(1)
        self.live: dict[str, Track] = {}
        self.catching_up: dict[str, Track] = {}
        self._stopped: list[Track] = []
        self.step_s = 0.0  # CPU time for one target, a running mean; being held up says nothing of the work

    def statuses(self) -> list[TargetStatus]:
        return [track.status() for track in (self.catching_up | self.live).values()]

    def start(self, request: StartRequest) -> Started:
        frame = self._history.template_frame(request.t_us)
        names = self.live.keys() | self.catching_up.keys()
        name = request.target
        if name is None:
            name = next(free for number in itertools.count(1) if (free := f"target{number}") not in names)
        behind = self.tracker.fresh()
        update = behind.start(name, request.box, frame)
        if len(names | {name}) > self._settings.max_targets:
            raise EvtrackdError(f"There are already {len(names)} targets, which is the limit.", "too_many_targets")
        assert self._history.newest
        steps_behind = (self._history.newest.t_us - frame.t_us) / frame.binning.window_us
        overloaded = self._is_overloaded()
        if overloaded and steps_behind * self.step_s > LONGEST_RUSH_S:
            raise EvtrackdError("The tracker is too busy ever to catch up; start from now.", "too_slow")
        track = self.catching_up[name] = Track(next(self._ids), update, behind=behind)
        if frame is self._history.newest:
            self._take_up(name)
        while overloaded and name in self.catching_up:
            self.catch_up_one_step(name)
        return Started(target=name, track_id=track.track_id, t_us=frame.t_us)

    def _is_overloaded(self) -> bool:
        """Whether spare time is too short for one more target to gain on the present."""
        period_us = self._settings.period_us
        steps = self._rounds(len(self.live) + len(self.catching_up)) + 1.5 * period_us / self.tracker.binning.window_us
        return self.tracker.backend.device == "cpu" and steps * self.step_s > BUSY_SHARE * period_us / 1e6

    def _rounds(self, targets: int) -> int:
        return math.ceil(targets / self.tracker.backend.lanes)

    def stop(self, name: str) -> None:
        if self.catching_up.pop(name, None) and name not in self.live:
            return
        self.tracker.stop(name)
        self._stopped.append(self.live.pop(name))
        self._journal("stop", target=name)

    def catch_up_one_step(self, name: str) -> None:
        track = self.catching_up[name]
        assert track.behind and self._history.newest
        target = track.behind.targets[name]
        t_us = target.frame.t_us + round_up(self.tracker.binning.window_us, self._settings.period_us)
        if t_us <= self._history.newest.t_us:
            if frame := self._history.frame(t_us):
                [track.latest] = track.behind.update(frame)
                if t_us < self._history.newest.t_us:
                    return
            else:  # a gap in the history: the target has to be found again
                track.behind.interrupt(t_us)
        self._take_up(name)

    def _take_up(self, name: str) -> None:
        track = self.live[name] = self.catching_up.pop(name)
        assert track.behind
        self.tracker.targets[name], track.behind = track.behind.targets[name], None
        self._journal("start", target=name, track_id=track.track_id, state=self.tracker.targets[name])

    def step(self, frame: EventFrame) -> Iterator[Track]:
        yield from self.last_words(frame.t_us)
        self._journal(
            "window", t_us=frame.t_us, epoch=frame.epoch, **({"grey_us": frame.grey.t_us} if frame.grey else {})
        )
        began, searching = time.thread_time(), any(track.latest.state == "lost" for track in self.live.values())
        for update in self.tracker.updates(frame):
            yield self.live[update.target].next(update)
        if self.tracker.findings and not searching:
            took = (time.thread_time() - began) / self._rounds(len(self.tracker.findings))
            # One stall says little about the next step.
            self.step_s += 0.05 * (min(took, 3 * self.step_s) - self.step_s)

    def interrupt(self, t_us: int) -> Iterator[Track]:
        yield from self.last_words(t_us)
        self._journal("interrupted", t_us=t_us)
        for update in self.tracker.interrupt(t_us):
            yield self.live[update.target].next(update)

    def last_words(self, t_us: int) -> Iterator[Track]:
        while self._stopped:
            track = self._stopped.pop(0)
            self._journal("stopped", target=track.latest.target, t_us=t_us)
            yield track.next(track.latest.stopped(t_us))
