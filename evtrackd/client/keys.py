"""ZeroMQ CURVE keys. A daemon's folder holds its own key and its clients' public ones; a client needs one file."""

import contextlib
import ipaddress
import json
import os
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.utils import z85

from evtrackd.errors import EvtrackdError
from evtrackd.protocol import check_name
from evtrackd.text import read_text

SERVER_FILE, ALLOWED_FOLDER = "daemon.key", "allowed"


class Key(NamedTuple):
    public: bytes
    secret: bytes
    server: bytes  # the daemon's public key


def is_loopback(host: str) -> bool:
    """Only such an address may do without keys."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def read_key(path: Path) -> Key:
    try:
        fields = json.loads(read_text(path))
        key = Key(*(fields[name].encode() for name in Key._fields))
        if all(len(z85.decode(part)) == 32 for part in key):
            return key
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise EvtrackdError(f"{path} is not a key from 'evtrackd keygen'.")


def allowed_clients(folder: Path) -> set[bytes]:
    return {read_text(path).strip().encode() for path in (folder / ALLOWED_FOLDER).glob("*.pub")}


def add_client(folder: Path, name: str) -> Path:
    """Makes the daemon's key too, the first time. Returns the file to move to the client's machine."""
    key_path, allowed = folder / f"{check_name(name, 'client')}.client.key", folder / ALLOWED_FOLDER / f"{name}.pub"
    if key_path.exists() or allowed.exists():
        raise EvtrackdError(f"{folder} already has a client named '{name}'.")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    allowed.parent.mkdir(exist_ok=True)
    if not (folder / SERVER_FILE).exists():
        public, secret = zmq.curve_keypair()
        _write(folder / SERVER_FILE, Key(public, secret, public))
    key = Key(*zmq.curve_keypair(), read_key(folder / SERVER_FILE).public)
    _write(key_path, key)
    allowed.write_bytes(key.public + b"\n")
    return key_path


def _write(path: Path, key: Key) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump({name: part.decode() for name, part in key._asdict().items()}, file, indent=2)
