"""The daemon's targets: starting, catching up, stepping and stopping them. Only the worker's thread comes here."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from evtrackd.daemon.history import History
from evtrackd.daemon.settings import Settings
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EventFrame, round_up
from evtrackd.protocol import Motion, Started, StartRequest, TargetStatus, check_name
from evtrackd.tracking.box import SAME_OBJECT_IOU, CentreBox, start_box
from evtrackd.tracking.motion import MotionFilter
from evtrackd.tracking.target import Target, Update
from evtrackd.tracking.tracker import Tracker

BUSY_SHARE = 0.8  # of each period; no extra work is begun in the rest
LONGEST_RUSH_S = 0.025  # with no time to spare, a start that is only this much work behind is caught up at once
LONGEST_CATCH_UP_S = 4.0  # or this share of the start's age, if that is more
CATCH_UP_SHARE = 0.25
PLANNED_SHARE = 0.6  # of that time; a start that falls behind this plan leaves windows out
SLACK_S = 0.5  # by which it may fall further behind at first, so that one stall costs no window
LONGEST_STRIDE_US = 100_000  # over which most targets can still be followed
STEP_MARGIN = 1.5  # for binning the past, and for windows that take more than one step
PATH_POINTS, PATH_STEP_US = 400, 20_000  # kept, to tell which target a late detection is of
LONGEST_GUESS_US = 500_000
LONGEST_PAUSE_S = 0.5  # without a window, after which no target is said to be tracking


@dataclass
class CatchUp:
    """A start in the past, until it has reached the present. Times in seconds are on the monotonic clock."""

    tracker: Tracker
    from_us: int
    age_s: float
    allowed_s: float
    began_s: float = field(default_factory=time.monotonic)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self.began_s >= self.allowed_s

    @property
    def planned_us(self) -> int:
        """How far it should have come by now."""
        speed = 1 + (self.age_s + SLACK_S) / (PLANNED_SHARE * self.allowed_s)
        return self.from_us + round((speed * (time.monotonic() - self.began_s) - SLACK_S) * 1e6)


@dataclass
class Track:
    track_id: int
    latest: Update
    motion_filter: MotionFilter
    first_id: int = 0  # of the first track under this name, before any correction
    seq: int = -1  # of the last message
    behind: CatchUp | None = None
    forget_after_s: float | None = None
    lost_since: float | None = None  # on the monotonic clock, since the camera's stands still while it is away
    motion: Motion | None = None
    path: deque[Update] = field(default_factory=lambda: deque(maxlen=PATH_POINTS))

    def passed(self, update: Update) -> None:
        self.latest, self.motion = update, self.motion_filter.next(update)
        if not self.path or update.t_us - self.path[-1].t_us >= PATH_STEP_US:
            self.path.append(update)

    def overlap(self, box: CentreBox, t_us: int) -> float:
        """With where it was at that time, as far as that is known."""
        then = min((*self.path, self.latest), key=lambda update: abs(update.t_us - t_us))
        if then.state == "lost" or abs(then.t_us - t_us) > LONGEST_GUESS_US:
            return 0.0
        dx, dy = (speed * (t_us - then.t_us) / 1e6 for speed in then.velocity or (0, 0))
        return CentreBox.from_xywh(*then.box).moved(dx, dy).iou(box)

    def next(self, update: Update) -> "Track":
        self.passed(update)
        self.seq += 1
        self.lost_since = (self.lost_since or time.monotonic()) if update.state == "lost" else None
        return self

    def status(self, windows_come: bool) -> TargetStatus:
        latest, is_published = self.latest, windows_come and not self.behind
        return TargetStatus(
            target=latest.target,
            track_id=self.track_id,
            state=latest.state if is_published or latest.state == "lost" else "waiting",
            box=latest.box,
            confidence=latest.confidence,
            catching_up=bool(self.behind),
            sigma=latest.sigma,
        )


class Tracks:
    def __init__(self, settings: Settings, tracker: Tracker, history: History, journal: Callable[..., None]) -> None:
        self._settings, self.tracker, self._history, self._journal = settings, tracker, history, journal
        self._stride_us = round_up(tracker.binning.window_us, settings.period_us)
        self._longest_stride_us = max(round_up(LONGEST_STRIDE_US, settings.period_us), self._stride_us)
        self._ids = itertools.count(1)
        # Never used twice: a robot that still listens to an old name must not get another object.
        self._generated_names = (f"target{number}" for number in itertools.count(1))
        self.live: dict[str, Track] = {}
        self.catching_up: dict[str, Track] = {}
        self.stopped: list[Track] = []  # whose last message is still to go out
        self.left_out_windows = 0
        self._stepped_at = -math.inf
        self.step_s = 0.0  # for one target, a running mean
        # On a CPU, being held up says nothing of the work. On a GPU, waiting is the work.
        self.work_clock = time.thread_time if tracker.backend.device == "cpu" else time.perf_counter

    def statuses(self) -> list[TargetStatus]:
        """In the order in which they were first started."""
        windows_come = time.monotonic() - self._stepped_at < LONGEST_PAUSE_S
        tracks = sorted((self.catching_up | self.live).values(), key=lambda track: track.first_id)
        return [track.status(windows_come) for track in tracks]

    def targets(self) -> dict[str, Target]:
        """With those that are catching up."""
        behind = {name: track.behind.tracker.targets[name] for name, track in self.catching_up.items() if track.behind}
        return self.tracker.targets | behind

    def has_room_for(self, name: str | None) -> bool:
        return len(self.live.keys() | self.catching_up.keys() | {name}) <= self._settings.max_targets

    def name_for(self, request: StartRequest) -> str:
        """Its own, that of the target that it corrects, or a new one. Raises what `start` would for its box or time."""
        frame, tracks = self._history.template_frame(request.t_us), self.live | self.catching_up
        box, name = start_box(request.box, frame), request.target
        if name is None and request.correct:
            overlaps = {name: track.overlap(box, frame.t_us) for name, track in tracks.items()}
            on_it = [name for name, overlap in overlaps.items() if overlap > SAME_OBJECT_IOU]
            name = max(on_it, key=overlaps.__getitem__, default=None)
        if name is None:
            name = next(free for free in self._generated_names if free not in tracks)
        return check_name(name, "target")

    def start(self, request: StartRequest) -> Started:
        frame = self._history.template_frame(request.t_us)
        name, own_tracker = self.name_for(request), self.tracker.fresh()
        update = own_tracker.start(name, request.box, frame)
        if not self.has_room_for(name):
            most = self._settings.max_targets
            raise EvtrackdError(f"There are already {most} targets, which is the limit.", "too_many_targets")
        age_s = self._age_s(frame.t_us)
        behind = CatchUp(own_tracker, frame.t_us, age_s, max(LONGEST_CATCH_UP_S, CATCH_UP_SHARE * age_s))
        rushed = self._catch_up_s(name, age_s) > behind.allowed_s
        if rushed and age_s * 1e6 / self._stride_us * self.step_s > LONGEST_RUSH_S:
            raise EvtrackdError("The tracker is too busy to catch up soon; start from now.", "too_slow")
        corrected, motion_filter = (self.live | self.catching_up).get(name), MotionFilter(frame.binning.window_us)
        track = Track(next(self._ids), update, motion_filter, behind=behind)
        track.first_id = corrected.first_id if corrected else track.track_id
        track.path.extend(each for each in (corrected.path if corrected else ()) if each.t_us < frame.t_us)
        track.passed(update)
        self.catching_up[name] = track
        track.forget_after_s = (
            self._settings.forget_after_s if request.forget_after_s is None else request.forget_after_s
        )
        if frame is self._history.newest:
            self._take_up(name)
        while rushed and name in self.catching_up:
            self._catch_up_one_step(name)
        return Started(target=name, track_id=track.track_id, t_us=frame.t_us)

    def _age_s(self, t_us: int) -> float:
        assert self._history.newest
        return (self._history.newest.t_us - t_us) / 1e6

    def _catch_up_s(self, name: str, age_s: float) -> float:
        """At the longest stride. Each target gets a step in turn, so catching up costs no more than being live will."""
        turn_s = STEP_MARGIN * self.step_s * (self._rounds(len(self.live)) + len(self.catching_up.keys() | {name}))
        gain_s = self._longest_stride_us / 1e6 - turn_s
        return age_s * turn_s / gain_s if gain_s > 0 else math.inf

    def _rounds(self, questions: int) -> int:
        return math.ceil(questions / self.tracker.backend.lanes)

    def stop(self, name: str) -> None:
        unfinished = self.catching_up.pop(name, None)
        if name in self.live or not unfinished:
            self.tracker.stop(name)
            self.stopped.append(self.live.pop(name))
            self._journal("stop", target=name)
        if unfinished:
            self.stopped.append(unfinished)

    def forget_the_long_lost(self) -> None:
        for name, track in list(self.live.items()):
            if track.lost_since is None or track.forget_after_s is None or name in self.catching_up:
                continue
            if time.monotonic() - track.lost_since >= track.forget_after_s:
                self.stop(name)

    def catch_up(self) -> None:
        """A step for each target that is behind, as a window is for each live one."""
        for name in list(self.catching_up):
            self._catch_up_one_step(name)

    def catch_up_briefly(self) -> None:
        """A step for the one that is furthest behind its plan."""
        leads = {
            name: each.latest.t_us - each.behind.planned_us for name, each in self.catching_up.items() if each.behind
        }
        self._catch_up_one_step(min(leads, key=leads.__getitem__))

    def _catch_up_one_step(self, name: str) -> None:
        track = self.catching_up[name]
        assert track.behind and self._history.newest
        behind, last_us, newest_us = track.behind, track.latest.t_us, self._history.newest.t_us
        if last_us + self._stride_us <= newest_us:
            due_us = round_up(behind.planned_us - last_us, self._settings.period_us)
            t_us = min(last_us + min(max(due_us, self._stride_us), self._longest_stride_us), newest_us)
            if not behind.is_overdue and (frame := self._history.frame(t_us)):
                self.left_out_windows += (t_us - last_us - 1) // self._stride_us
                track.passed(*behind.tracker.update(frame))
                if t_us < newest_us:
                    return
            else:  # there is a gap in the history, or the worker has become too busy: it has to be found again
                behind.tracker.interrupt(t_us)
        self._take_up(name)

    def _take_up(self, name: str) -> None:
        track = self.live[name] = self.catching_up.pop(name)
        assert track.behind
        self.tracker.adopt(track.behind.tracker.targets[name])
        track.behind = None
        self._journal("start", target=name, track_id=track.track_id, state=self.tracker.targets[name])

    def step(self, frame: EventFrame) -> Iterator[Track]:
        self._stepped_at = time.monotonic()
        yield from self.final_messages(frame.t_us)
        self._journal(
            "window", t_us=frame.t_us, epoch=frame.epoch, **({"grey_us": frame.grey.t_us} if frame.grey else {})
        )
        began = self.work_clock()
        for update in self.tracker.updates(frame):
            yield self.live[update.target].next(update)
        if self.tracker.measurements:
            took = (self.work_clock() - began) / self._rounds(len(self.tracker.measurements))
            # One stall says little about the next step.
            self.step_s += 0.05 * (min(took, 3 * self.step_s) - self.step_s)

    def interrupt(self, t_us: int) -> Iterator[Track]:
        self._stepped_at = -math.inf
        yield from self.final_messages(t_us)
        self._journal("interrupted", t_us=t_us)
        for update in self.tracker.interrupt(t_us):
            yield self.live[update.target].next(update)

    def final_messages(self, t_us: int) -> Iterator[Track]:
        while self.stopped:
            track = self.stopped.pop(0)
            update = track.latest.stopped(t_us)
            self._journal("stopped", target=update.target, t_us=t_us, update=update._asdict())
            yield track.next(update)
