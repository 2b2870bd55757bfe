"""The one function that changes a task's status or assignee. Callers have checked who may."""

from collections.abc import Sequence
from dataclasses import dataclass

from taskctl.formats.values import CLOSED_STATUSES
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx


@dataclass(frozen=True)
class Move:
    task: Row
    status: str
    assignee: str | None
    actor: str
    note: str | None = None
    minutes: int | None = None
    # The scheduler's own moves are no activity on the task, and leave its offers to the dispatcher.
    housekeeping: bool = False
    # How a live run is recorded as ending, where the move itself does not say.
    run_outcome: str | None = None

    @property
    def changes_status(self) -> bool:
        return bool(self.status != self.task["status"])

    @property
    def changes_assignee(self) -> bool:
        return bool(self.assignee != self.task["assigned_to_agent"])


def move_task(tx: Tx, move: Move) -> Row:
    return move_tasks(tx, [move])[0]


def move_tasks(tx: Tx, moves: Sequence[Move]) -> list[Row]:
    """Takes the same number of statements for any number of moves. Each `task` needs `MOVE_COLUMNS`."""
    from taskctl.tasks.consequences import follow_moves

    changes = {move.task["id"]: _changes(tx, move) for move in moves}
    tx.update_many(tasks, changes)
    for move in moves:
        _log(tx, move)
    follow_moves(tx, moves)
    return [move.task | changes[move.task["id"]] for move in moves]


MOVE_COLUMNS = [column for column in tasks.c if column.name not in ("description", "metadata")]


def _changes(tx: Tx, move: Move) -> Row:
    task = move.task
    closed_at = tx.now if move.status in CLOSED_STATUSES else None
    return {
        "status": move.status,
        "status_changed_at": tx.now if move.changes_status else task["status_changed_at"],
        "status_note": move.note if move.changes_status else task["status_note"],
        "closed_at": closed_at if move.changes_status else task["closed_at"],
        "assigned_to_agent": move.assignee,
        "assigned_at": (move.assignee and tx.now) if move.changes_assignee else task["assigned_at"],
        "triage": task["triage"] and move.assignee is None,
        "actual_minutes": task["actual_minutes"] + (move.minutes or 0),
        "updated_at": tx.now,
        "last_activity_at": task["last_activity_at"] if move.housekeeping else tx.now,
        "waiting_since": task["waiting_since"] if move.housekeeping else tx.now,
    }


def _log(tx: Tx, move: Move) -> None:
    task = move.task
    if move.changes_assignee:
        note = f"Assigned to {move.assignee}" if move.assignee else "Unassigned"
        details = {"from": task["assigned_to_agent"], "to": move.assignee}
        tx.log(task["id"], "assignment", move.actor, f"{note}: {move.note}" if move.note else note, details=details)
    if move.changes_status:
        status = (task["status"], move.status)
        tx.log(task["id"], "status_change", move.actor, move.note, status=status, minutes=move.minutes)
