"""What was used, and the budgets that limit it."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.store import rows
from taskctl.store.columns import (
    INTEGER,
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


class UsageEntry(Stored, table=True):
    """What one run used on one day with one model. It outlives its task, so that deleting that refunds nothing."""

    __tablename__ = "usage_entries"
    __table_args__ = (sa.Index("ix_usage_entries_task", "task_id"), sa.Index("ix_usage_entries_time", "used_at"))

    id: int = serial()
    task_id: int = column(INTEGER)
    # 0 where the task had not been run.
    run_id: int = column(INTEGER)
    # Of its latest report.
    used_at: datetime = column(TIME)
    # In the board's zone.
    date: str = column(TEXT)
    agent_id: str = column(TEXT)
    # These two are empty for none.
    project: str = column(TEXT)
    model: str = column(TEXT)
    # 1 in a run's first entry, and otherwise 0.
    runs: int = column(INTEGER)
    # 1 in a run's first entry, for as long as no cost is known of the run.
    runs_without_cost: int = column(INTEGER)
    input_tokens: int = column(INTEGER)
    cached_tokens: int = column(INTEGER)
    output_tokens: int = column(INTEGER)
    cost_usd: float = column(sa.Double())


class UsageDay(Stored, table=True):
    """The entries' sums, so that a total over a million runs reads a few thousand rows."""

    __tablename__ = "usage_days"

    date: str = column(TEXT, primary_key=True)
    agent_id: str = column(TEXT, primary_key=True)
    project: str = column(TEXT, primary_key=True)
    model: str = column(TEXT, primary_key=True)
    runs: int = column(INTEGER)
    runs_without_cost: int = column(INTEGER)
    input_tokens: int = column(INTEGER)
    cached_tokens: int = column(INTEGER)
    output_tokens: int = column(INTEGER)
    cost_usd: float = column(sa.Double())


class Budget(Stored, table=True):
    __tablename__ = "budgets"
    __table_args__ = (
        sa.Index("ix_budgets_scope", "scope", "per", unique=True),
        partial_index("ix_budgets_task", "task_id", where="task_id IS NOT NULL"),
        partial_index("ix_budgets_held", "held_until", where="held_until IS NOT NULL"),
        partial_index("ix_budgets_period", "period_end", where="period_end IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    # `board`, `agent:NAME`, `project:NAME` or `task:ID`.
    scope: str = column(TEXT)
    task_id: int | None = reference("tasks.id", null=True)
    # day, week, month, or all.
    per: str = column(TEXT)
    usd: float | None = column(sa.Double(), null=True)
    tokens: int | None = column(INTEGER, null=True)
    # In the period that ends at `period_end`.
    spent_usd: float = column(sa.Double())
    spent_tokens: int = column(INTEGER)
    runs_without_cost: int = column(INTEGER)
    period_end: datetime | None = column(TIME, null=True)
    # Nothing that it covers starts before then: it is spent, or what is left is promised to running programs.
    held_until: datetime | None = column(TIME, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)


class BudgetedTask(Stored, table=True):
    """A task, and itself or an ancestor that has a budget. `store/hierarchy.py` derives these rows."""

    __tablename__ = "budgeted_tasks"
    __table_args__ = (sa.Index("ix_budgeted_tasks_root", "root_id"),)

    task_id: int = reference("tasks.id", primary_key=True)
    root_id: int = reference("tasks.id", primary_key=True)


usage_entries = table_of(UsageEntry)
usage_days = table_of(UsageDay)
budgets = typed_table_of(Budget, rows.Budget)
budgeted_tasks = table_of(BudgetedTask)
