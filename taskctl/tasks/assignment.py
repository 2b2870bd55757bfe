"""Giving a task to someone, or to nobody."""

from taskctl.formats.values import CLOSED_STATUSES
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.ownership import require_owner
from taskctl.tasks.transitions import Move, move_task


def assign_task(tx: Tx, task: Row, assignee: str | None, actor: str, note: str | None) -> Row:
    """An open task starts afresh with its new assignee. A closed one stays closed."""
    if task["assigned_to_agent"] is not None:
        require_owner(tx, task, "reassign it")
    unchanged = assignee == task["assigned_to_agent"]
    if unchanged and task["status"] not in ("todo", "blocked"):
        # A repeated call must not throw away work that has started since.
        return task
    if unchanged and task["status"] == "todo":
        tx.log(task["id"], "assignment", actor, note or f"Assigned to {assignee or 'nobody'} again")
    return move_task(
        tx, Move(task, task["status"] if task["status"] in CLOSED_STATUSES else "todo", assignee, actor, note)
    )
