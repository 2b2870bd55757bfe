"""Removing a task's text from the rows that quote it but do not belong to it."""

import re

import sqlalchemy as sa

from taskctl.formats.jsonio import dumps
from taskctl.formats.limits import TITLE_CHARACTERS
from taskctl.formats.text import one_line
from taskctl.outbox import UNDELIVERED, drop
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.board import board, events
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import work_logs
from taskctl.store.tables.webhooks import webhook_log, webhook_outcomes
from taskctl.store.transaction import Row, Tx

_GONE = "(deleted)"
_TASK_NUMBER = re.compile(r"#(\d{1,18})\b")


class _Quotes:
    """Elsewhere a title follows its task's number, and may be cut short."""

    def __init__(self, tx: Tx, doomed: list[Task]) -> None:
        self.titles = {task["id"]: [task["title"]] for task in doomed}
        ids = list(self.titles)
        edits = sa.select(work_logs.c.task_id, work_logs.c.metadata).where(work_logs.c.action == "update")
        for edit in tx.rows(edits.where(among(work_logs.c.task_id, ids))):
            self.titles[edit["task_id"]] += filter(None, [edit["metadata"].get("title", {}).get("from")])
        # An agent's pause, and the alert about it, quote the last words of the program that failed.
        ran = (runs.c.agent_id == agents.c.agent_id) & (runs.c.ended_at >= agents.c.trouble_since)
        self.last_words = tx.values(sa.select(agents.c.trouble_note).where(ran, among(runs.c.task_id, ids)))

    def removed_from(self, text: str) -> str:
        for words in filter(None, self.last_words):
            text = text.replace(words, _GONE).replace(one_line(words, len(words)), _GONE)
        for number in reversed(list(_TASK_NUMBER.finditer(text))):
            start = number.end() + 1
            lines = [one_line(title, TITLE_CHARACTERS) for title in self.titles.get(int(number[1]), ())]
            spellings = [*lines, *(dumps(line).decode() for line in lines)]
            if length := max((_quoted_length(text[start:], one) for one in spellings), default=0):
                text = text[:start] + _GONE + text[start + length :]
        return text


def _quoted_length(text: str, title: str) -> int:
    """How much of the text's start is the title. A few letters in common are chance."""
    length = next((at for at, pair in enumerate(zip(text, title, strict=False)) if pair[0] != pair[1]), len(title))
    return length if length >= min(len(title), 8) else 0


def scrub_copies(tx: Tx, doomed: list[Task]) -> None:
    ids, quotes = [task["id"] for task in doomed], _Quotes(tx, doomed)
    arrivals = tx.values(sa.select(webhook_outcomes.c.event_id).where(among(webhook_outcomes.c.task_id, ids)))
    emptied: Row = {"body": None, "headers": {}, "error_message": None, "awaits_forwarding": False}
    tx.execute(webhook_log.update().where(among(webhook_log.c.id, arrivals)).values(emptied))
    tx.execute(webhook_log.update().where(among(webhook_log.c.created_task_id, ids)).values(created_task_id=None))
    own_alerts = tx.values(sa.select(escalations.c.id).where(among(escalations.c.task_id, ids)))
    _scrub_messages(tx, set(ids), set(own_alerts), set(arrivals), quotes)
    for row in tx.rows(sa.select(escalations.c.id, escalations.c.reason, escalations.c.message_sent)):
        texts = {name: quotes.removed_from(row[name]) for name in ("reason", "message_sent")}
        if row != row | texts:
            tx.update(escalations, row["id"], texts)
    _scrub_alert_history(tx, quotes)
    tx.execute(agents.update().where(agents.c.trouble_note.in_(quotes.last_words)).values(trouble_note=_GONE))
    if last_cycle := tx.get(board, 1, "board")["last_cycle"]:
        tx.update(
            board, 1, {"last_cycle": last_cycle | {"errors": list(map(quotes.removed_from, last_cycle["errors"]))}}
        )


def _scrub_messages(tx: Tx, ids: set[int], alerts: set[int], arrivals: set[int], quotes: _Quotes) -> None:
    """A wake or an alert that is still to be sent gets its text afresh, with whatever else it has to say."""
    changes: dict[int, Row] = {}
    pointless = []
    for message in tx.rows(messages.select()):
        subject, text = message["subject"], message["text"]
        is_own = subject.get("task_id") in ids or subject.get("webhook_log_id") in arrivals
        named = [*subject.get("start", ()), *subject.get("pause", ())]
        named += map(int, _TASK_NUMBER.findall(text) if message["kind"] == "report" else ())
        if is_own or not ids.isdisjoint(named) or not alerts.isdisjoint(subject.get("escalation_ids", ())):
            kept = {key: value for key, value in subject.items() if not is_own or isinstance(value, int)}
            changes[message["id"]] = {"text": _GONE, "subject": kept, "last_error": message["last_error"] and _GONE}
            pointless += [message["id"]] * (message["status"] in UNDELIVERED and (is_own or not subject))
        elif (rest := quotes.removed_from(text)) != text:
            changes[message["id"]] = {"text": rest, "subject": subject, "last_error": message["last_error"]}
    tx.update_many(messages, changes)
    drop(tx, pointless)


def _scrub_alert_history(tx: Tx, quotes: _Quotes) -> None:
    """Another task's history repeats its alerts, which may name this one."""
    notes = sa.select(work_logs.c.id, work_logs.c.notes).where(work_logs.c.action == "escalation")
    for row in tx.rows(notes.where(work_logs.c.notes.is_not(None))):
        if (rest := quotes.removed_from(row["notes"])) != row["notes"]:
            tx.update(work_logs, row["id"], {"notes": rest})
    for row in tx.rows(sa.select(events.c.id, events.c.data).where(events.c.kind == "task.escalation")):
        if (note := row["data"].get("notes")) and (rest := quotes.removed_from(note)) != note:
            tx.update(events, row["id"], {"data": row["data"] | {"notes": rest}})
