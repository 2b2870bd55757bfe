"""Storing new escalations, with what each does to its task."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from taskctl.expiry import WATCHDOG_TRIGGERS
from taskctl.formats.limits import storable
from taskctl.formats.templates import render
from taskctl.formats.text import one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import PRIORITY_NAMES, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import is_pressing
from taskctl.tasks.wording import task_line

_TASK_FIELDS = "id title status original_priority category assigned_to_agent deadline after_hours_auth untrusted"
TASK_COLUMNS = [tasks.c[name] for name in _TASK_FIELDS.split()]


@dataclass(frozen=True)
class Cause:
    """`tasks` are those concerned, each with `TASK_COLUMNS`. With `about_agent`, it is tied to none of them."""

    rule: Row
    trigger: str
    tasks: Sequence[Task]
    reason: str
    from_agent: str | None
    to_agent: str
    # When an automatic cause began.
    since: datetime | None = None
    threshold_minutes: int = 0
    about_agent: bool = False
    # Its addressee has heard of this trouble by another alert, so it is recorded and not sent.
    already_known: bool = False
    # For a cause that is cleared by name.
    name: str | None = None
    urgent: bool = False
    options: Sequence[str] = ()


def record(tx: Tx, causes: Sequence[Cause], actor: str = SYSTEM, tell_at: datetime | None = None) -> list[int]:
    """Nobody is told yet: `notify.tell_due` gathers all that is due into one message for each recipient."""
    ids = tx.insert_for_ids(escalations, [_row(tx, cause, tell_at or tx.now) for cause in causes])
    for escalation_id, cause in zip(ids, causes, strict=True):
        data = {"id": escalation_id, "trigger_condition": cause.trigger, "to_agent": cause.to_agent}
        tx.emit("escalation.raised", data, task_id=_task_id(cause), actor=actor)
        for task in cause.tasks:
            note = f"Escalation {escalation_id} to {cause.to_agent} ({cause.trigger}): {cause.reason}"
            tx.log(task["id"], "escalation", actor, storable(note), details={"escalation_id": escalation_id})
    if concerned := [task["id"] for cause in causes for task in cause.tasks]:
        tx.execute(_RAISE_LEVEL, ids=concerned)
    _override_priorities(tx, causes)
    return ids


_RAISE_LEVEL = tasks.update().where(among(tasks.c.id, "ids")).values(escalation_level=tasks.c.escalation_level + 1)


def _task_id(cause: Cause) -> int | None:
    return None if cause.about_agent or not cause.tasks else cause.tasks[0]["id"]


def _row(tx: Tx, cause: Cause, tell_at: datetime) -> Row:
    priority = cause.rule["priority_override"] or min((task["original_priority"] for task in cause.tasks), default=2)
    return {
        "task_id": _task_id(cause),
        "rule_id": cause.rule["id"],
        "trigger_condition": cause.trigger,
        "from_agent": cause.from_agent,
        "to_agent": cause.to_agent,
        "priority": priority,
        "urgent": cause.urgent or priority == 1 or any(map(is_pressing, cause.tasks)),
        "created_at": tx.now,
        "notified_at": tx.now if cause.already_known else None,
        "due_at": None if cause.already_known else tell_at,
        "cause_since": cause.since,
        "cause": cause.name,
        "options": list(cause.options) or None,
        "reason": storable(cause.reason),
        "message_sent": storable(_wording(tx, cause, priority)),
    }


def _wording(tx: Tx, cause: Cause, priority: int) -> str:
    if not cause.rule["sms_template"]:
        if not _task_id(cause):
            return cause.reason
        about = task_line(cause.tasks[0], 80)
        if cause.trigger == "permission_required":
            return f"{cause.from_agent} asks: {cause.reason} ({about})"
        if cause.trigger in WATCHDOG_TRIGGERS:
            return f"{cause.reason} ({about})"
        return f"{about}: {cause.reason}"
    task: Row = dict(cause.tasks[0]) if cause.tasks else {}
    variables = {
        "task_title": one_line(task.get("title", ""), 1000),
        "task_id": task.get("id"),
        "priority": priority,
        "priority_name": PRIORITY_NAMES[priority],
        "agent": cause.from_agent,
        "status": task.get("status"),
        "category": task.get("category"),
        "deadline": task.get("deadline") and local_text(task["deadline"], tx.zone),
        "escalation_reason": cause.reason,
        "timeout": cause.threshold_minutes,
        "timestamp": local_text(tx.now, tx.zone),
    }
    caution = " (quotes untrusted outside text)" if task.get("untrusted") else ""
    return render(cause.rule["sms_template"], variables) + caution


def _override_priorities(tx: Tx, causes: Sequence[Cause]) -> None:
    changes = {}
    for cause in causes:
        wanted = cause.rule["priority_override"]
        for task in cause.tasks:
            if wanted not in (None, task["original_priority"]):
                changes[task["id"]] = {"priority": wanted, "original_priority": wanted, "updated_at": tx.now}
                note = f"Set to {PRIORITY_NAMES[wanted]} by escalation rule {cause.rule['id']}"
                details = {"from": task["original_priority"], "to": wanted}
                tx.log(task["id"], "priority_change", SYSTEM, note, details=details)
    tx.update_many(tasks, changes)
