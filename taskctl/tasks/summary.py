"""The board in numbers."""

from collections import Counter
from datetime import datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.formats.values import CLOSED_STATUSES, HUMAN, PRIORITY_NAMES, STATUSES
from taskctl.store.columns import constant
from taskctl.store.constructs import seconds_between
from taskctl.store.paging import Period, equal_to
from taskctl.store.tables.agents import agents
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import HELD_BY_CANCELLED
from taskctl.tasks.queue import IS_OPEN


def count_of(*conditions: Any) -> sa.ScalarSelect[int]:
    return sa.select(sa.func.count()).select_from(tasks).where(*conditions).scalar_subquery()


def overdue_count(tx: Tx, *conditions: Any) -> sa.ScalarSelect[int]:
    return count_of(tasks.c.closed_at.is_(None), tasks.c.deadline <= tx.now, *conditions)


def summarise(tx: Tx, period: Period, project: str | None) -> Json:
    """`by_status` counts every task created in the period. The rest count the open ones."""
    within = [*period.covers(tasks.c.created_at), *equal_to(tasks, project=project)]
    keys = (tasks.c.status, tasks.c.assigned_to_agent, tasks.c.original_priority)
    by_status, by_priority = Counter(dict.fromkeys(STATUSES, 0)), Counter(dict.fromkeys(map(str, PRIORITY_NAMES), 0))
    by_agent: Counter[str | None] = Counter()
    for status, agent, priority, number in tx.connection.execute(
        sa.select(*keys, sa.func.count()).where(IS_OPEN, *within).group_by(*keys)
    ):
        by_status[status] += number
        by_priority[str(priority)] += number
        by_agent[agent] += number
    closed = [count_of(tasks.c.status == constant(status), *within).label(status) for status in CLOSED_STATUSES]
    [counts] = tx.rows(sa.select(*closed, overdue_count(tx, *within).label("overdue")))
    unassigned = by_agent.pop(None, 0)
    return {
        "by_status": dict(by_status) | {status: counts[status] for status in CLOSED_STATUSES},
        "by_priority": dict(by_priority),
        "by_agent": dict(sorted(by_agent.items())),
        "overdue": counts["overdue"],
        "unassigned": unassigned,
        "held_by_cancelled": tx.values(
            sa.select(tasks.c.id).where(tasks.c.id.in_(HELD_BY_CANCELLED), *within).order_by(tasks.c.id).limit(100)
        ),
        "unregistered_assignees": sorted(by_agent.keys() - {HUMAN, *tx.values(sa.select(agents.c.agent_id))}, key=str),
    }


def statistics(tx: Tx, days: int) -> Json:
    """The completion rate is the share of tasks created in the period that are now done."""
    since = tx.now - timedelta(days=days)
    is_new, is_done = tasks.c.created_at >= since, tasks.c.status == constant("done")
    created = tx.value(sa.select(count_of(is_new)))
    [closed] = tx.rows(
        sa.select(
            sa.func.count().label("all"),
            sa.func.count().filter(is_done).label("done"),
            sa.func.count().filter(is_done, is_new).label("new_and_done"),
            sa.func.avg(seconds_between(tasks.c.created_at, tasks.c.closed_at)).filter(is_done).label("seconds"),
        ).where(tasks.c.closed_at >= since)
    )
    return {
        "days": days,
        "created": created,
        "completed": closed["done"],
        "cancelled": closed["all"] - closed["done"],
        "completion_rate": round(closed["new_and_done"] / created, 4) if created else None,
        "avg_resolution_minutes": None if closed["seconds"] is None else round(closed["seconds"] / 60, 1),
        "by_day": _by_day(tx, min(days, 92)),
    }


def _by_day(tx: Tx, days: int) -> list[Json]:
    today = tx.now.astimezone(tx.zone).date()
    dates = [today - timedelta(days=back) for back in reversed(range(days))]
    counts = []
    for day in dates:
        start, end = (datetime.combine(day + timedelta(days=step), time(), tx.zone) for step in (0, 1))
        counts.append(count_of(tasks.c.created_at >= start, tasks.c.created_at < end))
        counts.append(count_of(tasks.c.closed_at >= start, tasks.c.closed_at < end, tasks.c.status != "cancelled"))
    found = tx.connection.execute(sa.select(*counts)).one()
    return [{"date": day, "created": found[2 * at], "completed": found[2 * at + 1]} for at, day in enumerate(dates)]
