"""Which task an agent may claim now, or why there is none. Nothing here writes."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.agents.hours import on_duty, why_not_working
from taskctl.errors import Conflict, Forbidden
from taskctl.formats.text import count
from taskctl.store.columns import BOOLEAN, INTEGER, JSON, TEXT, constant
from taskctl.store.constructs import all_within, among
from taskctl.store.tables.agents import agents
from taskctl.store.tables.messages import offers
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import get_task
from taskctl.tasks.queue import IS_READY, IS_RUNNING, IS_TODO, IS_UP_FOR_GRABS, NOW, QUEUE_ORDER, queue_position

_AGENT = sa.bindparam("agent_id", type_=TEXT)
IS_OWN = tasks.c.assigned_to_agent == _AGENT
IS_OPEN_TO_AGENT = IS_UP_FOR_GRABS & all_within(tasks.c.requires, sa.bindparam("capabilities", type_=JSON))
FITS_HOURS = sa.bindparam("on_duty", type_=BOOLEAN) | tasks.c.after_hours_auth
# A worker's program may still be running.
IS_IN_SLOT = runs.c.slot.is_not(None) & (runs.c.lease_expires_at > NOW)
# As opposed to ended by its own report, after which a program may wind down.
IS_TAKEN_AWAY = (runs.c.ended_by != runs.c.agent_id) | runs.c.outcome.in_(
    [constant("cancelled"), constant("reassigned")]
)
_IS_STOPPING = IS_IN_SLOT & IS_TAKEN_AWAY
_IS_OFFER = (offers.c.agent_id == _AGENT) & offers.c.exhausted_at.is_(None)

_earlier = runs.alias("earlier")
_LAST_ORDINAL = sa.select(sa.func.max(_earlier.c.ordinal)).where(_earlier.c.agent_id == _AGENT).scalar_subquery()
_HOURLY_CAP = sa.func.coalesce(agents.c.max_runs_per_hour, sa.bindparam("hourly_cap", type_=INTEGER))
_STANDING = sa.select(
    agents,
    sa.select(sa.func.count()).where(IS_RUNNING, IS_OWN).scalar_subquery().label("running"),
    _LAST_ORDINAL.label("last_ordinal"),
    sa.select(runs.c.started_at)
    .where(runs.c.agent_id == _AGENT, runs.c.ordinal == _LAST_ORDINAL - _HOURLY_CAP + constant(1))
    .scalar_subquery()
    .label("cap_counts_from"),
    # These spare most claims most of the queries below.
    sa.exists().where(_IS_STOPPING).label("any_stopping"),
    sa.exists().where(_IS_OFFER).label("any_offered"),
    sa.exists().where(IS_TODO, IS_OWN).label("any_own"),
).where(agents.c.agent_id == _AGENT)
_STOPPING = sa.select(runs.c.agent_id, runs.c.task_id).where(_IS_STOPPING)

_RUN_COUNT = sa.select(sa.func.count()).where(runs.c.task_id == tasks.c.id, runs.c.counted).scalar_subquery()
_CLAIMABLE = (
    sa.select(tasks, _RUN_COUNT.label("run_count"))
    .where(IS_READY, FITS_HOURS, ~among(tasks.c.id, "stopping"))
    # PostgreSQL reads the unassigned queue from its index only if the order names the assignee.
    .order_by(tasks.c.assigned_to_agent, *QUEUE_ORDER)
)
_OFFERED = _CLAIMABLE.where(IS_OWN, tasks.c.id.in_(sa.select(offers.c.task_id).where(_IS_OFFER)))
_BEST_OWN = _CLAIMABLE.where(IS_OWN).limit(constant(1))
_BEST_UNASSIGNED = _CLAIMABLE.where(IS_OPEN_TO_AGENT).limit(constant(1))
_NAMED = _CLAIMABLE.where(tasks.c.id == sa.bindparam("task_id"), IS_OWN | IS_OPEN_TO_AGENT)


@dataclass(frozen=True)
class Choice:
    agent: Row
    # With its `run_count`.
    task: Row | None = None
    reason: str = ""


def standing(tx: Tx, agent_id: str) -> Row | None:
    """The agent's row, with what it is running and has run."""
    return tx.row(_STANDING, agent_id=agent_id, now=tx.now, hourly_cap=tx.settings.scheduler.max_runs_per_hour)


def eligibility(tx: Tx, agent: Row) -> dict[str, Any]:
    """The parameters of this module's conditions."""
    duty = on_duty(agent, tx.now, tx.zone)
    return {"agent_id": agent["agent_id"], "capabilities": agent["capabilities"], "on_duty": duty, "now": tx.now}


def choose(tx: Tx, agent: Row, task_id: int | None = None) -> Choice:
    agent_id = agent["agent_id"]
    named = None if task_id is None else _claimable_in_time(tx, agent_id, task_id)
    stopping = tx.rows(_STOPPING, now=tx.now) if agent["any_stopping"] else []
    taken = agent["running"] + sum(run["agent_id"] == agent_id for run in stopping)
    if reason := why_stopped(tx, agent) or _why_full(agent, taken):
        return Choice(agent, reason=reason)
    asked = eligibility(tx, agent) | {"stopping": [run["task_id"] for run in stopping]}
    offered = tx.rows(_OFFERED, **asked) if agent["any_offered"] else []
    if named:
        task = tx.row(_NAMED, task_id=task_id, **asked)
        if task and task not in offered and taken + len(offered) >= agent["max_concurrent_tasks"]:
            return Choice(agent, reason=f"The free slot of {agent_id} is held for task {offered[0]['id']}")
        return Choice(agent, task, "" if task else _why_not(named, agent, asked))
    queues = [_BEST_OWN, _BEST_UNASSIGNED] if agent["any_own"] else [_BEST_UNASSIGNED]
    heads = offered[:1] or [task for queue in queues for task in tx.rows(queue, **asked)]
    if heads:
        return Choice(agent, min(heads, key=queue_position))
    hours = "" if asked["on_duty"] else " outside its working hours"
    return Choice(agent, reason=f"No task is ready for {agent_id}{hours}")


def why_stopped(tx: Tx, agent: Row) -> str | None:
    """What keeps the agent from any claim, however many slots and tasks there are."""
    if tx.settings.paused:
        return "The board is paused"
    if reason := why_not_working(agent, tx.now):
        return f"{agent['agent_id']} {reason}"
    if agent["cap_counts_from"] and agent["cap_counts_from"] > tx.now - timedelta(hours=1):
        cap = agent["max_runs_per_hour"] or tx.settings.scheduler.max_runs_per_hour
        return f"{agent['agent_id']} has reached its max_runs_per_hour of {cap}"
    return None


def _why_full(agent: Row, taken: int) -> str | None:
    if taken < agent["max_concurrent_tasks"]:
        return None
    return f"{agent['agent_id']} has no free slot: it takes {count(agent['max_concurrent_tasks'], 'task')} at once"


def _claimable_in_time(tx: Tx, agent_id: str, task_id: int) -> Row:
    """Refuses a task for which waiting makes no sense."""
    task = get_task(tx, task_id)
    holder = task["assigned_to_agent"]
    if task["status"] != "todo":
        raise Conflict(f"Task {task_id} is {task['status']}" + (f", with {holder}" if holder else ""))
    if holder not in (None, agent_id):
        raise Forbidden(f"Task {task_id} is assigned to {holder}, who alone may claim it")
    return task


def _why_not(task: Row, agent: Row, asked: Row) -> str:
    if task["assigned_to_agent"] is None:
        if task["triage"]:
            return f"Task {task['id']} is waiting for triage"
        if lacking := sorted(set(task["requires"]) - set(agent["capabilities"])):
            return f"Task {task['id']} requires {', '.join(lacking)}, which {agent['agent_id']} lacks"
    if not (asked["on_duty"] or task["after_hours_auth"]):
        return f"{agent['agent_id']} is outside its working hours"
    if task["id"] in asked["stopping"]:
        return f"The last program on task {task['id']} is still being stopped"
    waits_for = "its not_before time" if (task["not_before"] or asked["now"]) > asked["now"] else "a prerequisite"
    return f"Task {task['id']} is not ready: it waits for {waits_for}"
