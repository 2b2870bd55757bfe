"""One browser tab's TUI: a process that runs as the token's agent, joined to a WebSocket by textual-serve."""

import asyncio
import os
import shlex
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

import orjson
from aiohttp import WSMsgType, web
from textual_serve.app_service import AppService
from textual_serve.download_manager import DownloadManager

from taskctl.errors import Forbidden, TaskctlError

_CHECK_SECONDS = 0.5
_SHORTEST_PAINT = 100
# Raises Forbidden once the login or its token has ended.
Check = Callable[[], Awaitable[object]]


def _size(width: object, height: object) -> tuple[int, int]:
    """Bounded, because the process allocates every cell."""
    columns, rows = (int(it[:6]) if it.isdecimal() else 0 for it in (str(width), str(height)))
    return max(min(columns or 80, 500), 20), max(min(rows or 24, 200), 8)


class Terminal(AppService):
    def __init__(self, agent: str, light: bool) -> None:
        self._socket = socket = web.WebSocketResponse(heartbeat=15)
        self._has_painted = False
        # -P keeps the server's folder off the import path, and exec makes the process ours to end.
        program = ["exec", sys.executable, "-P", "-m", "taskctl.server.dashboard_process"]
        super().__init__(
            shlex.join([*program, agent, "light" if light else "dark", str(os.getpid())]),
            write_bytes=socket.send_bytes,
            write_str=socket.send_str,
            close=self._close,
            download_manager=DownloadManager(),
        )

    async def _close(self) -> None:
        await self._socket.close()

    async def on_data(self, payload: bytes) -> None:
        if not self._has_painted and len(payload) > _SHORTEST_PAINT:
            # Textual loses a resize that comes while it is starting.
            self._has_painted = True
            await self.set_terminal_size(*self._wanted_size)
        await super().on_data(payload)

    async def on_meta(self, data: bytes) -> None:
        match orjson.loads(data):
            case {"type": "unsaved", "value": unsaved}:
                await self._socket.send_json(["unsaved", unsaved])
            case _:
                await super().on_meta(data)

    async def serve(self, request: web.Request, check: Check, stopping: threading.Event) -> web.WebSocketResponse:
        await self._socket.prepare(request)
        self._wanted_size = _size(request.query.get("width"), request.query.get("height"))
        await self.start(*self._wanted_size)
        assert self._process and self._task
        parts = [self._task, asyncio.create_task(self._relay(check)), asyncio.create_task(self._watch(check, stopping))]
        try:
            await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        finally:
            # It holds no state, and its transactions are atomic.
            with suppress(ProcessLookupError):
                self._process.kill()
            for part in parts:
                part.cancel()
        await self._close()
        return self._socket

    async def _watch(self, check: Check, stopping: threading.Event) -> None:
        with suppress(Forbidden):
            while not stopping.is_set():
                await asyncio.sleep(_CHECK_SECONDS)
                await _can_be_trusted(check)

    async def _relay(self, check: Check) -> None:
        """Ends on anything that the page would not send."""
        with suppress(Forbidden, orjson.JSONDecodeError, ConnectionError):
            async for message in self._socket:
                match orjson.loads(message.data) if message.type == WSMsgType.TEXT else None:
                    case ["stdin", str(typed)]:
                        # Checked for every key, so that nothing is done with a token after it was revoked.
                        if await _can_be_trusted(check):
                            await self.send_bytes(typed.encode())
                    case ["resize", {"width": width, "height": height}]:
                        self._wanted_size = _size(width, height)
                        await self.set_terminal_size(*self._wanted_size)
                    case ["ping", sent]:
                        await self._socket.send_json(["pong", sent])
                    case ["focus"]:
                        await self.focus()
                    case ["blur"]:
                        await self.blur()
                    case _:
                        return

    async def download(self, request: web.Request) -> web.StreamResponse | None:
        """A screenshot that this terminal offered, once."""
        key = request.match_info["key"]
        try:
            await self._download_manager.get_download_metadata(key)
        except KeyError:
            return None
        body = b"".join([chunk async for chunk in self._download_manager.download(key)])
        disposition = {"Content-Disposition": 'attachment; filename="taskctl.svg"'}
        return web.Response(body=body, content_type="image/svg+xml", headers=disposition)


async def _can_be_trusted(check: Check) -> bool:
    """False during an outage, which the TUI outlasts. Forbidden passes through."""
    try:
        await check()
    except Forbidden:
        raise
    except TaskctlError:
        return False
    return True
