"""Messages that their recipient fetches, and messages that are sent again."""

from taskctl.delivery.freshness import refresh
from taskctl.dispatch.offers import note_delivered
from taskctl.errors import Conflict
from taskctl.outbox import UNDELIVERED
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx


def read_inbox(tx: Tx, peek: bool) -> list[Row]:
    unread = messages.select().where(messages.c.recipient == tx.caller, messages.c.status.in_(UNDELIVERED))
    rows = refresh(tx, tx.rows(unread.order_by(messages.c.id)))
    if rows and not peek:
        tx.update_many(messages, {row["id"]: {"status": "read", "finished_at": tx.now} for row in rows})
        note_delivered(tx, [row["id"] for row in rows])
        for row in rows:
            tx.emit("message.read", {"id": row["id"]})
    return [{name: row[name] for name in ("id", "kind", "created_at", "text")} for row in rows]


def send_again(tx: Tx, message_id: int | None) -> list[int]:
    """One message or, with None, every dead one. Any that has become obsolete is dropped instead."""
    if message_id is None:
        rows = tx.rows(messages.select().where(messages.c.status == "dead").order_by(messages.c.id))
    else:
        rows = [tx.get(messages, message_id, "message")]
        if rows[0]["status"] not in ("dead", "pending"):
            raise Conflict(f"Message {message_id} is {rows[0]['status']}; only a dead or pending one is sent again")
    revived = {"status": "pending", "attempts": 0, "due_at": tx.now, "finished_at": None}
    tx.update_many(messages, {row["id"]: revived for row in rows})
    for row in rows:
        tx.emit("message.queued", {"id": row["id"], "recipient": row["recipient"], "kind": row["kind"]})
    refresh(tx, rows)
    return [row["id"] for row in rows]
