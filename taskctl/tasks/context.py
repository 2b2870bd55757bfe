"""All that an agent needs in order to work on a task."""

from typing import Any

import sqlalchemy as sa

from taskctl.store.tables.comments import task_comments
from taskctl.store.tables.coordination import contradictions, handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.dependencies import DEPENDENTS, PREREQUISITES
from taskctl.tasks.fields import OUTSIDE_TEXT_NOTICE, public

_TASK = sa.bindparam("task_id", type_=tasks.c.id.type)


def _latest(table: sa.Table, names: str, limit: int, *conditions: Any) -> sa.Select[*tuple[Any, ...]]:
    columns = [table.c[name] for name in names.split()]
    link = table.c.parent_task_id if table is tasks else table.c.task_id
    return sa.select(*columns).where(link == _TASK, *conditions).order_by(table.c.id.desc()).limit(limit)


_may_see = sa.or_(~task_comments.c.is_internal, sa.bindparam("is_operator", type_=sa.Boolean()))
_PARTS = {
    "dependencies": PREREQUISITES.order_by(None).order_by(PREREQUISITES.selected_columns[0].desc()),
    "dependents": DEPENDENTS.order_by(None).order_by(DEPENDENTS.selected_columns[0].desc()).limit(100),
    "subtasks": _latest(tasks, "id title status assigned_to_agent untrusted", 100),
    "comments": _latest(task_comments, "id created_at author author_type is_internal untrusted content", 50, _may_see),
    "handoffs": _latest(
        handoffs, "id created_at from_agent to_agent status done not_done decisions constraints next_action reason", 20
    ),
    "runs": _latest(runs, "id agent_id started_at ended_at outcome exit_code output", 5),
    "escalations": _latest(escalations, "id trigger_condition to_agent status reason response_received", 10),
    "contradictions": _latest(contradictions, "id key status accepted_value note", 20),
    "history": _latest(work_logs, "id created_at agent_id action status_from status_to time_spent_minutes notes", 20),
}
# Most parts are empty for most tasks, and one statement can say which.
_WHICH_EXIST = sa.select(*(part.order_by(None).limit(None).exists().label(name) for name, part in _PARTS.items()))


def task_context(tx: Tx, task: Row) -> Row:
    """The latest rows of each part, oldest first."""
    tx.flush()
    asked = {"task_id": task["id"], "is_operator": tx.is_operator}
    [present] = tx.rows(_WHICH_EXIST, **asked)
    parts = {name: tx.rows(part, **asked)[::-1] if present[name] else [] for name, part in _PARTS.items()}
    context = public(task) | {"is_blocked": any(edge["holds"] for edge in parts["dependencies"])} | parts
    if task["untrusted"] or any(row.get("untrusted") for rows in parts.values() for row in rows):
        context["notice"] = OUTSIDE_TEXT_NOTICE
    return context
