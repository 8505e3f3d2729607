"""`bench`: runs the scripts in benchmarks/, each in a process of its own, and prints their rows."""

import argparse
import json
import subprocess
import sys

from evtrackd.bundled import bundled
from evtrackd.cli import options
from evtrackd.errors import EvtrackdError

BENCHMARKS = (
    "step",
    "crowds",
    "paper_size",
    "cuda",
    "binning",
    "live",
    "davis",
    "ros_messages",
    "labelling",
    "commands",
    "workflows",
)
ON_REQUEST = ("soak",)


def bench_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (all of these), or soak")
    parser.add_argument("--seconds", type=options.positive, default=10.0, help="of each live run (%(default)s)")
    parser.add_argument("--nanotrack", default="", metavar="DIR", help="with the peer's backbone.onnx and head.onnx")
    parser.add_argument("--data", nargs="+", metavar="DIR", help="labelled recordings to time the step on too")
    options.add_json_option(parser)


def bench(arguments: argparse.Namespace) -> None:
    if unknown := set(arguments.names) - {*BENCHMARKS, *ON_REQUEST}:
        raise EvtrackdError(f"There is no benchmark named {min(unknown)}; see 'evtrackd bench --help'.")
    rows = []
    for name in arguments.names or BENCHMARKS:
        command = [
            sys.executable,
            str(bundled("benchmarks") / f"{name}.py"),
            json.dumps({name: getattr(arguments, name) for name in ("seconds", "nanotrack", "data")}),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for row in map(json.loads, process.stdout or ()):
                rows.append({"benchmark": name, **row})
                if not arguments.json:
                    figures = (
                        f"{key} {value:.4g}" if isinstance(value, float) else f"{key} {value}"
                        for key, value in row.items()
                        if key != "what"
                    )
                    print(f"{row['what']:52} {', '.join(figures)}", flush=True)
        if process.returncode:
            raise EvtrackdError(f"The {name} benchmark failed.")
    if arguments.json:
        print(json.dumps(rows, indent=2))
