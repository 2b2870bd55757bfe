"""What follows from a move, in its transaction: runs end, offers go, alerts clear, creators hear."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

from taskctl.formats.values import CLOSED_STATUSES, HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.messages import offers
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import is_pressing
from taskctl.tasks.wording import task_line

if TYPE_CHECKING:
    from taskctl.tasks.transitions import Move

_END_RUN = runs.update().where(runs.c.task_id == sa.bindparam("_task"), runs.c.ended_at.is_(None))
_FORGIVE_RUNS = runs.update().where(among(runs.c.task_id, "ids"))
_WITHDRAW_OFFERS = offers.delete().where(among(offers.c.task_id, "ids"))
_PENDING_HANDOFFS = sa.select(handoffs.c.id, handoffs.c.task_id, handoffs.c.to_agent).where(
    among(handoffs.c.task_id, "ids"), handoffs.c.status == constant("pending")
)


def follow_moves(tx: Tx, moves: Sequence["Move"]) -> None:
    real = [move for move in moves if move.changes_status or move.changes_assignee]
    _end_runs(tx, [move for move in real if move.task["status"] == "in_progress"])
    if afresh := [move.task["id"] for move in real if _gives_a_fresh_start(move)]:
        tx.execute(_FORGIVE_RUNS, ids=afresh, counted=False)
    deliberate = [move for move in moves if not move.housekeeping]
    if was_todo := [move.task["id"] for move in deliberate if move.task["status"] == "todo"]:
        tx.execute(_WITHDRAW_OFFERS, ids=was_todo)
    _settle_handoffs(tx, [move for move in deliberate if move.task["status"] in ("todo", "blocked")])
    if escalated := [
        move for move in real if move.task["escalation_level"] and (move.changes_status or not move.housekeeping)
    ]:
        from taskctl.expiry import expire_after_moves

        expire_after_moves(tx, {move.task["id"]: move.status for move in escalated})
        _expire_failure_alerts(tx, [move.task["id"] for move in escalated if move.task["status"] == "blocked"])
    send(tx, [_closing_notice(move) for move in real if _creator_should_hear(move)])


def _end_runs(tx: Tx, moves: list["Move"]) -> None:
    endings = [
        {"_task": move.task["id"], "ended_at": tx.now, "ended_by": _ender(tx, move), "outcome": _run_outcome(move)}
        for move in moves
    ]
    if endings:
        tx.connection.execute(_END_RUN, endings)


def _ender(tx: Tx, move: "Move") -> str:
    """Who really called: the operator may record a change under the run's own agent."""
    return SYSTEM if move.actor == SYSTEM else tx.caller


def _run_outcome(move: "Move") -> str:
    if move.run_outcome:
        return move.run_outcome
    if move.changes_assignee:
        return "reassigned"
    return "released" if move.status == "todo" else move.status


def _gives_a_fresh_start(move: "Move") -> bool:
    """Earlier runs stop counting toward the caps once it is reopened, unblocked by a person, or stopped by a cap."""
    was = move.task["status"]
    by_a_person = was == "blocked" and move.actor == HUMAN
    by_a_cap = move.status == "blocked" and move.actor == SYSTEM
    return move.changes_status and (was in CLOSED_STATUSES or by_a_person or by_a_cap)


def _expire_failure_alerts(tx: Tx, unblocked: list[int]) -> None:
    """Unblocking the task answers its alert, which would otherwise go on repeating and stand in for the next."""
    from taskctl.expiry import expire
    from taskctl.store.tables.escalations import escalations

    if unblocked:
        about = (among(escalations.c.task_id, unblocked), escalations.c.trigger_condition == "run_failed")
        expire(tx, tx.values(sa.select(escalations.c.id).where(*about)), "its task was unblocked")


def _settle_handoffs(tx: Tx, moves: list["Move"]) -> None:
    """Taking up the task accepts its handoff. If it goes elsewhere, the handoff no longer waits for an answer."""
    by_task = {move.task["id"]: move for move in moves}
    for handoff in tx.rows(_PENDING_HANDOFFS, ids=list(by_task)) if moves else ():
        move = by_task[handoff["task_id"]]
        moved_on = move.assignee != handoff["to_agent"] or move.status == "cancelled"
        if moved_on or move.status != "todo":
            status = "superseded" if moved_on else "accepted"
            tx.update(handoffs, handoff["id"], {"status": status, "answered_at": tx.now})
            tx.log(handoff["task_id"], "handoff", move.actor, f"Handoff {handoff['id']} {status}")


def _creator_should_hear(move: "Move") -> bool:
    closes = move.changes_status and move.status in CLOSED_STATUSES
    return closes and move.task["created_by_agent"] not in (move.actor, move.assignee, HUMAN, SYSTEM)


def _closing_notice(move: "Move") -> Outgoing:
    text = f"A task that you created was closed as {move.status} by {move.actor}: {task_line(move.task)}"
    return Outgoing(
        recipient=move.task["created_by_agent"],
        kind="closed",
        text=f"{text}\nClosing note: {move.note}" if move.note else text,
        subject={"task_id": move.task["id"]},
        urgent=is_pressing(move.task),
    )
