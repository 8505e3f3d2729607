"""Serves the page, and one WebSocket per viewer."""

import secrets
import socket
import threading
from functools import partial
from pathlib import Path

from aiohttp import web

from evtrackd.client.keys import is_loopback
from evtrackd.console.guard import guard
from evtrackd.console.viewer import Viewer
from evtrackd.errors import EvtrackdError

STATIC = Path(__file__).parent / "static"
MOST_VIEWERS = 8


def start_console(
    control: str,
    key: str | None = None,
    timeout: float = 3,
    host: str = "127.0.0.1",
    port: int = 0,
    recordings: Path | None = None,
) -> str:
    """Serves from a background thread until the process ends. Returns the address to open."""
    token = None if is_loopback(host) else secrets.token_urlsafe(18)
    viewers: set[Viewer] = set()

    async def page(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC / "index.html")

    async def connect(request: web.Request) -> web.StreamResponse:
        if len(viewers) >= MOST_VIEWERS:
            raise web.HTTPServiceUnavailable(text=f"{MOST_VIEWERS} viewers are the limit.")
        link = web.WebSocketResponse(heartbeat=20, max_msg_size=1 << 16)
        await link.prepare(request)
        viewers.add(viewer := Viewer(link, control, timeout, key, recordings))
        try:
            await viewer.serve()
        finally:
            viewers.remove(viewer)
        return link

    app = web.Application(middlewares=[guard(token)])
    app.add_routes([web.get("/", page), web.get("/socket", connect), web.static("/static", STATIC)])
    try:
        listener = socket.create_server(
            (host.strip("[]"), port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise EvtrackdError(f"Cannot serve the console on {host}:{port}: {error}.") from None
    serve = partial(web.run_app, app, sock=listener, print=None, access_log=None, handle_signals=False)
    threading.Thread(target=serve, name="console", daemon=True).start()
    shown = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
    return f"http://{shown}:{listener.getsockname()[1]}/" + (f"?token={token}" if token else "")
