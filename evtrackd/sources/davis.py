"""A DAVIS on USB, through dv-processing. No physical camera has been tried with this code."""

import os
import time
from collections.abc import Generator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import EVENT, Camera
from evtrackd.recording.packets import EVENTS, FRAMES, IMU, IMU_FIELDS, TRIGGERS, pack_frame, pack_samples
from evtrackd.sources.source import Connection, Delivery

GRACE_US = 10_000
HUNG_AFTER_S = 5.0  # a working DAVIS sends IMU samples even in the dark
FILTER_UNIT_MS = 0.25
USB_IDS = {("152a", "841a"), ("152a", "841b")}

Bias = Literal["On", "Off", "Diff", "Refractory", "Photoreceptor", "PhotoreceptorSourceFollower"]
CoarseFine = tuple[Annotated[int, Field(ge=0, le=7)], Annotated[int, Field(ge=0, le=255)]]


class DavisSettings(BaseModel):
    """What is left unset keeps the driver's default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    packet_interval_ms: float = Field(1.0, ge=0.125, le=10)
    frames: bool = True
    background_filter_ms: float | None = Field(None, ge=0, le=1000)
    refractory_filter_ms: float | None = Field(None, ge=0, le=1000)
    biases: dict[Bias, CoarseFine] = {}


class DavisSource:
    live = True

    def __init__(self, serial: str, settings: DavisSettings) -> None:
        try:
            import dv_processing
        except ImportError as error:
            raise EvtrackdError(f"A DAVIS needs dv-processing, which does not load: {error}.") from None
        self._davis, self._serial, self._settings = dv_processing.io.camera.DAVIS, serial, settings

    def connect(self) -> Connection:
        try:
            device = self._davis(self._serial) if self._serial else self._davis()
        except (IndexError, RuntimeError, ValueError) as error:
            raise EvtrackdError(
                why_not_open(self._serial) or f"The DAVIS would not open: {_first_line(error)}."
            ) from None
        try:
            configure(device, self._settings)
            camera = Camera(device.getCameraName(), *device.getEventResolution())
        except (IndexError, RuntimeError, ValueError) as error:
            raise EvtrackdError(f"The DAVIS refused its settings: {_first_line(error)}.") from None
        return Connection(camera, (EVENTS, FRAMES, IMU, TRIGGERS), read_device(device), GRACE_US)


def configure(device: Any, settings: DavisSettings) -> None:
    interval = timedelta(milliseconds=settings.packet_interval_ms)
    device.setTimeInterval(interval)
    device.setUSBEarlyPacketDelay(min(interval, timedelta(milliseconds=1)))
    device.setFramesRunning(settings.frames)
    if settings.background_filter_ms is not None:
        device.setBackgroundActivityFilter(round(settings.background_filter_ms / FILTER_UNIT_MS))
    if settings.refractory_filter_ms is not None:
        device.setRefractoryPeriodFilter(round(settings.refractory_filter_ms / FILTER_UNIT_MS))
    for bias, (coarse, fine) in settings.biases.items():
        device.setDavis346BiasCoarseFine(getattr(device.Davis346BiasCF, bias), coarse, fine)


def read_device(device: Any) -> Generator[Delivery, None, None]:
    """Polls any dv-processing input. Its reads never block, but they hold the GIL, so idle time is slept."""
    streams = [
        (device.isEventStreamAvailable(), device.getNextEventBatch, lambda store: _as_events(store.numpy())),
        (device.isFrameStreamAvailable(), device.getNextFrame, _frame),
        (device.isImuStreamAvailable(), device.getNextImuBatch, _imu),
        (device.isTriggerStreamAvailable(), device.getNextTriggerBatch, _triggers),
    ]
    heard = time.monotonic()
    try:
        while device.isRunning():
            idle = True
            for available, read, convert in streams:
                # Events come first, and are drained: a window must not close while its events wait in the driver.
                while available and (batch := read()) is not None:
                    idle, heard = False, time.monotonic()
                    yield convert(batch)
            if idle:
                if time.monotonic() - heard > HUNG_AFTER_S:
                    raise EvtrackdError(f"The camera has sent nothing for {HUNG_AFTER_S:g} s.")
                yield None
                time.sleep(0.0005)
    except (IndexError, RuntimeError, ValueError) as error:
        raise EvtrackdError(f"The camera failed: {_first_line(error)}.") from None
    raise EvtrackdError("The camera was disconnected.")


def _as_events(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8).view(EVENT)


def _frame(frame: Any) -> Delivery:
    exposure_us = frame.exposure // timedelta(microseconds=1)
    return pack_frame(frame.timestamp, frame.image, exposure_us, (frame.positionX, frame.positionY))


def _imu(samples: Any) -> Delivery:
    return pack_samples(IMU, [(each.timestamp, *(getattr(each, name) for name in IMU_FIELDS)) for each in samples])


def _triggers(triggers: Any) -> Delivery:
    return pack_samples(TRIGGERS, [(each.timestamp, each.type.value) for each in triggers])


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")  # the rest is a C++ stack trace


def why_not_open(serial: str = "", root: Path = Path("/")) -> str | None:
    """What the system's USB listing says is wrong, or None if a camera is there and ours to use."""
    nodes = {}
    for device in root.glob("sys/bus/usb/devices/*"):
        facts = {}
        for name in ("idVendor", "idProduct", "busnum", "devnum", "serial"):
            try:
                facts[name] = (device / name).read_text().strip()
            except OSError:  # hubs and interfaces lack some of these, and a device may be going away
                facts[name] = ""
        if (facts["idVendor"], facts["idProduct"]) in USB_IDS:
            nodes[facts["serial"]] = root / "dev/bus/usb" / facts["busnum"].zfill(3) / facts["devnum"].zfill(3)
    if not nodes:
        return "No DAVIS camera is plugged in; check its USB cable, or try --source sim."
    if serial and serial not in nodes:
        return f"No DAVIS has the serial number {serial}; plugged in: {', '.join(nodes)}."
    node = nodes[serial] if serial else next(iter(nodes.values()))
    if not os.access(node, os.R_OK | os.W_OK):
        return f"No permission to use the DAVIS at {node}; install the udev rule from systemd/ and plug it in again."
    return None
