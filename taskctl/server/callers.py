"""Running token holders' calls in threads, and ending their waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from taskctl.admin.tokens import agent_for_token, holder_of
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import Json
from taskctl.store.board import POLL_SECONDS, Board
from taskctl.store.transaction import Tx
from taskctl.tools.session import Session

MOST_WAITS = 500
# Waits can never take these.
_WORKING_THREADS = 64
Result = TypeVar("Result")


class Callers:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.closing = threading.Event()
        self.room_to_wait = threading.Semaphore(MOST_WAITS)
        self._threads = ThreadPoolExecutor(MOST_WAITS + _WORKING_THREADS, "api")
        self._reading = threading.Lock()
        self._read_at = -1.0
        self._last_event = 0

    async def in_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def identify(self, token: str) -> "CallerBoard":
        agent = await self.in_thread(agent_for_token, self.board, token)
        return CallerBoard(self.board.config, self.board.engine, agent, callers=self, token=token)

    async def call(self, board: "CallerBoard", tool: str, arguments: Any) -> Json:
        try:
            return await self.in_thread(Session(board).call, tool, arguments)
        except asyncio.CancelledError:
            # The client has gone, and must not be given a task.
            board.stop.set()
            raise

    def last_event_since(self, moment: float) -> int:
        """A reading no older than that, so that any number of waiters cost the database one poll."""
        with self._reading:
            if self._read_at < moment:
                started = time.monotonic()
                self._last_event, self._read_at = self.board.last_event_id(), started
            return self._last_event


@dataclass(frozen=True, kw_only=True)
class CallerBoard(Board):
    """The board for one request. Every transaction checks the token, so a revocation ends waits and streams too."""

    callers: Callers
    token: str = field(repr=False)

    def read(self) -> AbstractContextManager[Tx]:
        return self._while_valid(super().read())

    def write(self, *, dry_run: bool = False) -> AbstractContextManager[Tx]:
        return self._while_valid(super().write(dry_run=dry_run))

    @contextmanager
    def _while_valid(self, transaction: AbstractContextManager[Tx]) -> Iterator[Tx]:
        with transaction as tx:
            holder_of(tx, self.token)
            yield tx

    def wait_for_change(self, after_event: int, seconds: float) -> bool:
        if not self.callers.room_to_wait.acquire(blocking=False):
            raise Unavailable(f"The server already has its limit of {MOST_WAITS} waiting calls", "Try again.")
        try:
            return self._poll(after_event, time.monotonic(), seconds) and not self.stop.is_set()
        finally:
            self.callers.room_to_wait.release()

    def _poll(self, after_event: int, started: float, seconds: float) -> bool:
        while not self.callers.closing.is_set():
            if self.callers.last_event_since(max(started, time.monotonic() - POLL_SECONDS)) != after_event:
                return True
            remaining = started + seconds - time.monotonic()
            if remaining <= 0 or self.stop.wait(min(POLL_SECONDS, remaining)):
                return False
        raise Unavailable("The server is stopping", "Try again.")
