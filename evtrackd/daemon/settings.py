"""The daemon's settings: from flags, then EVTRACKD_* variables, then a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from evtrackd.environment import PREFIX, variables
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import WINDOW_US, period_of
from evtrackd.geometry.calibrations import camera_to_read
from evtrackd.protocol import DEFAULT_CONTROL, DEFAULT_STREAM, NAME, explain
from evtrackd.sources.choice import open_source
from evtrackd.sources.davis.settings import DavisSettings
from evtrackd.sources.ros.source import RosSettings
from evtrackd.sources.source import Source
from evtrackd.text import read_text
from evtrackd.tracking.limits import MAX_TARGETS, AutoLimits

NOT_SETTINGS = {"config", "key", "timeout", "test_data"}  # variables that other commands and the tests read


class Settings(RosSettings, AutoLimits):
    source: str = Field("davis", description="davis, davis:SERIAL, tcp://HOST:PORT, ros:TOPIC, a recording, or sim")
    source_camera: str | None = Field(None, description="which camera of a file or stream that has several")
    loop: bool = Field(False, description="play a file again and again")
    camera: str | None = Field(None, pattern=f"^{NAME}$", description="the name in topics; by default the source's")
    control: str = Field(DEFAULT_CONTROL, description="where to take requests")
    stream: str = Field(DEFAULT_STREAM, description="where to publish boxes")
    model: str = Field("auto", description="auto, danet-s, danet or a weights file")
    device: Literal["auto", "cuda", "cpu"] = Field("auto", description="auto, cuda or cpu")
    runtime: Literal["auto", "onnx", "torch", "torchscript"] = Field("auto", description="auto, onnx or torch")
    threads: int | None = Field(None, ge=1, le=256, description="CPU threads for the network")
    rate: float | None = Field(None, description="boxes a second, up to 500; by default one a window, which is 40")
    max_targets: int = Field(MAX_TARGETS, ge=1, le=256, description="more are refused")
    forget_after_s: float | None = Field(None, ge=0, description="stop a target that has been lost for this long")
    auto: bool = Field(False, description="start a target on each thing that moves by itself")
    history_mb: int = Field(192, ge=1, le=65536, description="the ring's size; a million events take 16 MB")
    calibration: Path | None = Field(None, description="a DV, Kalibr or ROS calibration; adds bearings")
    calibration_camera: str | None = Field(None, description="which camera of a calibration that has several")
    record: bool = Field(False, description="record from the start")
    record_dir: Path = Field(Path("recordings"), description="where sessions go")
    segment_mb: float = Field(1000, gt=0, description="begin a new aedat4 file at this size")
    segment_s: float = Field(600, gt=0, description="or after this long")
    min_free_mb: float = Field(500, ge=0, description="a recording ends when less disk is free")
    keys: Path | None = Field(None, description="a folder made by 'evtrackd keygen'; needed beyond loopback")
    metrics_port: int | None = Field(None, ge=1, le=65535, description="serve Prometheus metrics on loopback")
    davis: DavisSettings = DavisSettings()

    @property
    def period_us(self) -> int:
        return round(1e6 / self.rate) if self.rate else WINDOW_US

    def open_source(self) -> Source:
        camera = camera_to_read(self.source_camera, self.calibration, self.calibration_camera)
        return open_source(self.source, self.period_us, self.davis, self, camera)

    def fitted_to(self, window_us: int) -> "Settings":
        """With the rate checked against the model's window, or taken from it."""
        return self.model_copy(update={"rate": 1e6 / period_of(self.rate, window_us)})


def load_settings(flags: Mapping[str, Any], environment: Mapping[str, str], config: Path | None) -> Settings:
    """Not by pydantic-settings, which passes over a mistyped variable and cannot say which layer a bad value is in."""
    layers = [(str(config), _from_file(config) if config else {})]
    layers += [(f"{PREFIX}* variables", _from_environment(environment)), ("flags", dict(flags))]
    merged: dict[str, Any] = {}
    for origin, layer in layers:
        try:
            Settings.model_validate(layer)
        except ValidationError as error:
            raise EvtrackdError(f"Bad setting in {origin}: {explain(error)}.") from None
        merged = _merged(merged, layer)
    return Settings.model_validate(merged)


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    nested = {key: _merged(under[key], value) for key, value in over.items() if isinstance(under.get(key), dict)}
    return under | over | nested


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise EvtrackdError(f"{path} is not valid TOML: {error}.") from None
    # A path in the file means the same wherever the daemon is started from.
    for key in ("source", "model", "calibration", "record_dir", "keys"):
        if isinstance(value := values.get(key), str):
            beside = path.parent / Path(value).expanduser()
            values[key] = value if key in ("source", "model") and not _is_a_path(value, beside) else str(beside)
    return values


def _is_a_path(value: str, beside: Path) -> bool:
    return beside.is_file() or (beside.is_dir() and value not in ("davis", "sim", "auto", "danet", "danet-s"))


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in variables(environment).items():
        if key.startswith("davis_"):
            values.setdefault("davis", {})[key.removeprefix("davis_")] = value
        elif key not in NOT_SETTINGS:
            values[key] = value
    return values
