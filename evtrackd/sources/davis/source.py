"""The daemon's side of a DAVIS. The driver holds the GIL while it waits for the camera, so it runs elsewhere."""

import contextlib
import socket
import subprocess
import sys
import time
from collections.abc import Generator

from evtrackd.bundled import PACKAGE
from evtrackd.errors import EvtrackdError
from evtrackd.formats.aedat4.container import MALFORMED, Header
from evtrackd.sources.davis.messages import FAILURE, GAP, HEADER, OPEN
from evtrackd.sources.davis.settings import DavisSettings
from evtrackd.sources.source import Connection, Delivery, Gap
from evtrackd.sources.stream import is_readable, receive_packet

GRACE_US = 10_000
OPEN_WITHIN_S = 12.0  # the driver itself gives up on a silent camera after 6 s
HUNG_AFTER_S = 5.0  # a working DAVIS sends IMU samples even in the dark
CLOSE_WITHIN_S = 0.7


class DavisSource:
    live = True

    def __init__(self, serial: str, settings: DavisSettings) -> None:
        self._arguments = [serial, settings.model_dump_json()]
        self._driver: _Driver | None = None  # it outlives a refusal, so that waiting for a camera costs little

    def connect(self) -> Connection:
        driver, self._driver = self._driver or _Driver(self._arguments), None
        try:
            driver.link.settimeout(OPEN_WITHIN_S)
            driver.link.sendall(OPEN)
            stream, data = receive_packet(driver.link)
        except OSError as error:
            driver.close()
            cause = "does not answer" if isinstance(error, TimeoutError) else "made its driver crash"
            raise EvtrackdError(f"The DAVIS {cause}; if that goes on, unplug it and plug it in again.") from None
        if stream != HEADER:
            self._driver = driver
            raise EvtrackdError(data.decode())
        header = Header.parse(data)
        driver.link.settimeout(HUNG_AFTER_S)
        return Connection(header.camera, tuple(header.kinds.values()), _read(driver, header), GRACE_US)


class _Driver:
    def __init__(self, arguments: list[str]) -> None:
        self.link, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-m", "evtrackd.sources.davis.driver", *arguments]
            # In a session of its own, Ctrl+C does not reach it before the daemon has taken its last events.
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), cwd=PACKAGE.parent, start_new_session=True)

    def close(self) -> None:
        self.link.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_WITHIN_S)
        self._process.kill()
        self._process.wait()


def _read(driver: _Driver, header: Header) -> Generator[Delivery, None, None]:
    heard = time.monotonic()
    with contextlib.closing(driver):
        try:
            while True:
                if not is_readable(driver.link):
                    if time.monotonic() - heard > HUNG_AFTER_S and not is_readable(driver.link):
                        raise EvtrackdError(f"The camera has sent nothing for {HUNG_AFTER_S:g} s.")
                    yield None
                    continue
                (stream, data), heard = receive_packet(driver.link), time.monotonic()
                if stream == FAILURE:
                    raise EvtrackdError(data.decode())
                yield Gap(int(data)) if stream == GAP else header.decode(stream, data)
        except (OSError, *MALFORMED) as error:
            raise EvtrackdError(f"The camera's driver stopped ({error}).") from None
