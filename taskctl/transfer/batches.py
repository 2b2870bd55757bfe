"""Writes rows that bring their own ids, a bounded amount at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import sqlalchemy as sa

from taskctl.store import bulk
from taskctl.store.search import search_rows, task_search
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx

BATCH_ROWS = 2000
BATCH_BYTES = 4 * 1024 * 1024
_MOST_IN_FLIGHT = 4
T = TypeVar("T")


def in_batches(items: Iterable[T], size_of: Callable[[T], int] = lambda _: 0) -> Iterator[list[T]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Writer:
    def __init__(self, tx: Tx) -> None:
        self.tx = tx
        self._last_ids: dict[sa.Table, int] = {}
        self._written: dict[sa.Table, None] = {}
        self._sender: ThreadPoolExecutor | None = None
        self._in_flight: deque[Future[object]] = deque()

    @contextmanager
    def overlapping(self) -> Iterator[None]:
        """Lets PostgreSQL store a batch while the next is prepared. Inside, `settle` before any other statement."""
        with ThreadPoolExecutor(1) as sender:
            self._sender = sender if self.tx.board.engine.name == "postgresql" else None
            try:
                yield
                self.settle()
            finally:
                self._sender = None

    def settle(self, leaving: int = 0) -> None:
        while len(self._in_flight) > leaving:
            self._in_flight.popleft().result()

    def next_id(self, table: sa.Table) -> int:
        """Under the write lock, nobody else takes one."""
        if table not in self._last_ids:
            self.settle()
            self._last_ids[table] = bulk.last_id(self.tx, table)
        self._last_ids[table] += 1
        return self._last_ids[table]

    def insert(self, table: sa.Table, rows: list[Row]) -> None:
        if not rows:
            return
        self._written[table] = None
        insert = bulk.prepare_insert(self.tx, table, rows)
        if self._sender:
            self.settle(leaving=_MOST_IN_FLIGHT)
            self._in_flight.append(self._sender.submit(insert))
        else:
            insert()
        if table is tasks:
            self.insert(task_search, search_rows(rows))

    def finish(self) -> None:
        """Not for a dry run: PostgreSQL's counters would stay moved."""
        for table in self._written:
            if table.autoincrement_column is not None:
                bulk.advance_counter(self.tx, table)
        bulk.refresh_statistics(self.tx, list(self._written))


def is_empty(tx: Tx, table: sa.Table) -> bool:
    return not tx.value(sa.select(table.select().exists()))
