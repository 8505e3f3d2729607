"""The status as Prometheus metrics."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from evtrackd.errors import EvtrackdError
from evtrackd.protocol import Status


class _StatusCollector:
    def __init__(self, latest: Callable[[], Status]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        status = self._latest()
        gauges = {
            "source_up": ("1 while the source is connected", status.source.state in ("connected", "silent")),
            "windows_per_second": ("Windows processed", status.rates.windows_hz),
            "events_per_second": ("Events received", status.rates.events_hz),
            "latency_median_seconds": ("From a window's end to its box", (status.latency.median_us or 0) / 1e6),
            "latency_p99_seconds": ("From a window's end to its box", (status.latency.p99_us or 0) / 1e6),
            "recording": ("1 while recording", status.recording.state == "recording"),
            "recording_failed": ("1 if the last recording failed", status.recording.state == "failed"),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"evtrackd_{name}", meaning, value)
        for name, count in status.drops:
            yield CounterMetricFamily(
                f"evtrackd_{name}", f"{name.replace('_', ' ').capitalize()} since the start", count
            )
        targets = GaugeMetricFamily("evtrackd_targets", "Targets by state", labels=["state"])
        for state in ("tracking", "coasting", "lost"):
            targets.add_metric([state], sum(target.state == state for target in status.targets))
        yield targets


def serve_metrics(port: int, latest: Callable[[], Status]) -> None:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(latest))  # type: ignore[arg-type]
    ProcessCollector(registry=registry)
    try:
        start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise EvtrackdError(f"Cannot serve metrics on port {port}: {error.strerror}.") from None
