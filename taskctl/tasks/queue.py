"""The statuses as SQL over `tasks`, and the one order of the queue."""

from typing import Any

import sqlalchemy as sa

from taskctl.formats.values import OPEN_STATUSES
from taskctl.store.columns import TIME, constant
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row

# Statements that use this take the time as `now=`.
NOW = sa.bindparam("now", type_=TIME)

IS_OPEN = tasks.c.status.in_([constant(status) for status in OPEN_STATUSES])
IS_TODO = tasks.c.status == constant("todo")
IS_IN_REVIEW = tasks.c.status == constant("review")
IS_RUNNING = tasks.c.status == constant("in_progress")
IS_BLOCKED = tasks.c.status == constant("blocked")
IS_UP_FOR_GRABS = tasks.c.assigned_to_agent.is_(None) & ~tasks.c.triage

# Set-urgent first, then the aged priority, the deadline and the age. `ix_tasks_queue` holds this order.
QUEUE_ORDER = (
    sa.case((tasks.c.original_priority == constant(1), constant(0)), else_=tasks.c.priority),
    tasks.c.deadline.is_(None),
    tasks.c.deadline,
    tasks.c.created_at,
    tasks.c.id,
)


def queue_position(task: Task) -> tuple[Any, ...]:
    """`QUEUE_ORDER`, for rows from several queries."""
    rank = 0 if task["original_priority"] == 1 else task["priority"]
    return rank, task["deadline"] is None, task["deadline"], task["created_at"], task["id"]


def is_pressing(task: Task | Row) -> bool:
    """Whether news of this task may reach someone outside their hours."""
    return bool(task["original_priority"] == 1 or task["after_hours_auth"])
