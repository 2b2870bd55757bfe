"""The one readiness rule, and the one order of the queue, as SQL over `tasks`."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.formats.values import OPEN_STATUSES
from taskctl.store.columns import TIME, constant
from taskctl.store.constructs import checked_per_row
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Row

# Statements that use these take the time as `now=`.
NOW = sa.bindparam("now", type_=TIME)

prerequisite = tasks.alias("prerequisite")
_kind = task_dependencies.c.dependency_type
IS_UNMET = sa.or_(
    (_kind == constant("blocks")) & (prerequisite.c.status != constant("done")),
    (_kind == constant("follows")) & prerequisite.c.closed_at.is_(None),
)
DEPENDENCIES_WITH_PREREQUISITES = task_dependencies.join(
    prerequisite, prerequisite.c.id == task_dependencies.c.depends_on_task_id
)

IS_OPEN = tasks.c.status.in_([constant(status) for status in OPEN_STATUSES])
IS_TODO = tasks.c.status == constant("todo")
IS_RUNNING = tasks.c.status == constant("in_progress")
IS_HELD = (
    sa.select(constant(1))
    .select_from(DEPENDENCIES_WITH_PREREQUISITES)
    .where(task_dependencies.c.task_id == tasks.c.id, IS_UNMET)
    .correlate(tasks)
    # An offset keeps PostgreSQL from hashing every dependency on the board in order to test one task.
    .offset(constant(0))
    .exists()
)
# Open tasks that can never become ready as things stand.
HELD_BY_CANCELLED = (
    sa.select(tasks.c.id)
    .select_from(DEPENDENCIES_WITH_PREREQUISITES.join(tasks, tasks.c.id == task_dependencies.c.task_id))
    .where(prerequisite.c.status == constant("cancelled"), IS_UNMET, tasks.c.closed_at.is_(None))
)
IS_READY = sa.and_(IS_TODO, checked_per_row(sa.func.coalesce(tasks.c.not_before, NOW) <= NOW, ~IS_HELD))
IS_UP_FOR_GRABS = tasks.c.assigned_to_agent.is_(None) & ~tasks.c.triage

# Set-urgent first, then the aged priority, the deadline and the age. `ix_tasks_queue` holds this order.
QUEUE_ORDER = (
    sa.case((tasks.c.original_priority == constant(1), constant(0)), else_=tasks.c.priority),
    tasks.c.deadline.is_(None),
    tasks.c.deadline,
    tasks.c.created_at,
    tasks.c.id,
)


def queue_position(task: Row) -> tuple[Any, ...]:
    """`QUEUE_ORDER`, for rows from several queries."""
    rank = 0 if task["original_priority"] == 1 else task["priority"]
    deadline: datetime | None = task["deadline"]
    return rank, deadline is None, deadline, task["created_at"], task["id"]


def is_pressing(task: Row) -> bool:
    """Whether news of this task may reach someone outside their hours."""
    return bool(task["original_priority"] == 1 or task["after_hours_auth"])
