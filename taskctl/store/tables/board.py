"""The board itself, and the stream of its changes."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.store.columns import (
    BOOLEAN,
    INTEGER,
    JSON,
    NEVER_REUSE_IDS,
    TEXT,
    TIME,
    Stored,
    column,
    serial,
    table_of,
)


class BoardState(Stored, table=True):
    """One row."""

    __tablename__ = "board"

    id: int = serial()
    created_at: datetime = column(TIME)
    # Created under TASKCTL_NOW, so a fixed clock may write to it.
    rehearsal: bool = column(BOOLEAN)
    settings: str = column(TEXT)
    last_cycle_at: datetime | None = column(TIME, null=True)
    last_cycle: dict[str, Any] | None = column(JSON, null=True)
    last_reminder_at: datetime | None = column(TIME, null=True)
    # A reader whose cursor is before this has missed something.
    last_pruned_event: int = column(INTEGER, default=0)
    last_report_at: datetime | None = column(TIME, null=True)
    # What the watchdog remembers from one survey to the next.
    stalls: dict[str, Any] | None = column(JSON, null=True)


class Event(Stored, table=True):
    """Ids are given out under the write lock, so they become visible in order."""

    __tablename__ = "events"
    __table_args__ = (
        sa.Index("ix_events_created", "created_at"),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    created_at: datetime = column(TIME)
    kind: str = column(TEXT)
    actor: str = column(TEXT)
    task_id: int | None = column(INTEGER, null=True)
    data: dict[str, Any] = column(JSON)


board = table_of(BoardState)
events = table_of(Event)
