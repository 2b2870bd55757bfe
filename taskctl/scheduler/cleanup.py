"""Prunes what has served its purpose. Tasks and their history are never touched."""

from datetime import timedelta

import sqlalchemy as sa

from taskctl.escalation import links
from taskctl.formats.jsonio import Json
from taskctl.outbox import drop
from taskctl.runs.logs import prune_logs
from taskctl.store.columns import constant
from taskctl.store.tables.board import board, events
from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import pullers
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import NOW
from taskctl.webhooks.housekeeping import prune_bodies

# A backlog goes a little each cycle, so that no writer waits long.
_MOST_ROWS = 20_000


def _pruning(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.Delete:
    old = sa.select(table.c.id).where(table.c.created_at < sa.bindparam("cutoff"), *conditions)
    return table.delete().where(table.c.id.in_(old.order_by(table.c.created_at).limit(_MOST_ROWS)))


_MESSAGES = _pruning(
    messages,
    messages.c.status.not_in([constant(status) for status in ("pending", "sending", "dead")]),
    messages.c.finished_at < sa.bindparam("cutoff"),
)
# The newest event stays, as the position of the stream.
_EVENTS = _pruning(events, events.c.id < sa.select(sa.func.max(events.alias().c.id)).scalar_subquery()).returning(
    events.c.id
)
_PULLERS = pullers.delete().where(pullers.c.expires_at < NOW)
# What these tell is on the board too. Wakes and forwarded webhooks are no notices, and wait however many there are.
_NOTICES = ("closed", "answer", "handoff_rejected", "contradiction", "escalation", "reminder", "report")
MOST_UNREAD_NOTICES = 10_000
_IS_UNREAD = messages.c.status.in_([constant("pending"), constant("dead")])
_FULL_INBOXES = (
    sa.select(messages.c.recipient)
    .where(_IS_UNREAD, ~messages.c.recipient.startswith("webhook:"))
    .group_by(messages.c.recipient)
    .having(sa.func.count() > sa.bindparam("most"))
)
_OLDEST_NOTICES = (
    sa.select(messages.c.id)
    .where(_IS_UNREAD, messages.c.recipient == sa.bindparam("reader"), messages.c.kind.in_(_NOTICES))
    .order_by(messages.c.id.desc())
    .offset(sa.bindparam("most"))
    .limit(_MOST_ROWS)
)


def nearly_full_inboxes(tx: Tx) -> list[str]:
    return tx.values(_FULL_INBOXES, most=MOST_UNREAD_NOTICES * 4 // 5)


def _drop_oldest_notices(tx: Tx) -> None:
    for reader in tx.values(_FULL_INBOXES, most=MOST_UNREAD_NOTICES):
        drop(tx, tx.values(_OLDEST_NOTICES, reader=reader, most=MOST_UNREAD_NOTICES))


def clean_up(tx: Tx) -> Json:
    cutoff = tx.now - timedelta(days=tx.settings.scheduler.cleanup_days)
    tx.execute(_PULLERS, now=tx.now)
    tx.execute(links.DEAD_LINKS, cutoff=tx.now - links.LIFETIME)
    _drop_oldest_notices(tx)
    if pruned := tx.values(_EVENTS, cutoff=cutoff):
        tx.update(board, 1, {"last_pruned_event": max(pruned)})
    return {
        "messages": tx.execute(_MESSAGES, cutoff=cutoff),
        "events": len(pruned),
        "log_chunks": prune_logs(tx, cutoff),
        "webhook_bodies": prune_bodies(tx, cutoff),
    }
