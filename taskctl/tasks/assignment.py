"""Giving a task to someone, or to nobody."""

from collections.abc import Sequence
from dataclasses import replace

from taskctl.formats.values import CLOSED_STATUSES
from taskctl.store.rows import Task
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import open_questions
from taskctl.tasks.ownership import require_may_give
from taskctl.tasks.transitions import Move, MovedTask, move_tasks


def assign_task(tx: Tx, task: Task, assignee: str | None, actor: str, note: str | None) -> Task:
    """An open task starts afresh with its new assignee. A closed one stays closed."""
    require_may_give(tx, task, assignee, "reassign it")
    unchanged = assignee == task["assigned_to_agent"]
    if unchanged and task["status"] not in ("todo", "blocked"):
        # A repeated call must not throw away work that has started since.
        return task
    if unchanged and task["status"] == "todo":
        tx.log(task["id"], "assignment", actor, note or f"Assigned to {assignee or 'nobody'} again")
    status = task["status"] if task["status"] in CLOSED_STATUSES else "todo"
    # Giving a task that failed to an agent is the answer to its failure.
    return reassign(tx, [Move(task, status, assignee, actor, note)], answers_failures=tx.is_admin)[0]


def reassign(tx: Tx, moves: Sequence[Move], *, answers_failures: bool = False) -> list[MovedTask]:
    """Makes the moves, except that an unanswered question keeps a blocked task blocked, whoever gets it."""
    asked = open_questions(tx, [move.task["id"] for move in moves if move.task["status"] == "blocked"])
    held = {it["task_id"] for it in asked if not (answers_failures and it["trigger_condition"] == "run_failed")}
    return move_tasks(tx, [replace(move, status="blocked") if move.task["id"] in held else move for move in moves])
