"""A board as one caller sees it: the source of transactions and of the time."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from taskctl.config.host import HostConfig
from taskctl.config.settings import parse_settings
from taskctl.errors import Forbidden, Invalid, Unavailable
from taskctl.formats.values import HUMAN
from taskctl.store import revision, signals
from taskctl.store.engine import Engine
from taskctl.store.statements import execute_sql
from taskctl.store.transaction import Tx

POLL_SECONDS = 0.05
_LAST_EVENT = "SELECT coalesce(max(id), 0) FROM events"
# All that every transaction needs, in one round trip.
_OPENING_QUERY = """
SELECT (SELECT version_num FROM taskctl_version), settings, rehearsal, {clock},
       (SELECT min(lease_expires_at) FROM runs WHERE ended_at IS NULL),
       (SELECT count(*) FROM agents WHERE agent_id = %(caller)s),
       (SELECT last_seen_at FROM agents WHERE agent_id = %(caller)s AND timed_out_at IS NULL)
FROM board"""


@cache
def _engine_at(location: str | Path) -> Engine:
    if isinstance(location, Path):
        from taskctl.store.sqlite import SqliteEngine

        engine: Engine = SqliteEngine(location)
    else:
        from taskctl.store.postgres import PostgresEngine

        engine = PostgresEngine(location)
    signals.closers.append(engine.close)
    return engine


def engine_for(config: HostConfig) -> Engine:
    """One engine, and so one pool, for each database in a process."""
    url = (config.database_url or "").strip().strip("'\"")
    if not url:
        return _engine_at(config.default_database)
    if url.startswith("sqlite:///") and url.removeprefix("sqlite:///") not in ("", ":memory:"):
        return _engine_at(config.path.parent / Path(url.removeprefix("sqlite:///")).expanduser())
    if url.lower().startswith(("postgres", "jdbc:postgres")) or ("=" in url and "://" not in url):
        return _engine_at(url)
    raise Invalid("The database URL must start with postgresql:// or sqlite:///")


@dataclass(frozen=True)
class Board:
    config: HostConfig
    engine: Engine
    caller: str = HUMAN
    # Set to end this caller's waits early.
    stop: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def open(cls, config: HostConfig, caller: str = HUMAN) -> Self:
        return cls(config, engine_for(config), caller)

    def read(self) -> AbstractContextManager[Tx]:
        """One snapshot. Writers are not held up."""
        return self._transaction(write=False, keep=False)

    def write(self, *, dry_run: bool = False) -> AbstractContextManager[Tx]:
        """Holds the board's one write lock, so nothing read inside changes before the commit."""
        return self._transaction(write=True, keep=not dry_run)

    def last_event_id(self) -> int:
        with self.connection() as connection:
            try:
                return int(execute_sql(connection, _LAST_EVENT)[0][0])
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
        with self.connection() as replacement:
            return int(execute_sql(replacement, _LAST_EVENT)[0][0])

    def require_writable(self) -> None:
        """Raises what a writer would be told, if a stalled process keeps the write lock."""
        with self.connection() as connection:
            if locked := self.engine.stalled_writer(connection):
                raise locked

    def wait_for_change(self, after_event: int, seconds: float) -> bool:
        """Whether an event past that id arrived in time. Polling works on both engines and through PgBouncer."""
        give_up_at = time.monotonic() + seconds
        while self.last_event_id() == after_event:
            remaining = give_up_at - time.monotonic()
            if remaining <= 0 or self.stop.wait(min(POLL_SECONDS, remaining)):
                return False
        return True

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        """A connection outside any transaction, whose errors are ours."""
        try:
            with signals.using_board(), self.engine.connect() as connection:
                try:
                    yield connection
                except BaseException:
                    _roll_back(connection)
                    raise
        except sa.exc.DBAPIError as error:
            raise self.engine.translate(error) from error
        except sa.exc.TimeoutError:
            raise Unavailable("Every connection to the board is in use", "Try again.") from None

    @contextmanager
    def _transaction(self, write: bool, keep: bool) -> Iterator[Tx]:
        with self.connection() as connection:
            tx = self._begin(connection, write)
            if keep and not tx.may_write:
                raise Forbidden(
                    "TASKCTL_NOW allows only reads and --dry-run on a board that was not created under it",
                    "Rehearse in a new TASKCTL_HOME.",
                )
            yield tx
            if keep:
                tx.flush()
                _commit(connection)
            else:
                _roll_back(connection)

    def _begin(self, connection: sa.Connection, write: bool) -> Tx:
        query = _OPENING_QUERY.format(clock=self.engine.clock_sql)
        opening = None
        try:
            opening = self.engine.begin(connection, write, query, {"caller": self.caller}, self.stop)
        except sa.exc.DBAPIError as error:
            if isinstance(self.engine.translate(error), Unavailable) and not error.connection_invalidated:
                raise
        if opening is None or opening[0] != revision.CURRENT:
            # Nothing has been done yet, so it is safe to replace a stale connection, or to set up or upgrade the board.
            _roll_back(connection)
            revision.make_current(self.engine, connection, self.config.fixed_now)
            opening = self.engine.begin(connection, write, query, {"caller": self.caller}, self.stop)
        found_revision, stored_settings, rehearsal, server_now, first_lapse, registered, last_seen = opening
        revision.require_current(found_revision)
        settings = parse_settings(stored_settings)
        fixed = self.config.fixed_now
        if fixed and fixed.tzinfo is None:
            fixed = fixed.replace(tzinfo=ZoneInfo(settings.timezone)).astimezone(UTC)
        return Tx(
            board=self,
            connection=connection,
            now=fixed or server_now or datetime.now(UTC),
            settings=settings,
            may_write=bool(rehearsal) or fixed is None,
            first_lease_expiry=_instant(first_lapse),
            caller_is_registered=bool(registered),
            caller_last_seen=_instant(last_seen),
        )


def _instant(stored: Any) -> Any:
    return datetime.fromisoformat(stored) if isinstance(stored, str) else stored


def _commit(connection: sa.Connection) -> None:
    try:
        execute_sql(connection, "COMMIT")
    except sa.exc.DBAPIError as error:
        if not error.connection_invalidated:
            raise
        raise Unavailable(
            "The connection to the board was lost during a commit, so the outcome is unknown",
            "Look before you repeat the call.",
        ) from error


def _roll_back(connection: sa.Connection) -> None:
    # It fails only where the transaction is already gone, with its connection or by SQLite's own rollback.
    if not connection.invalidated:
        with suppress(sa.exc.SQLAlchemyError):
            execute_sql(connection, "ROLLBACK")
    connection.rollback()
