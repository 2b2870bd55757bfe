"""Applies the rules to the tasks: two statements for each rule, however many tasks there are."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from taskctl.agents.hours import duty_roster
from taskctl.agents.registry import all_agents
from taskctl.errors import as_taskctl_error
from taskctl.escalation.create import TASK_COLUMNS, Cause, record
from taskctl.escalation.triggers import CUTOFF, TRIGGERS, Trigger
from taskctl.expiry import CAUSE_LASTS, expire
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.formats.times import span_text
from taskctl.store.columns import TEXT
from taskctl.store.rows import Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx


class _Found(Task):
    since: datetime
    note: str | None


def watch(
    tx: Tx,
    rules: list[Row],
    triggers: tuple[str, ...],
    minutes: dict[str, int | None] | None = None,
    explained: Sequence[int] = (),
) -> Json:
    """A rule that fails is reported, and the rest go on.

    `minutes` replaces a trigger's threshold for this run. The `explained` tasks are idle for a reason that is told.
    """
    raised, expired, errors = [], 0, []
    for rule in rules:
        if rule["trigger_condition"] not in triggers:
            continue
        outcome = tx.attempt(partial(_apply, tx, rule, (minutes or {}).get(rule["trigger_condition"]), explained))
        if isinstance(outcome, Exception):
            errors.append(f"rule {rule['id']}: {as_taskctl_error(outcome).message}")
        else:
            expired += outcome[0]
            raised += outcome[1]
    return {"escalated": len(raised), "task_ids": raised[:100], "expired": expired, "errors": errors}


def _apply(tx: Tx, rule: Row, minutes: int | None, explained: Sequence[int]) -> tuple[int, list[int]]:
    name = rule["trigger_condition"]
    trigger = TRIGGERS[name]
    if minutes is None:
        minutes = rule["timeout_minutes"]
    if minutes is None:
        minutes = trigger.default_minutes(tx.settings.scheduler)
    cutoff = tx.minutes_ago(-minutes if trigger.looks_ahead else minutes)
    asked = {"rule": rule["id"], "category": rule["task_category"], "agent": rule["from_agent"], "now": tx.now}
    asked["cutoff"] = cutoff
    off_now, off_throughout = _off_duty(tx, cutoff) if name == "after_hours" else ([], [])
    # With no threshold a task is always idle, and each piece of activity would raise the alert anew.
    restarts = minutes > 0 or trigger.since is not tasks.c.last_activity_at
    expired = expire(tx, tx.values(_cleared(trigger, restarts), **asked, off_duty=off_now))
    found = tx.rows_as(_Found, _unreported(trigger), **asked, off_duty=off_throughout, explained=list(explained))
    record(tx, [_cause(tx, rule, task, minutes) for task in found])
    return expired, [task["id"] for task in found]


def _off_duty(tx: Tx, cutoff: Any) -> tuple[list[str], list[str]]:
    agents = all_agents(tx)
    now, earlier = duty_roster(agents, tx.now, tx.zone), duty_roster(agents, cutoff, tx.zone)
    off_now = [agent_id for agent_id, on_duty in now.items() if not on_duty]
    return off_now, [agent_id for agent_id in off_now if not earlier[agent_id]]


def _cause(tx: Tx, rule: Row, task: _Found, minutes: int) -> Cause:
    agent = task["assigned_to_agent"]
    reason = TRIGGERS[rule["trigger_condition"]].reason.format(
        span=span_text(tx.now - task["since"]),
        id=task["id"],
        agent=agent or "nobody",
        note=one_line(task["note"] or "no note", 500),
    )
    return Cause(rule, rule["trigger_condition"], [task], reason, agent, rule["to_agent"], task["since"], minutes)


def _matches(trigger: Trigger) -> sa.ColumnElement[bool]:
    category, agent = sa.bindparam("category", type_=TEXT), sa.bindparam("agent", type_=TEXT)
    return sa.and_(
        trigger.holds,
        category.is_(None) | (tasks.c.category == category),
        agent.is_(None) | (tasks.c.assigned_to_agent == agent),
    )


_REPORTED = sa.and_(escalations.c.rule_id == sa.bindparam("rule"), escalations.c.task_id == tasks.c.id, CAUSE_LASTS)


@cache
def _cleared(trigger: Trigger, restarts: bool) -> sa.Executable:
    lasts = _matches(trigger) & (trigger.since == escalations.c.cause_since) if restarts else _matches(trigger)
    return sa.select(escalations.c.id).join(tasks, _REPORTED).where(lasts.is_not(sa.true()))


@cache
def _unreported(trigger: Trigger) -> sa.Executable:
    return (
        sa.select(
            *TASK_COLUMNS,
            trigger.since.label("since"),
            sa.func.substr(tasks.c.status_note, 1, 2000).label("note"),
        )
        .where(_matches(trigger), trigger.since <= CUTOFF)
        .where(~sa.exists().where(_REPORTED), *(~excuse for excuse in trigger.unless))
        # Not the bare id, whose index would tempt the planner into reading every task in that order.
        .order_by(tasks.c.id + 0)
    )
