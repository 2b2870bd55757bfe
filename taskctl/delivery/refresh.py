"""Brings messages up to date just before they are sent or read, and drops those with nothing left to say."""

from collections.abc import Callable

from taskctl.dispatch import reviews, wake_message
from taskctl.escalation import alerts
from taskctl.outbox import PROBE, drop, subject_of
from taskctl.runs import updates
from taskctl.store.rows import Message
from taskctl.store.tables.agents import agents
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.messages import messages
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx


def _while_handoff_waits(tx: Tx, message: Message) -> str | None:
    return (
        message["text"]
        if tx.get(handoffs, subject_of(message)["handoff_id"], "handoff")["status"] == "pending"
        else None
    )


def _while_task_is_closed(tx: Tx, message: Message) -> str | None:
    return message["text"] if tx.get(tasks, subject_of(message)["task_id"], "task")["closed_at"] else None


def _while_agent_is_silent(tx: Tx, message: Message) -> str | None:
    return message["text"] if (agent := tx.find(agents, message["recipient"])) and agent["timed_out_at"] else None


_CURRENT_TEXT: dict[str, Callable[[Tx, Message], str | None]] = {
    wake_message.KIND: wake_message.current_text,
    **dict.fromkeys(alerts.KINDS, alerts.current_text),
    reviews.KIND: reviews.current_text,
    updates.KIND: updates.current_text,
    "handoff": _while_handoff_waits,
    PROBE: _while_agent_is_silent,
    "closed": _while_task_is_closed,
}


def relayed(for_a_person: list[Message], relay: str) -> list[Message]:
    """Those that are alerts, as the agent that is to find the person gets them."""
    return [row | {"recipient": relay} for row in for_a_person if row["kind"] in alerts.KINDS]


def refresh(tx: Tx, rows: list[Message]) -> list[Message]:
    """The messages that still stand, with their present text."""
    texts = {
        row["id"]: _CURRENT_TEXT[row["kind"]](tx, row) if row["kind"] in _CURRENT_TEXT else row["text"] for row in rows
    }
    reworded = {row["id"]: {"text": texts[row["id"]]} for row in rows if texts[row["id"]] not in (None, row["text"])}
    tx.update_many(messages, reworded)
    drop(tx, [message_id for message_id, text in texts.items() if text is None])
    return [row | {"text": text} for row in rows if (text := texts[row["id"]]) is not None]
