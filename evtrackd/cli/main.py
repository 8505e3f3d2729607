"""The `evtrackd` command. Only the chosen subcommand's module is imported, so that `status` answers at once."""

import argparse
import logging
import os
import re
import signal
import sys
from importlib import import_module
from typing import NoReturn

from evtrackd import __version__
from evtrackd.errors import EvtrackdError, not_installed

# Each module has NAME_arguments(parser) and NAME(arguments) for its commands.
COMMANDS = {
    "demo": ("demo", "a simulated camera, the daemon and a tracked target"),
    "run": ("serve", "run the daemon"),
    "start": ("operate", "start or correct a target"),
    "stop": ("operate", "stop a target"),
    "status": ("operate", "show the daemon's state"),
    "movers": ("operate", "list what moves by itself and is not yet a target"),
    "watch": ("operate", "print boxes as they are published"),
    "snapshot": ("operate", "save the newest frame as a picture"),
    "record": ("operate", "start or stop recording"),
    "console": ("console", "serve the operator's web page"),
    "ros": ("ros", "run a ROS 2 node that publishes the daemon's boxes"),
    "track": ("track", "track through a recording"),
    "replay": ("track", "run a recorded session again"),
    "convert": ("convert", "write a bag, a text file or another recording as aedat4"),
    "doctor": ("doctor", "check the camera, model, ports and disk"),
    "keygen": ("serve", "make keys for clients on other machines"),
    "calibrate": ("calibrate", "find a lens's intrinsics from a chessboard"),
    "label": ("label", "make labels from motion capture"),
    "simulate": ("simulate", "write labelled sequences, from scenes or from a video"),
    "train": ("train", "train or fine-tune a model"),
    "fit": ("train", "fit a model's judge, thresholds and int8 ranges again"),
    "eval": ("evaluate", "score a model on labelled sequences"),
    "stats": ("evaluate", "plot a dataset's box centres, aspect ratios and event rates"),
    "study": ("study", "train and score variants of the network"),
    "export": ("train", "write a model's ONNX graphs"),
    "bench": ("bench", "measure speed on this machine"),
}
JOURNAL_PRIORITIES = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see '{self.prog} --help'.\n")


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = f"<{JOURNAL_PRIORITIES.get(record.levelno, 3)}>" if "JOURNAL_STREAM" in os.environ else ""
        # One record is one line, whatever a file's name or a stream's header holds.
        return (
            priority
            + "evtrackd: "
            + re.sub(r"[\x00-\x1f\x7f]", lambda found: repr(found[0])[1:-1], record.getMessage())
        )


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    log, handler = logging.getLogger("evtrackd"), logging.StreamHandler()
    handler.setFormatter(_Lines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)

    try:
        return _run(argv, log)
    except ModuleNotFoundError as error:
        log.error("%s", not_installed(error))
        return 1
    except SyntaxError:
        if sys.version_info >= (3, 12):
            raise
        log.error("On this Python only the clients run; the tracker needs Python 3.14 and the full install.")
        return 1


def _run(argv: list[str], log: logging.Logger) -> int:
    parser = Parser(prog="evtrackd", description="Real-time object tracking for event cameras.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        if argv[:1] == [name]:
            module, function = import_module(f"evtrackd.cli.{module_name}"), "evaluate" if name == "eval" else name
            getattr(module, f"{function}_arguments")(command)
            command.set_defaults(action=getattr(module, function))
    # A box that starts left of the sensor would be taken for an option.
    arguments = parser.parse_args([f" {word}" if re.match(r"-[\d.]+[,; ]", word) else word for word in argv])
    # As an exception, SIGTERM lets scratch folders be removed.
    usual_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments.action(arguments)
        sys.stdout.flush()
    except EvtrackdError as error:
        log.error("%s", error)
        return 1
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    return 0
