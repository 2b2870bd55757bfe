"""The graph of dependencies, as lists of tasks and edges."""

from typing import Any

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.store.constructs import among, walk
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import is_unmet, with_prerequisites
from taskctl.tasks.queue import IS_OPEN

_edges = task_dependencies.c
_EDGES = (
    sa.select(
        _edges.task_id,
        _edges.depends_on_task_id,
        _edges.dependency_type,
        sa.type_coerce(is_unmet(task_dependencies), sa.Boolean()).label("holds"),
    )
    .select_from(with_prerequisites(task_dependencies))
    .order_by(_edges.task_id, _edges.depends_on_task_id)
)
_TASKS = (
    sa.select(tasks.c.id, tasks.c.title, tasks.c.status, tasks.c.assigned_to_agent, tasks.c.untrusted)
    .where(among(tasks.c.id, "ids"))
    .order_by(tasks.c.id)
)


def whole_graph(tx: Tx, with_closed: bool) -> Json:
    """Tasks that have no dependency either way are left out."""
    of_open_tasks = _edges.task_id.in_(sa.select(tasks.c.id).where(IS_OPEN))
    return _graph(tx, _EDGES if with_closed else _EDGES.where(of_open_tasks), set())


def graph_around(tx: Tx, task_id: int) -> Json:
    """All that the task waits for, all that waits for it, and the tasks that it is related to."""
    before = _reached(tx, task_id, _edges.task_id, _edges.depends_on_task_id)
    after = _reached(tx, task_id, _edges.depends_on_task_id, _edges.task_id)
    along = sa.or_(among(_edges.task_id, before), among(_edges.depends_on_task_id, after))
    its_own = sa.or_(_edges.task_id == task_id, _edges.depends_on_task_id == task_id)
    return _graph(tx, _EDGES.where(along, (_edges.dependency_type != "related") | its_own), {task_id})


def _reached(tx: Tx, task_id: int, source: Any, target: Any) -> list[int]:
    """UNION visits each task once, however many paths lead to it."""
    found = sa.select(tasks.c.id).where(tasks.c.id == task_id).cte(recursive=True)
    found = found.union(sa.select(target).where(source == found.c.id, _edges.dependency_type != "related"))
    return [task.id for task in walk(tx.connection, found.select())]


def _graph(tx: Tx, statement: sa.Executable, ids: set[int]) -> Json:
    edges = tx.rows(statement)
    ids = ids.union(*((edge["task_id"], edge["depends_on_task_id"]) for edge in edges))
    return {"tasks": tx.rows(_TASKS, ids=list(ids)), "dependencies": edges}
