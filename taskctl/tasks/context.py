"""All that an agent needs in order to work on a task."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.store.columns import BOOLEAN, constant
from taskctl.store.constructs import among, in_subquery
from taskctl.store.rows import Task
from taskctl.store.tables.comments import task_comments
from taskctl.store.tables.coordination import contradictions, handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import task_dependencies, tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.dependencies import PREREQUISITES
from taskctl.tasks.fields import OUTSIDE_TEXT_NOTICE, public
from taskctl.tasks.holds import WAITS_FOR_TASKS
from taskctl.tasks.review_state import latest_review

_Select = sa.Select[*tuple[Any, ...]]
_edges, _other = task_dependencies.c, tasks.alias("other")
_IS_WANTED = among(tasks.c.id, "ids")


class _Part:
    """The latest rows of one table that belong to each task."""

    def __init__(self, link: Any, key: Any, shown: _Select, limit: int, *conditions: Any) -> None:
        belonging = sa.select(key).where(link == tasks.c.id, *conditions).correlate(tasks)
        latest = belonging.order_by(key.desc()).limit(constant(limit)).scalar_subquery()
        is_latest = in_subquery(key, latest) & (link == tasks.c.id if key is _edges.task_id else sa.true())
        self.exists = belonging.exists()
        self.rows = shown.add_columns(tasks.c.id.label("of")).join_from(tasks, key.table, is_latest)
        self.rows = self.rows.where(_IS_WANTED).order_by(key)


def _latest(table: Any, names: str, limit: int, *conditions: Any) -> _Part:
    link = table.c.parent_task_id if table is _other else table.c.task_id
    return _Part(link, table.c.id, sa.select(*(table.c[name] for name in names.split())), limit, *conditions)


_may_see = ~task_comments.c.is_internal | sa.bindparam("is_operator", type_=BOOLEAN)
_is_listed = runs.c.ended_at.is_not(None) | sa.bindparam("with_live_run", type_=BOOLEAN)
_dependents = sa.select(_edges.task_id, _edges.dependency_type, _other.c.title, _other.c.status, _other.c.untrusted)
_USAGE = "input_tokens cached_tokens output_tokens cost_usd model session_id"
_PARTS = {
    "dependents": _Part(
        _edges.depends_on_task_id, _edges.task_id, _dependents.where(_other.c.id == _edges.task_id), 100
    ),
    "subtasks": _latest(_other, "id title status assigned_to_agent untrusted", 100),
    "comments": _latest(task_comments, "id created_at author author_type is_internal untrusted content", 50, _may_see),
    "handoffs": _latest(
        handoffs, "id created_at from_agent to_agent status done not_done decisions constraints next_action reason", 20
    ),
    "runs": _latest(
        runs, f"id agent_id role started_at ended_at outcome exit_code output refused_calls {_USAGE}", 5, _is_listed
    ),
    "escalations": _latest(escalations, "id trigger_condition to_agent status reason response_received", 10),
    "contradictions": _latest(contradictions, "id key status accepted_value note", 20),
    "history": _latest(work_logs, "id created_at agent_id action status_from status_to time_spent_minutes notes", 20),
}
_ROWS = {"dependencies": PREREQUISITES.add_columns(_edges.task_id.label("of"))}
_ROWS |= {name: part.rows for name, part in _PARTS.items()}
# Most parts are empty for most tasks, and one statement can say which.
_WHICH_EXIST = sa.select(
    tasks.c.id,
    sa.type_coerce(WAITS_FOR_TASKS, BOOLEAN).label("is_blocked"),
    sa.exists().where(_edges.task_id == tasks.c.id).label("dependencies"),
    *(part.exists.label(name) for name, part in _PARTS.items()),
).where(_IS_WANTED)
_PARENTS = sa.select(*(tasks.c[name] for name in ("id", "title", "status", "untrusted", "description"))).where(
    _IS_WANTED
)


def task_context(tx: Tx, task: Task) -> Json:
    return task_contexts(tx, [task])[0]


def task_contexts(tx: Tx, wanted: Sequence[Task], *, with_live_run: bool = True) -> list[Json]:
    """Each task with its parent and the latest rows of each part, oldest first."""
    tx.flush()
    asked = {"is_operator": tx.is_operator, "with_live_run": with_live_run}
    present = {row["id"]: row for row in tx.rows(_WHICH_EXIST, ids=[task["id"] for task in wanted], **asked)}
    found: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for name, statement in _ROWS.items():
        if ids := [task_id for task_id, exists in present.items() if exists[name]]:
            for row in tx.rows(statement, ids=ids, **asked):
                found[name, row.pop("of")].append(row)
    parent_ids = [task["parent_task_id"] for task in wanted if task["parent_task_id"]]
    parents = {row["id"]: row for row in tx.rows(_PARENTS, ids=parent_ids)} if parent_ids else {}
    contexts = []
    for task in wanted:
        parts, parent = {name: found[name, task["id"]] for name in _ROWS}, parents.get(task["parent_task_id"])
        context = public(task) | {"is_blocked": present[task["id"]]["is_blocked"], "parent": parent} | parts
        context["review"] = latest_review(tx, task["id"]) if task["reviewer"] or task["branch"] else None
        if any(row.get("untrusted") for rows in ([context, parent or {}], *parts.values()) for row in rows):
            context["notice"] = OUTSIDE_TEXT_NOTICE
        contexts.append(context)
    return contexts
