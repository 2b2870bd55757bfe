"""psycopg2's connection, with a deadline on every answer, our settings, and prepared statements.

Behind a pooler such as PgBouncer, each transaction may get another server session, which other clients use next.
There, nothing is prepared, and settings last for one transaction.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from typing import Any

import psycopg2
from psycopg2.extensions import TRANSACTION_STATUS_IDLE, AsIs, connection, cursor

from taskctl.store import signals
from taskctl.store.engine import Values
from taskctl.store.postgres_url import Address

ANSWER_SECONDS = 60
# For a statement outside a transaction, or the first of one. A connection that went silent while idle is found here.
FIRST_ANSWER_SECONDS = 10
# Once the process has been told to end.
LAST_ANSWER_SECONDS = 4
_TICK_SECONDS = 0.5
# A frozen reader's snapshot would keep the server from removing old rows.
_IDLE_READER_SECONDS = 600
# A plan made for a small table would otherwise be kept until the table was next analysed.
_PLAN_SECONDS = 5
_MOST_PREPARED = 500
# The server hashes a long list only if it plans the statement for that list.
_LONGEST_PREPARED_LIST = 4000
# What the server takes each kind of value for when it is written into the SQL.
_TYPES = {str: "unknown", type(None): "unknown", bool: "boolean", float: "numeric", datetime: "timestamptz"}


class Cursor(cursor):
    connection: "Connection"

    def execute(self, query: Any, vars: Any = None) -> None:
        link = self.connection
        is_first = link.get_transaction_status() == TRANSACTION_STATUS_IDLE
        if is_first and link.is_pooled:
            query = self.mogrify(query, vars or None)
            query, vars = link.settings("SET LOCAL").encode() + query, None
        link.await_answer(FIRST_ANSWER_SECONDS if is_first else ANSWER_SECONDS, super().execute, query, vars)

    def executemany(self, query: Any, vars_list: Any) -> None:
        for values in vars_list:
            self.execute(query, values)

    def copy_expert(self, sql: Any, file: Any, size: int = 8192) -> None:
        self.connection.await_answer(ANSWER_SECONDS, super().copy_expert, sql, file, size)


class Connection(connection):
    def start(self, address: Address) -> None:
        self.autocommit, self.cursor_factory = True, Cursor
        self._address = address
        self.is_pooled = False
        self.patience: float | None = None
        self.seconds_allowed = self.seconds_waited = 0.0
        self._was_cut = False
        # SQL to send in place of each statement. None stands for one that has been run once.
        self._prepared: dict[tuple[Any, ...], str | None] = {}
        self._planned_at = time.monotonic()
        with self.cursor() as asking:
            asking.execute("SELECT pg_backend_pid()")
            # A pooler makes up the process id that it gives a client.
            self.is_pooled = address.is_pooled or asking.fetchall() != [(self.get_backend_pid(),)]
            if not self.is_pooled:
                asking.execute(self.settings("SET"))

    def settings(self, verb: str) -> str:
        search_path = f"{verb} search_path = {self._address.search_path};" if self._address.schemas else ""
        idle_limit = f"{verb} idle_in_transaction_session_timeout = '{_IDLE_READER_SECONDS}s';"
        # Compiling a query takes longer than any of ours runs.
        return f"{verb} TIME ZONE 'UTC';{verb} jit = off;{idle_limit}{search_path}"

    def await_answer(self, seconds: float, send: Callable[..., None], *arguments: Any) -> None:
        self.seconds_allowed, self.seconds_waited = self.patience or seconds, 0
        waiting = _watched(os.getpid())
        waiting.add(self)
        try:
            send(*arguments)
        except psycopg2.Error:
            if self._was_cut:
                self.close()
                raise psycopg2.OperationalError("the server has stopped answering") from None
            raise
        finally:
            waiting.discard(self)

    @contextmanager
    def patient(self, seconds: float) -> Iterator[None]:
        """For statements that rightly take long on a large board."""
        self.patience = seconds
        try:
            yield
        finally:
            self.patience = None

    def cut(self) -> None:
        """Makes libpq's wait fail, from another thread."""
        self._was_cut = True
        with suppress(OSError, psycopg2.Error), socket.socket(fileno=os.dup(self.fileno())) as copy:
            copy.shutdown(socket.SHUT_RDWR)

    def prepared(self, sql: str, values: Values, fixed: Values) -> str:
        """From a statement's second run, an EXECUTE that takes the same values. `fixed` ones are the same each time."""
        if self.is_pooled or None in (types := tuple(map(_type_of, values.values()))):
            return sql
        key = (sql, types, *values, repr(fixed) if fixed else None)
        if (instead := self._prepared.get(key)) is None:
            if key in self._prepared:
                instead = self._prepared[key] = self._prepare(sql, dict(zip(values, types, strict=True)), fixed)
            elif len(self._prepared) < _MOST_PREPARED:
                self._prepared[key] = None
        return instead or sql

    def fresh_plans(self) -> str:
        """SQL to send first in a transaction, if any."""
        if self.is_pooled or time.monotonic() - self._planned_at < _PLAN_SECONDS:
            return ""
        self._planned_at = time.monotonic()
        return "DISCARD PLANS;"

    def _prepare(self, sql: str, types: dict[str, Any], fixed: Values) -> str:
        """A statement that the server cannot prepare, as when it cannot tell a value's type, is sent whole."""
        name = f"taskctl_{sum(map(bool, self._prepared.values()))}"
        numbers = {key: AsIs(f"${number}") for number, key in enumerate(types, 1)}
        declared = f"({', '.join(types.values())})" if types else ""
        statement = f"PREPARE {name}{declared} AS {sql}"
        is_alone = self.get_transaction_status() == TRANSACTION_STATUS_IDLE
        with self.cursor() as preparing:
            try:
                preparing.execute(statement if is_alone else f"SAVEPOINT p;{statement};RELEASE p", fixed | numbers)
            except (psycopg2.ProgrammingError, psycopg2.DataError, psycopg2.NotSupportedError):
                if not is_alone:
                    preparing.execute("ROLLBACK TO p;RELEASE p")
                return sql
        return f"EXECUTE {name}" + (f"({', '.join(f'%({key})s' for key in types)})" if types else "")


def connect(address: Address) -> Connection:
    parameters: dict[str, Any] = address.parameters
    link: Connection = psycopg2.connect(connection_factory=Connection, **parameters)
    try:
        link.start(address)
    except BaseException:
        link.close()
        raise
    return link


def _type_of(value: Any) -> str | None:
    kind = type(value)
    if kind is int:
        return "integer" if abs(value) < 2**31 else "bigint" if abs(value) < 2**63 else None
    if kind is str and len(value) > _LONGEST_PREPARED_LIST and value[0] == "{":
        return None
    return _TYPES.get(kind)


@cache
def _watched(_pid: int) -> set[Connection]:
    """The connections that await an answer. A forked process needs a watcher of its own."""
    waiting: set[Connection] = set()
    threading.Thread(target=_watch, args=[waiting], name="deadlines", daemon=True).start()
    return waiting


def _watch(waiting: set[Connection]) -> None:
    """Counts ticks instead of reading a clock, so that time for which this process was stopped is not silence."""
    while True:
        time.sleep(_TICK_SECONDS)
        is_leaving = signals.is_leaving()
        for link in waiting.copy():
            link.seconds_waited += _TICK_SECONDS
            if link.seconds_waited > (LAST_ANSWER_SECONDS if is_leaving else link.seconds_allowed):
                link.cut()
