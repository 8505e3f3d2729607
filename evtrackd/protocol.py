"""Every message of wire protocol version 1. docs/protocol.md describes them; a test keeps the two in step."""

import re
import time
from functools import cache
from typing import Annotated, Any, Literal

import msgpack
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationError,
    model_validator,
)

from evtrackd.errors import EvtrackdError
from evtrackd.prediction import Prediction, grown_sigma, travel, turned

VERSION = 1
DEFAULT_CONTROL = "tcp://127.0.0.1:7346"
DEFAULT_STREAM = "tcp://127.0.0.1:7347"
LARGEST_REQUEST = 16_384
NAME = "[A-Za-z0-9_-]{1,64}"
SHADES = (0, 25, 55, 128, 200, 230, 255)  # in which the sums -3 to 3 are shown

ERROR_CODES = (
    "bad_request",
    "bad_box",
    "bad_name",
    "bad_time",
    "too_large",
    "too_many_targets",
    "unknown_target",
    "no_frames",
    "too_slow",
    "busy",
    "not_tunable",
    "recording_state",
    "recording_failed",
)

_LEFT_OUT_IF_NIL = ("bearing", "sigma", "bearing_rate", "monotonic_us", "motion", "remaining")

Box = tuple[float, float, float, float]
Bias = Literal["On", "Off", "Diff", "Refractory", "Photoreceptor", "PhotoreceptorSourceFollower"]
CoarseFine = tuple[Annotated[int, Field(ge=0, le=7)], Annotated[int, Field(ge=0, le=255)]]
FilterTime = Annotated[float, Field(ge=0, le=1000)]


def check_name(name: str, kind: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise EvtrackdError(f"A {kind}'s name is 1 to 64 letters, digits, _ or -, not {name!r:.80}.", "bad_name")
    return name


def explain(error: ValidationError) -> str:
    """Validation's complaints in one line, each naming its key."""
    complaints = []
    for item in error.errors()[:4]:
        key = ".".join(map(str, item["loc"]))
        message = "no such key" if item["type"] == "extra_forbidden" else item["msg"].removeprefix("Value error, ")
        complaints.append(f"{key!r:.80}: {message}" if key else message)
    return "; ".join(complaints).rstrip(".")


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    request_id: Annotated[StrictStr, Field(max_length=128)] | StrictInt | None = None


class StartRequest(Request):
    box: list[StrictFloat] = Field(min_length=4, max_length=4)
    target: StrictStr | None = None
    t_us: StrictInt | None = None
    host_time_us: StrictInt | None = None
    forget_after_s: StrictFloat | None = Field(None, ge=0, allow_inf_nan=False)
    correct: StrictBool = False

    @model_validator(mode="after")
    def _has_one_time(self) -> "StartRequest":
        if self.t_us is not None and self.host_time_us is not None:
            raise ValueError("give t_us or host_time_us, not both")
        return self


class StopRequest(Request):
    target: StrictStr


class StatusRequest(Request):
    pass


class SnapshotRequest(Request):
    after_us: StrictInt | None = None
    grey: StrictBool = False
    t_us: StrictInt | None = None


class HoldRequest(Request):
    t_us: StrictInt
    holder: Annotated[StrictStr, Field(max_length=128)] | None = None


class TuneRequest(Request):
    biases: dict[Bias, CoarseFine] = {}
    background_filter_ms: FilterTime | None = None
    refractory_filter_ms: FilterTime | None = None
    reset: StrictBool = False


class MoversRequest(Request):
    pass


class AutoRequest(Request):
    enabled: StrictBool


class RecordStartRequest(Request):
    name: StrictStr | None = None
    pre_roll_s: StrictFloat = Field(0.0, ge=0, le=3600)


class RecordStopRequest(Request):
    pass


REQUESTS: dict[str, type[Request]] = {
    "start": StartRequest,
    "stop": StopRequest,
    "status": StatusRequest,
    "snapshot": SnapshotRequest,
    "hold": HoldRequest,
    "movers": MoversRequest,
    "auto": AutoRequest,
    "tune": TuneRequest,
    "record_start": RecordStartRequest,
    "record_stop": RecordStopRequest,
}


class Message(BaseModel):
    """From the daemon. Keys that a later daemon adds are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Motion(Message):
    drift: tuple[float, float]
    swerve: tuple[float, float]
    acceleration: tuple[float, float]
    error: float
    bearing_per_px: tuple[float, float, float, float] | None = None


class BoxMessage(Message):
    v: int = VERSION
    daemon_id: str
    camera: str
    target: str
    track_id: int
    seq: int
    epoch: int
    t_us: int
    host_time_us: int
    age_us: int
    box: Box
    velocity: tuple[float, float] | None
    confidence: float
    state: str
    last_seen_us: int
    bearing: tuple[float, float, float] | None = None
    # An older daemon sends none of these.
    sigma: tuple[float, float] | None = None
    bearing_rate: tuple[float, float, float] | None = None
    monotonic_us: int | None = None
    motion: Motion | None = None
    remaining: int | None = None

    def predict(self, host_time_us: int | None = None) -> Prediction:
        """The box, bearing and sigma at a Unix time on the daemon's host; by default now, by this host's clock."""
        motion, (x, y, w, h) = self.motion, self.box
        if not motion:
            return Prediction(self.box, self.bearing, self.sigma)
        ahead_s = ((time.time_ns() // 1000 if host_time_us is None else host_time_us) - self.host_time_us) / 1e6
        dx, dy = travel(motion.drift, motion.swerve, motion.acceleration, ahead_s)
        bearing = (
            turned(self.bearing, motion.bearing_per_px, dx, dy) if self.bearing and motion.bearing_per_px else None
        )
        sigma = grown_sigma(self.sigma, motion.error, ahead_s) if self.sigma else None
        return Prediction((x + dx, y + dy, w, h), bearing, sigma)


class Started(Message):
    target: str
    track_id: int
    t_us: int


class Mover(Message):
    box: Box
    velocity: tuple[float, float]


class Movers(Message):
    t_us: int
    movers: list[Mover]


class Recorded(Message):
    path: str


class TargetStatus(Message):
    target: str
    track_id: int
    state: str
    box: Box
    confidence: float
    catching_up: bool = False
    sigma: tuple[float, float] | None = None


class Snapshot(Message):
    t_us: int
    epoch: int
    width: int
    height: int
    sums: bytes
    grey: bytes | None
    targets: list[TargetStatus]

    def picture(self) -> bytes:
        """A byte for each pixel, row by row: ON is light and OFF dark."""
        return bytes(map(_shade_by_sum().__getitem__, memoryview(self.sums).cast("h")))

    def frame(self) -> Any:
        """The sums as an `EventFrame`."""
        import numpy as np

        from evtrackd.events.frames import EventFrame

        return EventFrame(self.t_us, np.frombuffer(self.sums, "<i2").reshape(self.height, self.width), self.epoch)


class SourceStatus(Message):
    name: str
    state: str
    error: str | None
    width: int | None
    height: int | None


class ModelStatus(Message):
    name: str
    sha256: str
    runtime: str
    device: str
    window_us: int
    fusing: bool


class Rates(Message):
    wanted_hz: float
    windows_hz: float
    events_hz: float


class Latency(Message):
    median_us: int | None
    p99_us: int | None
    step_us: int


class Drops(Message):
    skipped_windows: int
    late_events: int
    invalid_events: int
    overrun_windows: int
    lost_us: int = 0
    lost_packets: int = 0
    catch_up_windows: int = 0


class RecordingStatus(Message):
    state: str
    path: str | None
    seconds: float
    bytes: int
    free_bytes: int | None
    error: str | None
    folder: str | None = None


class Tuning(Message):
    biases: dict[str, tuple[int, int]]
    background_filter_ms: float
    refractory_filter_ms: float


class Clock(Message):
    t_us: int
    host_time_us: int
    monotonic_us: int


class Calibration(Message):
    model: str
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: list[float]


class Status(Message):
    v: int = VERSION
    daemon_id: str
    camera: str
    stream: str
    epoch: int
    t_us: int | None
    oldest_t_us: int | None
    epoch_t_us: int | None
    source: SourceStatus
    model: ModelStatus
    targets: list[TargetStatus]
    rates: Rates
    latency: Latency
    drops: Drops
    recording: RecordingStatus
    clock: Clock | None = None
    calibration: Calibration | None = None
    auto: bool = False
    tuning: Tuning | None = None


@cache
def _shade_by_sum() -> bytes:
    """A negative sum counts from the end."""
    darkest, *darker, middle, light, lighter, lightest = SHADES
    return bytes([middle, light, lighter, *[lightest] * 32765, *[darkest] * 32766, *darker])


def decode_request(data: bytes) -> Request:
    if len(data) > LARGEST_REQUEST:
        raise EvtrackdError(f"The request has {len(data)} bytes; the limit is {LARGEST_REQUEST}.", "too_large")
    try:
        fields = msgpack.unpackb(data)
    except (ValueError, TypeError):
        raise EvtrackdError("The request is not msgpack.") from None
    if not isinstance(fields, dict):
        raise EvtrackdError("The request must be a msgpack map.")
    command = fields.pop("cmd", None)
    if not isinstance(command, str) or command not in REQUESTS:
        raise EvtrackdError(f"'cmd' must be one of {', '.join(REQUESTS)}, not {command!r:.80}.")
    try:
        return REQUESTS[command].model_validate(fields)
    except ValidationError as error:
        code = "bad_box" if error.errors()[0]["loc"][:1] == ("box",) else "bad_request"
        raise EvtrackdError(f"Bad {command} request: {explain(error)}.", code) from None


def encode_reply(result: Message | EvtrackdError | None) -> bytes:
    if isinstance(result, EvtrackdError):
        return _pack({"ok": False, "error": {"code": result.code, "message": str(result)}})
    return _pack({"ok": True, **(result.model_dump() if result else {})})


def decode_reply(data: bytes) -> dict[str, Any]:
    reply = msgpack.unpackb(data)
    if not reply["ok"]:
        raise EvtrackdError(reply["error"]["message"], reply["error"]["code"])
    return reply


def encode_published(message: BoxMessage | Status) -> bytes:
    if isinstance(message, Status):
        return f"status/{message.camera}\0".encode() + _pack(message.model_dump())
    fields = message.model_dump(exclude={name for name in _LEFT_OUT_IF_NIL if getattr(message, name) is None})
    return f"box/{message.target}/{message.camera}\0".encode() + _pack(fields)


def decode_published(data: bytes) -> BoxMessage | Status | None:
    """None for a topic that this version does not know."""
    topic, _, body = data.partition(b"\0")
    kinds: dict[bytes, type[BoxMessage | Status]] = {b"box": BoxMessage, b"status": Status}
    kind = kinds.get(topic.partition(b"/")[0])
    return kind.model_validate(msgpack.unpackb(body)) if kind else None


def _pack(fields: dict[str, Any]) -> bytes:
    return msgpack.packb(fields, unicode_errors="replace")  # a path need not be valid UTF-8
