"""Brings a database to the current format, in one transaction under the write lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from taskctl.config.settings import BoardSettings
from taskctl.errors import Conflict
from taskctl.formats.files import replacing
from taskctl.formats.times import zone_name
from taskctl.store import revision
from taskctl.store.derived import derive_rows
from taskctl.store.engine import Engine
from taskctl.store.search import rebuild_index
from taskctl.store.sqlite import SqliteEngine
from taskctl.store.tables import all_tables
from taskctl.store.tables.board import board
from taskctl.store.tables.escalations import escalation_rules

_DEFAULT_RULES = {
    "agent_timeout": "Agent gone silent",
    "timeout": "Task stuck",
    "blocked": "Task blocked",
    "after_hours": "Work after hours",
    "priority_urgent": "Urgent task idle",
    "deadline_approaching": "Deadline near",
    "deadline_missed": "Deadline missed",
    "unacknowledged": "Offer ignored",
    "undeliverable": "Agent cannot be woken",
    "stranded": "Nobody can take the task",
    "handoff_ignored": "Handoff ignored",
}


def alembic_config(**attributes: Any) -> Config:
    config = Config(attributes=attributes)
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config


def upgrade(engine: Engine, connection: sa.Connection, fixed_now: datetime | None) -> str | None:
    """Returns the revision that it found. Of several first commands, one sets up and the rest find it done."""
    with _without_foreign_keys(connection), engine.upgrading(connection):
        found = revision.stored(connection)
        revision.refuse_newer(found)
        if found is None:
            _refuse_foreign_tables(engine, connection)
        elif found != revision.CURRENT and isinstance(engine, SqliteEngine):
            with replacing(Path(f"{engine.location}.{found}.bak")) as draft:
                engine.copy_to(draft)
        if found != revision.CURRENT:
            command.upgrade(alembic_config(connection=connection), "head")
        if found is None:
            _seed(connection, fixed_now)
        elif found != revision.CURRENT:
            derive_rows(connection)
            rebuild_index(connection)
    return found


@contextmanager
def _without_foreign_keys(connection: sa.Connection) -> Iterator[None]:
    """SQLite rebuilds a table to alter it, and can switch the keys only outside a transaction."""
    if connection.dialect.name != "sqlite":
        yield
        return
    connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    try:
        yield
    except BaseException:
        # Closing it rolls back, and keeps it out of the pool.
        connection.invalidate()
        raise
    connection.exec_driver_sql("PRAGMA foreign_keys=ON")


def _refuse_foreign_tables(engine: Engine, connection: sa.Connection) -> None:
    if taken := sorted(set(sa.inspect(connection).get_table_names()) & set(all_tables().tables)):
        raise Conflict(
            f"{engine.location} is not a taskctl board, and already has these tables: {', '.join(taken)}",
            "Point taskctl at an empty database. `taskctl import plugin URL` copies the plugin's data into it.",
        )


def _seed(connection: sa.Connection, fixed_now: datetime | None) -> None:
    now = (fixed_now or datetime.now(UTC)).astimezone(UTC)
    settings = BoardSettings(timezone=_machine_zone()).model_dump_json()
    connection.execute(board.insert().values(id=1, created_at=now, rehearsal=fixed_now is not None, settings=settings))
    connection.execute(
        escalation_rules.insert().values(max_escalations=1, created_at=now, updated_at=now),
        [{"name": name, "trigger_condition": trigger} for trigger, name in _DEFAULT_RULES.items()],
    )


def _machine_zone() -> str:
    from pendulum.tz.local_timezone import get_local_timezone

    try:
        return zone_name(get_local_timezone().name)
    except ValueError:  # The machine's zone has no IANA name.
        return "UTC"
