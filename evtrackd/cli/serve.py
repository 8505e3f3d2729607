"""`run` and `keygen`."""

import argparse
import os
from pathlib import Path

from evtrackd.cli.options import from_environment
from evtrackd.client.keys import ALLOWED_FOLDER, add_client
from evtrackd.daemon.settings import Settings, load_settings


def run_arguments(parser: argparse.ArgumentParser) -> None:
    from_environment(parser, "--config", None, type=Path, metavar="FILE", help="settings in TOML; flags win over it")
    for name, field in Settings.model_fields.items():
        flag = "--" + name.replace("_", "-")
        if field.annotation is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=field.description)
        elif field.description:
            parser.add_argument(flag, help=field.description + ("" if field.default is None else f" ({field.default})"))


def settings_from(arguments: argparse.Namespace) -> Settings:
    flags = {
        name: value for name, value in vars(arguments).items() if name in Settings.model_fields and value is not None
    }
    return load_settings(flags, os.environ, arguments.config)


def run(arguments: argparse.Namespace) -> None:
    settings = settings_from(arguments)
    from evtrackd.daemon.service import run_daemon

    run_daemon(settings)


def keygen_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the daemon's key folder; made if it is missing")
    parser.add_argument("clients", nargs="*", default=["client"], metavar="NAME", help="a name for each client")


def keygen(arguments: argparse.Namespace) -> None:
    for name in arguments.clients:
        path = add_client(arguments.folder, name)
        print(f"Move {path} to the client, which then uses: --key {path.name}")
    print(f"Run the daemon with: --keys {arguments.folder}")
    print(f"To shut a client out, delete its file in {arguments.folder / ALLOWED_FOLDER} and restart the daemon.")
