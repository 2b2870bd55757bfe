"""Reading request bodies and writing replies."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import Any

from aiohttp import StreamReader, web

from taskctl.errors import Invalid, TaskctlError, Unavailable
from taskctl.formats.jsonio import dumps

log = logging.getLogger("taskctl.server")
_UPLOAD_SECONDS = 120
# Each holds a socket, of which a process often has only 1,024.
MOST_UPLOADS = 256
_MEBIBYTE = 1024 * 1024


class TooLarge(Invalid):
    http_status = 413


def reply(body: Any, status: int = 200) -> web.Response:
    return web.Response(body=dumps(body), status=status, content_type="application/json")


def error_reply(error: TaskctlError) -> web.Response:
    response = reply(error.to_json(), error.http_status)
    if error.http_status == 503:
        response.headers["Retry-After"] = "5"
    return response


def out_of_reach(error: TaskctlError) -> Unavailable:
    """For a caller who is not identified: where the board is, and why it failed, go to the server's log instead."""
    log.error("%s", error.message)
    return Unavailable("The server cannot use its board just now", "Try again.")


@dataclass(eq=False)
class _Upload:
    content: StreamReader
    started: float = field(default_factory=time.monotonic)
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0


class BodyReader:
    """Bounds each body, and the bytes of all the bodies that it has read and whose requests are still in hand.

    When room runs out, unfinished uploads make way, so a slow sender costs only itself."""

    def __init__(self, limit: int, budget: int = 256 * _MEBIBYTE) -> None:
        self._limit = limit
        self._room = budget
        # The oldest first.
        self._unfinished: dict[_Upload, None] = {}

    async def read(self, request: web.Request) -> bytes:
        """Pass the result to `release` once the request is answered."""
        self.require_within_limit(request.content_length or 0)
        upload = _Upload(request.content)
        if len(self._unfinished) >= MOST_UPLOADS and not request.content.is_eof():
            self._evict(next(iter(self._unfinished)))
        self._unfinished[upload] = None
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.content.iter_any():
                    self._keep(upload, chunk)
            self._keep(upload, b"")
        except BaseException as error:
            self._room += upload.size
            if isinstance(error, TimeoutError):
                raise Invalid(f"The body took longer than the limit of {_UPLOAD_SECONDS} s to arrive") from None
            if isinstance(error, web.RequestPayloadError | ConnectionError):
                raise Invalid("The body was cut short or badly framed") from None
            raise
        finally:
            self._unfinished.pop(upload, None)
        return b"".join(upload.chunks)

    def _keep(self, upload: _Upload, chunk: bytes) -> None:
        self.require_within_limit(upload.size + len(chunk))
        while len(chunk) > self._room and upload in self._unfinished:
            now = time.monotonic()
            self._evict(max(self._unfinished, key=lambda one: one.size * (now - one.started)))
        if upload not in self._unfinished:
            raise _no_room()
        upload.chunks.append(chunk)
        upload.size += len(chunk)
        self._room -= len(chunk)

    def _evict(self, upload: _Upload) -> None:
        del self._unfinished[upload]
        self._room += upload.size
        upload.chunks, upload.size = [], 0
        upload.content.set_exception(_no_room())

    def release(self, body: bytes) -> None:
        self._room += len(body)

    def require_within_limit(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"The body is larger than the limit of {self._limit // _MEBIBYTE} MiB")


def _no_room() -> Unavailable:
    return Unavailable("The server is holding too many slow or large requests", "Try again.")
