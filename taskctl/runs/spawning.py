"""The limit on how many descendants agents may give one task, since agents that make tasks can do so without end."""

from collections.abc import Mapping, Sequence
from typing import Any

from taskctl.errors import Conflict
from taskctl.escalation.raising import raise_alert
from taskctl.formats.values import SYSTEM
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import changed, get_task
from taskctl.tasks.spawned import PARKED, spawned_under
from taskctl.tasks.transitions import Move, move_tasks


def park_excess(tx: Tx, adopted: Sequence[Mapping[str, Any]]) -> dict[int, Row]:
    """Of tasks that the caller has just given a parent, puts those past the limit in triage. Gives their changes."""
    most = tx.settings.scheduler.max_spawned_tasks
    changes: dict[int, Row] = {}
    new = {task["id"] for task in adopted if task["parent_task_id"] and not tx.is_operator}
    for root_id, spawned in (spawned_under(tx, list(new)) if new else {}).items():
        # The new ones come last.
        ordered = sorted(spawned, key=lambda task_id: (task_id in new, task_id))
        excess = [get_task(tx, task_id) for task_id in ordered[most:] if task_id in new]
        reason = f"Agents have given task {root_id} over {most} descendants (scheduler.max_spawned_tasks)"
        if parked := _park(tx, [task for task in excess if not task["closed_at"]], reason):
            changes |= parked
            advice = "Further ones wait in triage. To see them: taskctl task list --triage"
            root = get_task(tx, root_id)
            raise_alert(
                tx, "budget", f"spawned:{root_id}", f"{reason}. {advice}", task=None if root["closed_at"] else root
            )
    return changes


def park_if_moved(tx: Tx, before: Task, after: Task) -> Task:
    """After an edit, which may have given it a parent."""
    is_moved = before["parent_task_id"] != after["parent_task_id"]
    return changed(after, park_excess(tx, [after]).get(after["id"], {})) if is_moved else after


def _park(tx: Tx, excess: list[Task], reason: str) -> dict[int, Row]:
    if held := [task for task in excess if task["status"] in ("review", "blocked")]:
        # Triage would take it out of its review, or from under its question.
        raise Conflict(f"{reason}, so task {held[0]['id']}, which is {held[0]['status']}, cannot become one")
    move_tasks(tx, [Move(task, "todo", None, SYSTEM, reason) for task in excess])
    tx.update_many(tasks, {task["id"]: {"triage": True, "status_note": PARKED} for task in excess})
    for task in excess:
        tx.log(task["id"], "update", SYSTEM, PARKED)
    parked = {"status": "todo", "assigned_to_agent": None, "assigned_at": None, "triage": True, "status_note": PARKED}
    return {task["id"]: parked | {"warnings": [f"{reason}, so this one waits in triage"]} for task in excess}
