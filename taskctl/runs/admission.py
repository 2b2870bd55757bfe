"""Which task each agent may start now, or why there is none. Nothing here writes.

Holds belong to the task and bind everyone. Room belongs to the agent, and governs what it is given.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskctl.agents.hours import on_duty
from taskctl.agents.liveness import slots_of, why_not_working
from taskctl.errors import Conflict, Forbidden, NotFound
from taskctl.formats.text import count
from taskctl.runs import caps
from taskctl.store.columns import BOOLEAN, INTEGER, JSON, TEXT, constant
from taskctl.store.constructs import all_within, among, checked_per_row, each_of, in_subquery
from taskctl.store.rows import Task
from taskctl.store.statements import keeping_plans
from taskctl.store.tables.agents import agents
from taskctl.store.tables.messages import offers
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import HOLD, IS_IN_SLOT, IS_READY, HeldTask, Wait, holds_on, require_unheld
from taskctl.tasks.ownership import require_capable
from taskctl.tasks.queue import IS_RUNNING, IS_TODO, IS_UP_FOR_GRABS, QUEUE_ORDER, queue_position
from taskctl.tasks.review_state import AWAITS_A_VERDICT, IS_BEING_REVIEWED
from taskctl.tasks.transitions import FLAGS, FlaggedTask, last_ordinal


class AgentLoad(caps.CappedAgent):
    """An agent, with what it is running and has run. One that is not registered has nulls in its own columns."""

    is_registered: bool
    taken_slots: int
    last_ordinal: int
    # These spare most claims most of the queries below.
    any_offered: bool
    any_own: bool
    any_review: bool


class Claimable(FlaggedTask, HeldTask):
    is_runaway: bool


# The projects whose tasks a claim takes, with "" for tasks that have none. None means any.
Projects = tuple[str, ...] | None

# These take the values of `eligibility`.
FITS_PROJECTS = sa.bindparam("any_project", type_=BOOLEAN) | among(
    sa.func.coalesce(tasks.c.project, constant("")), "projects"
)
IS_NOT_ITS_TO_REVIEW = sa.func.coalesce(tasks.c.reviewer, constant("")) != sa.bindparam("agent_id", type_=TEXT)
IS_OWN = tasks.c.assigned_to_agent == sa.bindparam("agent_id", type_=TEXT)
IS_OPEN_TO_AGENT = IS_UP_FOR_GRABS & all_within(tasks.c.requires, sa.bindparam("capabilities", type_=JSON))
FITS_HOURS = sa.bindparam("on_duty", type_=BOOLEAN) | tasks.c.after_hours_auth
SUITS_AGENT = (IS_OWN | (IS_OPEN_TO_AGENT & IS_NOT_ITS_TO_REVIEW)) & FITS_HOURS & FITS_PROJECTS
# As opposed to ended by its own report, after which a program may wind down.
IS_TAKEN_AWAY = (runs.c.ended_by != runs.c.agent_id) | runs.c.outcome.in_(
    [constant("cancelled"), constant("reassigned")]
)

_names = each_of("agents")
_name = _names.c.value
_IS_LIVE_OFFER = offers.c.exhausted_at.is_(None)
_RUNNING = sa.select(sa.func.count()).where(IS_RUNNING, tasks.c.assigned_to_agent == _name).scalar_subquery()
# The empty text keeps SQLite from reading all of the agent's runs instead of the few that are in a slot.
_STOPPING = sa.select(sa.func.count()).where(IS_IN_SLOT, IS_TAKEN_AWAY, runs.c.agent_id.concat(constant("")) == _name)
_ITS_REVIEWS = AWAITS_A_VERDICT & (reviews.c.reviewer == _name)
_REVIEWING = sa.select(sa.func.count()).select_from(reviews).where(_ITS_REVIEWS, IS_BEING_REVIEWED).scalar_subquery()
_LOADS = sa.select(
    _name.label("agent_id"),
    *(column for column in agents.c if column.name not in ("agent_id", "metadata")),
    agents.c.agent_id.is_not(None).label("is_registered"),
    (_RUNNING + _REVIEWING + _STOPPING.scalar_subquery()).label("taken_slots"),
    last_ordinal(_name).label("last_ordinal"),
    *caps.cap_columns(_name),
    sa.exists().where(offers.c.agent_id == _name, _IS_LIVE_OFFER).label("any_offered"),
    sa.exists().where(IS_TODO, tasks.c.assigned_to_agent == _name).label("any_own"),
    sa.exists().where(_ITS_REVIEWS).label("any_review"),
).select_from(_names.outerjoin(agents, agents.c.agent_id == _name))
_LOADS = keeping_plans(_LOADS)

_CLAIMABLE = sa.select(tasks, *FLAGS, caps.IS_RUNAWAY)
_NAMED = _CLAIMABLE.add_columns(HOLD).where(tasks.c.id == sa.bindparam("task_id"))
_SUITS_ITS_AGENT = (tasks.c.after_hours_auth | among(tasks.c.assigned_to_agent, "on_duty")) & FITS_PROJECTS
_offered_to_them = sa.select(offers.c.task_id).where(among(offers.c.agent_id, "agents"), _IS_LIVE_OFFER)
_OFFERED = _CLAIMABLE.where(tasks.c.id.in_(_offered_to_them.correlate(None)), IS_READY, _SUITS_ITS_AGENT)
_head_of_own = (
    sa.select(tasks.c.id)
    .where(tasks.c.assigned_to_agent == _name, IS_READY, checked_per_row(_SUITS_ITS_AGENT))
    .order_by(*QUEUE_ORDER)
    .limit(constant(1))
    .correlate(_names)
)
_BEST_OWN = _CLAIMABLE.where(
    in_subquery(tasks.c.id, sa.select(_head_of_own.scalar_subquery()).select_from(_names).scalar_subquery())
)
_BEST_UNASSIGNED = (
    _CLAIMABLE.where(IS_OPEN_TO_AGENT, IS_READY, checked_per_row(FITS_HOURS, FITS_PROJECTS))
    # PostgreSQL reads the unassigned queue from its index only if the order names the assignee.
    .order_by(tasks.c.assigned_to_agent, *QUEUE_ORDER)
    .limit(sa.bindparam("most", type_=INTEGER))
)
_BEST_NOT_TO_REVIEW = _BEST_UNASSIGNED.where(checked_per_row(IS_NOT_ITS_TO_REVIEW))
_awaiting_it = sa.select(reviews.c.task_id).where(
    AWAITS_A_VERDICT, reviews.c.reviewer == sa.bindparam("agent_id", type_=TEXT), ~IS_BEING_REVIEWED
)
IS_ITS_TO_REVIEW = tasks.c.id.in_(_awaiting_it.correlate(None))
_BEST_REVIEW = (
    _CLAIMABLE.where(IS_ITS_TO_REVIEW, checked_per_row(HOLD.is_(None), FITS_HOURS, FITS_PROJECTS))
    .order_by(*QUEUE_ORDER)
    .limit(constant(1))
)
_MAY_REVIEW = sa.select(tasks.c.id).where(tasks.c.id == sa.bindparam("task_id"), IS_ITS_TO_REVIEW)


@dataclass(frozen=True)
class Choice:
    agent: AgentLoad
    task: Claimable | None = None
    # Why there is none.
    reason: str = ""


class _Kind(NamedTuple):
    """Agents of one kind may take the same unassigned tasks."""

    capabilities: tuple[str, ...]
    on_duty: bool


def agent_loads(tx: Tx, agent_ids: Sequence[str]) -> dict[str, AgentLoad]:
    found = tx.rows_as(AgentLoad, _LOADS, agents=list(agent_ids), now=tx.now, **caps.limits(tx))
    return {agent["agent_id"]: agent for agent in found}


def registered(tx: Tx, agent_id: str) -> AgentLoad:
    agent = agent_loads(tx, [agent_id])[agent_id]
    if not agent["is_registered"]:
        raise NotFound(f"{agent_id} has been deregistered")
    return agent


def eligibility(tx: Tx, agent: AgentLoad, projects: Projects = None) -> dict[str, Any]:
    return _kind(tx, agent)._asdict() | {"agent_id": agent["agent_id"], "now": tx.now} | in_projects(projects)


def in_projects(projects: Projects) -> dict[str, Any]:
    return {"any_project": projects is None, "projects": list(projects or ())}


def obstacle(tx: Tx, agent: caps.CappedAgent) -> Wait | None:
    """What keeps the agent from being given anything, however many slots and tasks there are."""
    return why_not_working(tx, agent) or caps.why_capped(tx, agent)


def require_may_have_begun(tx: Tx, created: Sequence[Row]) -> None:
    """A task that an agent creates in progress or done is under the same rules as one that it then starts."""
    begun = [] if tx.is_operator else [task for task in created if task["status"] in ("in_progress", "done")]
    if begun:
        require_unheld(tx, [task["id"] for task in begun])
    for agent_id in {task["assigned_to_agent"] for task in begun if task["status"] == "in_progress"}:
        require_within_caps(tx, agent_id, already_begun=1)


def require_within_caps(tx: Tx, agent_id: str, already_begun: int = 0) -> AgentLoad:
    """The part of an agent's room that also binds a start which nobody offered it."""
    [agent] = tx.rows_as(AgentLoad, _LOADS, agents=[agent_id], now=tx.now, **caps.limits(tx, already_begun))
    if capped := caps.why_capped(tx, agent):
        raise Conflict(f"{agent_id} {capped.predicate}")
    return agent


def choose(tx: Tx, agent: AgentLoad, task_id: int | None = None, projects: Projects = None) -> Choice:
    return _choose_named(tx, agent, task_id) if task_id else next(choose_best(tx, [agent], projects))


def choose_best(tx: Tx, claimants: Sequence[AgentLoad], projects: Projects = None) -> Iterator[Choice]:
    """For different agents, as if each had started its choice before the next one chose. It reads all first."""
    reasons = {agent["agent_id"]: _why_no_room(tx, agent) for agent in claimants}
    able = [agent for agent in claimants if not reasons[agent["agent_id"]]]
    kinds = {agent["agent_id"]: _kind(tx, agent) for agent in able}
    with_offers = {it["agent_id"]: kinds[it["agent_id"]] for it in able if it["any_offered"]}
    offered = _own_tasks(tx, _OFFERED, with_offers, projects)
    unoffered = [agent for agent in able if agent["agent_id"] not in offered]
    with_own = {it["agent_id"]: kinds[it["agent_id"]] for it in unoffered if it["any_own"]}
    own = _own_tasks(tx, _BEST_OWN, with_own, projects)
    asked = {"most": len(unoffered), "now": tx.now} | caps.limits(tx) | in_projects(projects)
    queues = {
        kind: tx.rows_as(Claimable, _BEST_UNASSIGNED, **kind._asdict(), **asked)[::-1]
        for kind in {kinds[agent["agent_id"]] for agent in unoffered}
    }
    taken: set[int] = set()
    for agent in claimants:
        name = agent["agent_id"]
        if reason := reasons[name]:
            yield Choice(agent, reason=reason)
            continue
        queue = queues.get(kinds[name], [])
        while queue and queue[-1]["id"] in taken:
            queue.pop()
        if queue and queue[-1]["reviewer"] == name:
            others = tx.rows_as(Claimable, _BEST_NOT_TO_REVIEW, **asked | eligibility(tx, agent, projects))
            queue = [task for task in others[::-1] if task["id"] not in taken]
        heads = offered.get(name) or [*own.get(name, ()), *queue[-1:]]
        if agent["any_review"]:
            heads += tx.rows_as(Claimable, _BEST_REVIEW, **asked | eligibility(tx, agent, projects))
        if heads:
            best = min(heads, key=_claim_order)
            taken.add(best["id"])
            yield Choice(agent, best)
        else:
            hours = "" if kinds[name].on_duty else " outside its working hours"
            yield Choice(agent, reason=f"No task is ready for {name}{hours}")


def _claim_order(task: Task) -> tuple[Any, ...]:
    """Finished work waits for a review, so only an urgent task comes before one."""
    return task["original_priority"] != 1, task["status"] != "review", queue_position(task)


def _kind(tx: Tx, agent: AgentLoad) -> _Kind:
    return _Kind(tuple(agent["capabilities"]), on_duty(agent, tx.now, tx.zone))


def _own_tasks(
    tx: Tx, statement: sa.Executable, kinds: dict[str, _Kind], projects: Projects = None
) -> dict[str | None, list[Claimable]]:
    found = defaultdict(list)
    asked = {"agents": list(kinds), "on_duty": [name for name, kind in kinds.items() if kind.on_duty], "now": tx.now}
    for task in tx.rows_as(Claimable, statement, **asked, **caps.limits(tx), **in_projects(projects)) if kinds else ():
        found[task["assigned_to_agent"]].append(task)
    return found


def _why_no_room(tx: Tx, agent: AgentLoad) -> str | None:
    name, slots = agent["agent_id"], slots_of(agent)
    if tx.settings.paused:
        return "The board is paused"
    if found := obstacle(tx, agent):
        return f"{name} {found.predicate}"
    return (
        f"{name} has no free slot: it takes {count(slots, 'task')} at once" if agent["taken_slots"] >= slots else None
    )


def _choose_named(tx: Tx, agent: AgentLoad, task_id: int) -> Choice:
    """Raises where waiting makes no sense."""
    name = agent["agent_id"]
    if (task := tx.row_as(Claimable, _NAMED, task_id=task_id, now=tx.now, **caps.limits(tx))) is None:
        raise NotFound(f"There is no task {task_id}")
    holder, hold = task["assigned_to_agent"], holds_on(tx, [task]).get(task_id)
    if hold and task["hold"] == "question":
        raise hold.refusal(tx, task_id)
    is_review = agent["any_review"] and tx.value(_MAY_REVIEW, task_id=task_id, agent_id=name)
    if task["status"] != "todo" and not is_review:
        state = "in review" if task["status"] == "review" else task["status"]
        raise Conflict(f"Task {task_id} is {state}" + (f", with {holder}" if holder else ""))
    if holder not in (None, name) and not is_review:
        raise Forbidden(f"Task {task_id} is assigned to {holder}, who alone may claim it")
    reason = hold.sentence(tx, task_id) if hold else _why_no_room(tx, agent) or _why_not_for(tx, agent, task)
    return Choice(agent, reason=reason) if reason else Choice(agent, task)


def _why_not_for(tx: Tx, agent: AgentLoad, task: Claimable) -> str | None:
    name, kind = agent["agent_id"], _kind(tx, agent)
    try:
        if task["assigned_to_agent"] is None:
            require_capable(tx, task, name)
    except Conflict as lack:
        return lack.message
    if not (kind.on_duty or task["after_hours_auth"]):
        return f"{name} is outside its working hours"
    offered = sorted(_own_tasks(tx, _OFFERED, {name: kind} if agent["any_offered"] else {})[name], key=queue_position)
    is_full = agent["taken_slots"] + len(offered) >= slots_of(agent)
    if is_full and all(other["id"] != task["id"] for other in offered):
        return f"The free slot of {name} is held for task {offered[0]['id']}"
    return None
