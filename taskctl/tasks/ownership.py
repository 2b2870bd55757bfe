"""Who may do what to a task. The operator and `agents_admin` are free of these rules."""

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden
from taskctl.store.tables.tasks import work_logs
from taskctl.store.transaction import Row, Tx


def require_assignee(tx: Tx, task: Row, *, may_take_back: bool = False) -> None:
    """Anyone may take up an unassigned task, but one who lost it must start it again before reporting on it."""
    if tx.is_admin or task["assigned_to_agent"] == tx.caller:
        return
    if task["assigned_to_agent"] is not None or not may_take_back:
        _refuse_if_lost(tx, task)
    if task["assigned_to_agent"] is not None:
        raise Forbidden(f"Task {task['id']} is assigned to {task['assigned_to_agent']}, who alone may report on it")
    if task["triage"]:
        raise Conflict(f"Task {task['id']} is waiting for triage", "Someone must assign it first.")


def require_owner(tx: Tx, task: Row, doing: str) -> None:
    if not tx.is_admin and tx.caller not in (task["assigned_to_agent"], task["created_by_agent"]):
        _refuse_if_lost(tx, task)
        raise Forbidden(f"Only the assignee or creator of task {task['id']} may {doing}")


def require_may_authorise_after_hours(tx: Tx) -> None:
    if not tx.is_admin:
        raise Forbidden("Only the operator or an agent with agents_admin may grant after_hours_auth")


def _refuse_if_lost(tx: Tx, task: Row) -> None:
    moves = sa.select(work_logs.c.metadata).where(work_logs.c.task_id == task["id"], work_logs.c.action == "assignment")
    if any(move.get("from") == tx.caller for move in tx.values(moves)):
        raise Conflict(
            f"Task {task['id']} is no longer yours; it is now with {task['assigned_to_agent'] or 'nobody'}",
            "Stop working on it. A comment can pass on what you found.",
        )
