"""Writes rows that bring their own ids, a bounded amount at a time."""

import marshal
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, TypeVar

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
        if rows:
            self.store(table, bulk.encode(self.tx.board.engine.pool.dialect, table, rows))
        if rows and table is tasks:
            self.insert(task_search, search_rows(rows))

    def store(self, table: sa.Table, encoded: bulk.Encoded) -> None:
        self._written[table] = None
        insert = bulk.prepare_insert(self.tx, table, encoded)
        if self._sender:
            self.settle(leaving=_MOST_IN_FLIGHT)
            self._in_flight.append(self._sender.submit(insert))
        else:
            insert()

    def reading(self) -> AbstractContextManager[Tx]:
        self.settle()
        return nullcontext(self.tx)

    def finish(self) -> None:
        """Not for a dry run: PostgreSQL's counters would stay moved."""
        for table in self._written:
            if table.autoincrement_column is not None:
                bulk.advance_counter(self.tx, table)
        bulk.refresh_statistics(self.tx, list(self._written))


class Stage(Writer):
    """Keeps the rows in a file, so that the board need not be locked while they are made.

    New rows count down from -1, and take their real ids when they are loaded.
    """

    def __init__(self, tx: Tx, file: IO[bytes]) -> None:
        super().__init__(tx)
        self.file = file
        self.counts: Counter[sa.Table] = Counter()
        self._batches: list[tuple[sa.Table, int]] = []

    def next_id(self, table: sa.Table) -> int:
        self.counts[table] = count = self.counts[table] + 1
        return -count

    def store(self, table: sa.Table, encoded: bulk.Encoded) -> None:
        self._batches.append((table, self.file.write(marshal.dumps(tuple(encoded)))))

    def reading(self) -> AbstractContextManager[Tx]:
        return self.tx.board.read()

    def load_into(self, writer: Writer) -> None:
        self._last_ids = {table: bulk.last_id(writer.tx, table) for table in self.counts}
        self.file.seek(0)
        with bulk.rebuilding_search_index(writer.tx, self.counts[tasks]), writer.overlapping():
            for table, size in self._batches:
                encoded = bulk.Encoded(*marshal.loads(self.file.read(size)))
                for name, ids in encoded.ids.items():
                    encoded.ids[name] = self.real_ids(table if name == "id" else tasks, ids)
                writer.store(table, encoded)

    def real_ids(self, table: sa.Table, ids: Iterable[Any]) -> list[Any]:
        last = self._last_ids.get(table, 0)
        return [last - one if one and one < 0 else one for one in ids]


def is_empty(tx: Tx, table: sa.Table) -> bool:
    return not tx.value(sa.select(table.select().exists()))
