"""The message that carries escalations to their addressee."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from taskctl.escalation.triggers import AGENT_TIMEOUT, TRIGGER_NAMES
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN
from taskctl.outbox import Outgoing, subject_of
from taskctl.store.constructs import among
from taskctl.store.rows import Escalation, Message, Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.wording import command_for

_ALERT_FIELDS = "id task_id trigger_condition priority urgent reason message_sent options"
ALERT_COLUMNS = [escalations.c[name] for name in _ALERT_FIELDS.split()]
KINDS = ("escalation", "reminder")
_NAME_THEIR_OWN_COMMAND = ("contradiction", "review", "agent_trouble", "budget", "landing", "system", "stranded")
# Short enough for a phone. An agent that relays it gets more.
_LINES, _RELAYED_LINES = 5, 50


def alert(recipient: str, kind: str, rows: Sequence[Escalation]) -> Outgoing:
    subject = {"to_agent": recipient, "escalation_ids": sorted(row["id"] for row in rows)}
    text = alert_text(recipient, kind, rows)
    return Outgoing(recipient, kind, text, subject, urgent=any(row["urgent"] for row in rows))


def still_pending(tx: Tx, addressee: str, ids: list[int]) -> list[Escalation]:
    waiting = (among(escalations.c.id, ids), escalations.c.status == "pending", escalations.c.to_agent == addressee)
    return tx.rows_as(Escalation, sa.select(*ALERT_COLUMNS).where(*waiting))


def current_text(tx: Tx, message: Message) -> str | None:
    """The alert for those of its escalations that still wait for this addressee, if any."""
    addressee = subject_of(message)["to_agent"]
    rows = still_pending(tx, addressee, subject_of(message)["escalation_ids"])
    if not rows:
        return None
    if addressee == message["recipient"]:
        return alert_text(addressee, message["kind"], rows)
    shown, _ = shown_and_rest(rows, _RELAYED_LINES)
    about = tx.rows_as(
        Task, tasks.select().where(among(tasks.c.id, [row["task_id"] for row in shown if row["task_id"]]))
    )
    by_task = {task["id"]: _context(task) for task in about}
    context = {row["id"]: by_task[row["task_id"]] for row in shown if row["task_id"]}
    request = "No transport reaches a person. Find one, give them this, and record their answer, not your own."
    return f"{request}\n{alert_text(message['recipient'], message['kind'], rows, context, most=_RELAYED_LINES)}"


def shown_and_rest(rows: Sequence[Escalation], most: int = _LINES) -> tuple[list[Escalation], list[Escalation]]:
    """The worst come first."""
    severity = {name: rank for rank, name in enumerate(TRIGGER_NAMES)}
    ordered = sorted(rows, key=lambda row: (row["priority"], severity.get(row["trigger_condition"], 0), row["id"]))
    return ordered[:most], ordered[most:]


def brief_line(row: Escalation) -> str:
    """For a channel so small that a task's title could crowd out what is wrong."""
    title_comes_first = row["task_id"] and row["message_sent"].endswith(f": {row['reason']}")
    words = f"#{row['task_id']} {row['reason']}" if title_comes_first else row["message_sent"]
    options = f" ({' | '.join(row['options'])})" if row["options"] else ""
    return f"[{row['id']}] {one_line(words + options, 1000)}"


def _context(task: Task) -> str:
    facts = f"{task['status']}, priority {task['original_priority']}, with {task['assigned_to_agent'] or 'nobody'}"
    details = "" if task["untrusted"] else one_line(task["description"] or "", 600)
    return f"    Task {task['id']} is {facts}. {details}".rstrip()


def alert_text(
    reader: str,
    kind: str,
    rows: Sequence[Escalation],
    below: dict[int, str] | None = None,
    overview: str | None = None,
    most: int = _LINES,
) -> str:
    """`below` gives a line to put under each escalation. With an `overview` page, links replace the commands."""
    shown, rest = shown_and_rest(rows, most)
    width = 1000 if len(rows) == 1 or most > _LINES else 300
    lines = []
    if kind == "reminder" or len(rows) > 1:
        lines.append(f"{count(len(rows), 'escalation')}{' still unanswered' if kind == 'reminder' else ''}:")
    for row in shown:
        lines.append(f"[{row['id']}] {one_line(row['message_sent'], width)}")
        if row["options"]:
            lines.append(f"Options: {one_line(' | '.join(row['options']), width)}")
        if below and row["id"] in below:
            lines.append(below[row["id"]])
    if rest:
        kinds = ", ".join(f"{n} {name}" for name, n in Counter(row["trigger_condition"] for row in rest).items())
        where = overview or command_for(reader, "escalation list --status pending")
        lines.append(f"And {len(rest)} more ({kinds}): {where}")
    return "\n".join(lines if overview else lines + _commands(reader, rows, shown))


def _commands(reader: str, rows: Sequence[Escalation], shown: list[Escalation]) -> list[str]:
    answer = f"escalation respond {rows[0]['id'] if len(rows) == 1 else 'ID'}"
    lines = []
    triggers = {row["trigger_condition"] for row in rows}.difference(_NAME_THEIR_OWN_COMMAND)
    if triggers and triggers <= {"undeliverable", "unacknowledged"}:
        lines.append("To try again: " + command_for(reader, f"{answer} resolve"))
    elif triggers:
        lines.append("To answer: " + command_for(reader, f'{answer} resolve --message "…"'))
    has_silent_agent = any(row["trigger_condition"] == AGENT_TIMEOUT for row in shown)
    if has_silent_agent:
        # An agent may not reassign another's task, but it may take it over.
        reassign = "task assign TASK AGENT" if reader == HUMAN else f"{answer} take_over"
        lines.append("To reassign: " + command_for(reader, reassign))
    if has_silent_agent or reader != HUMAN:
        lines.append("To wait: " + command_for(reader, f"{answer} acknowledge"))
    return lines
