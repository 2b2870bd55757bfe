"""The board in a PostgreSQL database, for agents that span hosts."""

import os
import re
import select
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from threading import Event
from typing import Any

import psycopg2.errors
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from taskctl.errors import Forbidden, TaskctlError, Unavailable
from taskctl.store import postgres_driver
from taskctl.store.engine import ENGINE_OPTIONS, LOCK_TRY_SECONDS, Engine, Values
from taskctl.store.lock_holder import Holder, command_name
from taskctl.store.postgres_url import parse_url, quoted_name
from taskctl.store.statements import driver_of, execute_sql, prepared

# A writer that keeps the server waiting for this long loses its transaction, so a frozen host cannot hold the board.
EVICTION_SECONDS = 60
_UPGRADE_SECONDS = 3600
# One lock in each database is for creating and upgrading boards. Format 0001 took it for every write.
_UPGRADE_LOCK = int.from_bytes(b"taskctl")
_LOCK_CLASS, _UPGRADE_LOCK_ID = divmod(_UPGRADE_LOCK, 2**32)
# Named after one of the board's tables, so that each schema has its own, whatever a role's search path.
_WRITE_LOCK = f"pg_advisory_xact_lock({_LOCK_CLASS << 32} + 'taskctl_version'::regclass::oid::bigint)"
# An empty database has no write lock, and a lock of NULL is not taken.
_UPGRADE_LOCKS = (
    f"pg_advisory_xact_lock({_UPGRADE_LOCK});"
    f"SELECT pg_advisory_xact_lock({_LOCK_CLASS << 32} + to_regclass('taskctl_version')::oid::bigint)"
)
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
_HOLDER = f"""
SELECT pid, virtualtransaction, application_name,
       wait_event_type = 'Client' AND state_change < clock_timestamp() - make_interval(secs => %(seconds)s)
FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND classid = {_LOCK_CLASS} AND objid = coalesce(to_regclass('taskctl_version')::oid, {_UPGRADE_LOCK_ID})"""
_RIGHTS = """
SELECT to_regclass('taskctl_version') IS NOT NULL, quote_ident(current_user), quote_ident(current_database()),
       has_database_privilege(current_database(), 'CREATE'), coalesce(%(schema)s, current_schema(), 'public'),
       (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE') FROM pg_namespace
        WHERE nspname = coalesce(%(schema)s, current_schema(), 'public'))"""
# Where the server lacks pg_trgm or the role may not add or use it, search gives the same rows without an index.
_ADD_SEARCH_INDEX = """
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
                   WHERE indrelid = 'task_search'::regclass AND relname = 'ix_task_search') THEN
        CREATE EXTENSION IF NOT EXISTS pg_trgm;
        EXECUTE 'CREATE INDEX ix_task_search ON task_search USING gin (folded '
            || (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_trgm')
            || '.gin_trgm_ops) WITH (gin_pending_list_limit = 512)';
    END IF;
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file THEN NULL;
END $$"""


class PostgresEngine(Engine):
    name = "postgresql"
    clock_sql = "clock_timestamp()"

    def __init__(self, url: str) -> None:
        self.address = parse_url(url)
        self.location = self.address.location
        self.pool = sa.create_engine(
            "postgresql+psycopg2://",
            creator=partial(postgres_driver.connect, self.address),
            executemany_mode="values_plus_batch",
            executemany_batch_page_size=1000,
            use_native_hstore=False,
            **ENGINE_OPTIONS,
        )
        sa.event.listen(self.pool, "checkout", _refuse_if_closed)

    @contextmanager
    def upgrading(self, connection: sa.Connection) -> Iterator[None]:
        self._wait_for_lock(connection, partial(_try_lock, connection, _UPGRADE_LOCKS, "SELECT 1", {}), Event())
        with driver_of(connection).patient(_UPGRADE_SECONDS):
            self._make_room(connection)
            yield
            execute_sql(connection, f"{_ADD_SEARCH_INDEX};COMMIT")

    def lock_holder(self, connection: sa.Connection) -> Holder | None:
        for backend, turn, application, _ in _holders(connection):
            if named := re.fullmatch(r".* \(pid (\d+) on .*", application or ""):
                return Holder(application, int(named[1]), turn)
            return Holder(f"the session of PostgreSQL's process {backend}", backend, turn)
        return None

    def compact(self) -> str | None:
        from taskctl.store.tables import all_tables

        # The planner's statistics hold samples of the text.
        with self.connect() as connection:
            connection.exec_driver_sql(f"VACUUM (ANALYZE) task_search, {', '.join(all_tables().tables)}")
        return "PostgreSQL keeps deleted text in its own files, log and replicas until it overwrites them."

    def insert(self, table: sa.Table) -> Any:
        return insert(table)

    def translate(self, error: sa.exc.DBAPIError) -> TaskctlError:
        # Later lines can quote the values of a row.
        reason = str(error.orig).strip().partition("\n")[0]
        message = f"Cannot use the board at {self.location}: {reason}"
        if isinstance(error.orig, psycopg2.errors.InsufficientPrivilege):
            return Unavailable(message, "Grant the role that right, or connect as the owner of the board's tables.")
        out_of_reach = isinstance(error.orig, psycopg2.OperationalError | psycopg2.InterfaceError)
        # A read-only standby, or a writer that stalled.
        refused = getattr(error.orig, "pgcode", None) in ("25006", "25P03")
        if out_of_reach or refused or error.connection_invalidated:
            return Unavailable(message, "Check the server, and try again.")
        return TaskctlError(f"PostgreSQL: {reason}")

    def describe(self, connection: sa.Connection) -> dict[str, Any]:
        version, fsync, synchronous = connection.exec_driver_sql(
            "SELECT current_setting('server_version'), current_setting('fsync'), current_setting('synchronous_commit')"
        ).one()
        return {"version": version, "syncs_commits": "off" not in (fsync, synchronous)}

    def _try_begin(
        self, connection: sa.Connection, write: bool, first_query: str, values: Values
    ) -> Sequence[Any] | None:
        query = driver_of(connection).fresh_plans() + prepared(connection, first_query, values)
        if write:
            return _try_lock(connection, _WRITE_LOCK, query, values)
        row: Sequence[Any] = execute_sql(connection, _BEGIN_READ + query, values)[0]
        return row

    def _make_room(self, connection: sa.Connection) -> None:
        """For a new board, checks the role's rights, and creates the schema that the URL names."""
        named = next(iter(self.address.schemas), None)
        [(has_board, role, database, may_add_schema, schema, may_create)] = execute_sql(
            connection, _RIGHTS, {"schema": named}
        )
        if has_board or may_create:
            return
        if may_create is None and may_add_schema:
            execute_sql(connection, f"CREATE SCHEMA {quoted_name(schema)}")
            return
        remedy = (
            f"CREATE SCHEMA {quoted_name(schema)} AUTHORIZATION {role}"
            if may_create is None
            else f"GRANT USAGE, CREATE ON SCHEMA {quoted_name(schema)} TO {role}"
        )
        raise Forbidden(
            f"There is no board at {self.location} yet, and the role {role} lacks the CREATE right to set one up",
            f"As the owner of the database {database}, run: {remedy}",
        )


def _try_lock(connection: sa.Connection, lock: str, query: str, values: Values) -> Sequence[Any] | None:
    """Local settings and a transaction's lock are safe behind PgBouncer."""
    sql = (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL application_name = '{_own_name(os.getpid())}';"
        f"SET LOCAL idle_in_transaction_session_timeout = '{EVICTION_SECONDS}s';"
        f"SET LOCAL lock_timeout = '{LOCK_TRY_SECONDS}s';"
        f"SELECT {lock};"
        "SET LOCAL lock_timeout TO DEFAULT;"
    )
    try:
        row: Sequence[Any] = execute_sql(connection, sql + query, values)[0]
    except sa.exc.OperationalError as error:
        if not isinstance(error.orig, psycopg2.errors.LockNotAvailable):
            raise
        execute_sql(connection, "ROLLBACK")
        _evict_if_frozen(connection)
        return None
    return row


def _holders(connection: sa.Connection) -> Any:
    return execute_sql(connection, _HOLDER, {"seconds": EVICTION_SECONDS})


def _evict_if_frozen(connection: sa.Connection) -> None:
    """The server's own limit covers only an idle session, not one that froze within a COPY or a large result."""
    for backend, _, _, is_frozen in _holders(connection):
        if is_frozen:
            # Refused if it belongs to a mightier role. The wait then ends by naming it.
            with suppress(sa.exc.ProgrammingError):
                execute_sql(connection, "SELECT pg_terminate_backend(%s)", [backend])


@cache
def _own_name(pid: int) -> str:
    """What other hosts call this process while it holds the lock. The server keeps 63 characters."""
    name = f"{command_name(sys.orig_argv)[:28]} (pid {pid} on {socket.gethostname()}"
    return re.sub(r"[^\w (.-]", "", name, flags=re.ASCII)[:62] + ")"


def _refuse_if_closed(connection: Any, *_: Any) -> None:
    """An idle connection has something to read only when the server has ended it. The pool then opens another."""
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    if waiting.poll(0):
        raise sa.exc.DisconnectionError
