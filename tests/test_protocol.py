import ast
import re
import subprocess
import sys
from pathlib import Path

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evtrackd import protocol
from evtrackd.daemon.settings import Settings
from evtrackd.errors import EvtrackdError
from evtrackd.sources.davis.settings import DavisSettings

ROOT = Path(__file__).parents[1]
GOLDEN_BOX = (
    b"box/car/front\x00\x8f\xa1v\x01\xa9daemon_id\xa2d1\xa6camera\xa5front\xa6target\xa3car\xa8track_id\x02\xa3seq\x03"
    b"\xa5epoch\x00\xa4t_us\xcda\xa8\xachost_time_us\x05\xa6age_us\x06"
    b"\xa3box\x94\xcb?\xf0\0\0\0\0\0\0\xcb@\0\0\0\0\0\0\0\xcb@\x08\0\0\0\0\0\0\xcb@\x10\0\0\0\0\0\0\xa8velocity\xc0"
    b"\xaaconfidence\xcb\0\0\0\0\0\0\0\0\xa5state\xa4lost\xaclast_seen_us\x07"
)


def test_a_box_message_has_these_bytes():
    ids = {"daemon_id": "d1", "camera": "front", "target": "car", "track_id": 2, "seq": 3}
    times = {"epoch": 0, "t_us": 25_000, "host_time_us": 5, "age_us": 6, "last_seen_us": 7}
    message = protocol.BoxMessage(**ids, **times, box=(1, 2, 3, 4), velocity=None, confidence=0, state="lost")
    assert protocol.encode_published(message) == GOLDEN_BOX
    assert protocol.decode_published(GOLDEN_BOX.replace(b"\x8f", b"\xde\x00\x10") + b"\xa3new\x01") == message
    with_sigma = protocol.encode_published(message.model_copy(update={"sigma": (1.0, 2.0)}))
    assert with_sigma.endswith(b"\xaclast_seen_us\x07\xa5sigma\x92\xcb?\xf0\0\0\0\0\0\0\xcb@\0\0\0\0\0\0\0")


def test_requests_and_replies_have_these_bytes():
    request = protocol.decode_request(b"\x83\xa3cmd\xa5start\xa3box\x94\x01\x02\x03\xca@\x90\0\0\xa4t_us\x09")
    assert request == protocol.StartRequest(box=[1, 2, 3, 4.5], t_us=9)
    started = protocol.Started(target="a", track_id=1, t_us=2)
    assert protocol.encode_reply(started) == b"\x84\xa2ok\xc3\xa6target\xa1a\xa8track_id\x01\xa4t_us\x02"
    error = protocol.encode_reply(EvtrackdError("No.", "busy"))
    assert error == b"\x82\xa2ok\xc2\xa5error\x82\xa4code\xa4busy\xa7message\xa3No."


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=5,
)
keys = st.sampled_from(["box", "target", "t_us", "name", "pre_roll_s", "request_id", "cmd", "tus", b"box"])


@given(st.binary(max_size=40), st.sampled_from(list(protocol.REQUESTS)), st.dictionaries(keys, values, max_size=3))
def test_any_bytes_are_a_request_or_a_documented_error(noise, command, fields):
    for data in (noise, msgpack.packb({"cmd": command} | fields)):
        try:
            assert isinstance(protocol.decode_request(data), protocol.Request)
            assert "tus" not in fields
        except EvtrackdError as error:
            assert msgpack.unpackb(protocol.encode_reply(error))["error"]["code"] in protocol.ERROR_CODES


def wire_type(schema):
    if "anyOf" in schema:
        return " or ".join(map(wire_type, schema["anyOf"]))
    if schema.get("type") == "array":
        return f"{schema['maxItems']} floats" if "maxItems" in schema else f"array of {wire_type(schema['items'])}s"
    names = {"integer": "int", "number": "float", "string": "str", "boolean": "bool", "null": "nil", None: "map"}
    names["object"] = "map"
    return "bin" if schema.get("format") == "binary" else names[schema.get("type")]


@pytest.mark.parametrize("model", [*protocol.Message.__subclasses__(), *protocol.Request.__subclasses__()])
def test_the_protocol_page_has_every_key_with_its_type(model):
    page = (ROOT / "docs/protocol.md").read_text()
    fields = {name: wire_type(each) for name, each in model.model_json_schema()["properties"].items()}
    fields.pop("request_id", None)
    table = re.search(rf"<!-- {model.__name__} -->\n((?:\|.*\n)+)", page)
    assert dict(re.findall(r"^\| `(?:\w+\.)?(\w+)` \| ([^|]+) \|", table[1] if table else "", re.MULTILINE)) == fields


def test_every_error_code_and_setting_is_documented():
    nodes = (node for path in (ROOT / "evtrackd").rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    errors = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "EvtrackdError")
    raised = {code.value for error in errors for code in error.args[1:] if isinstance(code, ast.Constant)}
    assert {"bad_time", "too_slow"} <= raised <= {*protocol.ERROR_CODES, "timeout"}
    for page, names in (
        ("protocol", protocol.ERROR_CODES),
        ("settings", [*Settings.model_fields, *DavisSettings.model_fields]),
    ):
        assert [name for name in names if f"{name}`" not in (ROOT / f"docs/{page}.md").read_text()] == []


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from evtrackd import Client; import evtrackd.cli.operate", {"torch", "dv_processing", "numpy"}),
        (
            "import evtrackd.cli.train, evtrackd.cli.evaluate, evtrackd.inference.pytorch",
            {"dv_processing", "onnxruntime"},
        ),
    ],
)
def test_parts_load_only_what_they_need(statement, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_imports_point_down():
    order = "cli console ros daemon training evaluation sessions sources simulation labels tracking inference danet"
    order += " geometry formats client protocol prediction events caches threads environment text errors bundled"
    depth = {name: level for level, name in enumerate(order.split())}
    for path in (ROOT / "evtrackd").rglob("[a-z]*.py"):
        own = path.relative_to(ROOT / "evtrackd").parts[0].removesuffix(".py")
        assert [
            name for name in re.findall(r"from evtrackd\.(\w+)", path.read_text()) if depth[name] < depth[own]
        ] == [], path
