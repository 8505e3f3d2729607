"""The control socket. Requests go to the worker; its replies come back here, in whatever order they are ready."""

import contextlib
import os
import queue
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

import zmq

from evtrackd import protocol
from evtrackd.errors import EvtrackdError

REMEMBERED_REPLIES = 4096
REMEMBERED_BYTES = 8_000_000
PAUSE_S = 0.001  # after each request: a flood gets under a thousand a second, and the worker keeps its core

Reply = Future[protocol.Message | None]


class Control:
    def __init__(self, socket: zmq.Socket[bytes], submit: Callable[[protocol.Request], Reply]) -> None:
        self._socket, self._submit = socket, submit
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._ready: queue.SimpleQueue[tuple[list[bytes], Reply]] = queue.SimpleQueue()
        self._doorbell = os.eventfd(0, os.EFD_NONBLOCK)
        self._remembered: OrderedDict[str, tuple[Reply, int]] = OrderedDict()
        self._remembered_bytes = 0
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
            reply = self._once(protocol.decode_request(body[0]))
        except EvtrackdError as error:
            reply = Reply()
            reply.set_exception(error)
        reply.add_done_callback(lambda _: self._ring(envelope, reply))

    def _ring(self, envelope: list[bytes], reply: Reply) -> None:
        self._ready.put((envelope, reply))
        os.eventfd_write(self._doorbell, 1)

    def _once(self, request: protocol.Request) -> Reply:
        if request.request_id is None:
            return self._submit(request)
        key = repr(request)  # two clients that both count from 1 do not get each other's replies
        if key in self._remembered:
            return self._remembered[key][0]
        reply, size = self._submit(request), 400_000 if isinstance(request, protocol.SnapshotRequest) else len(key)
        self._remembered[key] = reply, size
        self._remembered_bytes += size
        while len(self._remembered) > REMEMBERED_REPLIES or self._remembered_bytes > REMEMBERED_BYTES:
            self._remembered_bytes -= self._remembered.popitem(last=False)[1][1]
        return reply
