"""Running token holders' calls, through the writer or in threads, and ending their waits."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from taskctl.admin.tokens import Unauthenticated, agent_for_token, hash_of, holder_of
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import Json
from taskctl.server.writer import Writer
from taskctl.store.board import POLL_SECONDS, Board
from taskctl.store.calls import result_of
from taskctl.store.transaction import Tx
from taskctl.tools.batch import ToolCall, may_share_a_transaction
from taskctl.tools.session import Session, find_action

MOST_WAITS = 500
# Waits can never take these.
_WORKING_THREADS = 64
Result = TypeVar("Result")


class Callers:
    def __init__(self, board: Board, writer: Writer) -> None:
        self.board = board
        self._writer = writer
        self._holders: dict[str, str] = {}
        self.closing = threading.Event()
        self.room_to_wait = threading.Semaphore(MOST_WAITS)
        self._threads = ThreadPoolExecutor(MOST_WAITS + _WORKING_THREADS, "api")
        self._reading = threading.Lock()
        self._read_at = -1.0
        self._last_event = 0

    async def in_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    async def identify(self, token: str, *, from_memory: bool = False) -> "CallerBoard":
        """A token's agent never changes. `from_memory` is for a caller whose transaction will check the token."""
        token_hash = hash_of(token)
        if not (from_memory and token_hash in self._holders):
            self._holders.pop(token_hash, None)
            self._holders[token_hash] = await self.in_thread(agent_for_token, self.board, token)
        agent = self._holders[token_hash]
        return CallerBoard(self.board.config, self.board.engine, agent, callers=self, token_hash=token_hash)

    async def call(self, board: "CallerBoard", tool: str, arguments: Any) -> Json:
        try:
            return await self._call(board, tool, arguments)
        except asyncio.CancelledError:
            # The client has gone, and must not be given a task.
            board.stop.set()
            raise
        except Unauthenticated:
            self._holders.pop(board.token_hash, None)
            raise

    async def _call(self, board: "CallerBoard", tool: str, arguments: Any) -> Json:
        action, given = find_action(tool, arguments)
        if not may_share_a_transaction(action):
            return await self.in_thread(Session(board).call, tool, arguments)
        outcome = await self._writer.call(ToolCall(board, action, given), board.token_hash)
        return await self.in_thread(outcome) if callable(outcome) else result_of(outcome)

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
    token_hash: str = field(repr=False)

    def read(self) -> AbstractContextManager[Tx]:
        return self._while_valid(super().read())

    def write(self, *, dry_run: bool = False) -> AbstractContextManager[Tx]:
        return self._while_valid(super().write(dry_run=dry_run))

    @contextmanager
    def _while_valid(self, transaction: AbstractContextManager[Tx]) -> Iterator[Tx]:
        with transaction as tx:
            holder_of(tx, self.token_hash)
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
