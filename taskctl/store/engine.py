"""What a database engine must provide, and the wait for the write lock. `sqlite.py` and `postgres.py` are the two."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import orjson
import sqlalchemy as sa

from taskctl.errors import TaskctlError
from taskctl.store.lock_holder import Holder, Locked

# How long a writer waits for its turn before the board counts as unavailable.
LOCK_WAIT_SECONDS = 120
# A writer waits this long at a time. In between it looks at who holds the lock, and at whether to go on.
LOCK_TRY_SECONDS = 2
# One transaction that holds the lock for this long is reported. If its process is stopped, writers give up.
STALL_SECONDS = 5

Result = TypeVar("Result")
Values = dict[str, Any]


def json_text(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z).decode()


ENGINE_OPTIONS: dict[str, Any] = {
    # Transactions are begun and ended by our own statements, the same way on both engines.
    "isolation_level": "AUTOCOMMIT",
    "pool_reset_on_return": None,
    "pool_size": 5,
    "max_overflow": 15,
    "pool_timeout": LOCK_WAIT_SECONDS,
    "pool_use_lifo": True,
    "hide_parameters": True,
    "json_serializer": json_text,
    "json_deserializer": orjson.loads,
}


class Engine(ABC):
    name: str
    # Where the board is, without credentials.
    location: str
    pool: sa.Engine
    # Called when a writer gives up. The process that holds the lock may be the only scheduler.
    on_locked: Callable[[Locked], None] | None = None
    # SQL for the board's clock; NULL where that is this host's.
    clock_sql: str

    def connect(self) -> sa.Connection:
        return self.pool.connect()

    def begin(
        self, connection: sa.Connection, write: bool, first_query: str, values: Values, stop: threading.Event
    ) -> Sequence[Any]:
        """Starts a snapshot, or takes the board's one write lock, and returns the query's row."""
        return self._wait_for_lock(connection, partial(self._try_begin, connection, write, first_query, values), stop)

    @contextmanager
    def upgrading(self, connection: sa.Connection) -> Iterator[None]:
        """A transaction that may create or change the tables, on a board or an empty database."""
        self.begin(connection, True, "SELECT 1", {}, threading.Event())
        yield
        connection.exec_driver_sql("COMMIT")

    def close(self) -> None:
        """For a process that is ending."""
        self.pool.dispose()

    def checkpoint(self) -> None:  # noqa: B027
        """Does now, without holding up writers, the housekeeping that a later commit would otherwise wait for."""

    def stalled_writer(self, connection: sa.Connection) -> Locked | None:
        """What a writer would be told, if one transaction keeps the lock. Finding out may take `STALL_SECONDS`."""
        give_up_at = time.monotonic() + STALL_SECONDS
        first = holder = self.lock_holder(connection)
        while first and holder and holder.turn == first.turn:
            if holder.is_stopped or time.monotonic() > give_up_at:
                return Locked(holder)
            time.sleep(0.05)
            holder = self.lock_holder(connection)
        return None

    def stalled_reader(self) -> str | None:
        """A warning, if a process that is frozen within a read is costing disk space. PostgreSQL evicts one."""
        return None

    def _wait_for_lock(
        self, connection: sa.Connection, attempt: Callable[[], Result | None], stop: threading.Event
    ) -> Result:
        began = time.monotonic()
        while (result := attempt()) is None:
            holder, waited = self.lock_holder(connection), time.monotonic() - began
            if stop.is_set() or waited > (STALL_SECONDS if holder and holder.is_stopped else LOCK_WAIT_SECONDS):
                locked = Locked(holder or Holder())
                if self.on_locked and not stop.is_set():
                    self.on_locked(locked)
                raise locked
        return result

    @abstractmethod
    def _try_begin(
        self, connection: sa.Connection, write: bool, first_query: str, values: Values
    ) -> Sequence[Any] | None:
        """None, and no transaction, if the lock stayed taken for `LOCK_TRY_SECONDS`."""

    @abstractmethod
    def compact(self) -> str | None:
        """Clears out what deleted rows have left behind, outside any transaction. Says so if some may remain."""

    @abstractmethod
    def lock_holder(self, connection: sa.Connection) -> Holder | None:
        """Who has the write lock now."""

    @abstractmethod
    def insert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""

    @abstractmethod
    def translate(self, error: sa.exc.DBAPIError) -> TaskctlError:
        """The driver's error as one of ours."""

    @abstractmethod
    def describe(self, connection: sa.Connection) -> dict[str, Any]:
        """The version and the durability settings in force."""
