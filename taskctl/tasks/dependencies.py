"""Adding, removing and reading the links between tasks."""

import sqlalchemy as sa

from taskctl.errors import Conflict, NotFound
from taskctl.store.constructs import among
from taskctl.store.hierarchy import relink
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.create import link_new, note_own_prerequisite, require_tasks
from taskctl.tasks.cycles import refuse_dependency_cycle
from taskctl.tasks.holds import is_unmet, prerequisite, with_prerequisites
from taskctl.tasks.ownership import require_owner
from taskctl.tasks.transitions import unblock_freed

_edges = task_dependencies.c
PREREQUISITES = (
    sa.select(
        _edges.depends_on_task_id,
        _edges.dependency_type,
        prerequisite.c.title,
        prerequisite.c.status,
        prerequisite.c.untrusted,
        sa.type_coerce(is_unmet(task_dependencies), sa.Boolean()).label("holds"),
        sa.case((prerequisite.c.closed_at.is_not(None), prerequisite.c.status_note)).label("closing_note"),
    )
    .select_from(with_prerequisites(task_dependencies))
    .where(among(_edges.task_id, "ids"))
    .order_by(_edges.depends_on_task_id)
)
DEPENDENTS = (
    sa.select(_edges.task_id, _edges.dependency_type, tasks.c.title, tasks.c.status, tasks.c.untrusted)
    .join(tasks, tasks.c.id == _edges.task_id)
    .where(_edges.depends_on_task_id == sa.bindparam("task_id"))
    .order_by(_edges.task_id)
)


def add_dependency(tx: Tx, task: Task, prerequisite_id: int, kind: str, actor: str) -> None:
    require_tasks(tx, [prerequisite_id])
    if prerequisite_id == task["id"]:
        raise Conflict(f"That would make a cycle of dependencies: #{prerequisite_id} -> #{prerequisite_id}")
    edge = _edge(task["id"], prerequisite_id)
    existing = tx.value(sa.select(_edges.dependency_type).where(edge))
    if existing == kind:
        return
    if existing or kind != "related":
        require_owner(tx, task, "change what it waits for")
    if existing:
        tx.execute(task_dependencies.delete().where(edge))
    if kind != "related":
        refuse_dependency_cycle(tx, task["id"], prerequisite_id)
    link_new(tx, [(task["id"], prerequisite_id, kind)])
    tx.log(task["id"], "dependency", actor, f"Added a dependency on #{prerequisite_id} ({kind})")
    relink(tx.connection, [task["id"]], [prerequisite_id])
    if kind != "related":
        note_own_prerequisite(tx, [task["id"]])
    if existing:
        unblock_freed(tx)


def remove_dependency(tx: Tx, task: Task, prerequisite_id: int, actor: str) -> None:
    require_owner(tx, task, "remove its dependencies")
    if not tx.execute(task_dependencies.delete().where(_edge(task["id"], prerequisite_id))):
        raise NotFound(f"Task {task['id']} does not depend on task {prerequisite_id}")
    tx.log(task["id"], "dependency", actor, f"Removed the dependency on #{prerequisite_id}")
    relink(tx.connection, [task["id"]], [prerequisite_id])
    unblock_freed(tx)


def _edge(task_id: int, prerequisite_id: int) -> sa.ColumnElement[bool]:
    return (_edges.task_id == task_id) & (_edges.depends_on_task_id == prerequisite_id)
