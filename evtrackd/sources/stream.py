"""aedat4 packets on a socket."""

import select
import socket

from evtrackd.formats.aedat4.container import LARGEST_PACKET, PACKET_HEAD


def is_readable(link: socket.socket, wait_s: float = 0.002) -> bool:
    """It waits briefly, so that silent windows can be closed on time."""
    return bool(select.select([link], [], [], wait_s)[0])


def receive_packet(link: socket.socket) -> tuple[int, bytes]:
    """Its stream's number, and its data."""
    stream, size = PACKET_HEAD.unpack(receive(link, PACKET_HEAD.size, PACKET_HEAD.size))
    return stream, receive(link, size, LARGEST_PACKET)


def send_packet(link: socket.socket, stream: int, data: bytes) -> None:
    link.sendall(PACKET_HEAD.pack(stream, len(data)) + data)


def receive(link: socket.socket, size: int, limit: int) -> bytes:
    if not 0 < size <= limit:
        raise ValueError("it sent something else")
    pieces = []
    while size:
        pieces.append(link.recv(min(size, 1 << 20)))
        if not pieces[-1]:
            raise ConnectionError("the other end closed the connection")
        size -= len(pieces[-1])
    return b"".join(pieces)
