"""`POST /webhooks/{slug}`. What can be refused from a request's head is, before its body is read."""

import asyncio
import time
from urllib.parse import urlsplit

from aiohttp import web

from taskctl.errors import TaskctlError
from taskctl.formats import limits
from taskctl.server.exchange import BodyReader, error_reply, out_of_reach, reply
from taskctl.server.writer import Writer
from taskctl.store.board import Board
from taskctl.store.transaction import Row
from taskctl.webhooks.arrivals import Request, header_fault, open_source
from taskctl.webhooks.intake import Answer
from taskctl.webhooks.schemes import PROBE_BYTES, TWILIO_HEADER, Headers
from taskctl.webhooks.sources import source_with_slug

_REMEMBER_SECONDS = 1


class Hooks:
    def __init__(self, board: Board, writer: Writer) -> None:
        self._board, self._writer = board, writer
        self._bodies = BodyReader(limits.WEBHOOK_BODY_BYTES)
        # Only ever a reason to read a body. Each request is judged afresh once it is whole.
        self._recent: dict[str, tuple[Row, float]] = {}

    async def post(self, request: web.Request) -> web.Response:
        hook = await self._read(request)
        stored = self._writer.receive(hook)
        stored.add_done_callback(lambda _: self._bodies.release(hook.body))
        # A request whose sender has given up is stored all the same: some senders never try again.
        answer = await asyncio.shield(stored)
        return _reply(hook, answer)

    async def _read(self, request: web.Request) -> Request:
        slug = limits.storable(request.match_info["slug"])
        headers = {name.lower(): value for name, value in request.headers.items()}
        self._bodies.require_within_limit(request.content_length or 0)
        if not request.content.is_eof():
            fault = await self._header_fault(slug, headers)
            # A short one may be a sender's unsigned probe.
            if fault and (request.content_length or PROBE_BYTES + 1) > PROBE_BYTES:
                return Request(slug, headers, b"", rejection=fault)
        urls = self._urls(request) if TWILIO_HEADER in headers else ()
        return Request(slug, headers, await self._bodies.read(request), urls=urls)

    async def _header_fault(self, slug: str, headers: Headers) -> str | None:
        source, until = self._recent.get(slug, ({}, 0))
        if time.monotonic() < until and not header_fault(source, headers):
            return None
        self._recent.pop(slug, None)
        source = open_source(slug, await asyncio.to_thread(self._find, slug))
        self._recent[slug] = source, time.monotonic() + _REMEMBER_SECONDS
        return header_fault(source, headers)

    def _find(self, slug: str) -> Row | None:
        try:
            with self._board.read() as tx:
                return source_with_slug(tx, slug)
        except TaskctlError as error:
            raise out_of_reach(error) from None

    def _urls(self, request: web.Request) -> tuple[str, ...]:
        """A proxy hides the scheme, and Twilio leaves the port out of some signatures."""
        try:
            public_url = self._board.config.file.server.public_url
        except TaskctlError as error:
            raise out_of_reach(error) from None
        hosts = [request.host, request.headers.get("X-Forwarded-Host", ""), urlsplit(public_url or "").netloc]
        spellings = dict.fromkeys(one for host in hosts if host for one in (host, host.rsplit(":", 1)[0]))
        return tuple(f"{scheme}://{host}{request.raw_path}" for scheme in ("https", "http") for host in spellings)


def _reply(request: Request, answer: Answer) -> web.Response:
    if isinstance(answer, TaskctlError):
        return error_reply(answer if answer.http_status < 500 else out_of_reach(answer))
    if TWILIO_HEADER in request.headers:
        # Twilio takes the reply for instructions, and logs an error for any that are not TwiML.
        return web.Response(text="<Response/>", content_type="text/xml")
    return reply(answer)
