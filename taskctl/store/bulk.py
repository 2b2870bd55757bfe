"""Loading many rows that bring their own ids, and the id counters that must then follow."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.store.columns import Instant
from taskctl.store.transaction import Row, Tx

_COPY_NULL = r"\N"
_COPY_ESCAPES = (("\\", r"\\"), ("\n", r"\n"), ("\r", r"\r"), ("\t", r"\t"))


def insert_rows(tx: Tx, table: sa.Table, rows: Sequence[Row]) -> None:
    """Several times quicker than `insert_many`. A key that a row lacks takes the column's default."""
    if not rows:
        return
    quote = tx.connection.dialect.identifier_preparer.quote
    target = f"{table.name} ({', '.join(quote(column.name) for column in table.c)})"
    if tx.board.engine.name == "sqlite":
        columns = [_for_sqlite(tx, column, _values(column, rows)) for column in table.c]
        marks = ", ".join("?" * len(columns))
        tx.connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", list(zip(*columns, strict=True)))
    else:
        columns = [_for_copy(column, _values(column, rows)) for column in table.c]
        _copy(tx, target, "\n".join(map("\t".join, zip(*columns, strict=True))) + "\n")


def default_of(column: sa.Column[Any]) -> Any:
    return getattr(column.default, "arg", None)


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


def _once_each(convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    converted = {value: convert(value) for value in set(values)}
    return [converted[value] for value in values]


def _for_sqlite(tx: Tx, column: sa.Column[Any], values: list[Any]) -> list[Any]:
    if isinstance(column.type, Instant) and (as_text := column.type.bind_processor(tx.connection.dialect)):
        return _once_each(as_text, values)
    return values


def _for_copy(column: sa.Column[Any], values: list[Any]) -> list[str]:
    if isinstance(column.type, Instant | sa.Integer | sa.Boolean | sa.Float):
        return _once_each(lambda value: _COPY_NULL if value is None else str(value), values)
    if isinstance(column.type, sa.LargeBinary):
        return [_COPY_NULL if value is None else rf"\\x{value.hex()}" for value in values]
    # No stored text holds a NUL, so the whole column can be escaped at once.
    joined = "\0".join([value or "" for value in values])
    for character, escape in _COPY_ESCAPES:
        joined = joined.replace(character, escape)
    return [_COPY_NULL if value is None else text for value, text in zip(values, joined.split("\0"), strict=True)]


def _copy(tx: Tx, target: str, lines: str) -> None:
    import psycopg2

    statement = f"COPY {target} FROM STDIN"
    try:
        cursor: Any = tx.connection.connection.cursor()
        with cursor:
            cursor.copy_expert(statement, io.BytesIO(lines.encode()), 1 << 16)
    except psycopg2.Error as error:
        kind = sa.exc.IntegrityError if isinstance(error, psycopg2.IntegrityError) else sa.exc.DBAPIError
        raise kind(statement, None, error) from error
