"""Running statements with little overhead.

A statement that is built for one use goes through SQLAlchemy, and PostgreSQL plans it for its values. One that is run
again, as a module's constant is, is compiled once, goes straight to the driver, and is prepared on PostgreSQL.
A `before_cursor_execute` listener on the engine sees both kinds.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from taskctl.store.engine import Values

Processor = Callable[[Any], Any]


Statement = TypeVar("Statement", bound=sa.Executable)
# A kept plan must stay good as its tables grow, so it reads them by index however small they are.
_KEEP_PLANS = "SET LOCAL plan_cache_mode = force_generic_plan;SET LOCAL enable_seqscan = off;"


def keeping_plans(statement: Statement) -> Statement:
    """For the first statement of a transaction that only looks rows up by lists of keys.

    PostgreSQL takes such a list for ten keys, finds a plan for the actual one cheaper, and plans every statement anew.
    """
    return statement.execution_options(keeps_plans=True)


class Answer(NamedTuple):
    names: list[str]
    rows: Sequence[Sequence[Any]]
    rows_changed: int


def execute(connection: sa.Connection, statement: sa.Executable, values: Values) -> Answer:
    variants = _seen.setdefault(statement, {})
    key = (connection.dialect.name, *values)
    known = variants.get(key)
    if isinstance(known, list):
        known = variants[key] = _Compiled(connection.dialect, statement, list(values), known)
    if known is not None and known.is_reusable:
        return known.run(connection, values)
    result = connection.execute(statement, values)
    names, rows = (column_names(result), result.all()) if result.returns_rows else ([], [])
    variants.setdefault(key, names)
    return Answer(names, rows, result.rowcount)


def execute_sql(connection: sa.Connection, sql: str, values: Any = (), *, many: bool = False) -> Any:
    """Returns the rows, or if the statement has none, how many it changed."""
    cursor, rows = _send(connection, sql, values, many)
    return rows if cursor.description else cursor.rowcount


def prepared(connection: sa.Connection, sql: str, values: Values, fixed: Values | None = None) -> str:
    """On PostgreSQL, SQL to send in its place, which takes the same values."""
    try:
        return str(driver_of(connection).prepared(sql, values, fixed or {}))
    except connection.dialect.loaded_dbapi.Error as error:
        fail(connection, error, sql)


def fail(connection: sa.Connection, error: Exception, sql: str) -> NoReturn:
    """As for SQLAlchemy's own statements: wraps the driver's error, and drops the connection if it is lost."""
    if not connection.in_transaction():
        # SQLAlchemy would roll back a transaction that it has not heard of, and a savepoint with it.
        connection.begin()
    connection._handle_dbapi_exception(error, sql, None, None, None)


def driver_of(connection: sa.Connection) -> Any:
    return connection.connection.dbapi_connection


def column_names(result: sa.Result[*tuple[Any, ...]]) -> list[str]:
    # They are a subclass of str, which the JSON encoder refuses as a key.
    return [str.__str__(name) for name in result.keys()]  # noqa: SIM118


def bind_processor(kind: sa.types.TypeEngine[Any], dialect: sa.Dialect) -> Processor | None:
    return kind.dialect_impl(dialect).bind_processor(dialect)


def _send(connection: sa.Connection, sql: str, values: Any, many: bool = False) -> tuple[Any, list[Any]]:
    cursor = None
    try:
        cursor = driver_of(connection).cursor()
        for listener in connection.engine.dispatch.before_cursor_execute:
            listener(connection, cursor, sql, values, None, many)
        (cursor.executemany if many else cursor.execute)(sql, values)
        return cursor, cursor.fetchall() if cursor.description else []
    except connection.dialect.loaded_dbapi.Error as error:
        # While a failed cursor is open, pysqlite3 takes the same statement's next failure for an empty result.
        if cursor:
            cursor.close()
        fail(connection, error, sql)


class _Compiled:
    """Holds no reference to its statement, which can therefore be freed."""

    def __init__(self, dialect: sa.Dialect, statement: Any, keys: list[str], names: list[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=keys)
        defaults = [*compiled.insert_prefetch, *compiled.update_prefetch]
        # The others need work by SQLAlchemy at each run, such as writing out the list of an IN.
        self.is_reusable = not (
            compiled.post_compile_params
            or compiled.literal_execute_params
            or compiled.escaped_bind_names
            or any(bind.callable for bind in compiled.bind_names)
            or not all(column.default is not None and column.default.is_scalar for column in defaults)
        )
        if not self.is_reusable:
            return
        self.prefix = _KEEP_PLANS if statement.get_execution_options().get("keeps_plans") else ""
        self.sql, self.names, self.order = compiled.string, names, compiled.positiontup
        processors = {name: bind_processor(bind.type, dialect) for bind, name in compiled.bind_names.items()}
        self.given = [(name, process) for name, process in processors.items() if name in keys]
        own = compiled.construct_params(dict.fromkeys(keys)) | {column.key: column.default.arg for column in defaults}
        self.fixed = {
            name: process(own[name]) if process else own[name]
            for name, process in processors.items()
            if name not in keys
        }
        self.types = [column.type.dialect_impl(dialect) for column in compiled._result_columns]
        self.readers: list[tuple[int, Processor]] | None = None

    def run(self, connection: sa.Connection, values: Values) -> Answer:
        given = {name: process(values[name]) if process else values[name] for name, process in self.given}
        every = self.fixed | given
        if self.order is None:
            cursor, rows = _send(connection, self.prefix + prepared(connection, self.sql, given, self.fixed), every)
        else:
            cursor, rows = _send(connection, self.sql, [every[name] for name in self.order])
        if rows and (readers := self._readers(connection.dialect, cursor.description)):
            rows = list(map(list, rows))
            for row in rows:
                for position, read in readers:
                    row[position] = read(row[position])
        return Answer(self.names, rows, cursor.rowcount)

    def _readers(self, dialect: sa.Dialect, description: Sequence[Any]) -> list[tuple[int, Processor]]:
        if self.readers is None:
            every = [kind.result_processor(dialect, it[1]) for kind, it in zip(self.types, description, strict=False)]
            self.readers = [(position, read) for position, read in enumerate(every) if read]
        return self.readers


# For each statement, engine and set of parameters: the names of its columns after one run, and then all that it needs.
_seen: WeakKeyDictionary[Any, dict[tuple[str, ...], list[str] | _Compiled]] = WeakKeyDictionary()
