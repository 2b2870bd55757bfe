"""Reading request bodies and writing replies."""

import asyncio
import logging
from typing import Any

from aiohttp import web

from taskctl.errors import Invalid, TaskctlError, Unavailable
from taskctl.formats.jsonio import dumps

log = logging.getLogger("taskctl.server")
_UPLOAD_SECONDS = 120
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


class BodyReader:
    """Bounds each body, and the bytes of all the bodies that it has read and whose requests are still in hand."""

    def __init__(self, limit: int, budget: int = 256 * _MEBIBYTE) -> None:
        self._limit = limit
        self._room = budget

    async def read(self, request: web.Request) -> bytes:
        """Pass the result to `release` once the request is answered."""
        chunks, size = [], 0
        self._require_within_limit(request.content_length or 0)
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.content.iter_any():
                    self._require_within_limit(size + len(chunk))
                    if len(chunk) > self._room:
                        raise Unavailable("The server is holding too many large requests", "Try again.")
                    chunks.append(chunk)
                    size += len(chunk)
                    self._room -= len(chunk)
        except BaseException as error:
            self._room += size
            if isinstance(error, TimeoutError):
                raise Invalid(f"The body took longer than the limit of {_UPLOAD_SECONDS} s to arrive") from None
            if isinstance(error, web.RequestPayloadError | ConnectionError):
                raise Invalid("The body was cut short or badly framed") from None
            raise
        return b"".join(chunks)

    def release(self, body: bytes) -> None:
        self._room += len(body)

    def _require_within_limit(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"The body is larger than the limit of {self._limit // _MEBIBYTE} MiB")
