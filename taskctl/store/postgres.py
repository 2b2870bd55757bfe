"""The board in a PostgreSQL database, for agents that span hosts."""

import re
import select
from typing import Any

import psycopg2.extensions
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from taskctl.errors import Invalid, TaskctlError, Unavailable
from taskctl.store.engine import ENGINE_OPTIONS, LOCK_WAIT_SECONDS, Engine

_WRITE_LOCK = int.from_bytes(b"taskctl")
# Local settings and a transaction's lock are safe behind PgBouncer. The idle limit frees the board from a writer
# whose host froze or vanished.
_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';"
    "SET LOCAL idle_in_transaction_session_timeout = '60s';"
    f"SELECT pg_advisory_xact_lock({_WRITE_LOCK});"
)
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
_CONNECTION_DEFAULTS = {
    "application_name": "taskctl",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}


def connection_parameters(url: str) -> dict[str, str]:
    """Takes `postgres://`, `postgresql+driver://`, `jdbc:postgresql://` and `host=… dbname=…`."""
    dsn = re.sub(r"^(jdbc:)?postgres(ql)?(\+\w+)?://", "postgresql://", url, flags=re.IGNORECASE)
    # A pasted password may hold a bare @, and libpq would take what follows it for the host and print it.
    dsn = re.sub(r"(?<=://)[^/]*(?=@)", lambda login: login[0].replace("@", "%40"), dsn, count=1)
    try:
        parameters: dict[str, str] = psycopg2.extensions.parse_dsn(dsn)
    except (psycopg2.ProgrammingError, ValueError):
        parameters = {}
    if not parameters or "@" in parameters.get("dbname", "") or not re.fullmatch(r"[\d,]*", parameters.get("port", "")):
        # libpq's own message would quote the password.
        raise Invalid(
            "The database URL is not valid",
            "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded.",
        )
    return _CONNECTION_DEFAULTS | parameters


class PostgresEngine(Engine):
    name = "postgresql"
    clock_sql = "clock_timestamp()"

    def __init__(self, url: str) -> None:
        parameters = connection_parameters(url)
        host, port = parameters.get("host", "localhost"), parameters.get("port", "5432")
        self.location = f"postgresql://{host}:{port}/{parameters.get('dbname', '')}"
        self.pool = sa.create_engine(
            "postgresql+psycopg2://",
            connect_args=parameters,
            executemany_mode="values_plus_batch",
            executemany_batch_page_size=1000,
            use_native_hstore=False,
            **ENGINE_OPTIONS,
        )
        sa.event.listen(self.pool, "connect", _prepare_session)
        sa.event.listen(self.pool, "checkout", _refuse_if_closed)

    def begin(
        self, connection: sa.Connection, write: bool, first_query: str, **parameters: Any
    ) -> sa.Result[*tuple[Any, ...]]:
        return connection.exec_driver_sql((_BEGIN_WRITE if write else _BEGIN_READ) + first_query, parameters)

    def insert(self, table: sa.Table) -> Any:
        return insert(table)

    def translate(self, error: sa.exc.DBAPIError) -> TaskctlError:
        # Later lines can quote the values of a row.
        reason = str(error.orig).strip().partition("\n")[0]
        out_of_reach = isinstance(error.orig, psycopg2.OperationalError | psycopg2.InterfaceError)
        # A read-only standby, a writer that stalled, or a role that may not use the tables.
        refused = getattr(error.orig, "pgcode", None) in ("25006", "25P03", "42501")
        if out_of_reach or refused or error.connection_invalidated:
            return Unavailable(f"Cannot use the board at {self.location}: {reason}", "Check the server, and try again.")
        return TaskctlError(f"PostgreSQL: {reason}")

    def describe(self, connection: sa.Connection) -> dict[str, Any]:
        version, fsync, synchronous = connection.exec_driver_sql(
            "SELECT current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit')"
        ).one()
        return {"version": version, "syncs_commits": "off" not in (fsync, synchronous)}


def _refuse_if_closed(connection: Any, *_: Any) -> None:
    """An idle connection has something to read only when the server has ended it. The pool then opens another."""
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    if waiting.poll(0):
        raise sa.exc.DisconnectionError


def _prepare_session(connection: Any, _record: Any) -> None:
    with connection.cursor() as cursor:
        # Compiling a query takes longer than any of ours runs.
        cursor.execute("SET TIME ZONE 'UTC'; SET jit = off")
