"""Inserting or updating any number of rows with one statement.

PostgreSQL gets them as one JSON parameter, so that a single prepared statement serves every number of rows. SQLite
has no round trips to save, and runs one statement over the rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.store.constructs import array_text
from taskctl.store.statements import bind_processor, driver_of, execute_sql, prepared

Rows = Sequence[Mapping[str, Any]]
_KEY = "_key"


def insert(connection: sa.Connection, table: sa.Table, rows: Rows, for_ids: bool = False) -> list[int]:
    """The rows all have the same keys. Under the write lock, ids rise in the order of the rows."""
    shape = _shape(connection.dialect, table, tuple(rows[0]), True)
    if connection.dialect.name == "postgresql":
        values = {"rows": shape.as_json(rows)}
        sql = f"{shape.sql} RETURNING {table.c[0].name}" if for_ids else shape.sql
        answer = execute_sql(connection, prepared(connection, sql, values), values)
        return sorted(row[0] for row in answer) if for_ids else []
    execute_sql(connection, shape.sql, shape.as_lists(rows), many=True)
    if not for_ids:
        return []
    if rows[0].get(table.c[0].name) is not None:
        return sorted(row[table.c[0].name] for row in rows)
    [(last,)] = driver_of(connection).execute("SELECT last_insert_rowid()")
    return list(range(last - len(rows) + 1, last + 1))


def update(connection: sa.Connection, table: sa.Table, changes: Mapping[Any, Mapping[str, Any]]) -> None:
    """Changes by primary key, all to the same columns."""
    rows = [{**row, _KEY: key} for key, row in changes.items()]
    shape = _shape(connection.dialect, table, tuple(rows[0]), False)
    if connection.dialect.name == "postgresql":
        values = {"rows": shape.as_json(rows), "keys": array_text(changes)}
        execute_sql(connection, prepared(connection, shape.sql, values), values)
    else:
        execute_sql(connection, shape.sql, shape.as_lists(rows), many=True)


def default_of(column: sa.Column[Any]) -> Any:
    return getattr(column.default, "arg", None)


class _Shape:
    """The statement for some columns of a table, and how to encode their values."""

    def __init__(self, dialect: sa.Dialect, table: sa.Table, keys: tuple[str, ...], is_insert: bool) -> None:
        given = {str.__str__(it.name): it for it in table.c if it.name in keys}
        rest = {str.__str__(it.name): it for it in table.c if is_insert and it.default and it.name not in keys}
        quoted = [dialect.identifier_preparer.quote(name) for name in given | rest]
        given |= {} if is_insert else {_KEY: table.c[0]}
        columns = given | rest
        is_sqlite = dialect.name == "sqlite"
        encoders = {
            name: bind_processor(column.type, dialect) if is_sqlite or isinstance(column.type, sa.JSON) else None
            for name, column in columns.items()
        }
        self.names = list(columns)
        self.given = list(given)
        self.encoders = [(position, encode) for position, name in enumerate(given) if (encode := encoders[name])]
        self.defaults = [(encoders[name] or _same)(default_of(column)) for name, column in rest.items()]
        if is_sqlite:
            self.sql = _sqlite_sql(table, quoted, is_insert)
        else:
            self.sql = _postgres_sql(dialect, table, quoted, columns, is_insert)

    def as_lists(self, rows: Rows) -> list[list[Any]]:
        lists = [[*map(row.__getitem__, self.given), *self.defaults] for row in rows]
        for position, encode in self.encoders:
            for values in lists:
                values[position] = encode(values[position])
        return lists

    def as_json(self, rows: Rows) -> str:
        objects = [dict(zip(self.names, values, strict=False)) for values in self.as_lists(rows)]
        return orjson.dumps(objects, default=_as_text).decode()


_shape = cache(_Shape)


def _sqlite_sql(table: sa.Table, quoted: list[str], is_insert: bool) -> str:
    if is_insert:
        return f"INSERT INTO {table.name} ({', '.join(quoted)}) VALUES ({', '.join('?' * len(quoted))})"
    return f"UPDATE {table.name} SET {', '.join(f'{name} = ?' for name in quoted)} WHERE {table.c[0].name} = ?"


def _postgres_sql(
    dialect: sa.Dialect, table: sa.Table, quoted: list[str], columns: dict[str, sa.Column[Any]], is_insert: bool
) -> str:
    # A JSON value travels as text, since a recordset refuses some that the column takes, such as "\u0000".
    kinds = {name: "text" if isinstance(it.type, sa.JSON) else _type_name(it, dialect) for name, it in columns.items()}
    source = "json_to_recordset(%(rows)s) AS given(" + _listed(f'"{name}" {kind}' for name, kind in kinds.items()) + ")"
    values = [f'CAST(given."{name}" AS {_type_name(column, dialect)})' for name, column in columns.items()]
    if is_insert:
        return f"INSERT INTO {table.name} ({_listed(quoted)}) SELECT {_listed(values)} FROM {source}"
    settings = _listed(f"{name} = {value}" for name, value in zip(quoted, values, strict=False))
    key = f"{table.name}.{table.c[0].name}"
    # The planner takes any recordset for 100 rows, and without the list of keys would often scan the table.
    return f"UPDATE {table.name} SET {settings} FROM {source} WHERE {key} = given.{_KEY} AND {key} = ANY (%(keys)s)"


def _type_name(column: sa.Column[Any], dialect: sa.Dialect) -> str:
    return column.type.compile(dialect).partition(" COLLATE")[0]


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def _same(value: Any) -> Any:
    return value


def _as_text(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime) else rf"\x{value.hex()}"
