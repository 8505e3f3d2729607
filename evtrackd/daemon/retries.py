"""Tells a request that is sent again from a new one that happens to look the same.

A client retries on a new socket, and so does a script that is run twice and counts its ids from 1 each time.
"""

import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from evtrackd import protocol

MOST_REQUESTS = 4096
MOST_BYTES = 8_000_000
UNIQUE_ID_LENGTH = 16  # a text this long, such as a UUID, is never used twice by chance
RETRY_WITHIN_S = 5.0  # of the reply

Reply = Future[protocol.Message | None]


@dataclass
class _Asked:
    request: protocol.Request
    peer: bytes
    reply: Reply
    size: int
    answered_at: float = float("inf")
    superseded: bool = False  # its sender has gone on, or a later request has undone it

    def subject(self) -> str | None:
        if isinstance(self.request, protocol.RecordStartRequest | protocol.RecordStopRequest):
            return "the recording"
        result = self.reply.result() if self.reply.done() and not self.reply.exception() else None
        return getattr(result, "target", None) or getattr(self.request, "target", None)

    def is_retried_by(self, peer: bytes) -> bool:
        identifier = self.request.request_id
        if peer == self.peer or (isinstance(identifier, str) and len(identifier) >= UNIQUE_ID_LENGTH):
            return True
        failed = self.reply.done() and self.reply.exception() is not None  # it did nothing, so it is safe to repeat
        return not self.superseded and not failed and time.monotonic() < self.answered_at + RETRY_WITHIN_S


class Retries:
    def __init__(self, submit: Callable[[protocol.Request], Reply]) -> None:
        self._submit = submit
        self._asked: OrderedDict[str, _Asked] = OrderedDict()
        self._standing: list[_Asked] = []  # those that another socket may still retry
        self._bytes = 0

    def once(self, request: protocol.Request, peer: bytes) -> Reply:
        key = repr(request)
        if (earlier := self._asked.get(key)) and earlier.is_retried_by(peer):
            earlier.peer = peer
            return earlier.reply
        size = 400_000 if isinstance(request, protocol.SnapshotRequest) else len(key)
        asked = _Asked(request, peer, self._submit(request), size)
        asked.reply.add_done_callback(lambda _: setattr(asked, "answered_at", time.monotonic()))
        for other in self._standing:
            other.superseded = other.peer == peer or (
                asked.subject() is not None and other.subject() == asked.subject()
            )
        self._standing = [other for other in self._standing[-64:] if not other.superseded]
        if request.request_id is not None:
            self._remember(key, asked)
        return asked.reply

    def _remember(self, key: str, asked: _Asked) -> None:
        self._standing.append(asked)
        replaced = self._asked.pop(key, None)
        self._asked[key] = asked
        self._bytes += asked.size - (replaced.size if replaced else 0)
        while len(self._asked) > MOST_REQUESTS or self._bytes > MOST_BYTES:
            self._bytes -= self._asked.popitem(last=False)[1].size
