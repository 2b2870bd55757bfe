"""Reading the stream of changes."""

import time

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.store.board import Board
from taskctl.store.tables.board import board as board_table
from taskctl.store.tables.board import events
from taskctl.store.transaction import Tx

# The group that may read each area's events. Any other area is the operator's alone.
_READERS = {
    **dict.fromkeys(("task", "output", "contradiction", "handoff", "run"), "tasks_read"),
    **dict.fromkeys(("escalation", "rule"), "escalation_read"),
    **dict.fromkeys(("message", "scheduler"), "scheduler_read"),
    **dict.fromkeys(("config", "board"), "system"),
    **dict.fromkeys(("usage", "budget"), "worklogs_read"),
    "agent": "agents_read",
    "cron": "cron_read",
    "webhook": "webhook_read",
}
LAST_EVENT_ID = sa.select(sa.func.coalesce(sa.func.max(events.c.id), 0))
_AFTER = events.select().where(events.c.id > sa.bindparam("since")).order_by(events.c.id).limit(sa.bindparam("most"))
_LATEST = events.select().order_by(events.c.id.desc()).limit(sa.bindparam("most"))


def read_events(tx: Tx, since: int | None, limit: int) -> Json:
    """The cursor moves past hidden events too. `more`: the limit cut the batch short. `missed`: some were pruned."""
    if since is None:
        rows, cursor = tx.rows(_LATEST, most=limit)[::-1], tx.value(LAST_EVENT_ID)
    else:
        rows = tx.rows(_AFTER, since=since, most=limit)
        # A cursor from before a restore can lie past the end.
        cursor = rows[-1]["id"] if rows else min(since, tx.value(LAST_EVENT_ID))
    visible = [row for row in rows if tx.is_operator or _READERS.get(row["kind"].partition(".")[0]) in tx.groups]
    # Ids have gaps on PostgreSQL, so a gap alone does not show that events were pruned.
    missed = bool(
        since and rows and rows[0]["id"] > since + 1 and since < tx.get(board_table, 1, "board")["last_pruned_event"]
    )
    return {"items": visible, "cursor": cursor, "more": since is not None and len(rows) == limit > 0, "missed": missed}


def wait_for_events(board: Board, since: int, limit: int, seconds: float) -> Json:
    give_up_at = time.monotonic() + seconds
    found: Json = {"items": [], "cursor": since, "more": False, "missed": False}
    while not found["items"] and limit and board.wait_for_change(found["cursor"], give_up_at - time.monotonic()):
        with board.read() as tx:
            found = read_events(tx, found["cursor"], limit)
        if time.monotonic() > give_up_at:
            break
    return found
