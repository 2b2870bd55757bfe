"""The caps on runs, since each is a paid turn: so many for a task, so many an hour for an agent, and its budget."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.escalation.raising import raise_escalation
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.columns import INTEGER, constant
from taskctl.store.constructs import among
from taskctl.store.rows import Agent, Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgets
from taskctl.store.transaction import Tx
from taskctl.tasks.budget_holds import budget_holding
from taskctl.tasks.holds import Wait, wait_for_budget
from taskctl.tasks.queue import IS_IN_REVIEW
from taskctl.tasks.transitions import Move, last_ordinal, move_task

_counted = runs.alias("counted")
# Reviews have a cap of their own.
_IS_COUNTED = _counted.c.counted & (_counted.c.role == constant("work"))
_RUN_COUNT = sa.select(sa.func.count()).where(_counted.c.task_id == tasks.c.id, _IS_COUNTED).scalar_subquery()
# These take the values of `limits`.
IS_RUNAWAY = (~IS_IN_REVIEW & (sa.bindparam("most_runs", type_=INTEGER) <= _RUN_COUNT)).label("is_runaway")
_HOURLY_CAP = sa.func.coalesce(agents.c.max_runs_per_hour, sa.bindparam("hourly_cap", type_=INTEGER))
_RUNAWAYS = tasks.select().where(among(tasks.c.id, "ids"), IS_RUNAWAY).order_by(tasks.c.id)


class CappedAgent(Agent):
    """As selected with `cap_columns`."""

    cap_counts_from: datetime | None
    holding_budget: int | None


def cap_columns(agent_id: sa.ColumnElement[str]) -> tuple[sa.Label[Any], ...]:
    return _cap_counts_from(agent_id), budget_holding(agent_id)


def _cap_counts_from(agent_id: sa.ColumnElement[str]) -> sa.Label[datetime]:
    """When the earliest run began of as many as the agent may have in an hour."""
    earliest = runs.c.ordinal == last_ordinal(agent_id) - _HOURLY_CAP - sa.bindparam(
        "already_begun", type_=INTEGER
    ) + constant(1)
    return sa.select(runs.c.started_at).where(runs.c.agent_id == agent_id, earliest).label("cap_counts_from")


def limits(tx: Tx, already_begun: int = 0) -> dict[str, int]:
    settings = tx.settings.scheduler
    return {
        "most_runs": settings.max_runs_per_task,
        "hourly_cap": settings.max_runs_per_hour,
        "already_begun": already_begun,
    }


def why_capped(tx: Tx, agent: CappedAgent) -> Wait | None:
    """The predicate follows the agent's name."""
    if agent["holding_budget"]:
        return wait_for_budget(tx.get(budgets, agent["holding_budget"], "budget"), agent["agent_id"])
    if agent["cap_counts_from"] and (until := agent["cap_counts_from"] + timedelta(hours=1)) > tx.now:
        cap = agent["max_runs_per_hour"] or tx.settings.scheduler.max_runs_per_hour
        return Wait("hourly_cap", f"has reached its max_runs_per_hour of {cap}", "time", agent["agent_id"], until=until)
    return None


def block_runaways(tx: Tx, about_to_offer: list[int]) -> bool:
    """Whether there was one."""
    found = tx.rows_as(Task, _RUNAWAYS, ids=about_to_offer, **limits(tx)) if about_to_offer else []
    for task in found:
        block_runaway(tx, task)
    return bool(found)


def block_runaway(tx: Tx, task: Task) -> str:
    most = tx.settings.scheduler.max_runs_per_task
    reason = f"Task {task['id']} has had {most} runs, the most that scheduler.max_runs_per_task allows"
    blocked = move_task(tx, Move(task, "blocked", task["assigned_to_agent"], SYSTEM, reason))
    advice = f"{reason}. See what happened: taskctl task runs {task['id']}"
    raise_escalation(tx, task=blocked, trigger="run_failed", reason=advice, from_agent=None, to_agent=HUMAN)
    return reason
