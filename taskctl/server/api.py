"""Everything under /api/. The bearer token alone says who is calling."""

import re
from contextlib import suppress
from urllib.parse import unquote

from aiohttp import web

from taskctl.admin.tokens import TOKEN_TOOL, Unauthenticated
from taskctl.client.remote import AGENT_HEADER
from taskctl.errors import Forbidden, Invalid, NotFound, TaskctlError, did_you_mean
from taskctl.formats.jsonio import Json, dumps, loads
from taskctl.formats.text import one_line
from taskctl.server.callers import CallerBoard, Callers
from taskctl.server.exchange import BodyReader, out_of_reach, reply
from taskctl.server.openapi import document, served_tools

# Room for the largest webhook body, in base64.
_BODY_BYTES = 36 * 1024 * 1024
_KEEPALIVE_SECONDS = 15
_MISSED = b'event: missed\ndata: {"kind":"missed"}\n\n'


class Api:
    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._bodies = BodyReader(_BODY_BYTES)

    async def call_tool(self, request: web.Request) -> web.Response:
        tool = request.match_info["tool"]
        board = await self._identify(request, from_memory=tool in served_tools())
        if tool == TOKEN_TOOL:
            raise Forbidden(
                "Tokens cannot be managed over HTTP", "Use `taskctl token` on a host that has the database."
            )
        if tool not in served_tools():
            raise Invalid(f"There is no tool {tool[:100]!r}", did_you_mean(tool, served_tools()))
        body = await self._bodies.read(request)
        self._bodies.release(body)
        arguments = loads(body.removeprefix(b"\xef\xbb\xbf"), "The body") if body.strip() else {}
        return reply(await self._callers.call(board, tool, arguments))

    async def openapi(self, request: web.Request) -> web.Response:
        await self._identify(request)
        return reply(await self._callers.in_thread(document))

    async def events(self, request: web.Request) -> web.StreamResponse:
        """Without a cursor, the stream starts from now."""
        board = await self._identify(request)
        since = request.headers.get("Last-Event-ID") or request.query.get("since")
        if since and not re.fullmatch(r"[0-9]{1,18}", since):
            raise Invalid(f"Last-Event-ID and since take an event's id, not {one_line(since, 40)!r}")
        batch = await self._callers.call(board, "event_query", {"since": since} if since else {"limit": 0})
        stream = web.StreamResponse(headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        stream.content_type = "text/event-stream"
        stream.force_close()
        await stream.prepare(request)
        with suppress(ConnectionError):
            if not since:
                # An id alone dispatches nothing, but lets a client that has seen no event resume from here.
                await stream.write(b"id: %d\n\n" % batch["cursor"])
            await self._follow(board, batch, stream)
        return stream

    async def unknown(self, request: web.Request) -> web.Response:
        await self._identify(request)
        raise NotFound(f"There is no {request.method} {one_line(request.path, 100)}", "See GET /api/openapi.json.")

    async def _follow(self, board: CallerBoard, batch: Json, stream: web.StreamResponse) -> None:
        try:
            while not self._callers.closing.is_set():
                frames = [_MISSED] if batch["missed"] else []
                await stream.write(b"".join([*frames, *map(_frame, batch["items"])]) or b": waiting\n\n")
                asked = {"since": batch["cursor"], "wait_seconds": _KEEPALIVE_SECONDS}
                batch = await self._callers.call(board, "event_query", asked)
        except TaskctlError as error:
            await stream.write(b"event: error\ndata: %b\n\n" % dumps(error.to_json()))

    async def _identify(self, request: web.Request, from_memory: bool = False) -> CallerBoard:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("A token is needed", "Send the header `Authorization: Bearer TOKEN`.")
        try:
            board = await self._callers.identify(token.strip(), from_memory=from_memory)
        except TaskctlError as error:
            if error.http_status < 500:
                raise
            raise out_of_reach(error) from None
        named = unquote(request.headers.get(AGENT_HEADER, board.caller))
        if named != board.caller:
            raise Forbidden(
                f"The token is {board.caller}'s, so it cannot act as {one_line(named, 100)}",
                "Use that agent's own token, or leave out --as and TASKCTL_AGENT.",
            )
        return board


def _frame(event: Json) -> bytes:
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event["id"], event["kind"].encode(), dumps(event))
