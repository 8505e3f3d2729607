"""The control socket. Requests go to the worker; its replies come back here, in whatever order they are ready."""

import contextlib
import os
import queue
import time
from collections.abc import Callable

import zmq

from evtrackd import protocol
from evtrackd.daemon.retries import Reply, Retries
from evtrackd.errors import EvtrackdError

PAUSE_S = 0.001  # after each request: a flood gets under a thousand a second, and the worker keeps its core


class Control:
    def __init__(self, socket: zmq.Socket[bytes], submit: Callable[[protocol.Request], Reply]) -> None:
        self._socket, self._retries = socket, Retries(submit)
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._ready: queue.SimpleQueue[tuple[list[bytes], Reply]] = queue.SimpleQueue()
        self._doorbell = os.eventfd(0, os.EFD_NONBLOCK)
        self._poller = zmq.Poller()
        self._poller.register(socket, zmq.POLLIN)
        self._poller.register(self._doorbell, zmq.POLLIN)

    def serve(self, timeout_s: float) -> None:
        """Wait for a request or a finished reply, and deal with it."""
        events = dict(self._poller.poll(round(timeout_s * 1000)))
        if self._socket in events:
            self._receive(self._socket.recv_multipart())
            time.sleep(PAUSE_S)
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._doorbell)
        while not self._ready.empty():
            envelope, reply = self._ready.get()
            error = reply.exception()
            result = error if isinstance(error, EvtrackdError) else reply.result()
            self._socket.send_multipart([*envelope, protocol.encode_reply(result)])

    def _receive(self, parts: list[bytes]) -> None:
        # A REQ socket ends its envelope with an empty frame; a DEALER need not.
        body_at = parts.index(b"") + 1 if b"" in parts[:-1] else 1
        envelope, body = parts[:body_at], parts[body_at:]
        try:
            if len(body) != 1:
                raise EvtrackdError("A request is one frame that holds one msgpack map.")
            reply = self._retries.once(protocol.decode_request(body[0]), peer=parts[0])
        except EvtrackdError as error:
            reply = Reply()
            reply.set_exception(error)
        reply.add_done_callback(lambda _: self._ring(envelope, reply))

    def _ring(self, envelope: list[bytes], reply: Reply) -> None:
        self._ready.put((envelope, reply))
        os.eventfd_write(self._doorbell, 1)
