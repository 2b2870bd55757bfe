"""The server's one writer. Waiting webhooks and calls share a transaction, and are answered after its commit."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from aiohttp import web

from taskctl.admin.tokens import holders_of, unknown_token
from taskctl.errors import TaskctlError, Unavailable, as_taskctl_error
from taskctl.store.board import Board
from taskctl.store.calls import Outcome
from taskctl.store.transaction import Tx
from taskctl.tools.batch import ToolCall, perform_all
from taskctl.webhooks import intake
from taskctl.webhooks.arrivals import Arrival, Request

_MOST_OF_A_KIND = 256
_MOST_BYTES = 8 * 1024 * 1024
_GATHER_SECONDS = 0.003
_WRITES_PER_CHECKPOINT = 32


class _Signed(NamedTuple):
    call: ToolCall
    token_hash: str


class Writer:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._hooks: list[tuple[Request, asyncio.Future[Any]]] = []
        self._calls: list[tuple[_Signed, asyncio.Future[Any]]] = []
        self._thread = ThreadPoolExecutor(1, "writer")
        self._checkpointer = ThreadPoolExecutor(1, "checkpoints")
        self._checkpoint: Future[None] | None = None
        self._writes = 0
        self._writing: asyncio.Task[None] | None = None
        self._expected = 0
        self._gathered = asyncio.Event()

    def receive(self, request: Request) -> asyncio.Future[intake.Answer]:
        return self._enqueue(self._hooks, request)

    def call(self, call: ToolCall, token_hash: str) -> asyncio.Future[Outcome]:
        return self._enqueue(self._calls, _Signed(call, token_hash))

    async def close(self, _app: web.Application) -> None:
        if self._writing:
            await self._writing
        self._thread.shutdown()
        self._checkpointer.shutdown()

    @property
    def _waiting(self) -> int:
        return len(self._hooks) + len(self._calls)

    def _enqueue(self, queue: list[Any], job: Request | _Signed) -> asyncio.Future[Any]:
        answered = asyncio.get_running_loop().create_future()
        queue.append((job, answered))
        if self._waiting >= self._expected:
            self._gathered.set()
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_all())
        return answered

    async def _write_all(self) -> None:
        while self._waiting:
            hooks, calls = self._next_hooks(), self._next_calls()
            answers = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._write, [hook for hook, _ in hooks], [call for call, _ in calls]
            )
            self._checkpoint_after(len(answers))
            for (_, answered), answer in zip([*hooks, *calls], answers, strict=True):
                if not answered.done():
                    answered.set_result(answer)
            await self._gather(len(answers) + self._waiting)
        self._writing = None

    def _checkpoint_after(self, writes: int) -> None:
        """Otherwise one commit in ten copies SQLite's log to the file, which doubles its batch's time."""
        self._writes += writes
        if self._writes >= _WRITES_PER_CHECKPOINT and (self._checkpoint is None or self._checkpoint.done()):
            self._writes, self._checkpoint = 0, self._checkpointer.submit(self._board.engine.checkpoint)

    async def _gather(self, senders: int) -> None:
        """Busy senders come back at once. A moment's wait for them saves a commit, which costs more."""
        self._expected = min(senders, _MOST_OF_A_KIND)
        if self._waiting < self._expected:
            self._gathered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GATHER_SECONDS):
                    await self._gathered.wait()

    def _next_hooks(self) -> list[tuple[Request, asyncio.Future[Any]]]:
        size = taken = 0
        while taken < min(len(self._hooks), _MOST_OF_A_KIND) and size < _MOST_BYTES:
            size += len(self._hooks[taken][0].body)
            taken += 1
        batch, self._hooks = self._hooks[:taken], self._hooks[taken:]
        return batch

    def _next_calls(self) -> list[tuple[_Signed, asyncio.Future[Any]]]:
        """Calls that wait together have no order. Like ones go side by side, and claims after what may free work."""
        batch, self._calls = self._calls[:_MOST_OF_A_KIND], self._calls[_MOST_OF_A_KIND:]
        return sorted(batch, key=lambda job: ((tool := job[0].call.action.tool) == "task_claim", tool))

    def _write(self, hooks: list[Request], calls: list[_Signed]) -> list[Outcome]:
        try:
            admitted = intake.admit_all(self._board, hooks) if hooks else []
            written = iter(self._commit([one for one in admitted if isinstance(one, Arrival)], calls))
        except Exception as error:
            return [Unavailable(as_taskctl_error(error).message)] * len(hooks) + [as_taskctl_error(error)] * len(calls)
        return [*(next(written) if isinstance(one, Arrival) else one for one in admitted), *written]

    def _commit(self, arrivals: list[Arrival], calls: list[_Signed]) -> list[Outcome]:
        if not calls:
            return [*intake.commit(self._board, arrivals)]
        try:
            with self._board.write() as tx:
                return [*(intake.store(tx, arrivals) if arrivals else ()), *_perform_valid(tx, calls)]
        except Unavailable:
            raise
        except Exception as error:
            if not arrivals and len(calls) == 1:
                return [as_taskctl_error(error)]
        # Whatever went wrong, one sender must not fail another.
        return [*intake.commit(self._board, arrivals), *(self._write([], [call])[0] for call in calls)]


def _perform_valid(tx: Tx, calls: list[_Signed]) -> list[Outcome]:
    holders = holders_of(tx, [signed.token_hash for signed in calls])
    refusals = [_refusal(signed, holders) for signed in calls]
    outcomes = iter(perform_all(tx, [it.call for it, refusal in zip(calls, refusals, strict=True) if not refusal]))
    return [refusal or next(outcomes) for refusal in refusals]


def _refusal(signed: _Signed, holders: dict[str, str]) -> TaskctlError | None:
    if signed.token_hash not in holders:
        return unknown_token()
    return Unavailable("The caller has gone") if signed.call.board.stop.is_set() else None
