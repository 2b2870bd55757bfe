"""Messages that their recipient fetches, and messages that are sent again."""

from typing import cast

import sqlalchemy as sa

from taskctl.delivery.refresh import refresh, relayed
from taskctl.dispatch.offers import note_delivered
from taskctl.errors import Conflict
from taskctl.formats.values import HUMAN
from taskctl.outbox import UNDELIVERED, subject_of
from taskctl.runs import updates
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx

_SHOWN = ("id", "kind", "created_at", "text")


def read_inbox(tx: Tx, peek: bool, run_id: int | None = None) -> list[Row]:
    unread = _unread(tx, tx.caller)
    if tx.caller == tx.settings.scheduler.agent_id and HUMAN not in tx.board.config.file.transports:
        unread += relayed(_unread(tx, HUMAN), tx.caller)
    rows = refresh(tx, unread)
    if any(row["kind"] == updates.KIND for row in rows):
        own = [run["id"] for run in updates.runs_of_caller(tx, tx.caller, run_id)]
        rows = [row for row in rows if row["kind"] != updates.KIND or subject_of(row)["run_id"] in own]
    if rows and not peek:
        tx.update_many(messages, {row["id"]: {"status": "read", "finished_at": tx.now} for row in rows})
        note_delivered(tx, [row["id"] for row in rows])
        for row in rows:
            tx.emit("message.read", {"id": row["id"]})
            if row["kind"] == updates.KIND:
                updates.mark_seen(tx, subject_of(row)["run_id"], subject_of(row)["news"])
    return [{name: value for name, value in row.items() if name in _SHOWN} for row in rows]


def read_again(tx: Tx) -> list[Row]:
    """What the caller was last given, for when that answer was lost on its way."""
    was_read = (messages.c.recipient == tx.caller) & (messages.c.status == "read")
    last_time = sa.select(sa.func.max(messages.c.finished_at)).where(was_read).correlate(None).scalar_subquery()
    shown = sa.select(*(messages.c[name] for name in _SHOWN))
    return tx.rows(shown.where(was_read, messages.c.finished_at == last_time).order_by(messages.c.id))


def _unread(tx: Tx, recipient: str) -> list[Message]:
    unread = messages.select().where(messages.c.recipient == recipient, messages.c.status.in_(UNDELIVERED))
    return tx.rows_as(Message, unread.order_by(messages.c.id))


def send_again(tx: Tx, message_id: int | None) -> Row:
    """One message or, with None, every dead one. Any that has become obsolete is dropped instead."""
    if message_id is None:
        rows = tx.rows_as(Message, messages.select().where(messages.c.status == "dead").order_by(messages.c.id))
    else:
        rows = [tx.get(messages, message_id, "message")]
        if rows[0]["status"] not in ("dead", "pending"):
            raise Conflict(f"Message {message_id} is {rows[0]['status']}; only a dead or pending one is sent again")
    revived: Row = {"status": "pending", "attempts": 0, "due_at": tx.now, "finished_at": None}
    tx.update_many(messages, {row["id"]: revived for row in rows})
    for row in rows:
        tx.emit("message.queued", {"id": row["id"], "recipient": row["recipient"], "kind": row["kind"]})
    retried = [row["id"] for row in refresh(tx, [cast(Message, row | revived) for row in rows])]
    return {"retried": retried, "dropped": sorted({row["id"] for row in rows} - set(retried))}
