"""Claims on tasks, and the processes that are waiting to make one."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.store.columns import (
    INTEGER,
    TEXT,
    TIME,
    Stored,
    column,
    partial_index,
    reference,
    serial,
    table_of,
)


class Run(Stored, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        partial_index("ix_runs_live", "task_id", where="ended_at IS NULL", unique=True),
        sa.Index("ix_runs_task", "task_id", "id"),
        sa.Index("ix_runs_agent", "agent_id", "started_at"),
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    agent_id: str = column(TEXT)
    # Who gets the task back if the lease lapses.
    previous_assignee: str | None = column(TEXT, null=True)
    started_at: datetime = column(TIME)
    lease_seconds: int = column(INTEGER)
    lease_expires_at: datetime = column(TIME)
    # Set for a worker's run: until then its task is not stuck, and only the worker renews its lease.
    time_limit_at: datetime | None = column(TIME, null=True)
    ended_at: datetime | None = column(TIME, null=True)
    outcome: str | None = column(TEXT, null=True)
    exit_code: int | None = column(INTEGER, null=True)
    output: str | None = column(TEXT, null=True)


class Puller(Stored, table=True):
    """A live worker or waiting claim. Its agent fetches its own work, so it is not woken."""

    __tablename__ = "pullers"

    id: str = column(TEXT, primary_key=True)
    agent_id: str = column(TEXT)
    expires_at: datetime = column(TIME)


runs = table_of(Run)
pullers = table_of(Puller)
