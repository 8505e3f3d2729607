"""DV's network stream, against dv-processing's own server."""

import itertools
import subprocess
import sys

import pytest
from helpers import free_port

from evtrackd import EvtrackdError
from evtrackd.sources.network import NetworkSource

# In a process of its own: destroying a NetworkWriter can hang.
DV_SERVER = """
import sys, time, dv_processing as dv
stream = dv.io.Stream.EventStream(0, "events", "DAVIS346_1", (346, 260))
writer, store = dv.io.NetworkWriter("127.0.0.1", int(sys.argv[1]), stream), dv.EventStore()
store.push_back(5, 345, 259, True)
store.push_back(6, 1, 2, False)
print(flush=True)
while not writer.getClientCount():
    time.sleep(0.01)
writer.writeEvents(store)
time.sleep(60)
"""


@pytest.fixture
def dv_server():
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", DV_SERVER, str(port)], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process, port
        process.kill()


def delivered(deliveries):
    return next(each for each in itertools.islice(deliveries, 5000) if each is not None)


def test_events_from_a_dv_server_arrive_and_its_end_is_noticed(dv_server):
    process, port = dv_server
    connection = NetworkSource(f"tcp://127.0.0.1:{port}").connect()
    deliveries = connection.deliveries
    assert connection.camera == ("DAVIS346_1", 346, 260)
    assert [row[:4] for row in delivered(deliveries).tolist()] == [(5, 345, 259, 1), (6, 1, 2, 0)]
    process.kill()
    with pytest.raises(EvtrackdError, match=r"closed"):
        delivered(deliveries)
