"""DV's TCP event stream. It is read directly: dv-processing's client freezes every thread on a silent server."""

import contextlib
import select
import socket
from collections.abc import Generator
from urllib.parse import urlsplit

from evtrackd.errors import EvtrackdError
from evtrackd.recording.aedat4 import LARGEST_HEADER, MALFORMED, PACKET_HEAD, Header
from evtrackd.sources.source import Connection, Delivery

GRACE_US = 50_000  # DV sends every 10 ms by default, and a network adds its own jitter
PATIENCE_S = 2.0
LARGEST_PACKET = 1 << 28


class NetworkSource:
    live = True

    def __init__(self, url: str) -> None:
        self._url = url
        with contextlib.suppress(ValueError):
            parts = urlsplit(url)
            if parts.hostname and parts.port:
                self._address = (parts.hostname, parts.port)
                return
        raise EvtrackdError(f"A network source is tcp://HOST:PORT, not '{url}'.")

    def connect(self) -> Connection:
        with contextlib.ExitStack() as on_failure:
            try:
                link = on_failure.enter_context(socket.create_connection(self._address, PATIENCE_S))
                # A pulled cable sends no goodbye, and silence alone may be a still scene.
                link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for option, value in ((socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1), (socket.TCP_KEEPCNT, 3)):
                    link.setsockopt(socket.IPPROTO_TCP, option, value)
                prefix = _receive(link, 4, 4)
                header = Header.parse(prefix + _receive(link, int.from_bytes(prefix, "little"), LARGEST_HEADER))
            except (OSError, *MALFORMED) as error:
                raise EvtrackdError(f"No DV event stream at {self._url}: {error}.") from None
            on_failure.pop_all()
        return Connection(header.camera, tuple(header.kinds.values()), self._read(link, header), GRACE_US)

    def _read(self, link: socket.socket, header: Header) -> Generator[Delivery, None, None]:
        with link:
            try:
                while True:
                    if not select.select([link], [], [], 0.002)[0]:
                        yield None
                        continue
                    stream, size = PACKET_HEAD.unpack(_receive(link, PACKET_HEAD.size, PACKET_HEAD.size))
                    data = _receive(link, size, LARGEST_PACKET)
                    if stream in header.kinds:
                        yield header.decode(stream, data)
            except (OSError, *MALFORMED) as error:
                raise EvtrackdError(f"The stream from {self._url} broke: {error}.") from None


def _receive(link: socket.socket, size: int, limit: int) -> bytes:
    if not 0 < size <= limit:
        raise ValueError("it sent something else")
    pieces = []
    while size:
        pieces.append(link.recv(min(size, 1 << 20)))
        if not pieces[-1]:
            raise ConnectionError("the server closed the connection")
        size -= len(pieces[-1])
    return b"".join(pieces)
