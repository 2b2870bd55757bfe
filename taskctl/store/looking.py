"""Running a rule in a snapshot first, to learn without the write lock whether it has anything to write."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from taskctl.store.board import Board
from taskctl.store.columns import constant
from taskctl.store.statements import Answer
from taskctl.store.transaction import Row, Tx

Result = TypeVar("Result")
_probes: WeakKeyDictionary[Any, sa.Executable] = WeakKeyDictionary()


class WouldWrite(BaseException):
    """No rule's handler may take it for a failure of its own."""


class _Looking(Tx):
    """Stops at the first change. An update or delete that matches no row is none, and nor is a note."""

    def _run(self, statement: sa.Executable, parameters: Row) -> Answer:
        if not statement.is_dml:
            return super()._run(statement, parameters)
        if not isinstance(statement, sa.Update | sa.Delete) or self.value(_probe(statement), **parameters):
            raise WouldWrite
        return Answer([], [], 0)

    def insert_many(self, table: sa.Table, rows: Sequence[Row]) -> None:
        self.insert_for_ids(table, rows)

    def insert_for_ids(self, table: sa.Table, rows: Sequence[Row]) -> list[int]:
        if rows:
            raise WouldWrite
        return []

    def update_many(self, table: sa.Table, changes: dict[Any, Row]) -> None:
        if changes:
            raise WouldWrite

    def emit(self, kind: str, data: Row, *, task_id: int | None = None, actor: str | None = None) -> None:
        raise WouldWrite

    def flush(self) -> None:
        """The notes stay, for the caller to write."""


def _probe(change: sa.Update | sa.Delete) -> sa.Executable:
    if change not in _probes:
        conditions = [] if change.whereclause is None else [change.whereclause]
        _probes[change] = sa.select(constant(1)).select_from(change.table).where(*conditions).limit(constant(1))
    return _probes[change]


@contextmanager
def looking(board: Board) -> Iterator[Tx]:
    with board.read() as tx:
        yield _Looking(**{field.name: getattr(tx, field.name) for field in fields(tx)})


def write_if_needed(board: Board, rule: Callable[[Tx], Result]) -> Result:
    with looking(board) as tx, suppress(WouldWrite):
        return rule(tx)
    with board.write() as tx:
        return rule(tx)
