"""The worker thread: bins each closed window, steps the targets, publishes, and obeys commands in between."""

import logging
import queue
import threading
import time
from collections.abc import Iterable

from evtrackd import protocol
from evtrackd.daemon.acquisition import Acquisition, Stretch
from evtrackd.daemon.health import Health
from evtrackd.daemon.history import History
from evtrackd.daemon.previews import Previews
from evtrackd.daemon.publisher import Publisher
from evtrackd.daemon.recorder import Recorder
from evtrackd.daemon.retries import Reply
from evtrackd.daemon.scout import Scout
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.tracks import BUSY_SHARE, Track, Tracks
from evtrackd.errors import EvtrackdError
from evtrackd.events.binning import Binner
from evtrackd.tracking.tracker import Tracker

log = logging.getLogger(__name__)

LONGEST_BACKLOG_US = 2_000_000
LONGEST_RECOVERY_S = 0.15
FIRST_WINDOW_S = 0.08  # for which a start waits for a new epoch's first window


class Worker:
    def __init__(
        self,
        settings: Settings,
        tracker: Tracker,
        acquisition: Acquisition,
        publisher: Publisher,
        wake: threading.Event,
    ) -> None:
        self._settings, self._acquisition, self._publisher, self._wake = settings, acquisition, publisher, wake
        self._period_us = settings.period_us
        self._commands: queue.Queue[tuple[protocol.Request, Reply]] = queue.Queue(256)
        self._history = History(acquisition, tracker.config, self._period_us)
        self.recorder = Recorder(settings, acquisition, tracker.backend, publisher.lens)
        self.tracks = Tracks(settings, tracker, self._history, self.recorder.note)
        self._previews = Previews(self._history, self.tracks, acquisition)
        self._scout = Scout(settings, self.tracks, self._history)
        self.health = Health(settings, acquisition, self._history, self.tracks, self._scout, self.recorder, publisher)
        self._stretch: Stretch | None = None
        self._binner: Binner | None = None  # None while no epoch is running
        self._next_us = 0
        self._window_s = self._first_window_due = self._window_began = 0.0
        self.beats = 0

    def submit(self, request: protocol.Request) -> Reply:
        reply = Reply()
        try:
            self._commands.put_nowait((request, reply))
        except queue.Full:
            raise EvtrackdError("Too many requests are waiting; try again.", "busy") from None
        self._wake.set()
        return reply

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._wake.clear()
            self.beats += 1
            began = time.monotonic()
            busy = self._advance()
            if busy:
                self._window_began = began
                self.tracks.catch_up()
                self._scout.take_turn()
            spare_until = self._window_began + BUSY_SHARE * self._period_us / 1e6
            busy |= self._obey_one()
            # Catching up begins no step just before the next window; with no camera there is none to wait for.
            if self.tracks.catching_up and (not self._binner or time.monotonic() < spare_until or self._is_idle()):
                self.tracks.catch_up_briefly()
                busy = True
            if time.monotonic() < spare_until or self._is_idle():
                busy |= self._scout.work_briefly()
            self._scout.serve()
            self.tracks.forget_the_long_lost()
            self._previews.serve()
            self.recorder.supervise()
            self.health.report()
            if not busy:
                self._wake.wait(0.05)
        for name in self.tracks.live | self.tracks.catching_up:
            self.tracks.stop(name)
        self._publish(self.tracks.final_messages(self._next_us), 0)

    def _is_idle(self) -> bool:
        """Whether no window has come for a while, so that there is none to keep clear of."""
        return time.monotonic() - self._window_began > 2 * self._period_us / 1e6

    def _advance(self) -> bool:
        """Process one window or one change of epoch, if there is one."""
        if not self._binner or not self._stretch:
            self._publish(self.tracks.final_messages(self._next_us), 0)
            return self._join_epoch()
        epoch = self._stretch.epoch
        ended, closed_us = epoch.ended, epoch.closed_us  # in this order: an epoch's last window closes before it ends
        if closed_us >= self._next_us:
            self._skip_backlog(closed_us)
            self._process(self._binner, self._stretch)
            return True
        if ended:
            self._binner, self._next_us = None, closed_us + self._period_us
            self._publish(self.tracks.interrupt(self._next_us), len(self.tracks.live))
        return ended

    def _join_epoch(self) -> bool:
        stretch = self._acquisition.stretch
        if not stretch or (self._stretch and stretch.epoch is self._stretch.epoch):
            return False
        camera = stretch.epoch.camera
        if self._publisher.lens:
            self._publisher.lens.check_fits(camera)
        self._stretch, self._binner = stretch, self._history.binner(stretch.epoch)
        self._next_us, self._first_window_due = stretch.epoch.first_us, time.monotonic() + FIRST_WINDOW_S
        return True

    def _skip_backlog(self, closed_us: int) -> None:
        """A stall is worked off if that is quick; a worker that is too slow as it is takes only the newest window."""
        backlog_us = closed_us - self._next_us
        windows = backlog_us // self._period_us
        period_s = self._period_us / 1e6
        allowed_s = LONGEST_RECOVERY_S if self._window_s < period_s / 2 else period_s
        if backlog_us > LONGEST_BACKLOG_US or windows * self._window_s > allowed_s:
            self.health.skipped_windows += windows
            self.recorder.note("skipped", t_us=self._next_us, windows=windows)
            self._next_us = closed_us

    def _process(self, binner: Binner, stretch: Stretch) -> None:
        began, t_us = self.tracks.work_clock(), self._next_us
        self._next_us += self._period_us
        frame = binner.frame(t_us, stretch.epoch.number)
        if frame is None:
            self.health.overrun_windows += 1
            self.recorder.note("skipped", t_us=t_us, windows=1)
            return
        frame = self._history.with_grey(frame, stretch.epoch)
        self._publish(self.tracks.step(frame), len(self.tracks.live))
        self._history.add(frame, stretch.epoch)
        self.health.windows += 1
        self._window_s += 0.25 * (self.tracks.work_clock() - began - self._window_s)
        self.recorder.keep_recording(self._history, self.tracks)

    def _publish(self, tracks: Iterable[Track], live_count: int) -> None:
        """`tracks` gives the stopped ones, and then so many live ones."""
        remaining = len(self.tracks.stopped) + live_count
        for track in tracks:
            assert self._stretch
            remaining -= 1
            message = self._publisher.send_box(track, self._stretch, self._acquisition.camera_name, remaining)
            self.recorder.note_box(message)
            if self._binner and message.state != "stopped":
                self.health.ages_us.append(message.age_us)

    def _in_camera_time(self, request: protocol.StartRequest) -> protocol.StartRequest:
        if request.host_time_us is None:
            return request
        assert self._stretch and self._history.newest
        now = self._stretch.clock.now()
        t_us = now.t_us + request.host_time_us - now.host_time_us
        if self._history.newest.t_us < t_us <= now.t_us + self._period_us:  # its window has not closed yet
            t_us = self._history.newest.t_us
        return request.model_copy(update={"t_us": t_us, "host_time_us": None})

    def _is_current(self) -> bool:
        """Whether the newest window is of the epoch that the camera is in."""
        stretch = self._acquisition.stretch
        return bool(self._binner and stretch and stretch.epoch is self._history.epoch)

    def _obey_one(self) -> bool:
        if self._commands.empty():
            return False
        request, reply = self._commands.queue[0]
        starts_now = isinstance(request, protocol.StartRequest) and request.t_us is None
        needs_window = starts_now or isinstance(request, protocol.MoversRequest)
        if needs_window and not self._is_current() and time.monotonic() < self._first_window_due:
            return False
        self._commands.get()
        try:
            if needs_window and not self._is_current():
                raise EvtrackdError("The camera is delivering no windows; see 'status'.", "no_frames")
            match request:
                case protocol.StartRequest():
                    request = self._in_camera_time(request)
                    self._scout.give_way(name := self.tracks.name_for(request))
                    reply.set_result(self.tracks.start(request.model_copy(update={"target": name})))
                case protocol.MoversRequest():
                    self._scout.request(reply)
                case protocol.AutoRequest():
                    self._scout.is_automatic = request.enabled
                    reply.set_result(None)
                case protocol.StopRequest():
                    self.tracks.stop(request.target)
                    reply.set_result(None)
                case protocol.HoldRequest():
                    self._history.hold(request.t_us, request.holder)
                    reply.set_result(None)
                case protocol.TuneRequest():
                    self._acquisition.tune(request, reply)
                case protocol.StatusRequest():
                    reply.set_result(self.health.status())
                case protocol.SnapshotRequest():
                    self._previews.request(request, reply)
                case protocol.RecordStartRequest():
                    self.recorder.start(request, self._history, self.tracks, reply)
                case protocol.RecordStopRequest():
                    self.recorder.stop(reply)
        except EvtrackdError as error:
            reply.set_exception(error)
        return True
