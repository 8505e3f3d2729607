"""Prints boxes with nothing but pyzmq and msgpack. Usage: subscriber.py [STREAM [COUNT]]"""

import itertools
import sys

import msgpack
import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:7347")
socket.subscribe(b"box/")

for _ in range(int(sys.argv[2])) if len(sys.argv) > 2 else itertools.count():
    topic, _, body = socket.recv().partition(b"\0")
    message = msgpack.unpackb(body)
    print(message["t_us"], message["target"], message["state"], *(round(value, 1) for value in message["box"]))
