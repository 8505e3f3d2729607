"""The real dv-processing driver, on a stand-in DAVIS346 behind libusb."""

import math
import os
import signal
import time
from pathlib import Path

import dv_processing as dv
import pytest
from davis import build_stand_in, start_on_ring
from helpers import boxes_until, until

from evtrackd.formats.playback import Playback
from evtrackd.sources.davis.usb import UDEV_RULE, why_not_open

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_stand_in(tmp_path_factory.mktemp("stand_in")) or pytest.skip("no C compiler, or no libusb headers")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def plug_in(launch, library, state):
    def plug_in(*flags, **variables):
        environment = {"LD_PRELOAD": str(library), "STAND_IN_STATE": str(state)} | variables
        return launch("davis", *flags, environment=environment)

    return plug_in


def source_is(daemon, wanted):
    return until(lambda: (source := daemon.status().source).state == wanted and source, seconds=30)


def driver_of(child):
    [pid] = (
        pid for task in Path(f"/proc/{child.process.pid}/task").glob("*/children") for pid in task.read_text().split()
    )
    return int(pid)


def test_the_ring_is_tracked_and_every_stream_recorded(plug_in, tmp_path):
    (tmp_path / "a.toml").write_text(
        "[davis]\nbackground_filter_ms = 2\nrefractory_filter_ms = 1\nbiases.On = [5, 200]"
    )
    _, daemon = plug_in("--config", tmp_path / "a.toml")
    until(lambda: daemon.status().t_us)
    start_on_ring(daemon)
    folder = Path(daemon.record_start())
    box = boxes_until(daemon, lambda box: box.seq > 60 and box.state == "tracking")[-1]
    status, (x, y, w, h) = daemon.status(), box.box
    assert math.hypot((x + w / 2 - 173) / 90, (y + h / 2 - 130) / 45) == pytest.approx(1, abs=0.1)  # on its path
    assert (status.camera, status.drops.lost_us, status.drops.invalid_events) == ("DAVIS346_00000001", 0, 0)
    daemon.record_stop()
    recording = dv.io.MonoCameraRecording(str(folder / "events-000000.aedat4"))
    assert recording.getNextFrame().image.shape == (260, 346) and recording.getNextImuBatch()
    assert abs(Playback(folder).first_trigger_us() - Playback(folder).first_event_us()) < 200_000


@pytest.mark.parametrize("fault", ["unplugged", "silent", "dead"])
def test_a_camera_that_fails_freezes_nothing_and_comes_back(plug_in, state, fault):
    _, daemon = plug_in()
    until(lambda: daemon.status().t_us)
    state.write_text(fault)
    daemon.timeout = 2  # a driver inside the daemon would hold every thread for 6 s, or for ever
    source_is(daemon, "disconnected")
    for _ in range(20):  # through an attempt to open it again
        assert daemon.status().source.state == "disconnected"
        time.sleep(0.1)
    state.write_text("working")
    source_is(daemon, "connected")
    until(lambda: daemon.status().epoch >= 1)


def test_sigterm_ends_the_daemon_and_its_driver_while_the_camera_is_dead(plug_in, state):
    state.write_text("dead")
    child, _ = plug_in()
    time.sleep(1.5)
    driver = Path(f"/proc/{driver_of(child)}/status")
    child.process.terminate()
    assert child.process.wait(5) == 0
    until(lambda: not driver.exists() or "zombie" in driver.read_text())


@pytest.mark.parametrize(
    ("word", "variables", "reason"),
    [
        ("busy", {}, "already in use"),
        ("working", {"STAND_IN_FIRMWARE": "5"}, "firmware version incorrect"),
        ("working", {"STAND_IN_LOGIC": "17"}, "logic version incorrect"),
    ],
)
def test_a_refusal_keeps_its_reason(plug_in, state, word, variables, reason):
    state.write_text(word)
    error = source_is(plug_in(**variables)[1], "disconnected").error
    assert reason in error and ".hpp" not in error


def test_what_the_driver_drops_in_a_stall_is_counted_and_darkness_is_not(plug_in, state):
    child, daemon = plug_in()
    until(lambda: daemon.status().t_us)
    state.write_text("dark")
    source_is(daemon, "silent")
    state.write_text("working")
    source_is(daemon, "connected")
    assert daemon.status().drops.lost_us == 0
    child.process.send_signal(signal.SIGSTOP)
    time.sleep(4)
    child.process.send_signal(signal.SIGCONT)
    assert 1e6 < until(lambda: daemon.status().drops.lost_us) < 4e6


def test_the_reason_why_a_camera_is_not_seen(tmp_path, monkeypatch):
    assert "No DAVIS camera is plugged in" in why_not_open(root=tmp_path)
    (device := tmp_path / "sys/bus/usb/devices/2-1").mkdir(parents=True)
    facts = {"idVendor": "152a", "idProduct": "841a", "busnum": 2, "devnum": 7, "serial": "00000335"}
    for name, value in facts.items():
        (device / name).write_text(f"{value}\n")
    assert "plugged in: 00000335" in why_not_open("1", tmp_path)
    assert UDEV_RULE in why_not_open("00000335", tmp_path)
    assert UDEV_RULE in (ROOT / "systemd/65-evtrackd.rules").read_text()
    (node := tmp_path / "dev/bus/usb/002/007").parent.mkdir(parents=True)
    node.touch()
    assert why_not_open(root=tmp_path) is None
    # The rule is there, and the user is not in its group.
    node.chmod(0o660)
    os.chown(node, -1, os.getgid() or 1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod -aG" in why_not_open(root=tmp_path)
