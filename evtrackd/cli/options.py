"""Arguments that several commands share."""

import argparse
import contextlib
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from pydantic import ValidationError

from evtrackd.environment import variables
from evtrackd.errors import EvtrackdError
from evtrackd.protocol import DEFAULT_CONTROL, Box, explain
from evtrackd.text import box_words
from evtrackd.tracking.limits import AutoLimits


def box(text: str) -> Box:
    try:
        x, y, w, h = map(float, box_words(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"a box is four numbers, X,Y,W,H, not {text.strip()!r}") from None
    return x, y, w, h


def non_negative(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number that is not negative, not {text!r}")


def positive(text: str) -> float:
    if not non_negative(text):
        raise argparse.ArgumentTypeError("expected a number above 0")
    return float(text)


def whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def count(text: str) -> int:
    if whole(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def from_environment(parser: argparse.ArgumentParser, flag: str, default: str | None, **options: object) -> None:
    key = flag.removeprefix("--").replace("-", "_")
    parser.add_argument(flag, default=variables().get(key, default), **options)  # type: ignore[arg-type]


def add_client_options(parser: argparse.ArgumentParser) -> None:
    from_environment(parser, "--control", DEFAULT_CONTROL, metavar="ENDPOINT", help="the daemon (%(default)s)")
    from_environment(parser, "--timeout", "3", type=non_negative, metavar="SECONDS", help="for a reply (%(default)s)")
    from_environment(parser, "--key", None, metavar="FILE", help="a client key from 'evtrackd keygen'")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_weights_option(parser: argparse.ArgumentParser) -> None:
    from_environment(parser, "--model", "auto", help="auto, danet-s, danet or a weights file")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_weights_option(parser)
    from_environment(parser, "--device", "auto", help="auto, cuda or cpu")
    from_environment(parser, "--runtime", "auto", help="auto, onnx or torch")
    from_environment(parser, "--threads", None, type=count, help="CPU threads for the network")


def add_source_camera_option(parser: argparse.ArgumentParser) -> None:
    from_environment(parser, "--source-camera", None, metavar="NAME", help="if the recording has several")


def add_calibration_options(parser: argparse.ArgumentParser) -> None:
    from_environment(parser, "--calibration", None, type=Path, metavar="FILE", help="from DV, Kalibr or ROS")
    from_environment(parser, "--calibration-camera", None, metavar="NAME", help="if the file has several")


def add_auto_limits(parser: argparse.ArgumentParser) -> None:
    for name, field in AutoLimits.model_fields.items():
        default = "" if field.default is None else f" ({field.default})"
        from_environment(parser, "--" + name.replace("_", "-"), None, help=f"{field.description}{default}")


def auto_limits(arguments: argparse.Namespace) -> AutoLimits:
    given = {name: value for name in AutoLimits.model_fields if (value := getattr(arguments, name)) is not None}
    try:
        return AutoLimits(**given)
    except ValidationError as error:
        raise EvtrackdError(f"Bad limit: {explain(error)}.") from None


def refuse_to_overwrite(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    for output in filter(None, outputs):
        if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
            raise EvtrackdError(f"{output} is an input of this command, and would be overwritten.")
        if output.exists() and output.suffix.lower() == ".aedat4":
            raise EvtrackdError(f"{output} is a recording, and would be overwritten.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write in place of `path`, which keeps what it had unless all goes well."""
    if path.is_dir() or not path.parent.is_dir():
        raise EvtrackdError(
            f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}."
        )
    if path.exists() and not path.is_file():  # /dev/stdout, a pipe
        yield path
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".evtrackd-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    if path is None or str(path) in ("-", "/dev/stdout"):
        yield sys.stdout
    else:
        with replacing(path) as partial, partial.open("w") as file:
            yield file


def table(corner: str, rows: list[tuple[str, dict[str, float]]]) -> str:
    width = max(len(corner), *(len(name) for name, _ in rows))
    lines = [f"{corner:{width}}" + "".join(f"{column:>9}" for column in rows[0][1])]
    return "\n".join(
        lines + [f"{name:{width}}" + "".join(f"{value:9.2f}" for value in row.values()) for name, row in rows]
    )
