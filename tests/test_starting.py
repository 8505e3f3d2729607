"""What a process leaves behind, and what it needs to start."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import make_events, until, write_packets

from evtrackd.events.frames import Camera

PACKAGE = Path(__file__).parents[1] / "evtrackd"


def run(*command, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([sys.executable, *map(str, command)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_nothing_is_queued_for_upload_and_a_damaged_graph_is_made_again(scene, tmp_path):
    def track():
        return run("-m", "evtrackd", "track", scene, "--init", scene / "labels.csv", HOME=tmp_path, CI="")

    first = track()
    assert [path.name for path in tmp_path.glob("*/*")] == ["evtrackd"]
    graph = max(tmp_path.glob(".cache/evtrackd/*"), key=lambda path: path.stat().st_size)
    whole = graph.read_bytes()
    graph.write_bytes(whole[:500_000] + bytes(50_000) + whole[550_000:])
    assert track() == first and graph.read_bytes() == whole


@pytest.mark.parametrize("damage", ["cut short", "zeroed", "nowhere to write"])
def test_compiled_code_never_depends_on_its_cache(tmp_path, damage):
    shutil.copytree(PACKAGE, tmp_path / "evtrackd", ignore=shutil.ignore_patterns("__pycache__"))
    cache, home = tmp_path / "evtrackd/events/__pycache__", tmp_path / "home"
    script = f"import sys; sys.path[0] = {str(tmp_path)!r}; import numpy; from evtrackd.events.support import support;"
    script += "print(round(support(numpy.ones((9, 9), 'i2'), 0., 0., 9., 9.)), len(support.stats.cache_hits))"
    if damage == "nowhere to write":
        cache.touch()  # a file in a folder's place stops root too
        home.touch()
    else:
        assert [run("-c", script, HOME=home).split() for _ in range(2)] == [["108", "0"], ["108", "1"]]
        for path in cache.glob("*.nb[ic]"):
            data = path.read_bytes()
            path.write_bytes(data[:40] if damage == "cut short" else data[:200] + bytes(len(data[200:-9])) + data[-9:])
    assert run("-c", script, HOME=home).split() == ["108", "0"]
    assert run("-c", script, HOME=home).split() == ["108", "0" if damage == "nowhere to write" else "1"]


def test_the_largest_sensor_takes_modest_memory(tmp_path, loaded_tracker):
    events = make_events(np.arange(8000) * 20, *np.random.default_rng(0).integers(0, 4096, (2, 8000)))
    path = write_packets(tmp_path / "a.aedat4", [events], Camera("large", 4096, 4096))
    script = f"from evtrackd.cli.main import main; main(['track', {str(path)!r}, '--box', '9,9,40,40']);"
    peak = run("-c", script + "print(open('/proc/self/status').read())").partition("VmHWM:")[2].split()[0]
    assert int(peak) < 1_000_000  # kB


def test_sigterm_leaves_no_scratch_folder(tmp_path):
    path = write_packets(tmp_path / "a.aedat4", [make_events(np.arange(0, 3_000_000_000, 20_000))])
    command = [sys.executable, "-m", "evtrackd", "track", path, "--box", "1,1,9,9", "--out", tmp_path / "boxes.csv"]
    with subprocess.Popen(command) as process:
        until(lambda: list(tmp_path.glob(".evtrackd-*/boxes.csv")), seconds=90)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM and list(tmp_path.iterdir()) == [path]
