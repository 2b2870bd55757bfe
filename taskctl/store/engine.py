"""What a database engine must provide. `sqlite.py` and `postgres.py` are the two."""

from abc import ABC, abstractmethod
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.errors import TaskctlError

# How long a writer waits for its turn before the board counts as unavailable.
LOCK_WAIT_SECONDS = 120

ENGINE_OPTIONS: dict[str, Any] = {
    # Transactions are begun and ended by our own statements, the same way on both engines.
    "isolation_level": "AUTOCOMMIT",
    "pool_reset_on_return": None,
    "pool_size": 5,
    "max_overflow": 15,
    "pool_timeout": LOCK_WAIT_SECONDS,
    "pool_use_lifo": True,
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(value, option=orjson.OPT_UTC_Z).decode(),
    "json_deserializer": orjson.loads,
}


class Engine(ABC):
    name: str
    # Where the board is, without credentials.
    location: str
    pool: sa.Engine
    # SQL for the board's clock; NULL where that is this host's.
    clock_sql: str

    def connect(self) -> sa.Connection:
        return self.pool.connect()

    @abstractmethod
    def begin(
        self, connection: sa.Connection, write: bool, first_query: str, **parameters: Any
    ) -> sa.Result[*tuple[Any, ...]]:
        """Starts a snapshot, or takes the board's one write lock, and then runs the query."""

    @abstractmethod
    def insert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""

    @abstractmethod
    def translate(self, error: sa.exc.DBAPIError) -> TaskctlError:
        """The driver's error as one of ours."""

    @abstractmethod
    def describe(self, connection: sa.Connection) -> dict[str, Any]:
        """The version and the durability settings in force."""
