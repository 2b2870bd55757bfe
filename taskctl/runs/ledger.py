"""The record of what was used, and its sums. Cost is null where none is known, never 0."""

from collections import Counter
from datetime import datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.paging import Period
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import usage_days, usage_entries
from taskctl.store.transaction import Row, Tx

TOKENS = ("input_tokens", "cached_tokens", "output_tokens")
_COUNTS = ("runs", "runs_without_cost", *TOKENS)
_SUMS = (*_COUNTS, "cost_usd")
_DAY_KEY = ("date", "agent_id", "project", "model")
GROUPINGS = {"agent": "agent_id", "task": "task_id", "project": "project", "model": "model", "date": "date"}

_OF_RUN = (
    usage_entries.select()
    .where(*(usage_entries.c[name] == sa.bindparam(name) for name in ("task_id", "run_id")))
    .order_by(usage_entries.c.id)
)
_ADD_TO_DAY = (
    usage_days.update()
    .where(*(usage_days.c[name] == sa.bindparam(f"of_{name}") for name in _DAY_KEY))
    .values({name: usage_days.c[name] + sa.bindparam(f"more_{name}", type_=usage_days.c[name].type) for name in _SUMS})
)


def enter(tx: Tx, source: Row, used: Row) -> Row:
    """`source` has task_id, run_id, agent_id, project and model. Returns how each of the sums has changed."""
    source = source | {"date": tx.now.astimezone(tx.zone).date().isoformat()}
    found = tx.rows(_OF_RUN, task_id=source["task_id"], run_id=source["run_id"])
    # With no run to add it to, each report stands for one.
    earlier = found if source["run_id"] else []
    more = dict.fromkeys(_SUMS, 0) | used
    more |= {} if earlier else {"runs": 1, "runs_without_cost": int(not more["cost_usd"])}
    is_priced_at_last = bool(earlier and earlier[0]["runs_without_cost"] and more["cost_usd"])
    if is_priced_at_last:
        _add(tx, earlier[0], {"runs_without_cost": -1})
    if same := next((entry for entry in earlier if source.items() <= entry.items()), None):
        _add(tx, same, more, used_at=tx.now)
    else:
        tx.insert_many(usage_entries, [source | more | {"used_at": tx.now}])
        _add_to_day(tx, source, more)
    return more | ({"runs_without_cost": -1} if is_priced_at_last else {})


def _add(tx: Tx, entry: Row, more: Row, **changes: Any) -> None:
    entry |= {name: entry[name] + amount for name, amount in more.items()} | changes
    tx.update(usage_entries, entry["id"], {name: entry[name] for name in (*_SUMS, "used_at")})
    _add_to_day(tx, entry, more)


def _add_to_day(tx: Tx, entry: Row, more: Row) -> None:
    key = {name: entry[name] for name in _DAY_KEY}
    amounts = {f"more_{name}": more.get(name, 0) for name in _SUMS}
    if not tx.execute(_ADD_TO_DAY, **{f"of_{name}": value for name, value in key.items()}, **amounts):
        tx.insert_many(usage_days, [key | more])


def totals(tx: Tx, period: Period, **equal: Any) -> Json:
    """`equal` holds values of task_id, agent_id or project. A list stands for any of its items."""
    return added_up(grouped(tx, None, period, **equal))


def grouped(tx: Tx, column: str | None, period: Period, **equal: Any) -> list[Row]:
    equal = {name: value for name, value in equal.items() if value is not None}
    by_task = "task_id" in (column, *equal)
    sums: dict[Any, Counter[str]] = {}
    for table, within in [(usage_entries, period.covers(usage_entries.c.used_at))] if by_task else _parts(tx, period):
        keys = [table.c[column]] if column else []
        chosen = [
            among(table.c[name], it) if isinstance(it, list) else table.c[name] == it for name, it in equal.items()
        ]
        for row in tx.rows(sa.select(*keys, *sums_of(table)).where(*within, *chosen).group_by(*keys)):
            sums.setdefault(row.pop(column or "", None), Counter()).update(row)
    return [({column: key or None} if column else {}) | added_up([dict(row)]) for key, row in sums.items()]


def sums_of(table: sa.Table) -> list[sa.Label[Any]]:
    return [sa.cast(sa.func.coalesce(sa.func.sum(table.c[it]), 0), table.c[it].type).label(it) for it in _SUMS]


def added_up(rows: list[Row]) -> Json:
    cost = round(sum(row["cost_usd"] or 0 for row in rows), 9)
    return {"cost_usd": cost or None} | {name: sum(row[name] for row in rows) for name in (*TOKENS, *_COUNTS[:2])}


def _parts(tx: Tx, period: Period) -> list[tuple[sa.Table, list[Any]]]:
    """The whole days of a period come from their sums, and its two ends from the entries."""
    used_at, date = usage_entries.c.used_at, usage_days.c.date
    first = period.date_from and _midnight(tx, period.date_from - timedelta.resolution, days_on=1)
    end = period.date_to and _midnight(tx, period.date_to + timedelta(seconds=1), days_on=0)
    if first and end and first >= end:
        return [(usage_entries, period.covers(used_at))]
    parts: list[tuple[sa.Table, list[Any]]] = []
    whole_days = []
    if first:
        whole_days.append(date >= first.date().isoformat())
        parts.append((usage_entries, [*period.covers(used_at), used_at < first]))
    if end:
        whole_days.append(date < end.date().isoformat())
        parts.append((usage_entries, [*period.covers(used_at), used_at >= end]))
    return [(usage_days, whole_days), *parts]


def _midnight(tx: Tx, moment: datetime, days_on: int) -> datetime:
    return datetime.combine(moment.astimezone(tx.zone).date() + timedelta(days=days_on), time(), tx.zone)


def by_task(period: Period, **equal: Any) -> sa.Select[*tuple[Any, ...]]:
    """The dearest first. There may be as many rows as tasks, so the database sorts and pages them."""
    chosen = [usage_entries.c[name] == value for name, value in equal.items() if value is not None]
    # With a period, adding 0 keeps SQLite from reading every entry in the order of its task.
    task_id = usage_entries.c.task_id + constant(0) if period.date_from else usage_entries.c.task_id
    sums = (
        sa.select(task_id.label("task_id"), *sums_of(usage_entries))
        .where(*period.covers(usage_entries.c.used_at), *chosen)
        .group_by(task_id)
        .subquery()
    )
    rounded: Any = sa.cast(sa.func.round(sa.cast(sums.c.cost_usd, sa.Numeric()), 9), sa.Double())
    of_task = [sa.select(tasks.c[it]).where(tasks.c.id == sums.c.task_id).label(it) for it in ("title", "untrusted")]
    shown = [sa.func.nullif(rounded, 0).label("cost_usd"), *(sums.c[name] for name in (*TOKENS, *_COUNTS[:2]))]
    return sa.select(sums.c.task_id.label("task"), *of_task, *shown).order_by(
        sums.c.cost_usd.desc(), (sums.c.input_tokens + sums.c.output_tokens).desc(), sums.c.task_id
    )
