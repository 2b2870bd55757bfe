"""The board's format version. Alembic is loaded only when there is something to migrate."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.store.engine import Engine

CURRENT = "0002"
# The earlier formats, whose boards and exports still open.
RELEASED = ("0001",)
VERSION_TABLE = "taskctl_version"


def stored(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def state(found: str | None) -> str:
    """Revisions are numbered, so one that this taskctl has never seen sorts after its own."""
    if found is None:
        return "empty"
    return "current" if found == CURRENT else "behind" if found < CURRENT else "newer"


def refuse_newer(found: str | None) -> None:
    if state(found) == "newer":
        raise Conflict(
            f"This board was written by a newer taskctl (format {found}; this one reads {CURRENT})",
            "Upgrade taskctl on this host.",
        )


def require_current(found: str | None) -> None:
    if found != CURRENT:
        refuse_newer(found)
        raise Conflict(f"This board has format {found}; this taskctl needs {CURRENT}", "Run: taskctl db upgrade")


def make_current(engine: Engine, connection: sa.Connection, fixed_now: datetime | None) -> None:
    """Sets up an empty database, and upgrades a SQLite board. On PostgreSQL other hosts may run the older taskctl."""
    found = stored(connection)
    if found is not None and not (found in RELEASED and engine.name == "sqlite"):
        require_current(found)
        return
    from taskctl.store.migrate import upgrade

    upgrade(engine, connection, fixed_now)
