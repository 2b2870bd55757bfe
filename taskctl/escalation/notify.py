"""Telling addressees: at first, on climbing `reports_to`, on repeats, and in the daily reminder."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Any, cast

import sqlalchemy as sa

from taskctl.escalation.alerts import ALERT_COLUMNS, alert
from taskctl.escalation.rules import NO_RULE
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.store.constructs import among
from taskctl.store.rows import Escalation
from taskctl.store.tables.agents import agents
from taskctl.store.tables.board import board
from taskctl.store.tables.escalations import escalation_rules, escalations
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

REMINDER_GAP = timedelta(days=1)
_LIMITS = [
    sa.func.coalesce(escalation_rules.c[name], NO_RULE[name]).label(name)
    for name in ("cooldown_minutes", "max_escalations")
]
_DUE = sa.select(escalations, *_LIMITS).outerjoin(escalation_rules).where(escalations.c.due_at <= NOW)
_UNANSWERED = (
    escalations.c.status == "pending",
    escalations.c.to_agent == HUMAN,
    escalations.c.notified_at.is_not(None),
)
_REMINDER_IS_DUE = sa.select(board.c.id).where(
    # One that was sent under a clock that ran fast does not count.
    board.c.last_reminder_at.is_(None)
    | (board.c.last_reminder_at <= sa.bindparam("cutoff"))
    | (board.c.last_reminder_at > sa.bindparam("future")),
    sa.exists().where(*_UNANSWERED, escalations.c.notified_at <= sa.bindparam("cutoff")),
)


class _Due(Escalation):
    """With the limits of its rule."""

    cooldown_minutes: int
    max_escalations: int


def quiet_until(tx: Tx) -> datetime | None:
    """The end of the person's quiet hours, while they last."""
    if tx.settings.quiet_hours is None:
        return None
    start, end = map(time.fromisoformat, tx.settings.quiet_hours.split("-"))
    local = tx.now.astimezone(tx.zone)
    if not (start <= local.time() < end if start < end else not end <= local.time() < start):
        return None
    day = local.date() + timedelta(days=local.time() >= end)
    return datetime.combine(day, end.replace(fold=local.fold), tx.zone).astimezone(UTC)


def tell_due(tx: Tx, *only: Any) -> Json:
    """One message for each recipient, however many escalations are due."""
    due = sorted(tx.rows_as(_Due, _DUE.where(*only) if only else _DUE, now=tx.now), key=lambda row: row["id"])
    unanswered = [row for row in due if row["notified_at"]]
    climbed = _climb(tx, [row for row in unanswered if row["to_agent"] != HUMAN])
    repeated = _repeat(tx, [row for row in unanswered if row["to_agent"] == HUMAN])
    by_recipient, by_next_time = defaultdict(list), defaultdict(list)
    for row in [*(row for row in due if not row["notified_at"]), *climbed, *repeated]:
        by_next_time[_next_time(tx, row)].append(row["id"])
        by_recipient[row["to_agent"]].append(row)
    for next_time, ids in by_next_time.items():
        tx.execute(
            escalations.update().where(among(escalations.c.id, ids)).values(notified_at=tx.now, due_at=next_time)
        )
    send(tx, [message for recipient, rows in by_recipient.items() for message in _alerts(tx, recipient, rows)])
    return {"told": list(by_recipient), "climbed": len(climbed), "repeated": len(repeated)}


def _alerts(tx: Tx, recipient: str, rows: list[_Due]) -> list[Outgoing]:
    """In quiet hours, what can wait must not leave in the same message as what cannot."""
    if recipient != HUMAN or not quiet_until(tx):
        return [alert(recipient, "escalation", rows)]
    groups = ([row for row in rows if row["urgent"] == urgent] for urgent in (True, False))
    return [alert(recipient, "escalation", group) for group in groups if group]


def remind(tx: Tx) -> int:
    """Once a day at most, and only when something has gone a day unanswered. Returns how many it named."""
    if not tx.value(_REMINDER_IS_DUE, cutoff=tx.now - REMINDER_GAP, future=tx.now + REMINDER_GAP):
        return 0
    rows = tx.rows_as(Escalation, sa.select(*ALERT_COLUMNS).where(*_UNANSWERED, escalations.c.notified_at < tx.now))
    send(tx, [replace(alert(HUMAN, "reminder", rows), urgent=False)])
    tx.update(board, 1, {"last_reminder_at": tx.now})
    return len(rows)


def _next_time(tx: Tx, row: _Due) -> datetime | None:
    """Whatever the maximum, an escalation goes on until it has reached a person."""
    is_last = row["to_agent"] == HUMAN and row["times_sent"] >= row["max_escalations"]
    return None if is_last else tx.now + timedelta(minutes=row["cooldown_minutes"])


def _climb(tx: Tx, rows: list[_Due]) -> list[_Due]:
    if not rows:
        return []
    superiors = {agent["agent_id"]: agent["reports_to"] for agent in tx.rows(agents.select())}
    changes: dict[int, Row] = {}
    for row in rows:
        # Imported agents may report to one another in a ring.
        above = superiors.get(row["to_agent"]) if row["times_sent"] <= len(superiors) else None
        changes[row["id"]] = {"to_agent": above or HUMAN, "times_sent": row["times_sent"] + 1}
        tx.emit("escalation.climbed", {"id": row["id"]} | changes[row["id"]], task_id=row["task_id"], actor=SYSTEM)
        if row["task_id"]:
            note = f"Escalation {row['id']} had no answer from {row['to_agent']}, and went to {above or HUMAN}"
            tx.log(row["task_id"], "escalation", SYSTEM, note)
    tx.update_many(escalations, changes)
    return [cast(_Due, row | changes[row["id"]]) for row in rows]


def _repeat(tx: Tx, rows: list[_Due]) -> list[_Due]:
    """Each repeat is a new escalation that takes the place of the last, so only one is ever pending."""
    # The rule's maximum may have been lowered since.
    spent = {row["id"]: {"due_at": None} for row in rows if row["times_sent"] >= row["max_escalations"]}
    tx.update_many(escalations, spent)
    rows = [row for row in rows if row["id"] not in spent]
    replaced = {"status": "expired", "cause_since": None, "cause": None, "due_at": None}
    tx.update_many(escalations, {row["id"]: replaced for row in rows})
    repeats: list[_Due] = [row | {"times_sent": row["times_sent"] + 1, "created_at": tx.now} for row in rows]
    names = [name for name in escalations.c.keys() if name != "id"]  # noqa: SIM118
    ids = tx.insert_for_ids(
        escalations, [{name: value for name, value in row.items() if name in names} for row in repeats]
    )
    tx.update_many(escalations, {row["id"]: {"superseded_by": new_id} for row, new_id in zip(rows, ids, strict=True)})
    for row, new_id in zip(rows, ids, strict=True):
        tx.emit("escalation.repeated", {"id": new_id, "supersedes": row["id"]}, task_id=row["task_id"], actor=SYSTEM)
        if row["task_id"]:
            tx.log(row["task_id"], "escalation", SYSTEM, f"Escalation {row['id']} is repeated as {new_id}")
    return [row | {"id": new_id} for row, new_id in zip(repeats, ids, strict=True)]
