"""Why a camera cannot be found or opened, as far as the system's USB listing tells."""

import contextlib
import grp
import os
import stat
from pathlib import Path

USB_IDS = {("152a", "841a"), ("152a", "841b")}
UDEV_RULE = 'SUBSYSTEM=="usb", ATTR{idVendor}=="152a", ATTR{idProduct}=="841[ab]", GROUP="video", MODE="0660"'


def why_not_open(serial: str = "", root: Path = Path("/")) -> str | None:
    """What the system's USB listing says is wrong, or None if a camera is there and ours to use."""
    nodes = {}
    for device in root.glob("sys/bus/usb/devices/*"):
        facts = {}
        for name in ("idVendor", "idProduct", "busnum", "devnum", "serial"):
            try:
                facts[name] = (device / name).read_text().strip()
            except OSError:  # hubs and interfaces lack some of these, and a device may be going away
                facts[name] = ""
        if (facts["idVendor"], facts["idProduct"]) in USB_IDS:
            nodes[facts["serial"]] = root / "dev/bus/usb" / facts["busnum"].zfill(3) / facts["devnum"].zfill(3)
    if not nodes:
        return "No DAVIS camera is plugged in; check its USB cable, or try --source sim."
    if serial and serial not in nodes:
        return f"No DAVIS has the serial number {serial}; plugged in: {', '.join(nodes)}."
    node = nodes[serial] if serial else next(iter(nodes.values()))
    return None if os.access(node, os.R_OK | os.W_OK) else f"No permission to use the DAVIS at {node}; {_remedy(node)}."


def _remedy(node: Path) -> str:
    """Being logged in gives access only at the machine's own screen. Over SSH, it takes the device's group."""
    with contextlib.suppress(OSError, KeyError):
        status = node.stat()
        if status.st_gid and status.st_mode & stat.S_IWGRP:
            return f"run 'sudo usermod -aG {grp.getgrgid(status.st_gid).gr_name} $USER' and log in again"
    return (
        f"put the line {UDEV_RULE} into /etc/udev/rules.d/65-evtrackd.rules, join the group video, and plug it in again"
    )
