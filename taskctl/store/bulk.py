"""Loading many rows that bring their own ids, and the id counters that must then follow."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from taskctl.store.columns import TIME, Instant
from taskctl.store.row_sets import default_of
from taskctl.store.statements import driver_of, fail
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx

_COPY_NULL = r"\N"
_COPY_ESCAPES = (("\\", r"\\"), ("\n", r"\n"), ("\r", r"\r"), ("\t", r"\t"))
# A whole batch of the search index, which is written out at the end of each statement.
_VALUES_PER_STATEMENT = 4000
WORTH_A_REBUILD = 20_000
_SEARCH_INDEX = sa.text(
    "SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class ON oid = indexrelid "
    "WHERE indrelid = CAST('task_search' AS regclass) AND relname = 'ix_task_search'"
)
# The index stays where a search is using it, or the role does not own it.
_DROP_SEARCH_INDEX = """
DO $$ BEGIN
    LOCK task_search NOWAIT;
    DROP INDEX ix_task_search;
EXCEPTION WHEN lock_not_available OR insufficient_privilege OR undefined_object THEN NULL;
END $$"""


class Encoded(NamedTuple):
    """Rows by column, as the engine takes them. Ids stay numbers, so that they can be changed before the insert."""

    ids: dict[str, Sequence[Any]]
    others: dict[str, Sequence[Any]]


def encode(dialect: sa.Dialect, table: sa.Table, rows: Sequence[Row]) -> Encoded:
    """A key that a row lacks takes the column's default."""
    encoded = Encoded({}, {})
    times = _Memo(TIME.bind_processor(dialect))
    for column, values in _columns(table, rows):
        name = str(column.name)
        if (column.primary_key or column.foreign_keys or name == "rowid") and isinstance(column.type, sa.Integer):
            encoded.ids[name] = values
        elif dialect.name == "sqlite":
            encoded.others[name] = _for_sqlite(column, values, times)
        else:
            encoded.others[name] = _for_copy(column, values)
    return encoded


def prepare_insert(tx: Tx, table: sa.Table, encoded: Encoded) -> Callable[[], object]:
    """Returns the insert, which is several times quicker than `insert_many`."""
    dialect, names = tx.connection.dialect, [*encoded.ids, *encoded.others]
    target = f"{table.name} ({', '.join(map(dialect.identifier_preparer.quote, names))})"
    if dialect.name == "sqlite":
        values = tuple(chain.from_iterable(zip(*encoded.ids.values(), *encoded.others.values(), strict=True)))
        return partial(_insert_values, tx, target, len(names), values)
    ids = ([_COPY_NULL if one is None else str(one) for one in values] for values in encoded.ids.values())
    lines = map("\t".join, zip(*ids, *encoded.others.values(), strict=True))
    return partial(_copy, tx, target, ("\n".join(lines) + "\n").encode())


@contextmanager
def rebuilding_search_index(tx: Tx, arriving: int) -> Iterator[None]:
    """PostgreSQL builds a trigram index in half the time that it takes to add to one. Searches wait meanwhile."""
    definition = None
    if tx.board.engine.name == "postgresql" and arriving >= max(WORTH_A_REBUILD, 2 * last_id(tx, tasks)):
        definition = tx.value(_SEARCH_INDEX)
        tx.connection.exec_driver_sql(_DROP_SEARCH_INDEX)
    yield
    if definition and not tx.value(_SEARCH_INDEX):
        tx.connection.exec_driver_sql(definition)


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


def _columns(table: sa.Table, rows: Sequence[Row]) -> Iterator[tuple[sa.Column[Any], Sequence[Any]]]:
    """Those that hold anything, with their values."""
    keys = list(rows[0])
    # Turning the rows over in one step is several times quicker than looking up each value.
    given = dict(zip(keys, zip(*map(dict.values, rows), strict=False), strict=False))
    is_uniform = all(map(keys.__eq__, map(list, rows)))
    for column in table.c:
        name, default = str(column.name), default_of(column)
        values = given.get(name, [default] * len(rows)) if is_uniform else [row.get(name, default) for row in rows]
        if isinstance(column.type, sa.JSON):
            values = [None if value is None and column.nullable else orjson.dumps(value).decode() for value in values]
        if values[0] is not None or values.count(None) < len(values):
            yield column, values


class _Memo(dict[Any, Any]):
    """Converts each value once: most of a task's times are the same."""

    def __init__(self, convert: Any) -> None:
        self.convert = convert

    def __missing__(self, value: Any) -> Any:
        self[value] = converted = self.convert(value)
        return converted


def _for_sqlite(column: sa.Column[Any], values: Sequence[Any], times: _Memo) -> Sequence[Any]:
    if isinstance(column.type, sa.Boolean):
        # The driver binds a bool several times more slowly than an int.
        return list(map({None: None, False: 0, True: 1}.__getitem__, values))
    return list(map(times.__getitem__, values)) if isinstance(column.type, Instant) else values


def _for_copy(column: sa.Column[Any], values: Sequence[Any]) -> list[str]:
    if isinstance(column.type, Instant | sa.Integer | sa.Boolean | sa.Float):
        scalars = _Memo(lambda value: _COPY_NULL if value is None else str(int(value) if value in (0, 1) else value))
        return list(map(scalars.__getitem__, values))
    if isinstance(column.type, sa.LargeBinary):
        return [_COPY_NULL if value is None else rf"\\x{value.hex()}" for value in values]
    # No stored text holds a NUL, so the whole column can be escaped at once.
    joined = "\0".join([value or "" for value in values])
    for character, escape in _COPY_ESCAPES:
        joined = joined.replace(character, escape)
    return [_COPY_NULL if value is None else text for value, text in zip(values, joined.split("\0"), strict=True)]


def _insert_values(tx: Tx, target: str, width: int, values: tuple[Any, ...]) -> None:
    """Many rows to a statement, since SQLite opens each index and updates the id counter once for each."""
    step = _VALUES_PER_STATEMENT // width * width
    for start in range(0, len(values), step):
        some = values[start : start + step]
        rows = ",".join([f"({','.join('?' * width)})"] * (len(some) // width))
        tx.connection.exec_driver_sql(f"INSERT INTO {target} VALUES {rows}", some)


def _copy(tx: Tx, target: str, lines: bytes) -> None:
    import psycopg2

    statement = f"COPY {target} FROM STDIN"
    try:
        with driver_of(tx.connection).cursor() as cursor:
            cursor.copy_expert(statement, io.BytesIO(lines), len(lines))
    except psycopg2.Error as error:
        fail(tx.connection, error, statement)
