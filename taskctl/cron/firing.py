"""Fires what is due. A tick and the move of `next_run_at` past it are one transaction, so no tick fires twice."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from taskctl.cron.saving import kind_of
from taskctl.cron.schedules import latest_tick, next_tick, schedule_of, tick_variables
from taskctl.cron.wakes import wake
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, plain
from taskctl.formats.paths import as_text
from taskctl.formats.templates import render
from taskctl.formats.text import one_line
from taskctl.formats.values import SYSTEM
from taskctl.store.tables.cron import cron_jobs, task_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import OWN_KEY_PREFIX, insert_tasks, new_row
from taskctl.tasks.fields import NewTask
from taskctl.tasks.queue import NOW

Effect = Callable[[Tx, Sequence[tuple[Row, datetime]]], list[Row]]

_DUE = {
    table: table.select().where(table.c.enabled, sa.func.coalesce(table.c.next_run_at, NOW) <= NOW).order_by(table.c.id)
    for table in (task_templates, cron_jobs)
}


def fire_due(tx: Tx) -> Json:
    """A pause holds back wake jobs, which would start agents, as downtime does. New tasks wait by themselves."""
    errors: list[str] = []
    templates = tx.rows(_DUE[task_templates], now=tx.now)
    jobs = [] if tx.settings.paused else tx.rows(_DUE[cron_jobs], now=tx.now)
    return {
        "created": _fire_what_can(tx, task_templates, templates, _create_tasks, errors),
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
    for row in rows:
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
    tx.update_many(table, changes)
    fired = [
        {f"{kind_of(table)}_id": row["id"], "name": row["name"], "tick": tick} | outcome
        for (row, tick), outcome in zip(ticks, effect(tx, ticks), strict=True)
    ]
    for firing in fired:
        tx.emit("cron.fired", plain(firing), task_id=firing.get("task_id"), actor=SYSTEM)
    return fired


def _create_tasks(tx: Tx, ticks: Sequence[tuple[Row, datetime]]) -> list[Row]:
    rows = [new_row(tx, _task_for(tx, template, tick), SYSTEM) for template, tick in ticks]
    return [{"task_id": task["id"]} for task, _ in insert_tasks(tx, rows, "Created on a schedule")]


def _task_for(tx: Tx, template: Row, tick: datetime) -> NewTask:
    variables = tick_variables(tx, template, tick)
    title = render(template["task_title_template"], variables).strip() or template["name"]
    offset = template["deadline_offset_minutes"]
    fields = {name: template[name] for name in ("assigned_to_agent", "tags", "after_hours_auth", "metadata")}
    fields |= {
        "title": title[: limits.TITLE_CHARACTERS],
        "description": render(template["task_description_template"] or "", variables) or None,
        "priority": template["task_priority"],
        "category": template["task_category"],
        "deadline": tick + timedelta(minutes=offset) if offset else None,
        # The key's unique index is a second guard against a tick firing twice.
        "idempotency_key": f"{OWN_KEY_PREFIX}template:{template['id']}:{as_text(tick)}",
    }
    return NewTask.parse(fields, tx)
