"""Binds the two sockets: in the open on loopback only, and anywhere else with CURVE and a list of clients."""

import contextlib
import errno
import socket
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from evtrackd.client.keys import SERVER_FILE, allowed_clients, is_loopback, read_key
from evtrackd.errors import EvtrackdError

LARGEST_FRAME = 1 << 26  # ZeroMQ hangs up on a larger one before it is in memory


class _AllowList:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def callback(self, domain: str, key: bytes) -> bool:
        with contextlib.suppress(EvtrackdError, OSError):
            return key in allowed_clients(self._folder)  # read each time, so that a change needs no restart
        return False


class Sockets(contextlib.ExitStack):
    def __init__(self, keys: Path | None) -> None:
        super().__init__()
        self._key = read_key(keys / SERVER_FILE) if keys else None
        if keys and not allowed_clients(keys):
            raise EvtrackdError(f"{keys} allows no client; add one with 'evtrackd keygen'.")
        self._context = zmq.Context()
        self.callback(self._context.destroy)
        if keys:
            authenticator = ThreadAuthenticator(self._context)
            authenticator.start()
            authenticator.configure_curve_callback("*", _AllowList(keys))
            self.callback(authenticator.stop)

    def control(self, endpoint: str) -> zmq.Socket[bytes]:
        return self._bind(zmq.ROUTER, endpoint, {zmq.RCVHWM: 2, zmq.SNDHWM: 64, zmq.MAXMSGSIZE: LARGEST_FRAME})

    def stream(self, endpoint: str) -> zmq.Socket[bytes]:
        return self._bind(zmq.PUB, endpoint, {zmq.SNDHWM: 1000, zmq.MAXMSGSIZE: 4096})

    def _bind(self, kind: int, endpoint: str, options: dict[int, int]) -> zmq.Socket[bytes]:
        scheme, _, address = endpoint.partition("://")
        host, _, port = address.rpartition(":")
        valid_port = port == "*" or (port.isdecimal() and int(port) < 65536)
        if not (scheme == "ipc" and address) and not (scheme == "tcp" and host and valid_port):
            raise EvtrackdError(f"An endpoint is tcp://ADDRESS:PORT or ipc://PATH, not '{endpoint}'.")
        if scheme == "tcp" and not is_loopback(host) and not self._key:
            raise EvtrackdError(f"{endpoint} is open to the network, so it needs --keys; see 'evtrackd keygen'.")
        bound = self._context.socket(kind)
        self.callback(bound.close)
        for option, value in {**options, zmq.LINGER: 200, zmq.IPV6: host.startswith("["), zmq.TCP_KEEPALIVE: 1}.items():
            bound.setsockopt(option, value)
        if self._key:
            bound.curve_secretkey, bound.curve_publickey, bound.curve_server = self._key.secret, self._key.public, True
        try:
            if scheme == "ipc" and _is_taken(address):  # ZeroMQ would silently take the path over
                raise zmq.ZMQError(errno.EADDRINUSE)
            bound.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        except zmq.ZMQError as error:
            hint = "; is another evtrackd running?" if error.errno == errno.EADDRINUSE else "."
            raise EvtrackdError(
                f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0).lower()}{hint}"
            ) from None
        return bound


def _is_taken(path: str) -> bool:
    if Path(path).is_file():
        return True
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        return probe.connect_ex(path) == 0
    return False
