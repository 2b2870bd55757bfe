"""Waiting for tasks to close."""

import math
import time

import sqlalchemy as sa

from taskctl.errors import Empty
from taskctl.formats.jsonio import Json
from taskctl.store.board import Board
from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.create import require_tasks

_STATES = (
    sa.select(tasks.c.id, tasks.c.title, tasks.c.status, tasks.c.status_note, tasks.c.closed_at)
    .where(among(tasks.c.id, "ids"))
    .order_by(tasks.c.id)
)


def closed_tasks(tx: Tx, ids: list[int]) -> Json | None:
    """The tasks, once every one is closed."""
    require_tasks(tx, ids)
    rows = tx.rows(_STATES, ids=ids)
    return {"items": rows, "next_offset": None} if all(row["closed_at"] for row in rows) else None


def wait_until_closed(board: Board, ids: list[int], seconds: float | None) -> Json:
    give_up_at = math.inf if seconds is None else time.monotonic() + seconds
    while True:
        cursor = board.last_event_id()
        with board.read() as tx:
            if closed := closed_tasks(tx, ids):
                return closed
            still_open = [row["id"] for row in tx.rows(_STATES, ids=ids) if not row["closed_at"]]
        remaining = give_up_at - time.monotonic()
        if remaining <= 0 or not board.wait_for_change(cursor, remaining):
            raise Empty(f"The wait ran out with these tasks still open: {', '.join(map(str, still_open[:50]))}")
