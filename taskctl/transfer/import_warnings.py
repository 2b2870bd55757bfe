"""Warns of what the scheduler will do about imported tasks."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from taskctl.formats.text import count
from taskctl.formats.values import HUMAN
from taskctl.store.tables.escalations import escalation_rules
from taskctl.store.transaction import Row, Tx

_ENABLED_TRIGGERS = sa.select(escalation_rules.c.trigger_condition).where(escalation_rules.c.enabled)
_ALERTS = {
    "deadline_missed": "past the deadline",
    "blocked": "blocked",
    "timeout": "in progress, once idle",
    "priority_urgent": "urgent, once idle",
}


def tally(task: Row, now: datetime) -> Iterator[str]:
    """What the forecast counts this open task under."""
    if task["triage"]:
        yield "triage"
    elif task["status"] == "todo" and task["assigned_to_agent"] != HUMAN:
        yield "offered"
    if task["deadline"] and task["deadline"] < now:
        yield "deadline_missed"
    if task["status"] != "todo":
        yield "blocked" if task["status"] == "blocked" else "timeout"
    if task["original_priority"] == 1:
        yield "priority_urgent"


def forecast(tx: Tx, found: Counter[str]) -> list[str]:
    lines = []
    if found["triage"]:
        lines.append(
            f"{count(found['triage'], 'open task')} went to triage, out of the reach of agents. "
            "Assign one, or release it with: taskctl task update ID --no-triage"
        )
    if found["offered"]:
        lines.append(
            f"{count(found['offered'], 'task')} can be offered to agents as soon as nothing holds them. "
            "To look first: taskctl scheduler run --dry-run"
        )
    enabled = set(tx.values(_ENABLED_TRIGGERS))
    if alerts := [f"{found[name]} {words}" for name, words in _ALERTS.items() if found[name] and name in enabled]:
        lines.append(
            f"The escalation rules can raise alerts about these tasks: {'; '.join(alerts)}. "
            "To review the rules: taskctl rule list"
        )
    return lines
