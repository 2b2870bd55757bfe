"""One transaction: its caller, its time, its statements, and the record of what it changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from taskctl.config import permissions
from taskctl.config.settings import BoardSettings
from taskctl.errors import Forbidden, NotFound, Unavailable
from taskctl.formats.values import HUMAN
from taskctl.store import row_sets
from taskctl.store.statements import Answer, execute, execute_sql
from taskctl.store.tables.board import board as board_row
from taskctl.store.tables.board import events
from taskctl.store.tables.tasks import work_logs

if TYPE_CHECKING:
    from taskctl.store.board import Board
    from taskctl.store.columns import TableOf

Row = dict[str, Any]
Result = TypeVar("Result")
Typed = TypeVar("Typed")
RowSink = Callable[[list[Row]], None]


@dataclass
class Tx:
    board: "Board"
    connection: sa.Connection
    now: datetime
    settings: BoardSettings
    may_write: bool
    first_lease_expiry: datetime | None
    caller_is_registered: bool
    caller_last_seen: datetime | None
    # Where set, a list's rows go here in batches instead of into its result.
    sink: RowSink | None = None
    # Changes to the board's own row that only record what was seen. They are written at the next flush.
    notes: Row = field(default_factory=dict)
    _logs: list[Row] = field(default_factory=list)
    _events: list[Row] = field(default_factory=list)

    @property
    def caller(self) -> str:
        return self.board.caller

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    @cached_property
    def groups(self) -> set[str]:
        return permissions.groups_of(self.caller, self.settings.permissions)

    @property
    def is_operator(self) -> bool:
        return self.caller == HUMAN

    @property
    def is_admin(self) -> bool:
        """Free of the ownership rules."""
        return "agents_admin" in self.groups

    @property
    def has_lapsed_lease(self) -> bool:
        """As of the start of the transaction."""
        return self.first_lease_expiry is not None and self.first_lease_expiry <= self.now

    def seen_from(self, board: "Board") -> "Tx":
        """The same transaction as another caller sees it, for a batch of several callers' calls."""
        return replace(self, board=board)

    def as_caller(self, caller: str) -> "Tx":
        return self.seen_from(replace(self.board, caller=caller))

    def actor(self, named: str | None) -> str:
        """Whom a change is recorded under. The operator may name anyone, an agent only itself."""
        if named is None or named == self.caller or self.is_operator:
            return named or self.caller
        raise Forbidden(f"{self.caller} cannot act as {named}")

    def minutes_ago(self, minutes: float) -> datetime:
        return self.now - timedelta(minutes=minutes)

    def _run(self, statement: sa.Executable, parameters: Row) -> Answer:
        return execute(self.connection, statement, parameters)

    def rows(self, statement: sa.Executable, /, **parameters: Any) -> list[Row]:
        names, rows, _ = self._run(statement, parameters)
        return as_rows(names, rows)

    def row(self, statement: sa.Executable, /, **parameters: Any) -> Row | None:
        rows = self.rows(statement, **parameters)
        return rows[0] if rows else None

    def rows_as(self, kind: type[Typed], statement: sa.Executable, /, **parameters: Any) -> list[Typed]:
        """For mypy alone: the statement selects the columns of that row type that its readers use."""
        return cast("list[Typed]", self.rows(statement, **parameters))

    def row_as(self, kind: type[Typed], statement: sa.Executable, /, **parameters: Any) -> Typed | None:
        return cast("Typed | None", self.row(statement, **parameters))

    def value(self, statement: sa.Executable, /, **parameters: Any) -> Any:
        rows = self._run(statement, parameters).rows
        return rows[0][0] if rows else None

    def values(self, statement: sa.Executable, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self._run(statement, parameters).rows]

    def execute(self, statement: sa.Executable, /, **parameters: Any) -> int:
        """Returns how many rows it changed."""
        return self._run(statement, parameters).rows_changed

    @overload
    def find(self, table: "TableOf[Typed]", key: int | str) -> Typed | None: ...  # type: ignore[overload-overlap]
    @overload
    def find(self, table: sa.Table, key: int | str) -> Row | None: ...
    def find(self, table: sa.Table, key: int | str) -> Any:
        return self.row(_statements(table).select, _key=key)

    @overload
    def get(self, table: "TableOf[Typed]", key: int | str, noun: str) -> Typed: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, table: sa.Table, key: int | str, noun: str) -> Row: ...
    def get(self, table: sa.Table, key: int | str, noun: str) -> Any:
        if (row := self.find(table, key)) is None:
            raise NotFound(f"There is no {noun} {key}")
        return row

    @overload
    def insert(self, table: "TableOf[Typed]", row: Row) -> Typed: ...  # type: ignore[overload-overlap]
    @overload
    def insert(self, table: sa.Table, row: Row) -> Row: ...
    def insert(self, table: sa.Table, row: Row) -> Any:
        """Returns the row as stored, with its id and defaults."""
        return self.rows(_statements(table).insert_returning, **row)[0]

    def insert_many(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """The rows all have the same keys."""
        if rows:
            row_sets.insert(self.connection, table, rows)

    def insert_for_ids(self, table: sa.Table, rows: Sequence[Row]) -> list[int]:
        """The new ids, in the rows' order: under the write lock, ids rise in the order that rows are inserted."""
        return row_sets.insert(self.connection, table, rows, for_ids=True) if rows else []

    def update(self, table: sa.Table, key: int | str, changes: Row) -> None:
        self.update_many(table, {key: changes})

    def update_many(self, table: sa.Table, changes: dict[Any, Row]) -> None:
        """Changes by primary key, all to the same columns."""
        if changes:
            row_sets.update(self.connection, table, changes)

    def delete(self, table: sa.Table, key: int | str) -> None:
        self.execute(_statements(table).delete, _key=key)

    def log(
        self,
        task_id: int,
        action: str,
        actor: str,
        notes: str | None = None,
        *,
        status: tuple[str | None, str] | None = None,
        minutes: int | None = None,
        details: Row | None = None,
    ) -> Row:
        """Records a change to a task, as a work log row and an event. Both are written at the next flush."""
        moved = {"status_from": status[0], "status_to": status[1]} if status else {}
        entry = {"task_id": task_id, "agent_id": actor, "action": action, "status_from": None, "status_to": None}
        entry |= moved | {"time_spent_minutes": minutes, "created_at": self.now}
        entry |= {"notes": notes, "metadata": details or {}}
        self._logs.append(entry)
        self.emit(f"task.{action}", moved | ({"notes": notes[:200]} if notes else {}), task_id=task_id, actor=actor)
        return entry

    def emit(self, kind: str, data: Row, *, task_id: int | None = None, actor: str | None = None) -> None:
        """Records any other change. The kind is `area.what`, and the area decides who may read it. No secrets."""
        self._events.append(
            {"created_at": self.now, "kind": kind, "actor": actor or self.caller, "task_id": task_id, "data": data}
        )

    def flush(self) -> None:
        """Happens at the commit. Call it sooner only to read back this transaction's own history."""
        self.insert_many(work_logs, self._logs)
        self.insert_many(events, self._events)
        self.update_many(board_row, {1: dict(self.notes)} if self.notes else {})
        self._forget()

    def _forget(self) -> None:
        self._logs.clear()
        self._events.clear()
        self.notes.clear()

    def attempt(self, work: Callable[[], Result]) -> Result | Exception:
        """Runs work that may fail without stopping the rest. A lost database stops everything."""
        try:
            with self.savepoint():
                return work()
        except Exception as error:
            failure = self.board.engine.translate(error) if isinstance(error, sa.exc.DBAPIError) else error
            if isinstance(failure, Unavailable) or self.connection.invalidated:
                raise
            return failure

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes the block if it fails, and leaves the transaction fit to go on."""
        self.flush()
        execute_sql(self.connection, "SAVEPOINT attempt")
        try:
            yield
            self.flush()
        except Exception:
            self._forget()
            if not self.connection.invalidated:
                self._undo_attempt()
            raise
        execute_sql(self.connection, "RELEASE attempt")

    def _undo_attempt(self) -> None:
        try:
            execute_sql(self.connection, "ROLLBACK TO attempt")
        except sa.exc.DBAPIError as error:
            # On a full disk SQLite rolls back the whole transaction, and later statements would each commit alone.
            raise Unavailable("The database abandoned the transaction; its disk may be full", "Try again.") from error
        execute_sql(self.connection, "RELEASE attempt")


def as_rows(names: list[str], fetched: Sequence[Any]) -> list[Row]:
    return [dict(zip(names, values, strict=False)) for values in fetched]


class _Statements:
    """Built once for each table, because building a statement costs more than running it."""

    def __init__(self, table: sa.Table) -> None:
        key = table.c[0]
        by_key = key == sa.bindparam("_key")
        self.select = table.select().where(by_key)
        self.insert_returning = table.insert().returning(table)
        self.delete = table.delete().where(by_key)


_statements = cache(_Statements)
