"""A real daemon whose camera, or whose own thread, goes wrong."""

import signal
import socket
import time

import numpy as np
import pytest
from camera import Player
from helpers import boxes_until, make_events, start_on, succeeds, until, write_packets

from evtrackd import EvtrackdError


def published_status(daemon, state):
    return until(lambda: [daemon.poll(0.05)] and daemon.last_status.source.state == state and daemon.last_status)


def test_a_stream_that_is_absent_goes_silent_disappears_and_comes_back(launch, server, footage):
    _, daemon = launch(server.url)
    assert "refused" in published_status(daemon, "disconnected").source.error
    with pytest.raises(EvtrackdError) as refusal:
        daemon.start((1, 1, 9, 9))
    assert refusal.value.code == "no_frames"

    server.accept()
    player = Player(server, footage)
    start_on(daemon, footage.box)
    boxes = boxes_until(daemon, lambda box: box.state == "tracking" and box.seq > 20)
    player.stop()
    last_us = max(player.sent_at)
    boxes += (quiet := boxes_until(daemon, lambda box: box.t_us > last_us + 2_200_000))
    assert "tracking" not in {box.state for box in quiet if box.t_us > last_us + 50_000}
    assert daemon.status().source.state == "silent"

    server.hang_up()
    until(lambda: daemon.status().source.state == "disconnected")
    assert [target.state for target in daemon.status().targets] == ["lost"]
    server.accept()
    Player(server, footage)
    boxes += boxes_until(daemon, lambda box: box.epoch == 1 and box.state == "tracking")
    assert next(box for box in boxes if box.epoch == 1).state == "lost"
    assert (np.diff([box.t_us for box in boxes]) > 0).all()


def test_a_missing_davis_is_reported_and_waited_for(launch):
    child, daemon = launch("davis:NONE")
    assert "No DAVIS" in published_status(daemon, "disconnected").source.error
    time.sleep(1.2)
    assert child.process.poll() is None and sum("No DAVIS" in line for line in child.log) == 1


def test_a_server_that_says_nothing_freezes_nothing(launch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        _, daemon = launch(f"tcp://127.0.0.1:{mute.getsockname()[1]}")
        assert daemon.status().source.state == "connecting"
        assert "timed out" in published_status(daemon, "disconnected").source.error


def test_broken_timestamps_coordinates_and_a_flood(launch, server):
    _, daemon = launch(server.url, "--history-mb", 1)
    server.accept()
    hour, sent = 3_600_000_000, []

    def send(start_us, **fields):
        server.send(make_events(np.arange(start_us, start_us + 60_000, 100), **fields))
        sent.append(until(lambda: (s := daemon.status()).t_us and (not sent or s.epoch > sent[-1].epoch) and s))

    send(hour)
    daemon.subscribe()
    daemon.start((1, 1, 20, 20))
    send(0)
    send(5 * hour, x=np.resize([1, 346, -1, 30_000], 600))
    assert [status.epoch for status in sent] == [0, 1, 2] and sent[-1].drops.invalid_events == 450
    server.send(make_events([5 * hour + 10] * 5))
    until(lambda: daemon.status().drops.late_events >= 5)
    server.send(make_events(np.full(200_000, 5 * hour + 60_000_000)))
    until(lambda: daemon.status().drops.overrun_windows)
    boxes = boxes_until(daemon, lambda box: box.t_us > 5 * hour + 60_200_000)
    assert (np.diff([box.t_us for box in boxes]) > 0).all() and "tracking" not in {box.state for box in boxes}


def test_a_camera_whose_clock_paused_is_taken_up_again(launch, server, footage):
    _, daemon = launch(server.url)
    server.accept()
    server.send(footage.events(0, 25_000))
    until(lambda: (daemon.status().t_us or 0) > 1_000_000)
    for t_us in range(25_000, 1_000_000, 25_000):
        server.send(footage.events(t_us, 25_000))
        time.sleep(0.025)
    assert daemon.status().epoch == 1 and daemon.status().drops.late_events > 0


def test_host_time_follows_a_camera_clock_that_runs_fast(launch, server, footage):
    _, daemon = launch(server.url)
    server.accept()
    player = Player(server, footage, speed=1.2)
    start_on(daemon, footage.box)
    boxes = boxes_until(daemon, lambda box: box.t_us > 2_400_000)[-20:]
    unix_offset = time.time() - time.monotonic()
    errors = [box.host_time_us / 1e6 - unix_offset - player.sent_at[box.t_us] for box in boxes]
    assert abs(np.median(errors)) < 0.05  # a fixed offset would be 0.35 s out by now


@pytest.mark.parametrize("method", ["worker.Worker._process", "acquisition.Acquisition._admit"])
def test_a_thread_that_dies_takes_the_process_down(launch, tmp_path, method):
    (tmp_path / "sitecustomize.py").write_text(
        f"import evtrackd.daemon.worker\nevtrackd.daemon.{method} = lambda *_: 1 / 0\n"
    )
    child, _ = launch("sim", environment={"PYTHONPATH": str(tmp_path)})
    assert child.process.wait(20) == 1 and child.stop() and "ZeroDivisionError" in "".join(child.log)


def test_systemd_hears_ready_and_a_watchdog_that_stops_when_the_worker_does(launch, tmp_path):
    hang = "import time, evtrackd.daemon.tracks as tracks\ntracks.Tracks.start = lambda *_: time.sleep(99)\n"
    (tmp_path / "sitecustomize.py").write_text(hang)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0evtrackd-test-{time.time_ns()}")
        systemd.settimeout(10)
        variables = {
            "NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode(),
            "PYTHONPATH": str(tmp_path),
            "JOURNAL_STREAM": "1:2",
        }
        child, daemon = launch("sim", environment=variables)
        assert systemd.recv(999) == b"READY=1" and systemd.recv(999).startswith(b"WATCHDOG=1")
        assert child.log[0].startswith("<6>evtrackd: ")
        until(lambda: daemon.status().t_us)
        daemon.timeout = 0.3
        with pytest.raises(EvtrackdError, match="No reply"):
            daemon.start((1, 1, 9, 9))
        systemd.settimeout(1.2)
        with pytest.raises(TimeoutError):
            for _ in range(40):
                systemd.recv(999)
        child.process.send_signal(signal.SIGTERM)
        assert systemd.recv(999) == b"STOPPING=1"


def test_the_soak_script_gets_through_every_fault():
    assert "faults" in succeeds("bench", "soak", "--seconds", 14)


def test_a_stream_that_stalls_loses_no_event_and_no_window(launch, server, footage):
    _, daemon = launch(server.url)
    server.accept()
    began = time.monotonic()
    for t_us in range(0, 3_500_000, 5000):
        is_stalled = t_us % 1_000_000 >= 700_000
        due_us = (t_us // 1_000_000 + 1) * 1_000_000 if is_stalled else t_us + 5000
        time.sleep(max(0, began + due_us / 1e6 - time.monotonic()))
        server.send(footage.events(t_us, 5000))
    status = until(lambda: (status := daemon.status()).t_us >= 3_475_000 and status)
    assert (status.epoch, status.drops.late_events, status.drops.skipped_windows) == (0, 0, 0)


def test_a_start_just_after_a_reset_takes_its_template_from_the_new_epoch(launch, server):
    _, daemon = launch(server.url)
    server.accept()
    server.send(make_events(range(9_000_000, 9_100_000, 100)))
    last_us = until(lambda: (t_us := daemon.status().t_us or 0) == 9_075_000 and t_us)
    server.send(make_events(range(0, 5000, 100)))
    time.sleep(0.02)
    try:
        assert daemon.start((1, 1, 9, 9)).t_us > last_us + 50_000
    except EvtrackdError as refusal:
        assert refusal.code == "no_frames"


def test_a_stray_timestamp_does_not_hold_up_a_file(launch, tmp_path):
    times = np.arange(0, 1_000_000, 100)
    times[[0, 2999, 5998, 5999]] += 300_000_000
    _, daemon = launch(write_packets(tmp_path / "a.aedat4", np.split(make_events(times), 10)))
    status = until(lambda: (status := daemon.status()).source.state == "ended" and status)
    assert (status.epoch, status.drops.invalid_events, status.drops.late_events) == (0, 4, 0)
