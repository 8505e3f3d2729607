"""A real daemon over real sockets, while all is well with the camera."""

import asyncio
import json
import time
import urllib.request
from types import SimpleNamespace

import cv2
import msgpack
import numpy as np
import pytest
import zmq
from camera import Player
from helpers import (
    CAR,
    box_of,
    boxes_until,
    cli,
    free_port,
    is_near,
    missed_windows,
    refused,
    rows_of,
    start_on,
    succeeds,
    until,
)

from evtrackd import AsyncClient, Client, EvtrackdError, read_frames
from evtrackd.daemon.child import ChildDaemon, first_window
from evtrackd.daemon.settings import Settings
from evtrackd.daemon.tracks import Tracks
from evtrackd.protocol import StartRequest
from evtrackd.sources.simulated import SimulatedSource

true_box = SimulatedSource().target_box


@pytest.fixture(scope="module")
def metrics_port():
    return free_port()


@pytest.fixture(scope="module")
def child(metrics_port):
    with ChildDaemon("--source", "sim", "--device", "cpu", "--max-targets", 4, "--metrics-port", metrics_port) as child:
        yield child


@pytest.fixture
def daemon(child):
    with Client(child.control, timeout=10) as daemon:
        first_window(daemon)
        yield daemon
        for target in daemon.status().targets:
            daemon.stop(target.target)


@pytest.fixture
def context():
    context = zmq.Context()
    context.rcvtimeo = 10_000
    yield context
    context.destroy(linger=0)


def connected(context, kind, endpoint):
    socket = context.socket(kind)
    socket.connect(endpoint)
    return socket


def ask(socket, request):
    socket.send(request if isinstance(request, bytes) else msgpack.packb(request))
    return msgpack.unpackb(socket.recv())


def test_a_plain_client_gets_the_boxes_of_track_for_the_real_car(launch, cars, context):
    expected = {int(row["t_us"]): box_of(row) for row in rows_of(succeeds("track", cars, "--box", "40,221,48,23"))}
    child, daemon = launch(cars, "--loop")
    control, stream = connected(context, zmq.REQ, child.control), connected(context, zmq.SUB, child.stream)
    stream.subscribe(b"box/car/")
    for _ in range(5):  # a pass in which a busy machine made the daemon skip a window proves nothing
        status = until(lambda: (s := daemon.status()).t_us and 200_000 < s.t_us - s.epoch_t_us < 900_000 and s)
        started = ask(control, {"cmd": "start", "box": CAR, "target": "car", "t_us": status.epoch_t_us})
        assert started["ok"] and started["t_us"] == status.epoch_t_us
        boxes = []
        while not boxes or boxes[-1]["state"] != "lost":
            topic, _, body = stream.recv().partition(b"\0")
            boxes += [box for box in [msgpack.unpackb(body)] if box["track_id"] == started["track_id"]]
        if missed_windows(daemon.status()) == missed_windows(status):
            break
    shift = status.epoch_t_us - min(expected)
    assert topic == b"box/car/DAVIS346_00000002" and len(boxes) > 40
    assert [box["seq"] for box in boxes] == list(range(len(boxes))) and boxes[-2]["t_us"] - shift == max(expected)
    assert np.array([box["box"] for box in boxes[:-1]]) == pytest.approx(
        np.array([expected[box["t_us"] - shift] for box in boxes[:-1]]), abs=1e-3
    )
    later = until(lambda: (s := daemon.status()).epoch > status.epoch and s)
    assert later.epoch_t_us > boxes[-1]["t_us"]
    assert ask(control, {"cmd": "start", "box": CAR, "t_us": status.epoch_t_us})["error"]["code"] == "bad_time"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (b"\xc1 not msgpack", "bad_request"),
        (b"", "bad_request"),
        pytest.param(bytes(5_000_000), "too_large", id="oversized"),
        ([1], "bad_request"),
        ({"cmd": "dance"}, "bad_request"),
        ({"cmd": "start", "box": [1, 1, 9, 9], "tus": 5}, "bad_request"),
        ({"cmd": "start", "box": [1, 1, 9]}, "bad_box"),
        ({"cmd": "start", "box": [1, 1, 0, 9]}, "bad_box"),
        ({"cmd": "start", "box": [1, 1, float("inf"), 9]}, "bad_box"),
        ({"cmd": "start", "box": [400, 1, 9, 9]}, "bad_box"),
        ({"cmd": "start", "box": [1, 1, 9, 9], "target": "a/b"}, "bad_name"),
        ({"cmd": "start", "box": [1, 1, 9, 9], "target": "a\n"}, "bad_name"),
        ({"cmd": "start", "box": [1, 1, 9, 9], "t_us": 2**64 - 1}, "bad_time"),
        ({"cmd": "start", "box": [1, 1, 9, 9], "t_us": -(2**63)}, "bad_time"),
        ({"cmd": "stop", "target": "nobody"}, "unknown_target"),
        ({"cmd": "record_start", "name": "../out"}, "bad_name"),
        ({"cmd": "record_stop"}, "recording_state"),
    ],
)
def test_a_bad_request_gets_an_error_and_changes_nothing(daemon, context, request_, code):
    assert ask(connected(context, zmq.REQ, daemon.control), request_)["error"]["code"] == code
    assert daemon.status().targets == []


def test_a_retry_gets_the_first_reply_and_does_nothing_more(daemon, context):
    request = {"cmd": "start", "box": [1, 1, 9, 9], "request_id": "once"}
    first, second = (ask(connected(context, zmq.REQ, daemon.control), request) for _ in range(2))
    assert first == second and len(daemon.status().targets) == 1


@pytest.mark.parametrize("identifier", [int, str])
def test_a_script_that_counts_its_ids_from_1_works_each_time(daemon, context, identifier):
    for _ in range(3):
        script = connected(context, zmq.REQ, daemon.control)
        start = {"cmd": "start", "box": [1, 1, 9, 9], "target": "a", "request_id": identifier(1)}
        first = ask(script, start)
        assert [target.track_id for target in daemon.status().targets] == [first["track_id"]]
        script = connected(context, zmq.REQ, daemon.control)  # as after a timeout
        assert ask(script, start) == first
        assert ask(script, {"cmd": "stop", "target": "a", "request_id": identifier(2)})["ok"]
        assert daemon.status().targets == []


def test_many_past_starts_are_each_refused_or_soon_live(launch):
    _, daemon = launch("sim", "--threads", 1)
    first_us = until(lambda: (status := daemon.status()).t_us and status.t_us > 5e6 and status.epoch_t_us)
    for _ in range(15):
        try:
            daemon.start(true_box(first_us), t_us=first_us)
        except EvtrackdError as refusal:
            assert refusal.code == "too_slow"
    assert daemon.status().targets
    until(lambda: not any(target.catching_up for target in daemon.status().targets), seconds=6)


def test_targets_are_limited_corrected_and_stopped(daemon):
    started = start_on(daemon, true_box, "a")
    numbers = [int(daemon.start((5, 5, 20, 20)).target.removeprefix("target")) for _ in range(3)]
    assert numbers == list(range(numbers[0], numbers[0] + 3))  # this daemon has made up names for earlier tests
    for box, name, code in (((5, 5, 9, 9), "b", "too_many_targets"), ((5, 5, 0, 0), "a", "bad_box")):
        with pytest.raises(EvtrackdError) as refusal:
            daemon.start(box, name)
        assert refusal.value.code == code
    boxes_until(daemon, lambda box: (box.track_id, box.state) == (started.track_id, "tracking"))
    corrected = start_on(daemon, true_box, "a")
    assert boxes_until(daemon, lambda box: box.track_id == corrected.track_id)[-1].seq == 0
    daemon.stop("a")
    times = [
        box.t_us
        for box in boxes_until(daemon, lambda box: box.target == "a" and box.state == "stopped")
        if box.target == "a"
    ]
    assert times == sorted(set(times))
    time.sleep(0.2)
    assert daemon.poll(target="a") == []


def test_the_client_commands(daemon, tmp_path):
    control = ("--control", daemon.control)
    shot = json.loads(succeeds("snapshot", tmp_path / "a.png", "--json", *control))
    assert cv2.imread(shot["path"]).shape == (260, 346, 3)
    succeeds("start", ",".join(map(str, true_box(shot["t_us"]))), "--t-us", shot["t_us"], "--target", "a", *control)
    boxes = [json.loads(line) for line in succeeds("watch", "--count", 3, "--json", *control).splitlines()]
    assert is_near(boxes[-1]["box"], true_box(boxes[-1]["t_us"]))
    assert boxes[-1]["host_time_us"] / 1e6 == pytest.approx(time.time(), abs=1)
    assert "a  tracking" in succeeds("status", *control)
    assert succeeds("stop", "--all", *control) == "Stopped a.\n"


def test_stalled_and_dead_subscribers_and_a_flood_of_requests_hold_nobody_up(daemon, child, context):
    start_on(daemon, true_box)
    crowd = [connected(context, zmq.SUB, child.stream) for _ in range(100)]
    for subscriber in crowd:
        subscriber.subscribe(b"")
    flood = connected(context, zmq.DEALER, child.control)
    for _ in range(900):
        flood.send_multipart([b"", msgpack.packb({"cmd": "snapshot"})])
    for subscriber in crowd[50:]:
        subscriber.close(0)
    daemon.poll()
    assert daemon.status().source.state == "connected"
    first = boxes_until(daemon, lambda box: True)[-1].seq
    sequence = [box.seq for box in boxes_until(daemon, lambda box: box.seq > first + 40)]
    assert (np.diff(sequence) == 1).all()
    assert all(subscriber.recv().startswith((b"box/", b"status/")) for subscriber in crowd[:50])


def test_a_slow_reader_can_skip_to_the_newest_box(daemon):
    start_on(daemon, true_box)
    updates = daemon.updates(newest=True)
    first = next(updates)
    later_us = until(lambda: (t_us := daemon.status().t_us) > first.t_us + 400_000 and t_us)
    assert next(updates).t_us >= later_us - 50_000


def test_the_asyncio_client(daemon):
    async def follow():
        async with AsyncClient(daemon.control) as client:
            t_us = (await client.status()).t_us
            await client.start(true_box(t_us), "a", t_us)
            async for box in client.updates("a"):
                return box

    assert asyncio.run(follow()).state == "tracking"


def test_metrics_and_doctor_describe_the_running_daemon(daemon, metrics_port, tmp_path):
    start_on(daemon, true_box)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    until(
        lambda: (
            'evtrackd_targets{state="tracking"} 1.0' in opener.open(f"http://127.0.0.1:{metrics_port}").read().decode()
        )
    )
    report = succeeds("doctor", "--source", "sim", "--control", daemon.control, "--record-dir", tmp_path)
    assert "in use by the running daemon" in report and "FAIL" not in report


def test_doctor_says_how_to_mend(tmp_path):
    any_port = ("--control", f"tcp://127.0.0.1:{free_port()}", "--stream", "tcp://127.0.0.1:*")
    outcome = cli("doctor", "--source", "davis:NONE", "--min-free-mb", 1e12, "--record-dir", tmp_path, *any_port)
    assert outcome.code == 1 and "camera, permissions, disk" in outcome.err and "make room" in outcome.out


def test_a_port_in_use_or_open_to_the_network_is_refused(child):
    assert "already in use" in refused("run", "--source", "sim", "--control", child.control)
    assert "needs --keys" in refused("run", "--source", "sim", "--control", "tcp://0.0.0.0:*")


def test_a_client_tells_quiet_from_silent_and_survives_a_restart(launch):
    ports = ("--control", f"tcp://127.0.0.1:{free_port()}")
    first, _ = launch("sim", *ports)
    with Client(first.control, timeout=1) as daemon:
        assert until(lambda: daemon.poll(0.1) == [] and daemon.last_status.t_us)
        first.stop()
        with pytest.raises(EvtrackdError, match="is the daemon running") as error:
            next(daemon.updates())
        assert error.value.code == "timeout"
        launch("sim", *ports)
        until(lambda: daemon.status().t_us)
        daemon.start((5, 5, 20, 20), "again")
        assert next(daemon.updates()).target == "again"


def test_with_keys_only_allowed_clients_get_either_socket(launch, tmp_path, context):
    keys = tmp_path / "keys"
    succeeds("keygen", keys, "robot", "former")
    (keys / "allowed/former.pub").unlink()
    assert (keys / "daemon.key").stat().st_mode & 0o077 == 0
    child, daemon = launch("sim", "--keys", keys, key=keys / "robot.client.key")
    with Client(child.control, 0.5) as keyless, Client(child.control, 0.5, keys / "former.client.key") as former:
        spies = [client._connect(zmq.SUB, child.stream) for client in (keyless, former)]
        for spy in spies:
            spy.subscribe(b"")
        start_on(daemon, true_box)
        boxes_until(daemon, lambda box: box.seq > 5)
        for client, spy in zip((keyless, former), spies, strict=True):
            with pytest.raises(EvtrackdError, match="key"):
                client.status()
            assert not spy.poll(0)


def test_a_held_frame_outlives_the_ring(launch, server, footage):
    _, daemon = launch(server.url, "--history-mb", 1)
    server.accept()
    Player(server, footage)
    until(lambda: (daemon.status().t_us or 0) > 400_000)
    t_us = daemon.snapshot().t_us
    daemon.hold(t_us)
    until(lambda: daemon.status().oldest_t_us > t_us + 500_000)
    with pytest.raises(EvtrackdError, match="too old"):
        daemon.start(footage.box(t_us), t_us=t_us - 25_000)
    daemon.subscribe()
    daemon.start(footage.box(t_us), t_us=t_us)
    box = boxes_until(daemon, lambda box: True)[0]
    assert box.t_us > t_us + 500_000 and is_near(box.box, footage.box(box.t_us))


def test_a_worker_that_cannot_keep_up_skips_and_refuses_to_catch_up(launch):
    _, daemon = launch("sim", "--model", "danet", "--threads", 1)
    until(lambda: (daemon.status().t_us or 0) > 200_000)
    daemon.subscribe()
    for _ in range(3):
        daemon.start((100, 100, 60, 60))
    boxes = boxes_until(daemon, lambda box: box.seq == 12)
    status = daemon.status()
    assert status.drops.skipped_windows > 5 and np.diff([box.t_us for box in boxes]).max() > 25_000
    with pytest.raises(EvtrackdError) as refusal:
        daemon.start((100, 100, 60, 60), t_us=status.epoch_t_us)
    assert refusal.value.code == "too_slow"


@pytest.fixture
def tracks(tracker, scene):
    frames = {frame.t_us: frame for frame in read_frames(scene)}
    history = SimpleNamespace(newest=frames[1_000_000], frame=frames.get, template_frame=frames.get)
    return Tracks(Settings(max_targets=64).fitted_to(25_000), tracker, history, lambda *_, **__: None)


def test_a_target_that_is_stopped_while_catching_up_gets_its_last_message(tracks):
    started = tracks.start(StartRequest(box=(9, 9, 30, 30), t_us=500_000))
    assert tracks.catching_up
    tracks.stop(started.target)
    [track] = tracks.final_messages(1_025_000)
    assert (track.track_id, track.latest.state, track.latest.t_us) == (started.track_id, "stopped", 1_025_000)


@pytest.mark.parametrize(("held_up_s", "steps"), [(0, 28), (0.3, 28), (1, 7)])
def test_a_start_leaves_windows_out_only_if_it_falls_behind_its_plan(tracks, monkeypatch, held_up_s, steps):
    tracks.step_s = 0.012
    tracks.start(StartRequest(box=(9, 9, 30, 30), target="live", t_us=1_000_000))
    tracks.start(StartRequest(box=true_box(300_000), target="late", t_us=300_000))
    now_s = tracks.catching_up["late"].behind.began_s + held_up_s
    monkeypatch.setattr("evtrackd.daemon.tracks.time", SimpleNamespace(monotonic=lambda: now_s))
    for _ in range(steps):
        assert tracks.catching_up
        tracks.catch_up()
    assert tracks.left_out_windows == 28 - steps
    latest = tracks.live["late"].latest
    assert (latest.t_us, latest.state) == (1_000_000, "tracking") and is_near(latest.box, true_box(1_000_000))


def test_a_busy_worker_still_takes_a_start_that_is_a_moment_old(tracker, tracks):
    tracks.step_s = 0.012
    for _ in range(5 * tracker.backend.lanes):
        tracks.start(StartRequest(box=(9, 9, 30, 30), t_us=1_000_000))
    tracks.start(StartRequest(box=(9, 9, 30, 30), target="recent", t_us=950_000))
    assert not tracks.catching_up and tracker.targets["recent"].frame.t_us == 1_000_000
    with pytest.raises(EvtrackdError, match="too busy"):
        tracks.start(StartRequest(box=(9, 9, 30, 30), t_us=500_000))
