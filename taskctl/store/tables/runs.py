"""Each start of a task, and the processes that are waiting to claim one."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.store import rows
from taskctl.store.columns import (
    BOOLEAN,
    INTEGER,
    JSON,
    NEVER_REUSE_IDS,
    TEXT,
    TIME,
    Stored,
    column,
    partial_index,
    reference,
    serial,
    table_of,
    typed_table_of,
)


class Run(Stored, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        partial_index("ix_runs_live", "task_id", where="ended_at IS NULL", unique=True),
        sa.Index("ix_runs_task", "task_id", "id"),
        sa.Index("ix_runs_agent", "agent_id", "ordinal"),
        partial_index("ix_runs_ended", "ended_at", where="ended_at IS NOT NULL"),
        partial_index("ix_runs_in_slot", "lease_expires_at", where="slot IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    agent_id: str = column(TEXT)
    # Its place among its agent's runs, so that the hourly cap takes one look-up and no count.
    ordinal: int = column(INTEGER, default=0)
    # Whether it counts toward its task's caps. Not if preempted or rate-limited, nor after a fresh start.
    counted: bool = column(BOOLEAN, default=True)
    worker_id: str | None = column(TEXT, null=True)
    # Set until the worker reports that the program has exited, which may be after the run has ended.
    slot: int | None = column(INTEGER, null=True)
    # Who gets the task back if the lease lapses.
    previous_assignee: str | None = column(TEXT, null=True)
    started_at: datetime = column(TIME)
    # A run that was started with `task status` has no lease.
    lease_seconds: int | None = column(INTEGER, null=True)
    lease_expires_at: datetime | None = column(TIME, null=True)
    # Set for a worker's run: until then its task is not stuck, and only the worker renews its lease.
    time_limit_at: datetime | None = column(TIME, null=True)
    ended_at: datetime | None = column(TIME, null=True)
    ended_by: str | None = column(TEXT, null=True)
    outcome: str | None = column(TEXT, null=True)
    exit_code: int | None = column(INTEGER, null=True)
    output: str | None = column(TEXT, null=True)
    # work or review.
    role: str = column(TEXT, default="work")
    # With cache writes, and without the cache reads that `cached_tokens` counts.
    input_tokens: int | None = column(INTEGER, null=True)
    cached_tokens: int | None = column(INTEGER, null=True)
    output_tokens: int | None = column(INTEGER, null=True)
    # Null where it is not known.
    cost_usd: float | None = column(sa.Double(), null=True)
    model: str | None = column(TEXT, null=True)
    session_id: str | None = column(TEXT, null=True)
    commit: str | None = column(TEXT, null=True)
    # Comments and rewrites that its agent has yet to see.
    unseen_updates: list[str] | None = column(JSON, null=True)
    # The tool calls that its program was not allowed to make.
    refused_calls: list[str] | None = column(JSON, null=True)
    # Its share of what its dollar budgets had left, which its program enforces.
    allowance_usd: float | None = column(sa.Double(), null=True)
    # The spent budget for which its worker is to stop its program.
    stopped_by_budget: int | None = column(INTEGER, null=True)


class RunLog(Stored, table=True):
    """A chunk of what a run's program and checks printed."""

    __tablename__ = "run_logs"
    __table_args__ = (
        sa.Index("ix_run_logs_run", "task_id", "run_id", "end"),
        sa.Index("ix_run_logs_created", "created_at"),
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    # 0 for a check that ran before the task's first run.
    run_id: int = column(INTEGER)
    # Its place in the whole log, in bytes. A gap before the next chunk is a part that was not kept.
    start: int = column(INTEGER)
    end: int = column(INTEGER)
    # How many of those bytes the program printed, so that a chunk which is sent twice is stored once.
    printed: int = column(INTEGER)
    created_at: datetime = column(TIME)
    text: str = column(TEXT)
    # The text as a person reads it, where that differs.
    steps: str | None = column(TEXT, null=True)


class Puller(Stored, table=True):
    """A live worker or waiting claim. Its agent fetches its own work, so it is not woken."""

    __tablename__ = "pullers"

    id: str = column(TEXT, primary_key=True)
    agent_id: str = column(TEXT)
    expires_at: datetime = column(TIME)
    # Those whose tasks a worker takes, with "" for tasks that have none. Null for any.
    projects: list[str] | None = column(JSON, null=True)


runs = typed_table_of(Run, rows.Run)
run_logs = table_of(RunLog)
pullers = table_of(Puller)
