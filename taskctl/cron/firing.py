"""Fires what is due. A tick and the move of `next_run_at` past it are one transaction, so no tick fires twice."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from taskctl.cron.saving import kind_of
from taskctl.cron.schedules import latest_tick, next_tick, schedule_of
from taskctl.cron.templates import create_tasks, release_ticks
from taskctl.cron.wakes import wake
from taskctl.formats.jsonio import Json, plain
from taskctl.formats.text import one_line
from taskctl.formats.values import SYSTEM
from taskctl.store.columns import TIME
from taskctl.store.tables.cron import cron_jobs, task_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

Effect = Callable[[Tx, Sequence[tuple[Row, datetime]]], list[Row]]

# A clock that is set back by less than this repeats no tick.
_CLOCK_SLACK = timedelta(minutes=5)
_FUTURE = sa.bindparam("future", type_=TIME)
_DUE = {
    table: table.select()
    .where(
        table.c.enabled,
        (sa.func.coalesce(table.c.next_run_at, NOW) <= NOW)
        | (table.c.last_run_at > _FUTURE)
        | (table.c.updated_at > _FUTURE),
    )
    .order_by(table.c.id)
    for table in (task_templates, cron_jobs)
}


def fire_due(tx: Tx) -> Json:
    """A pause holds back wake jobs, which would start agents, as downtime does. New tasks wait by themselves."""
    errors: list[str] = []
    times = {"now": tx.now, "future": tx.now + _CLOCK_SLACK}
    ticks = _fire_what_can(tx, task_templates, tx.rows(_DUE[task_templates], **times), create_tasks, errors)
    jobs = [] if tx.settings.paused else tx.rows(_DUE[cron_jobs], **times)
    return {
        "created": [tick for tick in ticks if "reason" not in tick],
        "skipped": [tick for tick in ticks if "reason" in tick],
        "woken": _fire_what_can(tx, cron_jobs, jobs, wake, errors),
        "errors": errors,
    }


def _fire_what_can(tx: Tx, table: sa.Table, rows: list[Row], effect: Effect, errors: list[str]) -> list[Row]:
    """Fires the rows as one set, and halves a set that fails until the bad row stands alone."""
    if not rows:
        return []
    outcome = tx.attempt(lambda: _fire(tx, table, rows, effect))
    if not isinstance(outcome, Exception):
        return outcome
    if len(rows) == 1:
        errors.append(f"{kind_of(table)} {rows[0]['id']} ({one_line(rows[0]['name'], 60)}): {one_line(str(outcome))}")
        # With no time of its own it is tried in every cycle, but does not keep the loop awake.
        tx.update(table, rows[0]["id"], {"next_run_at": None})
        return []
    halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    return [fired for half in halves for fired in _fire_what_can(tx, table, half, effect, errors)]


def _fire(tx: Tx, table: sa.Table, rows: list[Row], effect: Effect) -> list[Row]:
    ticks, changes = [], {}
    for row in (_as_of_now(tx, table, row) for row in rows):
        schedule = schedule_of(row)
        first = row["next_run_at"] or next_tick(
            schedule, max(row["updated_at"], row["last_run_at"] or row["updated_at"])
        )
        changes[row["id"]] = {"enabled": True, "last_run_at": row["last_run_at"], "next_run_at": first}
        if first <= tx.now:
            tick, following = latest_tick(schedule, first, tx.now)
            ticks.append((row, tick))
            again = not row.get("run_once")
            changes[row["id"]] = {"enabled": again, "last_run_at": tx.now, "next_run_at": following if again else None}
        changes[row["id"]]["updated_at"] = row["updated_at"]
    tx.update_many(table, changes)
    fired = [
        {f"{kind_of(table)}_id": row["id"], "name": row["name"], "tick": tick} | outcome
        for (row, tick), outcome in zip(ticks, effect(tx, ticks), strict=True)
    ]
    for firing in fired:
        kind = "cron.skipped" if "reason" in firing else "cron.fired"
        tx.emit(kind, plain(firing), task_id=firing.get("task_id"), actor=SYSTEM)
    return fired


def _as_of_now(tx: Tx, table: sa.Table, row: Row) -> Row:
    """Undoes what a clock that ran fast left in a row, which would otherwise wait until that time came round."""
    if max(row["updated_at"], row["last_run_at"] or tx.now) <= tx.now + _CLOCK_SLACK:
        return row
    tx.emit("cron.rescheduled", {f"{kind_of(table)}_id": row["id"], "name": row["name"]}, actor=SYSTEM)
    if table is task_templates:
        release_ticks(tx, row, tx.now + timedelta(days=1))
    # A template catches up, since its tasks' keys stop a repeat. A wake job has none, so it counts from now.
    last_run_at = tx.now if table is cron_jobs and row["last_run_at"] else None
    return row | {"updated_at": min(row["updated_at"], tx.now), "last_run_at": last_run_at, "next_run_at": None}
