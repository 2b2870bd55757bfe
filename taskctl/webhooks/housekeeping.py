"""The scheduler's webhook chores. Each is one indexed statement when there is nothing to do."""

from collections import deque
from datetime import datetime

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.formats.values import SYSTEM
from taskctl.store.tables.webhooks import BODY_IS_HANDLED, webhook_log
from taskctl.store.transaction import Tx

_log = webhook_log.c
_UNPROCESSED = sa.select(_log.id).where(_log.processing_status == "received").order_by(_log.id).limit(1000)
# Bounded, so that a first run on a large log does not hold the write lock for long.
_OLD_BODIES = (
    sa.select(_log.id)
    .where(sa.text(BODY_IS_HANDLED), _log.created_at < sa.bindparam("cutoff"))
    .order_by(_log.created_at)
    .limit(5000)
)
_PRUNE = webhook_log.update().where(_log.id.in_(_OLD_BODIES)).values(body=sa.null())


def finish_unprocessed(tx: Tx) -> Json:
    """Matches events that were captured and no more. What does not fit in one turn waits for the next cycle."""
    if not (ids := tx.values(_UNPROCESSED)):
        return {"finished": 0, "created_tasks": []}
    from taskctl.webhooks.replay import replay_for_a_turn, totals

    done = totals(replay_for_a_turn(tx, deque(ids), SYSTEM))
    return {"finished": done["replayed"], "created_tasks": done["created_tasks"]}


def prune_bodies(tx: Tx, cutoff: datetime) -> int:
    """The rows stay, so a late redelivery is still recognised."""
    return tx.execute(_PRUNE, cutoff=cutoff)
