"""A subscriber whose daemon dies, and comes back."""

import asyncio
import itertools
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import free_port, is_near, start_on, until

from evtrackd import AsyncClient, EvtrackdError
from evtrackd.geometry.calibrations import write_dv_json
from evtrackd.geometry.lens import Lens
from evtrackd.simulation.scripts import swerving_scene
from evtrackd.sources.simulated import SimulatedSource

true_box = SimulatedSource().target_box


def until_state(updates, state):
    return next(update for update in itertools.islice(updates, 400) if update.state == state)


def test_a_killed_daemon_is_noticed_at_once_and_so_is_its_successor(launch):
    ports = "--control", f"tcp://127.0.0.1:{free_port()}", "--stream", f"tcp://127.0.0.1:{free_port()}"
    child, daemon = launch("sim", *ports)
    start_on(daemon, true_box, "toy")
    updates = daemon.updates("toy")
    last = until_state(updates, "tracking")
    child.process.kill()
    killed_at = time.monotonic()
    assert until_state(updates, "lost").velocity is None
    assert time.monotonic() - killed_at < 2  # before the client's timeout, which is the only other way to know
    launch("sim", *ports)
    stopped = next(updates)
    assert (stopped.state, stopped.daemon_id) == ("stopped", last.daemon_id)


def test_follow_has_a_new_daemon_go_on_with_the_target(launch):
    control = "--control", f"tcp://127.0.0.1:{free_port()}"
    child, first = launch("sim", *control)
    start_on(first, true_box, "toy")
    states, successors = [], []

    async def follow():
        async with AsyncClient(first.control, timeout=1) as daemon:
            await daemon.hold((await daemon.status()).t_us)
            async for update in daemon.follow("toy", lambda: true_box(until(lambda: successors[0].status().t_us))):
                states.append(update.state)
                if not successors:
                    child.process.kill()
                    child.process.wait()
                    successors.append(launch("sim", *control)[1])
                elif "stopped" in states and update.state == "tracking" and update.seq > 5:
                    return update

    update = asyncio.run(follow())
    assert update.daemon_id == successors[0].status().daemon_id and is_near(update.box, true_box(update.t_us))


def test_a_detection_starts_a_target_at_its_host_time(launch):
    _, daemon = launch("sim")
    clock = until(lambda: (status := daemon.status()).t_us and status.t_us > 600_000 and status.clock)
    assert clock.host_time_us - clock.monotonic_us == pytest.approx(1e6 * (time.time() - time.monotonic()), abs=20_000)
    daemon.subscribe()
    started = daemon.start(true_box(clock.t_us - 400_000), "a", host_time_us=clock.host_time_us - 400_000)
    assert started.t_us == pytest.approx(clock.t_us - 387_500, abs=20_000)
    update = until_state(daemon.updates(), "tracking")
    assert update.monotonic_us - update.t_us == pytest.approx(clock.monotonic_us - clock.t_us, abs=10_000)
    assert daemon.start((1, 1, 9, 9), host_time_us=time.time_ns() // 1000).t_us > update.t_us - 25_000
    with pytest.raises(EvtrackdError, match="not both"):
        daemon.start((1, 1, 9, 9), t_us=5, host_time_us=5)


def test_a_target_that_stays_lost_is_forgotten_if_asked(launch, server, footage):
    _, daemon = launch(server.url, "--forget-after-s", 60)
    server.accept()
    server.send(footage.events(0, 25_000))
    until(lambda: daemon.status().t_us)
    daemon.start((9, 9, 30, 30), "kept")
    daemon.start((90, 9, 30, 30), "brief", forget_after_s=0.2)
    server.hang_up()
    until(lambda: [(target.target, target.state) for target in daemon.status().targets] == [("kept", "lost")])


def test_detections_with_no_name_correct_their_target_only_if_asked(launch):
    _, daemon = launch("sim")
    t_us = until(lambda: (status := daemon.status()).t_us and status.t_us > 900_000 and status.t_us)
    # The second comes while the first is still catching up, and the third is late.
    times = t_us - 600_000, t_us - 500_000, t_us - 300_000
    first, *later = (daemon.start(true_box(each), t_us=each, correct=True) for each in times)
    assert [(each.target, each.track_id > first.track_id) for each in later] == [(first.target, True)] * 2
    elsewhere = daemon.start((40, 25, 40, 40), t_us=t_us, correct=True)
    twin = daemon.start(true_box(t_us), t_us=t_us)
    assert len({first.target, elsewhere.target, twin.target}) == len(daemon.status().targets) == 3
    daemon.stop(first.target)
    assert daemon.start((40, 25, 40, 40)).target == "target4"


def test_a_prediction_is_nearer_than_the_last_box_and_less_sure(launch, tmp_path):
    lens = Lens(
        name="",
        width=346,
        height=260,
        fx=250,
        fy=240,
        cx=170,
        cy=135,
        model="radial-tangential",
        distortion=(-0.3, 0.1, 0, 0),
    )
    write_dv_json(lens, tmp_path / "lens.json", (9, 6), 0.1)
    _, daemon = launch("sim", "--calibration", tmp_path / "lens.json")
    start_on(daemon, true_box, "toy")
    held, predicted = [], []
    for update in list(itertools.islice(daemon.updates("toy"), 60))[10:]:
        if update.motion:
            ahead, truth = update.predict(update.host_time_us + 100_000), true_box(update.t_us + 100_000)
            held.append(math.dist(update.box[:2], truth[:2]))
            predicted.append(math.dist(ahead.box[:2], truth[:2]))
            assert ahead.bearing == pytest.approx(lens.bearing_of_box(ahead.box), abs=2e-3)
            assert ahead.sigma[0] > update.sigma[0] and update.predict(update.host_time_us).box == update.box
    assert len(held) > 40 and sum(predicted) < 0.6 * sum(held)


def test_the_example_keeps_a_swerving_target_near_the_middle():
    example = Path(__file__).parents[2] / "examples/pan_tilt.py"
    for _ in range(4):
        _, line = subprocess.check_output(
            [sys.executable, example, "--simulate", "--count", "120"], text=True
        ).splitlines()
        if "void" not in line:
            break
    else:
        pytest.skip(f"the simulated head cannot keep its pace here ({line})")
    predicting = float(line.split("mean")[1].split()[0])
    left_alone = np.hypot(*swerving_scene().actors[0].motion.at(np.linspace(0.5, 3, 99))[:, :2].T).mean()
    assert predicting < left_alone / 2
