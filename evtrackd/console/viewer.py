"""One open page: its pictures, its status and its commands."""

import asyncio
import contextlib
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web

from evtrackd.client.asynchronous import AsyncClient
from evtrackd.console.library import Library
from evtrackd.errors import EvtrackdError
from evtrackd.events.frames import WINDOW_US, EventFrame

FRAMES_IN_FLIGHT = 4  # enough to hide a tunnel's round trip; a page that stops drawing stops the frames
STATUS_EVERY_S = 0.25
DAEMON_COMMANDS = ("start", "stop", "hold", "record_start", "record_stop")


def pack_picture(frame: EventFrame, grey: bytes | None, **header: Any) -> bytes:
    """The header's length, the header as JSON, a signed byte per pixel, and perhaps a grey byte per pixel."""
    height, width = frame.sums.shape
    text = json.dumps({"t_us": frame.t_us, "epoch": frame.epoch, "width": width, "height": height, **header}).encode()
    return struct.pack("<I", len(text)) + text + frame.sums.clip(-4, 4).astype(np.int8).tobytes() + (grey or b"")


class Viewer:
    def __init__(
        self, link: web.WebSocketResponse, control: str, timeout: float, key: str | None, recordings: Path | None
    ) -> None:
        self._link, self._library = link, Library(recordings)
        # Apart, so that neither the picture nor a slow command holds up the other.
        self._pictures, self._watch, self._commands = (AsyncClient(control, each, key) for each in (1.5, 1.5, timeout))
        self._credit = asyncio.Semaphore(FRAMES_IN_FLIGHT)
        self._grey, self._live = False, asyncio.Event()

    async def serve(self) -> None:
        tasks = {asyncio.create_task(loop()) for loop in (self._send_pictures, self._send_status)}
        try:
            async for message in self._link:
                if message.type == WSMsgType.TEXT:
                    tasks.add(task := asyncio.create_task(self._answer(message.data)))
                    task.add_done_callback(tasks.discard)
        finally:
            for task in list(tasks):
                task.cancel()
            await asyncio.gather(
                *tasks,
                *(each.close() for each in (self._pictures, self._watch, self._commands)),
                return_exceptions=True,
            )

    async def _send_pictures(self) -> None:
        shown = None
        while True:
            await self._live.wait()
            try:
                snapshot = await self._pictures.snapshot(shown and shown[0] + WINDOW_US - 1, self._grey)
            except EvtrackdError:  # the status says why
                await asyncio.sleep(STATUS_EVERY_S)
                continue
            if shown != (shown := (snapshot.t_us, snapshot.grey is None)):
                targets = [target.model_dump() for target in snapshot.targets]
                await self._link.send_bytes(pack_picture(snapshot.frame(), snapshot.grey, targets=targets))
                await self._credit.acquire()

    async def _send_status(self) -> None:
        while True:
            try:
                status = await self._watch.status()
                self._library.notice(status.recording.path)
                await self._link.send_json({"status": status.model_dump()})
            except EvtrackdError as error:
                await self._link.send_json({"status": None, "error": str(error)})
            await asyncio.sleep(STATUS_EVERY_S)

    async def _answer(self, text: str) -> None:
        number = None
        try:
            fields = json.loads(text)
            number, command = fields.pop("id", None), fields.pop("cmd")
            reply = await self._obey(command, fields, number)
        except (EvtrackdError, OSError) as error:
            reply = {"error": str(error)}
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            reply = {"error": f"The console does not understand that request ({error})."}
        if number is not None and reply is not None:
            with contextlib.suppress(ConnectionError):
                await self._link.send_json({"id": number, **reply})

    async def _obey(self, command: str, fields: dict[str, Any], number: int | None) -> dict[str, Any] | None:
        if command == "drawn":
            self._credit.release()
        elif command == "view":
            self._grey = bool(fields["grey"])
            (self._live.set if fields["live"] else self._live.clear)()
        elif command in DAEMON_COMMANDS:
            return await self._commands.request(command, **fields)
        elif command == "frame":
            frame, targets = await asyncio.to_thread(self._library.frame, **fields)
            await self._link.send_bytes(pack_picture(frame, None, targets=targets, id=number))
            return None
        else:
            return await asyncio.to_thread(self._library.obey, command, fields)
        return {}
