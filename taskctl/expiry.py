"""An automatic escalation ends when its cause does, so that a recurrence counts afresh."""

from typing import Any

import sqlalchemy as sa

from taskctl.formats.values import CLOSED_STATUSES, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.rows import Escalation
from taskctl.store.tables.escalations import escalations
from taskctl.store.transaction import Tx

OPEN_STATUSES = ("pending", "acknowledged")
CAUSE_LASTS = escalations.c.cause_since.is_not(None)
NAMED_CAUSE_LASTS = escalations.c.cause.is_not(None)
# Causes that any change of status or assignee ends.
_BOUND_TO_STATUS = ("timeout", "blocked", "after_hours", "handoff_ignored")
# Raised by the watchdog, for a root cause that may outlast any one task.
WATCHDOG_TRIGGERS = ("stranded", "unacknowledged", "undeliverable")


def expire(tx: Tx, ids: list[int], why: str = "its cause cleared") -> int:
    """Returns how many were still open. Answered ones only stop standing in the way of a recurrence."""
    if not ids:
        return 0
    chosen = among(escalations.c.id, ids)
    still_open = tx.rows_as(
        Escalation,
        sa.select(escalations.c.id, escalations.c.task_id)
        .where(chosen, escalations.c.status.in_(OPEN_STATUSES))
        .order_by(escalations.c.id),
    )
    status = sa.case((escalations.c.status.in_(OPEN_STATUSES), "expired"), else_=escalations.c.status)
    tx.execute(escalations.update().where(chosen).values(status=status, cause_since=None, cause=None, due_at=None))
    for escalation in still_open:
        data = {"id": escalation["id"], "reason": why}
        tx.emit("escalation.expired", data, task_id=escalation["task_id"], actor=SYSTEM)
    return len(still_open)


def expire_where(tx: Tx, *conditions: Any, why: str = "its cause cleared") -> int:
    lasting = (sa.select(escalations.c.id).where(lasts, *conditions) for lasts in (CAUSE_LASTS, NAMED_CAUSE_LASTS))
    return expire(tx, tx.values(sa.union(*lasting)), why)


def expire_after_moves(tx: Tx, new_statuses: dict[int, str]) -> None:
    """At once, not in the next cycle: a task could be unblocked and blocked again between two cycles."""
    closed = [task_id for task_id, status in new_statuses.items() if status in CLOSED_STATUSES]
    ended = escalations.c.trigger_condition.in_(_BOUND_TO_STATUS) | among(escalations.c.task_id, closed)
    expire_where(
        tx,
        among(escalations.c.task_id, list(new_statuses)),
        ended,
        escalations.c.trigger_condition.not_in(WATCHDOG_TRIGGERS),
    )


def expire_agent_timeouts(tx: Tx, agent_ids: list[str]) -> int:
    return expire_where(tx, CAUSE_LASTS, escalations.c.task_id.is_(None), among(escalations.c.from_agent, agent_ids))
