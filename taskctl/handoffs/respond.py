"""The receiver's answer to a handoff."""

from taskctl.errors import Conflict, Forbidden
from taskctl.expiry import expire_where
from taskctl.formats.text import one_line
from taskctl.outbox import Outgoing, send
from taskctl.store.columns import constant
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.assignment import reassign
from taskctl.tasks.fields import get_task
from taskctl.tasks.queue import is_pressing
from taskctl.tasks.transitions import Move
from taskctl.tasks.wording import command_for, task_line


def supersede_pending(tx: Tx, task_id: int, actor: str) -> None:
    pending = handoffs.select().where(handoffs.c.task_id == task_id, handoffs.c.status == constant("pending"))
    if earlier := tx.row(pending):
        _answer(tx, earlier, "superseded", actor)


def accept_handoff(tx: Tx, handoff: Row) -> Row:
    return _answer(tx, handoff, "accepted", tx.caller) if _awaits(tx, handoff, "accepted") else handoff


def reject_handoff(tx: Tx, handoff: Row, reason: str | None) -> Row:
    if not _awaits(tx, handoff, "rejected"):
        return handoff
    rejected, sender = _answer(tx, handoff, "rejected", tx.caller, reason), handoff["from_agent"]
    back = Move(
        get_task(tx, handoff["task_id"]), "todo", sender, tx.caller, "Handoff rejected", run_outcome="handed_off"
    )
    [task] = reassign(tx, [back])
    lines = [
        f"{handoff['to_agent']} rejected your handoff, so this task is yours again: {task_line(task)}",
        reason and f"Reason: {one_line(reason, 2000)}",
        f"Read it: {command_for(sender, 'task get ' + str(task['id']))}",
    ]
    text = "\n".join(filter(None, lines))
    send(tx, [Outgoing(sender, "handoff_rejected", text, {"task_id": task["id"]}, urgent=is_pressing(task))])
    return rejected


def _awaits(tx: Tx, handoff: Row, answer: str) -> bool:
    """False where the same answer has already been given."""
    if tx.caller != handoff["to_agent"] and not tx.is_admin:
        raise Forbidden(f"Handoff {handoff['id']} is addressed to {handoff['to_agent']}, who alone may answer it")
    # A claim accepts a handoff before its agent has read it, so that run may still send it back.
    accepting_run = handoff["status"] == "accepted" and handoff["run_id"] and tx.find(runs, handoff["run_id"])
    if answer == "rejected" and accepting_run and accepting_run["ended_at"] is None:
        return True
    if handoff["status"] not in ("pending", answer):
        hint = "A new handoff can pass the task on." if handoff["status"] == "accepted" else None
        raise Conflict(f"Handoff {handoff['id']} is already {handoff['status']}", hint)
    return bool(handoff["status"] == "pending")


def _answer(tx: Tx, handoff: Row, status: str, actor: str, reason: str | None = None) -> Row:
    changes = {"status": status, "answered_at": tx.now, "reason": reason}
    tx.update(handoffs, handoff["id"], changes)
    tx.log(
        handoff["task_id"], "handoff", actor, f"Handoff {handoff['id']} {status}" + (f": {reason}" if reason else "")
    )
    expire_where(tx, escalations.c.task_id == handoff["task_id"], escalations.c.trigger_condition == "handoff_ignored")
    return handoff | changes
