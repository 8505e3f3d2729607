"""The node and its parameters. Boxes, previews and commands have a thread each, so none waits for another."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from std_msgs.msg import Header

from evtrackd.client.blocking import Client
from evtrackd.errors import EvtrackdError
from evtrackd.protocol import Status, explain
from evtrackd.ros.diagnostics import Diagnostics

TIMEOUT_S = 1.0  # so that diagnostics go on while the daemon is away
READ_ONLY = "control", "key"


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    control: str = Field(description="the daemon's control endpoint")
    key: str = Field(description="a client key's file, if the daemon uses keys")
    frame_id: str = Field("", description="the camera's optical frame; by default CAMERA_optical_frame")
    forget_after_s: float = Field(-1.0, description="for targets that it starts; below 0, the daemon's setting")
    pre_roll_s: float = Field(0.0, ge=0, le=3600, description="begin recordings this far in the past")
    preview_hz: float = Field(20.0, gt=0, description="the most images a second")


class TrackerNode(Node):
    def __init__(self, control: str, key: str | None) -> None:
        super().__init__("evtrackd")
        declared = {}
        for name, default in Parameters(control=control, key=key or ""):
            # With a fixed type, `preview_hz:=5` would be refused for not being 5.0.
            descriptor = ParameterDescriptor(
                description=Parameters.model_fields[name].description, read_only=name in READ_ONLY, dynamic_typing=True
            )
            declared[name] = self.declare_parameter(name, default, descriptor).value
        self.settings = _checked(declared)
        self.add_on_set_parameters_callback(self._set)
        self.diagnostics = Diagnostics()
        self.status: Status | None = None
        self.stopping = threading.Event()

    def _set(self, changes: list[Any]) -> SetParametersResult:
        try:
            self.settings = _checked(dict(self.settings) | {each.name: each.value for each in changes})
        except EvtrackdError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def new_client(self) -> Client:
        return Client(self.settings.control, TIMEOUT_S, self.settings.key or None)

    def header(self, host_time_us: int) -> Header:
        seconds, microseconds = divmod(max(host_time_us + self._clock_lead_us(), 0), 1_000_000)
        frame_id = self.settings.frame_id or f"{self.status.camera if self.status else 'camera'}_optical_frame"
        return Header(stamp=Time(sec=seconds, nanosec=1000 * microseconds), frame_id=frame_id)

    def host_time_us(self, stamp: Time) -> int | None:
        """None for a stamp that was never set."""
        stamp_us = stamp.sec * 1_000_000 + stamp.nanosec // 1000
        return stamp_us - self._clock_lead_us() if stamp_us else None

    def _clock_lead_us(self) -> int:
        """Of the ROS clock over Unix time. They are the same, except under `use_sim_time`."""
        clock = self.get_clock()
        return (clock.now().nanoseconds - time.time_ns()) // 1000 if clock.ros_time_is_active else 0

    def spin_beside(self, *loops: Callable[[], None]) -> None:
        """Until a signal comes, or one of the loops fails."""
        with ThreadPoolExecutor() as threads:
            running = [threads.submit(loop) for loop in loops]
            try:
                while rclpy.ok() and not any(each.done() for each in running):
                    rclpy.spin_once(self, timeout_sec=0.5)
            except KeyboardInterrupt:
                pass
            except Exception:  # a signal ends the context at any moment, and whichever call comes next then fails
                if rclpy.ok():
                    raise
            finally:
                self.stopping.set()
        for each in running if rclpy.ok() else ():  # after a signal, whatever was being published fails
            each.result()


def _checked(values: dict[str, Any]) -> Parameters:
    try:
        return Parameters(**values)
    except ValidationError as error:
        raise EvtrackdError(f"Bad parameter: {explain(error)}.") from None
