"""The scheduler's webhook chores: finishing what was only captured, and pruning bodies."""

from collections import deque
from datetime import datetime, timedelta

import sqlalchemy as sa

from taskctl.escalation.raising import clear_alert, raise_alert
from taskctl.formats.jsonio import Json
from taskctl.formats.values import SYSTEM
from taskctl.store.columns import INTEGER
from taskctl.store.tables.board import board
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.webhooks import BODY_IS_HANDLED, BODY_IS_UNHANDLED, webhook_log, webhook_sources
from taskctl.store.transaction import Row, Tx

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
# For each source, of the events that matched nothing or failed.
MOST_UNHANDLED_BODIES, MOST_UNHANDLED_BYTES = 100_000, 2**30
_NOTICE = timedelta(days=1)
_SIZE = sa.func.length(_log.body)
_UNHANDLED = (
    sa.select(_log.source_id, sa.func.count().label("bodies"), sa.cast(sa.func.sum(_SIZE), INTEGER).label("size"))
    .where(sa.text(BODY_IS_UNHANDLED))
    .group_by(_log.source_id)
)
_WARNING_KEY = "webhook-bodies-"
_WARNINGS = sa.select(escalations.c.cause, escalations.c.created_at).where(
    escalations.c.cause.between(f"system:{_WARNING_KEY}0", f"system:{_WARNING_KEY}:")
)
_LAST_CYCLE = sa.select(board.c.last_cycle_at)


def finish_unprocessed(tx: Tx) -> Json:
    """Matches events that were captured and no more. What does not fit in one turn waits for the next cycle."""
    if not (ids := tx.values(_UNPROCESSED)):
        return {"finished": 0, "created_tasks": []}
    from taskctl.webhooks.replay import replay_for_a_turn, totals

    done = totals(replay_for_a_turn(tx, deque(ids), SYSTEM))
    return {"finished": done["replayed"], "created_tasks": done["created_tasks"]}


def prune_bodies(tx: Tx, cutoff: datetime) -> int:
    """The rows stay, so a late redelivery is still recognised."""
    return tx.execute(_PRUNE, cutoff=cutoff) + (_bound_unhandled(tx) if _is_new_minute(tx) else 0)


def _is_new_minute(tx: Tx) -> bool:
    """Measuring takes time in proportion to what is kept, and a busy scheduler runs many cycles a second."""
    last = tx.value(_LAST_CYCLE)
    return last is None or last.timestamp() // 60 != tx.now.timestamp() // 60


def _bound_unhandled(tx: Tx) -> int:
    """A person hears at 80% of the bound, and has a day before the oldest go, unless it is passed twice over."""
    warned = {row["cause"].removeprefix("system:"): row["created_at"] for row in tx.rows(_WARNINGS)}
    dropped = 0
    for source in tx.rows(_UNHANDLED):
        fullness = max(source["bodies"] / MOST_UNHANDLED_BODIES, source["size"] / MOST_UNHANDLED_BYTES)
        key = f"{_WARNING_KEY}{source['source_id']}"
        warned_at = warned.pop(key, None) if fullness >= 0.5 else None
        if source["source_id"] is None:
            # Those of a deleted source cannot be replayed.
            may_drop = True
        else:
            may_drop = warned_at is not None and (fullness > 2 or tx.now - warned_at >= _NOTICE)
            if fullness >= 0.8 and warned_at is None:
                raise_alert(tx, "system", key, _warning(tx, source))
        # With some slack, so that a source that stays full is not pruned every minute.
        if may_drop and fullness > 1.01:
            dropped += tx.execute(_drop_oldest(source["source_id"]))
    for key in warned:
        clear_alert(tx, "system", key)
    return dropped


def _warning(tx: Tx, usage: Row) -> str:
    slug = tx.get(webhook_sources, usage["source_id"], "webhook source")["slug"]
    return (
        f"The webhook source {slug} has {usage['bodies']:,} events ({usage['size'] / 2**20:,.0f} MiB) that matched "
        f"nothing or failed. Past {MOST_UNHANDLED_BODIES:,} or {MOST_UNHANDLED_BYTES / 2**20:,.0f} MiB, the oldest "
        f"lose their bodies. To use them, add a template, then run: taskctl webhook replay --unmatched --source {slug}"
    )


def _drop_oldest(source_id: int | None) -> sa.Update:
    newest_first = _log.id.desc()
    kept = sa.select(
        _log.id,
        sa.func.row_number().over(order_by=newest_first).label("bodies"),
        sa.func.sum(_SIZE).over(order_by=newest_first).label("size"),
    )
    ranked = kept.where(sa.text(BODY_IS_UNHANDLED), _log.source_id == source_id).subquery()
    surplus = (ranked.c.bodies > MOST_UNHANDLED_BODIES) | (ranked.c.size > MOST_UNHANDLED_BYTES)
    oldest = sa.select(ranked.c.id).where(surplus).order_by(ranked.c.id).limit(20_000)
    return webhook_log.update().where(_log.id.in_(oldest)).values(body=sa.null())
