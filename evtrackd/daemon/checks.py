"""What `evtrackd doctor` checks. Each check returns what it found, or raises with how to mend it."""

import contextlib
import os
import shutil
from collections.abc import Callable

from evtrackd.client.blocking import Client
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.sockets import Sockets
from evtrackd.daemon.warm_up import warm_up
from evtrackd.environment import variables
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import period_of
from evtrackd.geometry.calibrations import read_calibration
from evtrackd.inference.choice import NO_DRIVER, resolve_device, why_no_cuda
from evtrackd.protocol import Status
from evtrackd.sources.davis.source import DavisSource
from evtrackd.sources.davis.usb import why_not_open
from evtrackd.tracking.tracker import Tracker


def camera(settings: Settings) -> str:
    if running := _running_daemon(settings):  # it holds the camera, so ask it
        if running.source.error:
            raise EvtrackdError(running.source.error)
        return f"{running.camera} is {running.source.state}, in use by the running daemon"
    connection = settings.open_source().connect()
    next(connection.deliveries, None)
    connection.deliveries.close()
    if settings.calibration:
        read_calibration(settings.calibration, settings.calibration_camera).check_fits(connection.camera)
    return f"{connection.camera.name}, {connection.camera.width}x{connection.camera.height}"


def permissions(settings: Settings) -> str:
    if not isinstance(settings.open_source(), DavisSource):
        return "this source needs no USB access"
    if problem := why_not_open(settings.source.partition(":")[2]):
        raise EvtrackdError(problem)
    return "the USB device can be read and written"


def gpu(settings: Settings) -> str:
    if resolve_device(settings.device) == "cuda":
        import torch

        return torch.cuda.get_device_name()
    if settings.device == "auto" and why_no_cuda() != NO_DRIVER:
        return f"{why_no_cuda()}, so the CPU it is; for the GPU, install a build of torch that suits it"
    return "none in use; danet-s needs only one CPU core"


def model(settings: Settings) -> str:
    tracker = Tracker(settings.model, settings.device, settings.threads, settings.runtime)
    step_s, backend = warm_up(tracker), tracker.backend
    found = f"{backend.weights.name} on {backend.device} ({backend.name}) takes {step_s * 1e3:.1f} ms a step"
    rate = 1e6 / period_of(settings.rate, tracker.binning.window_us)
    if step_s > 1 / rate:
        raise EvtrackdError(f"{found}, too long for {rate:g} Hz; use danet-s, a lower rate or a GPU.")
    return found


def ports(settings: Settings) -> str:
    if running := _running_daemon(settings):
        return f"a daemon is running on {settings.control} and {running.stream}"
    with Sockets(settings.keys) as sockets:
        sockets.control(settings.control)
        sockets.stream(settings.stream)
    return f"{settings.control} and {settings.stream} are free"


def disk(settings: Settings) -> str:
    folder = settings.record_dir.absolute()
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise EvtrackdError(f"Cannot write in {existing}; choose another --record-dir or change its owner.")
    free_mb = shutil.disk_usage(existing).free / 1e6
    if free_mb < settings.min_free_mb:
        raise EvtrackdError(f"{existing} has only {free_mb:.0f} MB free; make room or choose another --record-dir.")
    return f"{free_mb / 1e3:.1f} GB free for {folder}"


def _running_daemon(settings: Settings) -> Status | None:
    with (
        contextlib.suppress(EvtrackdError),
        Client(settings.control.replace("0.0.0.0", "127.0.0.1"), 0.6, variables().get("key")) as daemon,
    ):
        return daemon.status()
    return None


CHECKS: list[Callable[[Settings], str]] = [camera, permissions, gpu, model, ports, disk]
