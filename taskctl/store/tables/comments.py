"""Comments on tasks."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.store.columns import (
    BOOLEAN,
    JSON,
    TEXT,
    TIME,
    Stored,
    column,
    reference,
    serial,
    table_of,
)


class TaskComment(Stored, table=True):
    __tablename__ = "task_comments"
    __table_args__ = (sa.Index("ix_task_comments_task", "task_id", "id"),)

    id: int = serial()
    task_id: int = reference("tasks.id")
    author: str = column(TEXT)
    author_type: str = column(TEXT)
    is_internal: bool = column(BOOLEAN, default=False)
    untrusted: bool = column(BOOLEAN, default=False)
    created_at: datetime = column(TIME)
    content: str = column(TEXT)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


task_comments = table_of(TaskComment)
