"""Reading the stream of changes."""

import time

import sqlalchemy as sa

from taskctl.jsonio import Json
from taskctl.store.board import Board
from taskctl.store.tables.board import events
from taskctl.store.transaction import Tx

# The group that may read each area's events. Any other area is the operator's alone.
_READERS = {
    **dict.fromkeys(("task", "output", "contradiction", "handoff", "run"), "tasks_read"),
    **dict.fromkeys(("escalation", "rule"), "escalation_read"),
    **dict.fromkeys(("message", "scheduler"), "scheduler_read"),
    **dict.fromkeys(("config", "board"), "system"),
    "agent": "agents_read",
    "cron": "cron_read",
    "webhook": "webhook_read",
}
_LAST_ID = sa.select(sa.func.coalesce(sa.func.max(events.c.id), 0))
_AFTER = events.select().where(events.c.id > sa.bindparam("since")).order_by(events.c.id).limit(sa.bindparam("most"))
_LATEST = events.select().order_by(events.c.id.desc()).limit(sa.bindparam("most"))


def read_events(tx: Tx, since: int | None, limit: int) -> Json:
    """The cursor moves past hidden events too. `more` says that the limit cut the batch short."""
    if since is None:
        rows, cursor = tx.rows(_LATEST, most=limit)[::-1], tx.value(_LAST_ID)
    else:
        rows = tx.rows(_AFTER, since=since, most=limit)
        # A cursor from before a restore can lie past the end.
        cursor = rows[-1]["id"] if rows else min(since, tx.value(_LAST_ID))
    visible = [row for row in rows if tx.is_operator or _READERS.get(row["kind"].partition(".")[0]) in tx.groups]
    return {"items": visible, "cursor": cursor, "more": since is not None and len(rows) == limit > 0}


def wait_for_events(board: Board, since: int, limit: int, seconds: float) -> Json:
    give_up_at = time.monotonic() + seconds
    found: Json = {"items": [], "cursor": since, "more": False}
    while not found["items"] and limit and board.wait_for_change(found["cursor"], give_up_at - time.monotonic()):
        with board.read() as tx:
            found = read_events(tx, found["cursor"], limit)
        if time.monotonic() > give_up_at:
            break
    return found
