"""The message that carries escalations to their addressee."""

from collections import Counter

import sqlalchemy as sa

from taskctl.escalation.triggers import AGENT_TIMEOUT, TRIGGER_NAMES
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN
from taskctl.outbox import Outgoing
from taskctl.store.constructs import among
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.wording import command_for

ALERT_COLUMNS = [
    escalations.c[name] for name in ("id", "task_id", "trigger_condition", "priority", "urgent", "message_sent")
]
KINDS = ("escalation", "reminder")
# Short enough for a phone. An agent that relays it gets more.
_LINES, _RELAYED_LINES = 5, 50


def alert(recipient: str, kind: str, rows: list[Row]) -> Outgoing:
    subject = {"to_agent": recipient, "escalation_ids": [row["id"] for row in rows]}
    return Outgoing(
        recipient, kind, _text(recipient, kind, rows, {}), subject, urgent=any(row["urgent"] for row in rows)
    )


def current_text(tx: Tx, message: Row) -> str | None:
    """The alert for those of its escalations that still wait for this addressee, if any."""
    addressee = message["subject"]["to_agent"]
    rows = tx.rows(
        sa.select(*ALERT_COLUMNS).where(
            among(escalations.c.id, message["subject"]["escalation_ids"]),
            escalations.c.status == "pending",
            escalations.c.to_agent == addressee,
        )
    )
    if not rows:
        return None
    if addressee == message["recipient"]:
        return _text(addressee, message["kind"], rows, {})
    ids = [row["task_id"] for row in _worst_first(rows)[:_RELAYED_LINES] if row["task_id"]]
    context = {task["id"]: _context(task) for task in tx.rows(tasks.select().where(among(tasks.c.id, ids)))}
    request = "No transport reaches a person. Find one, give them this, and record their answer, not your own."
    return f"{request}\n{_text(message['recipient'], message['kind'], rows, context, _RELAYED_LINES)}"


def _worst_first(rows: list[Row]) -> list[Row]:
    severity = {name: rank for rank, name in enumerate(TRIGGER_NAMES)}
    return sorted(rows, key=lambda row: (row["priority"], severity.get(row["trigger_condition"], 0), row["id"]))


def _context(task: Row) -> str:
    facts = f"{task['status']}, priority {task['original_priority']}, with {task['assigned_to_agent'] or 'nobody'}"
    details = "" if task["untrusted"] else one_line(task["description"] or "", 600)
    return f"\n    Task {task['id']} is {facts}. {details}".rstrip()


def _text(reader: str, kind: str, rows: list[Row], context: dict[int, str], most: int = _LINES) -> str:
    ordered = _worst_first(rows)
    shown, rest = ordered[:most], ordered[most:]
    width = 1000 if len(rows) == 1 or context else 300
    lines = [f"[{row['id']}] {one_line(row['message_sent'], width)}{context.get(row['task_id'], '')}" for row in shown]
    if kind == "reminder" or len(rows) > 1:
        lines.insert(0, f"{count(len(rows), 'escalation')}{' still unanswered' if kind == 'reminder' else ''}:")
    if rest:
        kinds = ", ".join(f"{n} {name}" for name, n in Counter(row["trigger_condition"] for row in rest).items())
        lines.append(f"And {len(rest)} more ({kinds}): {command_for(reader, 'escalation list --status pending')}")
    answer = f"escalation respond {rows[0]['id'] if len(rows) == 1 else 'ID'}"
    # A contradiction names its own command.
    if any(row["trigger_condition"] != "contradiction" for row in rows):
        lines.append("To answer: " + command_for(reader, f'{answer} resolve --message "…"'))
    has_silent_agent = any(row["trigger_condition"] == AGENT_TIMEOUT for row in shown)
    if has_silent_agent:
        # An agent may not reassign another's task, but it may take it over.
        reassign = "task assign TASK AGENT" if reader == HUMAN else f"{answer} take_over"
        lines.append("To reassign: " + command_for(reader, reassign))
    if has_silent_agent or reader != HUMAN:
        lines.append("To wait: " + command_for(reader, f"{answer} acknowledge"))
    return "\n".join(lines)
