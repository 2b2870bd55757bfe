"""Changing a task's descriptive fields."""

from taskctl.errors import Forbidden, Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import dumps, plain
from taskctl.formats.values import NO_PROJECT, PRIORITY_NAMES
from taskctl.store.hierarchy import relink
from taskctl.store.rows import Task
from taskctl.store.search import SEARCHED_FIELDS, reindex_tasks
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import adopt, require_tasks
from taskctl.tasks.cycles import refuse_parent_cycle
from taskctl.tasks.fields import changed
from taskctl.tasks.ownership import require_may_authorise_after_hours, require_owner
from taskctl.tasks.projects import require_may_change
from taskctl.tasks.spawned import require_budgets_kept, require_may_release
from taskctl.tasks.transitions import unblock_freed

_OWN_ACTIONS = {"original_priority": "priority_change", "deadline": "deadline_change"}


def edit_task(tx: Tx, task: Task, wanted: Row, actor: str, note: str | None) -> Task:
    require_owner(tx, task, "edit it")
    if "priority" in wanted:
        wanted = wanted | {"original_priority": wanted["priority"]}
    if "metadata" in wanted:
        wanted = wanted | {"metadata": _merged(task["metadata"], wanted["metadata"])}
    if wanted.get("project") == NO_PROJECT:
        wanted = wanted | {"project": None}
    before = dict(task)
    changes = {name: value for name, value in wanted.items() if dumps(value) != dumps(before[name])}
    if not changes:
        return task
    _check(tx, task, changes)
    _log(tx, task, changes, actor, note)
    changes["updated_at"] = tx.now
    if changes.keys() & {"priority", "original_priority"} and task["status"] == "todo":
        # Ageing, and the wait before an urgent task escalates, start from the new priority.
        changes |= {"last_activity_at": tx.now, "waiting_since": tx.now}
    tx.update(tasks, task["id"], changes)
    if changes.keys() & SEARCHED_FIELDS:
        reindex_tasks(tx, [before | changes])
    if "parent_task_id" in changes:
        _change_parent(tx, task["id"], changes["parent_task_id"])
    return changed(task, changes)


def _change_parent(tx: Tx, task_id: int, parent: int | None) -> None:
    if parent:
        adopt(tx, {task_id: parent})
    else:
        relink(tx.connection, [task_id])
    unblock_freed(tx)


def _merged(stored: Row, patch: Row) -> Row:
    merged = {key: value for key, value in (stored | patch).items() if not (key in patch and value is None)}
    if len(dumps(merged)) > limits.TEXT_BYTES:
        raise Invalid("metadata: with these keys it would be larger than the limit of 1 MiB")
    return merged


def _check(tx: Tx, task: Task, changes: Row) -> None:
    if changes.get("after_hours_auth"):
        require_may_authorise_after_hours(tx)
    if "check" in changes and task["check"] and not tx.is_operator:
        raise Forbidden(f"Only the operator may change or remove the check of task {task['id']}")
    if changes.keys() & {"project", "reviewer"}:
        require_may_change(tx, task, changes)
    if changes.keys() & {"project", "parent_task_id"}:
        require_budgets_kept(tx, task, changes)
    if changes.keys() & {"triage", "parent_task_id"}:
        require_may_release(tx, task)
    if parent := changes.get("parent_task_id"):
        require_tasks(tx, [parent])
        refuse_parent_cycle(tx, task["id"], parent)


def _log(tx: Tx, task: Task, changes: Row, actor: str, note: str | None) -> None:
    moves = {name: plain({"from": task.get(name), "to": value}) for name, value in changes.items()}
    if "priority" in moves:
        moves.setdefault("original_priority", moves.pop("priority"))
    for name, action in _OWN_ACTIONS.items():
        if move := moves.pop(name, None):
            before, after = (PRIORITY_NAMES.get(move[end], move[end] or "none") for end in ("from", "to"))
            tx.log(task["id"], action, actor, note or f"From {before} to {after}", details=move)
    if moves:
        words = note or f"Changed {', '.join(moves)}"
        if "description" in moves and task["description"]:
            words += f" (`task history {task['id']}` has the earlier description)"
        tx.log(task["id"], "update", actor, words, details=moves)
