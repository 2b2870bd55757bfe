"""`POST /webhooks/{slug}`. Requests that arrive together are committed together."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aiohttp import web

from taskctl.errors import Unavailable, as_taskctl_error
from taskctl.server.hook_requests import HookRequests, hook_reply
from taskctl.store.board import Board
from taskctl.webhooks.arrivals import Request
from taskctl.webhooks.intake import Answer, receive

_BATCH_REQUESTS = 256
_BATCH_BYTES = 8 * 1024 * 1024
_GATHER_SECONDS = 0.003


class Hooks:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._requests = HookRequests(board)
        self._waiting: list[tuple[Request, asyncio.Future[Answer]]] = []
        # Its own thread, so that no number of API calls can hold up a webhook.
        self._thread = ThreadPoolExecutor(1, "webhooks")
        self._writer: asyncio.Task[None] | None = None
        self._expected = 0
        self._gathered = asyncio.Event()

    async def post(self, request: web.Request) -> web.Response:
        hook = await self._requests.read(request)
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((hook, answered))
        if len(self._waiting) >= self._expected:
            self._gathered.set()
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_all())
        answer = await answered
        return hook_reply(hook, answer)

    async def close(self, _app: web.Application) -> None:
        if self._writer:
            await self._writer
        self._thread.shutdown()

    async def _write_all(self) -> None:
        """A request whose sender has given up is stored all the same: some senders never try again."""
        while self._waiting:
            batch = self._next_batch()
            answers = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._receive, [request for request, _ in batch]
            )
            for (request, answered), answer in zip(batch, answers, strict=True):
                self._requests.release(request)
                if not answered.done():
                    answered.set_result(answer)
            await self._gather(len(batch) + len(self._waiting))
        self._writer = None

    async def _gather(self, senders: int) -> None:
        """Busy senders come back at once. A moment's wait for them saves a commit, which costs more."""
        self._expected = min(senders, _BATCH_REQUESTS)
        if len(self._waiting) < self._expected:
            self._gathered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._gathered.wait()

    def _next_batch(self) -> list[tuple[Request, asyncio.Future[Answer]]]:
        size = taken = 0
        while taken < min(len(self._waiting), _BATCH_REQUESTS) and size < _BATCH_BYTES:
            size += len(self._waiting[taken][0].body)
            taken += 1
        batch, self._waiting = self._waiting[:taken], self._waiting[taken:]
        return batch

    def _receive(self, requests: list[Request]) -> list[Answer]:
        try:
            return receive(self._board, requests)
        except Exception as error:
            return [Unavailable(as_taskctl_error(error).message)] * len(requests)
