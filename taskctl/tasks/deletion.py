"""Deleting tasks, with every row that belongs to them."""

from collections.abc import Iterator

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.formats.jsonio import Json
from taskctl.formats.text import listed
from taskctl.store.constructs import among
from taskctl.store.hierarchy import relink
from taskctl.store.rows import Task
from taskctl.store.search import forget_tasks
from taskctl.store.tables import all_tables
from taskctl.store.tables.agents import agents
from taskctl.store.tables.board import events
from taskctl.store.tables.reviews import reviews, worktrees
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import IS_IN_SLOT
from taskctl.tasks.scrubbing import scrub_copies
from taskctl.tasks.transitions import unblock_freed
from taskctl.tasks.wording import task_numbers

_edges = task_dependencies.c


def delete_tasks(tx: Tx, ids: list[int]) -> Json:
    _require_idle(tx, ids)
    doomed = tx.rows_as(Task, tasks.select().where(among(tasks.c.id, ids)))
    tx.flush()
    scrub_copies(tx, doomed)
    orphans, waiting = _move_subtasks_up(tx, doomed), _dependents(tx, ids)
    neighbours = tx.values(sa.select(_edges.depends_on_task_id).where(among(_edges.task_id, ids)))
    neighbours += [task["parent_task_id"] for task in doomed if task["parent_task_id"]]
    tx.execute(tasks.update().where(among(tasks.c.id, ids)).values(parent_task_id=None))
    tx.execute(agents.update().where(among(agents.c.current_task_id, ids)).values(current_task_id=None))
    tx.execute(events.delete().where(among(events.c.task_id, ids)))
    _delete_rows(tx, tasks, among(tasks.c.id, ids))
    forget_tasks(tx, ids)
    relink(tx.connection, [*orphans, *waiting], list(set(neighbours) - set(ids)))
    for task_id in waiting:
        tx.log(task_id, "dependency", tx.caller, "A task that it depended on was deleted")
    for task_id in ids:
        tx.emit("task.deleted", {}, task_id=task_id)
    unblock_freed(tx)
    return {"deleted": ids, "warnings": list(_warnings(doomed, orphans, waiting))}


def _require_idle(tx: Tx, ids: list[int]) -> None:
    """A program that is still running would go on printing the secret, or working for nothing."""
    if running := tx.value(sa.select(runs.c.task_id).where(IS_IN_SLOT, among(runs.c.task_id, ids)), now=tx.now):
        hint = f"Stop it with `taskctl task cancel {running}`, and delete the task once it has ended."
        raise Conflict(f"A worker's program is running on task {running}", hint)
    is_landing = reviews.c.landing_clone.is_not(None)
    if landing := tx.value(sa.select(reviews.c.task_id).where(is_landing, among(reviews.c.task_id, ids))):
        raise Conflict(f"The work of task {landing} is being landed", "Delete the task once that is over.")
    if checked_out := tx.value(sa.select(worktrees.c.task_id).where(among(worktrees.c.task_id, ids))):
        hint = f"Remove it first: `taskctl task cancel {checked_out}` if it is open, then `taskctl project clean`."
        raise Conflict(f"Task {checked_out} has a worktree, which nothing would ever clean up", hint)


def _move_subtasks_up(tx: Tx, doomed: list[Task]) -> list[int]:
    parents = {task["id"]: task["parent_task_id"] for task in doomed}
    below = sa.select(tasks.c.id, tasks.c.parent_task_id).where(among(tasks.c.parent_task_id, list(parents)))
    changes = {}
    for subtask in tx.rows(below.order_by(tasks.c.id)):
        parent = subtask["parent_task_id"]
        while parent in parents:
            parent = parents[parent]
        if subtask["id"] not in parents:
            changes[subtask["id"]] = {"parent_task_id": parent, "updated_at": tx.now}
            tx.log(subtask["id"], "update", tx.caller, f"Its parent #{subtask['parent_task_id']} was deleted")
    tx.update_many(tasks, changes)
    return list(changes)


def _dependents(tx: Tx, ids: list[int]) -> list[int]:
    found = sa.select(_edges.task_id).where(among(_edges.depends_on_task_id, ids), _edges.dependency_type != "related")
    return sorted(set(tx.values(found)) - set(ids))


def _delete_rows(tx: Tx, table: sa.Table, condition: sa.ColumnElement[bool]) -> None:
    """With all that refers to them. The foreign keys say what that is, so that no new table is overlooked."""
    for other in all_tables().tables.values():
        for key in other.foreign_keys if other is not table else ():
            if key.column.table is table and key.ondelete is None:
                _delete_rows(tx, other, key.parent.in_(sa.select(key.column).where(condition)))
    tx.execute(table.delete().where(condition))


def _warnings(doomed: list[Task], orphans: list[int], waiting: list[int]) -> Iterator[str]:
    if orphans:
        yield f"These subtasks remain: {task_numbers(orphans)}."
    if waiting:
        yield f"These tasks no longer wait for what was deleted: {task_numbers(waiting)}."
    if in_git := [name for task in doomed for name in (task["branch"], task["landed_commit"]) if name]:
        yield f"Git was not changed. For a secret, look at: {listed(in_git)}."
