"""Counts what the daemon does and drops, and says so once a second and on every change."""

import time
from collections import deque

from evtrackd import protocol
from evtrackd.daemon.acquisition import Acquisition
from evtrackd.daemon.history import History
from evtrackd.daemon.publisher import Publisher
from evtrackd.daemon.recorder import Recorder
from evtrackd.daemon.scout import Scout
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.tracks import Tracks

SHORTEST_INTERVAL_S = 0.05  # a flickering state must not flood the stream


class Health:
    def __init__(
        self,
        settings: Settings,
        acquisition: Acquisition,
        history: History,
        tracks: Tracks,
        scout: Scout,
        recorder: Recorder,
        publisher: Publisher,
    ) -> None:
        self._settings, self._acquisition, self._history = settings, acquisition, history
        self._tracks, self._scout, self._recorder, self._publisher = tracks, scout, recorder, publisher
        self.windows = self.skipped_windows = self.overrun_windows = 0
        self.ages_us: deque[int] = deque(maxlen=1000)
        self._counts = deque([(time.monotonic(), 0, 0)], maxlen=3)  # time, windows and events, a second apart
        self._reported_at, self._reported_gist = 0.0, ()  # type: float, tuple[object, ...]
        self.latest = self.status()

    def report(self) -> None:
        now, acquisition = time.monotonic(), self._acquisition
        if now - self._counts[-1][0] >= 1:
            self._counts.append((now, self.windows, acquisition.ring.written))
        states = [(track.track_id, track.latest.state) for track in self._tracks.live.values()]
        epoch = self._history.newest and self._history.newest.epoch
        gist = (acquisition.state, acquisition.error, epoch, self._recorder.state, states, self._scout.is_automatic)
        if now - self._reported_at >= (1 if gist == self._reported_gist else SHORTEST_INTERVAL_S):
            self._reported_at, self._reported_gist, self.latest = now, gist, self.status()
            self._publisher.send(self.latest)

    def status(self) -> protocol.Status:
        acquisition, epoch, backend = self._acquisition, self._history.epoch, self._tracks.tracker.backend
        stretch, lens = acquisition.stretch, self._publisher.lens
        since, windows, events = self._counts[0]
        seconds = max(time.monotonic() - since, 1e-3)
        ages = sorted(self.ages_us)
        return protocol.Status(
            daemon_id=self._publisher.daemon_id,
            camera=acquisition.camera_name,
            stream=self._publisher.endpoint,
            epoch=epoch.number if epoch else 0,
            t_us=self._history.newest.t_us if self._history.newest else None,
            oldest_t_us=self._history.oldest_us(),
            epoch_t_us=epoch.first_us if epoch else None,
            source=protocol.SourceStatus(
                name=self._settings.source,
                state=acquisition.state,
                error=acquisition.error,
                width=epoch.camera.width if epoch else None,
                height=epoch.camera.height if epoch else None,
            ),
            model=protocol.ModelStatus(
                name=backend.weights.name,
                sha256=backend.weights.sha256,
                runtime=backend.name,
                device=backend.device,
                window_us=backend.weights.config.window_us,
                fusing=bool(self._history.newest and self._history.newest.grey),
            ),
            targets=self._tracks.statuses(),
            rates=protocol.Rates(
                wanted_hz=1e6 / self._settings.period_us,
                windows_hz=(self.windows - windows) / seconds,
                events_hz=(acquisition.ring.written - events) / seconds,
            ),
            latency=protocol.Latency(
                median_us=ages[len(ages) // 2] if ages else None,
                p99_us=ages[len(ages) * 99 // 100] if ages else None,
                step_us=round(self._tracks.step_s * 1e6),
            ),
            drops=protocol.Drops(
                skipped_windows=self.skipped_windows,
                late_events=acquisition.timeline.late_events,
                invalid_events=acquisition.timeline.invalid_events,
                overrun_windows=self.overrun_windows,
                lost_us=acquisition.lost_us,
                lost_packets=acquisition.lost_packets,
                catch_up_windows=self._tracks.left_out_windows,
            ),
            recording=self._recorder.status(),
            clock=stretch.clock.now() if stretch and not stretch.epoch.ended else None,
            calibration=protocol.Calibration(**lens.model_dump()) if lens else None,
            auto=self._scout.is_automatic,
            tuning=acquisition.tuning(),
        )
