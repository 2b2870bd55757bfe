"""Rows that follow from others, for tasks that arrive in bulk: from an import, or from a board of an older format."""

from collections.abc import Collection

import sqlalchemy as sa

from taskctl.store.columns import constant
from taskctl.store.hierarchy import relink
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks

_agent = tasks.c.assigned_to_agent
_last_ordinal = sa.select(sa.func.coalesce(sa.func.max(runs.c.ordinal), 0)).where(runs.c.agent_id == _agent)
_ordinal = _last_ordinal.scalar_subquery() + sa.func.row_number().over(partition_by=_agent, order_by=tasks.c.id)
_OPEN_MISSING_RUNS = runs.insert().from_select(
    ["task_id", "agent_id", "previous_assignee", "started_at", "ordinal"],
    sa.select(tasks.c.id, _agent, _agent.label("previous_assignee"), tasks.c.status_changed_at, _ordinal)
    .where(tasks.c.status == constant("in_progress"), _agent.is_not(None))
    .where(~sa.exists().where(runs.c.task_id == tasks.c.id, runs.c.ended_at.is_(None)))
    .order_by(tasks.c.id),
)
_FORGIVE_PREEMPTIONS = runs.update().where(runs.c.outcome == "preempted").values(counted=False)
_SUBTASKS = sa.select(tasks.c.id).where(tasks.c.parent_task_id.is_not(None))


def derive_rows(connection: sa.Connection, imported: Collection[int] | None = None) -> None:
    """Each task in progress gets its run, and each subtask what its parent implies."""
    connection.execute(_OPEN_MISSING_RUNS)
    if imported is None:
        connection.execute(_FORGIVE_PREEMPTIONS)
    subtasks = connection.execute(_SUBTASKS).scalars()
    relink(connection, [task_id for task_id in subtasks if imported is None or task_id in imported])
