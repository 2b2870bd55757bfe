"""Logged time, added up."""

from collections import defaultdict

import sqlalchemy as sa

from taskctl.store.paging import Period, equal_to
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx

_KEYS = {
    "agent": work_logs.c.agent_id,
    "task": work_logs.c.task_id,
    "category": tasks.c.category,
    "date": work_logs.c.created_at,
}


def time_report(tx: Tx, group_by: str, agent_id: str | None, period: Period, project: str | None) -> list[Row]:
    """The largest first, or by date. A date is a day in the board's zone."""
    keys = [_KEYS[group_by].label(group_by), *([tasks.c.title] if group_by == "task" else [])]
    minutes = sa.cast(sa.func.sum(work_logs.c.time_spent_minutes), sa.BigInteger())
    sums = (
        sa.select(*keys, minutes.label("total_minutes"), sa.func.count().label("entries"))
        .select_from(work_logs.join(tasks) if project or group_by in ("task", "category") else work_logs)
        .where(work_logs.c.time_spent_minutes.is_not(None), *equal_to(work_logs, agent_id=agent_id))
        .where(*period.covers(work_logs.c.created_at), *equal_to(tasks, project=project))
        .group_by(*keys)
    )
    if group_by != "date":
        return tx.rows(sums.order_by(minutes.desc(), keys[0]))
    days: dict[str, Row] = defaultdict(lambda: {"total_minutes": 0, "entries": 0})
    zone = tx.zone
    for moment in tx.rows(sums):
        day = days[moment["date"].astimezone(zone).date().isoformat()]
        day["total_minutes"] += moment["total_minutes"]
        day["entries"] += moment["entries"]
    return [{"date": date} | day for date, day in sorted(days.items())]
