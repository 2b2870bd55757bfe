"""Schedules that create tasks or wake agents."""

from datetime import datetime
from typing import Any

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
    serial,
    table_of,
)
from taskctl.store.tables.tasks import tasks

# A template's tasks are known by their keys.
IS_OPEN_AND_SCHEDULED = "closed_at IS NULL AND substr(idempotency_key, 1, 17) = 'taskctl:template:'"
partial_index("ix_tasks_scheduled", tasks.c.id, where=IS_OPEN_AND_SCHEDULED)


class TaskTemplate(Stored, table=True):
    __tablename__ = "task_templates"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial()
    name: str = column(TEXT)
    enabled: bool = column(BOOLEAN, default=True)
    run_once: bool = column(BOOLEAN, default=False)
    schedule_expr: str = column(TEXT)
    schedule_tz: str = column(TEXT)
    task_title_template: str = column(TEXT)
    task_description_template: str | None = column(TEXT, null=True)
    task_priority: int = column(INTEGER, default=3)
    task_category: str = column(TEXT, default="general")
    assigned_to_agent: str | None = column(TEXT, null=True)
    deadline_offset_minutes: int | None = column(INTEGER, null=True)
    tags: list[str] = column(JSON, default=[])
    after_hours_auth: bool = column(BOOLEAN, default=False)
    project: str | None = column(TEXT, null=True)
    reviewer: str | None = column(TEXT, null=True)
    last_run_at: datetime | None = column(TIME, null=True)
    next_run_at: datetime | None = column(TIME, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})
    start_offset_minutes: int | None = column(INTEGER, null=True)
    # The task's fields that have no column here.
    task_fields: dict[str, Any] = column(JSON, default={})
    # skip_duplicate, skip_while_open or allow.
    overlap: str = column(TEXT, default="skip_duplicate")


class CronJob(Stored, table=True):
    __tablename__ = "cron_jobs"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial()
    name: str = column(TEXT)
    agent_id: str = column(TEXT)
    enabled: bool = column(BOOLEAN, default=True)
    schedule: dict[str, Any] = column(JSON)
    message: str = column(TEXT)
    timeout_seconds: int | None = column(INTEGER, null=True)
    session_target: str | None = column(TEXT, null=True)
    wake_mode: str | None = column(TEXT, null=True)
    last_run_at: datetime | None = column(TIME, null=True)
    next_run_at: datetime | None = column(TIME, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)


task_templates = table_of(TaskTemplate)
cron_jobs = table_of(CronJob)
