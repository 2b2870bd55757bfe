"""Tasks, their history and their dependencies."""

from datetime import datetime
from typing import Any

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


class Task(Stored, table=True):
    __tablename__ = "tasks"
    __table_args__ = (
        sa.CheckConstraint(
            "status IN ('todo', 'in_progress', 'blocked', 'review', 'done', 'cancelled')", name="ck_tasks_status"
        ),
        sa.CheckConstraint(
            "priority BETWEEN 1 AND original_priority AND original_priority <= 4", name="ck_tasks_priority"
        ),
        sa.Index("ix_tasks_uuid", "uuid", unique=True),
        sa.Index("ix_tasks_status", "status", "assigned_to_agent", "original_priority"),
        sa.Index("ix_tasks_created", "created_at"),
        partial_index("ix_tasks_idempotency", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True),
        partial_index("ix_tasks_parent", "parent_task_id", where="parent_task_id IS NOT NULL"),
        partial_index("ix_tasks_external_ref", "external_ref_id", where="external_ref_id IS NOT NULL"),
        partial_index("ix_tasks_closed", "closed_at", "id", "status", "created_at", where="closed_at IS NOT NULL"),
        partial_index("ix_tasks_deadline", "deadline", where="closed_at IS NULL AND deadline IS NOT NULL"),
        partial_index("ix_tasks_urgent", "last_activity_at", where="closed_at IS NULL AND original_priority = 1"),
        partial_index("ix_tasks_not_before", "not_before", where="status = 'todo' AND not_before IS NOT NULL"),
        partial_index("ix_tasks_unblocks_itself", "id", where="unblocks_itself"),
        partial_index("ix_tasks_ageing", "status", "waiting_since", where="status = 'todo' AND priority > 1"),
        partial_index(
            "ix_tasks_queue",
            "assigned_to_agent",
            sa.text("(CASE WHEN original_priority = 1 THEN 0 ELSE priority END)"),
            sa.text("(deadline IS NULL)"),
            "deadline",
            "created_at",
            "id",
            where="status = 'todo'",
        ),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    uuid: str = column(TEXT)
    title: str = column(TEXT)
    status: str = column(TEXT)
    # Ageing raises `priority`; `original_priority` is the one that somebody set.
    priority: int = column(INTEGER)
    original_priority: int = column(INTEGER)
    category: str = column(TEXT)
    created_by_agent: str = column(TEXT)
    assigned_to_agent: str | None = column(TEXT, null=True)
    assigned_at: datetime | None = column(TIME, null=True)
    deadline: datetime | None = column(TIME, null=True)
    not_before: datetime | None = column(TIME, null=True)
    estimated_minutes: int | None = column(INTEGER, null=True)
    actual_minutes: int = column(INTEGER, default=0)
    external_ref_type: str | None = column(TEXT, null=True)
    external_ref_id: str | None = column(TEXT, null=True)
    after_hours_auth: bool = column(BOOLEAN, default=False)
    parent_task_id: int | None = reference("tasks.id", null=True)
    tags: list[str] = column(JSON, default=[])
    requires: list[str] = column(JSON, default=[])
    check: str | None = column(TEXT, null=True)
    triage: bool = column(BOOLEAN, default=False)
    # Its text came from outside the fleet, and is shown to agents as data.
    untrusted: bool = column(BOOLEAN, default=False)
    idempotency_key: str | None = column(TEXT, null=True)
    escalation_level: int = column(INTEGER, default=0)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    status_changed_at: datetime = column(TIME)
    # Set exactly while the task is done or cancelled.
    closed_at: datetime | None = column(TIME, null=True)
    last_activity_at: datetime = column(TIME)
    # The later of its last activity and its last rise in priority.
    waiting_since: datetime = column(TIME)
    # It was blocked for its prerequisites or subtasks, and returns to todo once they no longer hold it.
    unblocks_itself: bool = column(BOOLEAN, default=False)
    project: str | None = column(TEXT, null=True)
    reviewer: str | None = column(TEXT, null=True)
    branch: str | None = column(TEXT, null=True)
    landed_commit: str | None = column(TEXT, null=True)
    status_note: str | None = column(TEXT, null=True)
    description: str | None = column(TEXT, null=True)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


class WorkLog(Stored, table=True):
    __tablename__ = "work_logs"
    __table_args__ = (
        sa.Index("ix_work_logs_task", "task_id", "id"),
        sa.Index("ix_work_logs_agent", "agent_id", "id"),
        partial_index("ix_work_logs_time", "created_at", where="time_spent_minutes IS NOT NULL"),
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    agent_id: str = column(TEXT)
    action: str = column(TEXT)
    status_from: str | None = column(TEXT, null=True)
    status_to: str | None = column(TEXT, null=True)
    time_spent_minutes: int | None = column(INTEGER, null=True)
    created_at: datetime = column(TIME)
    notes: str | None = column(TEXT, null=True)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


class TaskDependency(Stored, table=True):
    __tablename__ = "task_dependencies"
    __table_args__ = (sa.Index("ix_task_dependencies_prerequisite", "depends_on_task_id"),)

    task_id: int = reference("tasks.id", primary_key=True)
    depends_on_task_id: int = reference("tasks.id", primary_key=True)
    dependency_type: str = column(TEXT)
    created_at: datetime = column(TIME)


class ImpliedDependency(Stored, table=True):
    """What a task waits for because of a parent. `store/hierarchy.py` derives these rows."""

    __tablename__ = "implied_dependencies"
    __table_args__ = (
        sa.Index("ix_implied_dependencies_prerequisite", "depends_on_task_id"),
        sa.Index("ix_implied_dependencies_parent", "parent_task_id"),
    )

    task_id: int = reference("tasks.id", primary_key=True)
    depends_on_task_id: int = reference("tasks.id", primary_key=True)
    # The task itself, which waits for a subtask; or the ancestor whose prerequisite it inherits.
    parent_task_id: int = reference("tasks.id", primary_key=True)
    dependency_type: str = column(TEXT)
    # It would close a cycle, so it holds nothing.
    is_dropped: bool = column(BOOLEAN, default=False)


tasks = typed_table_of(Task, rows.Task)
work_logs = table_of(WorkLog)
task_dependencies = table_of(TaskDependency)
implied_dependencies = table_of(ImpliedDependency)
