"""A daemon in a child process, on free loopback ports: for the demo, the benchmarks and the tests."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from evtrackd.client.blocking import Client
from evtrackd.environment import PREFIX
from evtrackd.errors import EvtrackdError
from evtrackd.protocol import Status

ANY_PORT = "tcp://127.0.0.1:*"


class ChildDaemon:
    def __init__(self, *arguments: object, environment: Mapping[str, str] | None = None, **popen: Any) -> None:
        command = [
            sys.executable,
            "-m",
            "evtrackd",
            "run",
            "--control",
            ANY_PORT,
            "--stream",
            ANY_PORT,
            *map(str, arguments),
        ]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env={**inherited, **(environment or {})}, **popen
        )
        self.log: deque[str] = deque(maxlen=200)
        assert self.process.stderr
        for line in self.process.stderr:
            self.log.append(line)
            if ready := re.search(r"Ready: control (\S+), stream (\S+),", line):
                self.control, self.stream = ready.groups()
                break
        else:
            self.process.communicate()
            raise EvtrackdError(
                self.log[-1].removeprefix("evtrackd: ").strip() if self.log else "The daemon did not start."
            )
        self._drain = threading.Thread(target=self._read_log, daemon=True)
        self._drain.start()

    def __enter__(self) -> "ChildDaemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> int:
        self.process.terminate()
        code = self.process.wait()
        self._drain.join()
        return code

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)


def first_window(daemon: Client, patience_s: float = 60) -> Status:
    deadline = time.monotonic() + patience_s
    while (status := daemon.status()).t_us is None:
        if time.monotonic() > deadline:
            raise EvtrackdError(
                f"The daemon had no window after {patience_s:g} s: {status.source.error or status.source.state}"
            )
        time.sleep(0.01)
    return status
