"""No camera is at hand: the read loop meets dv-processing's own network classes, and calls meet its signatures."""

import itertools
import subprocess
import sys
from datetime import timedelta

import dv_processing as dv
import numpy as np
import pytest
from helpers import free_port

from evtrackd import EvtrackdError
from evtrackd.recording.packets import unpack_frame
from evtrackd.sources import davis
from evtrackd.sources.network import NetworkSource

DAVIS = dv.io.camera.DAVIS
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


@pytest.mark.parametrize("reader", ["ours", "camera loop"])
def test_events_from_a_dv_server_arrive_and_its_end_is_noticed(dv_server, reader):
    process, port = dv_server
    if reader == "ours":
        connection = NetworkSource(f"tcp://127.0.0.1:{port}").connect()
        assert connection.camera == ("DAVIS346_1", 346, 260)
        deliveries = connection.deliveries
    else:
        deliveries = davis.read_device(dv.io.NetworkReader("127.0.0.1", port))
    assert [row[:4] for row in delivered(deliveries).tolist()] == [(5, 345, 259, 1), (6, 1, 2, 0)]
    process.kill()
    with pytest.raises(EvtrackdError, match=r"closed|disconnected"):
        delivered(deliveries)


def test_the_camera_loop_passes_on_frames_imu_and_triggers(cars):
    class Finite:
        recording, polls = dv.io.MonoCameraRecording(str(cars)), iter([True])

        def isRunning(self):
            return next(self.polls, False)

        def __getattr__(self, name):
            assert hasattr(DAVIS, name)
            return getattr(self.recording, name)

    side = {}
    with pytest.raises(EvtrackdError, match="disconnected"):
        for packet in davis.read_device(Finite()):
            if not isinstance(packet, np.ndarray):
                side.setdefault(packet.kind, packet)
    reference = dv.io.MonoCameraRecording(str(cars))
    assert (unpack_frame(side["FRME"]).image == reference.getNextFrame().image).all()
    assert side["IMUS"].times() == [each.timestamp for each in reference.getNextImuBatch()]
    assert side["TRIG"].times() == [each.timestamp for each in reference.getNextTriggerBatch()]


def test_every_camera_setting_fits_the_librarys_signature():
    type_names = {timedelta: "timedelta", bool: "bool", int: "SupportsInt", DAVIS.Davis346BiasCF: "Davis346BiasCF"}
    calls = {}

    class Signatures:
        Davis346BiasCF = DAVIS.Davis346BiasCF

        def __getattr__(self, name):
            def check(*arguments):
                declared = getattr(DAVIS, name).__doc__.partition(") ->")[0].split(", ")[1:]
                assert all(type_names[type(value)] in text for value, text in zip(arguments, declared, strict=True))
                calls[name] = arguments

            return check

    biases = dict.fromkeys(davis.Bias.__args__, (4, 200))
    davis.configure(Signatures(), davis.DavisSettings(background_filter_ms=2, refractory_filter_ms=0.5, biases=biases))
    assert calls["setTimeInterval"] == (timedelta(milliseconds=1),) and len(calls) == 6
    assert (calls["setBackgroundActivityFilter"], calls["setRefractoryPeriodFilter"]) == ((8,), (2,))
    assert "filterBySerialNumber: str" in DAVIS.__init__.__doc__ and DAVIS.getEventResolution and DAVIS.getCameraName


def test_the_reason_why_a_camera_does_not_open(tmp_path):
    assert "No DAVIS camera is plugged in" in davis.why_not_open(root=tmp_path)
    (device := tmp_path / "sys/bus/usb/devices/2-1").mkdir(parents=True)
    for name, value in {
        "idVendor": "152a",
        "idProduct": "841a",
        "busnum": 2,
        "devnum": 7,
        "serial": "00000335",
    }.items():
        (device / name).write_text(f"{value}\n")
    assert "plugged in: 00000335" in davis.why_not_open("1", tmp_path)
    assert "No permission" in davis.why_not_open("00000335", tmp_path)
    (tmp_path / "dev/bus/usb/002").mkdir(parents=True)
    (tmp_path / "dev/bus/usb/002/007").touch()
    assert davis.why_not_open(root=tmp_path) is None
