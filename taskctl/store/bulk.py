"""Loading many rows that bring their own ids, and the id counters that must then follow."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.store.columns import TIME, Instant
from taskctl.store.row_sets import default_of
from taskctl.store.statements import driver_of, fail
from taskctl.store.transaction import Row, Tx

_COPY_NULL = r"\N"
_COPY_ESCAPES = (("\\", r"\\"), ("\n", r"\n"), ("\r", r"\r"), ("\t", r"\t"))


def prepare_insert(tx: Tx, table: sa.Table, rows: Sequence[Row]) -> Callable[[], object]:
    """Encodes the rows now, and returns the insert, which is several times quicker than `insert_many`.

    A key that a row lacks takes the column's default.
    """
    every = ((column, _values(column, rows)) for column in table.c)
    filled = [(column, values) for column, values in every if values.count(None) < len(values)]
    dialect = tx.connection.dialect
    target = f"{table.name} ({', '.join(dialect.identifier_preparer.quote(column.name) for column, _ in filled)})"
    if dialect.name == "sqlite":
        times = _Memo(TIME.bind_processor(dialect))
        stored = list(zip(*(_for_sqlite(column, values, times) for column, values in filled), strict=True))
        return partial(
            tx.connection.exec_driver_sql, f"INSERT INTO {target} VALUES ({','.join('?' * len(filled))})", stored
        )
    scalars = _Memo(lambda value: _COPY_NULL if value is None else str(int(value) if value in (0, 1) else value))
    lines = map("\t".join, zip(*(_for_copy(column, values, scalars) for column, values in filled), strict=True))
    return partial(_copy, tx, target, ("\n".join(lines) + "\n").encode())


def last_id(tx: Tx, table: sa.Table) -> int:
    """The highest id that the table holds or is known to have given out."""
    if tx.board.engine.name == "postgresql":
        counter = "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence(:name, 'id') AS regclass))"
    else:
        counter = "SELECT seq FROM sqlite_sequence WHERE name = :name"
    return int(max(tx.value(sa.text(counter), name=table.name) or 0, tx.value(sa.func.max(table.c.id)) or 0))


def advance_counter(tx: Tx, table: sa.Table, at_least: int = 0) -> None:
    """Makes the next id follow every one in use. On PostgreSQL a rollback does not undo this."""
    last = max(last_id(tx, table), at_least)
    if last and tx.board.engine.name == "postgresql":
        tx.value(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :last)"), name=table.name, last=last)
    elif last and never_reuses_ids(table):
        tx.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), name=table.name)
        tx.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), name=table.name, last=last)


def never_reuses_ids(table: sa.Table) -> bool:
    return bool(table.kwargs.get("sqlite_autoincrement"))


def refresh_statistics(tx: Tx, tables: Sequence[sa.Table]) -> None:
    """Until autovacuum came round, PostgreSQL would plan its queries for the tables as they were."""
    if tables and tx.board.engine.name == "postgresql":
        tx.connection.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in tables)}")


def _values(column: sa.Column[Any], rows: Sequence[Row]) -> list[Any]:
    name, default = str(column.name), default_of(column)
    values = [row.get(name, default) for row in rows]
    if isinstance(column.type, sa.JSON):
        return [None if value is None and column.nullable else orjson.dumps(value).decode() for value in values]
    return values


class _Memo(dict[Any, Any]):
    """Converts each value once: most of a task's times are the same."""

    def __init__(self, convert: Any) -> None:
        self.convert = convert

    def __missing__(self, value: Any) -> Any:
        self[value] = converted = self.convert(value)
        return converted


def _for_sqlite(column: sa.Column[Any], values: list[Any], times: _Memo) -> list[Any]:
    if isinstance(column.type, sa.Boolean):
        # The driver binds a bool several times more slowly than an int.
        return [value if value is None else int(value) for value in values]
    return list(map(times.__getitem__, values)) if isinstance(column.type, Instant) else values


def _for_copy(column: sa.Column[Any], values: list[Any], scalars: _Memo) -> list[str]:
    if isinstance(column.type, Instant | sa.Integer | sa.Boolean | sa.Float):
        return list(map(scalars.__getitem__, values))
    if isinstance(column.type, sa.LargeBinary):
        return [_COPY_NULL if value is None else rf"\\x{value.hex()}" for value in values]
    # No stored text holds a NUL, so the whole column can be escaped at once.
    joined = "\0".join([value or "" for value in values])
    for character, escape in _COPY_ESCAPES:
        joined = joined.replace(character, escape)
    return [_COPY_NULL if value is None else text for value, text in zip(values, joined.split("\0"), strict=True)]


def _copy(tx: Tx, target: str, lines: bytes) -> None:
    import psycopg2

    statement = f"COPY {target} FROM STDIN"
    try:
        with driver_of(tx.connection).cursor() as cursor:
            cursor.copy_expert(statement, io.BytesIO(lines), len(lines))
    except psycopg2.Error as error:
        fail(tx.connection, error, statement)
