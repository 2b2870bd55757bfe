"""Reads what the dispatcher needs: only the tasks that could win a slot, in a fixed number of statements."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.agents.hours import duty_roster
from taskctl.agents.liveness import ALL_AGENTS, agents_in_turn, pulling_agents, slots_of, transport_name
from taskctl.config.settings import SchedulerSettings
from taskctl.runs.admission import FITS_PROJECTS, Projects, in_projects, obstacle
from taskctl.runs.caps import CappedAgent, cap_columns, limits
from taskctl.store.constructs import among, checked_per_row, in_subquery
from taskctl.store.rows import Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.messages import offers
from taskctl.store.tables.runs import pullers
from taskctl.store.tables.tasks import task_dependencies, tasks, work_logs
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import IS_READY, Wait, prerequisite, with_prerequisites
from taskctl.tasks.queue import IS_RUNNING, IS_UP_FOR_GRABS, NOW, QUEUE_ORDER


class Candidate(Task):
    """A task that has a slot or could win one, with `_COLUMNS`."""

    # Of one that is running or offered.
    slot_since: datetime
    slot_row: int | None
    # Of one that is offered.
    agent_id: str
    is_ready: bool
    automatic: bool
    attempts: int
    message_id: int | None
    settled_at: datetime | None
    undeliverable_at: datetime | None
    exhausted_at: datetime | None
    # Of one that is waiting.
    freed_at: datetime | None
    activity_row: int | None


@dataclass
class AgentState:
    """An agent, as the dispatcher sees it."""

    agent: CappedAgent
    # Why it gets no work at all, if that is so.
    obstacle: Wait | None
    on_duty: bool
    has_transport: bool
    pulling: bool
    in_turn: bool
    running: list[Candidate] = field(default_factory=list)
    offered: list[Candidate] = field(default_factory=list)
    waiting: list[Candidate] = field(default_factory=list)
    exhausted: set[int] = field(default_factory=set)
    # Those that its workers take.
    projects: Projects = None
    # Those without worktrees in which a task is running, so that its workers start no other.
    busy_projects: frozenset[str] = frozenset()

    @property
    def agent_id(self) -> str:
        return self.agent["agent_id"]

    @property
    def capacity(self) -> int:
        return slots_of(self.agent)

    @property
    def can_be_woken(self) -> bool:
        return not (self.pulling or self.in_turn)

    def may_work_on(self, task: Task) -> bool:
        return self.obstacle is None and (self.on_duty or task["after_hours_auth"])

    def takes_project_of(self, task: Task) -> bool:
        return self.projects is None or (task["project"] or "") in self.projects


@dataclass
class Snapshot:
    now: datetime
    settings: SchedulerSettings
    agents: dict[str, AgentState]
    unassigned: list[Candidate]
    errors: list[str]


_FIELDS = "id project reviewer title untrusted assigned_to_agent priority original_priority deadline after_hours_auth"
_COLUMNS = [tasks.c[name] for name in f"{_FIELDS} created_at last_activity_at not_before parent_task_id".split()]


def _log_row_at(task: Any, moment: Any) -> Any:
    """Orders what happened at one instant, as everything does under a fixed clock."""
    at_that_moment = (work_logs.c.task_id == task.c.id, work_logs.c.created_at == moment)
    return sa.select(work_logs.c.id).where(*at_that_moment).order_by(work_logs.c.id.desc()).limit(1).scalar_subquery()


def _slot_times(moment: Any) -> tuple[Any, Any]:
    is_aged = tasks.c.priority < tasks.c.original_priority
    return moment.label("slot_since"), sa.case((is_aged, _log_row_at(tasks, moment))).label("slot_row")


_AGENTS = ALL_AGENTS.add_columns(*cap_columns(agents.c.agent_id))
_SCOPES = sa.select(pullers.c.agent_id, pullers.c.projects).where(pullers.c.expires_at > NOW)
_UNREADABLE = "has hours or a zone that cannot be read"
_RUNNING = sa.select(*_COLUMNS, *_slot_times(tasks.c.status_changed_at)).where(IS_RUNNING)
_OFFERED = sa.select(
    *_COLUMNS,
    *(column for column in offers.c if column.name not in ("task_id", "created_at")),
    *_slot_times(offers.c.created_at),
    sa.type_coerce(IS_READY, sa.Boolean()).label("is_ready"),
).join_from(offers, tasks)


def _best_of_each_agent(*conditions: Any, order: tuple[Any, ...]) -> sa.Executable:
    has_offer = sa.exists().where(offers.c.task_id == tasks.c.id, offers.c.agent_id == tasks.c.assigned_to_agent)
    best = (
        sa.select(tasks.c.id)
        .where(tasks.c.assigned_to_agent == agents.c.agent_id, IS_READY, *conditions)
        .where(checked_per_row(tasks.c.after_hours_auth | among(agents.c.agent_id, "on_duty"), ~has_offer))
        .order_by(*order)
        .limit(sa.bindparam("most"))
        .correlate(agents)
    )
    chosen = tasks.alias("chosen")
    freed_at = (
        sa.select(sa.func.max(prerequisite.c.closed_at))
        .select_from(with_prerequisites(task_dependencies))
        .where(task_dependencies.c.task_id == chosen.c.id, task_dependencies.c.dependency_type != "related")
    )
    return (
        sa.select(*(chosen.c[column.name] for column in _COLUMNS), freed_at.label("freed_at"))
        .add_columns(_log_row_at(chosen, chosen.c.last_activity_at).label("activity_row"))
        .join_from(agents, chosen, in_subquery(chosen.c.id, best.scalar_subquery()))
        .where(among(agents.c.agent_id, "agents"))
    )


_NEXT_IN_QUEUE = _best_of_each_agent(order=QUEUE_ORDER)
_CHALLENGERS = _best_of_each_agent(
    tasks.c.original_priority < sa.bindparam("to_beat"),
    checked_per_row(FITS_PROJECTS),
    order=(tasks.c.original_priority, *QUEUE_ORDER),
)
_needs = (sa.cast(tasks.c.requires, sa.Text()), tasks.c.after_hours_auth, tasks.c.reviewer)
_ranked = (
    sa.select(tasks.c.id, sa.func.row_number().over(partition_by=_needs, order_by=QUEUE_ORDER).label("place"))
    .where(IS_READY, IS_UP_FOR_GRABS, tasks.c.original_priority <= sa.bindparam("lowest"))
    .subquery()
)
# The best of each kind, so that tasks which nobody can take hide none that somebody can.
_UNASSIGNED = sa.select(*_COLUMNS, tasks.c.requires).join(_ranked, _ranked.c.id == tasks.c.id)
_UNASSIGNED = _UNASSIGNED.where(_ranked.c.place <= sa.bindparam("most"))


def take_snapshot(tx: Tx) -> Snapshot:
    registered = tx.rows_as(CappedAgent, _AGENTS, now=tx.now, **limits(tx))
    roster, transports = duty_roster(registered, tx.now, tx.zone), tx.board.config.file.transports
    pulling, in_turn = pulling_agents(tx), agents_in_turn(tx)
    states = {
        name: AgentState(
            agent,
            obstacle=obstacle(tx, agent) if name in roster else Wait("agent_unavailable", _UNREADABLE, "nobody", name),
            on_duty=roster.get(name, False),
            has_transport=transport_name(agent) in transports,
            pulling=name in pulling,
            in_turn=name in in_turn,
        )
        for agent in registered
        for name in [agent["agent_id"]]
    }
    _read_slot_holders(tx, states)
    if pulling:
        _read_projects(tx, states)
    working = [state for state in states.values() if state.obstacle is None]
    for task in _waiting_tasks(tx, working):
        states[task["assigned_to_agent"] or ""].waiting.append(task)
    errors = [f"agent {name} {_UNREADABLE}" for name in states if name not in roster]
    return Snapshot(tx.now, tx.settings.scheduler, states, _unassigned_tasks(tx, working), errors)


def _read_projects(tx: Tx, states: dict[str, AgentState]) -> None:
    scopes = defaultdict(list)
    for puller in tx.rows(_SCOPES, now=tx.now):
        scopes[puller["agent_id"]].append(puller["projects"])
    shared = [name for name, project in tx.board.config.file.projects.items() if not project.worktrees]
    busy = frozenset(shared).intersection(task["project"] for state in states.values() for task in state.running)
    for name, own in scopes.items():
        if name in states and None not in own:
            states[name].projects = tuple(sorted({project for scope in own for project in scope}))
            states[name].busy_projects = busy


def _read_slot_holders(tx: Tx, states: dict[str, AgentState]) -> None:
    for task in tx.rows_as(Candidate, _RUNNING):
        if state := states.get(task["assigned_to_agent"] or ""):
            state.running.append(task)
    for task in tx.rows_as(Candidate, _OFFERED, now=tx.now):
        if state := states.get(task["agent_id"]):
            if task["exhausted_at"]:
                state.exhausted.add(task["id"])
            else:
                state.offered.append(task)


def _waiting_tasks(tx: Tx, working: list[AgentState]) -> list[Candidate]:
    """Agents are asked about in a few groups of like size, so that one with many slots does not inflate the rest."""
    with_room, challenged = defaultdict(list), defaultdict(list)
    for state in working:
        most = 2 ** (state.capacity - 1).bit_length()
        if len(state.running) + sum(_will_stand(tx, state, offer) for offer in state.offered) < state.capacity:
            with_room[most].append(state.agent_id)
        if (weakest := max((task["original_priority"] for task in state.running + state.offered), default=1)) > 1:
            challenged[most, weakest, state.projects].append(state.agent_id)
    asked = {"now": tx.now, "on_duty": [state.agent_id for state in working if state.on_duty]}
    found = []
    for most, names in with_room.items():
        found += tx.rows_as(Candidate, _NEXT_IN_QUEUE, agents=names, most=most, **asked)
    for (most, weakest, projects), names in challenged.items():
        asked |= in_projects(projects)
        found += tx.rows_as(Candidate, _CHALLENGERS, agents=names, most=most, to_beat=weakest, **asked)
    return list({task["id"]: task for task in found}.values())


def _will_stand(tx: Tx, state: AgentState, offer: Candidate) -> bool:
    is_spent = offer["attempts"] >= tx.settings.scheduler.max_dispatch_attempts
    return bool(offer["is_ready"]) and state.may_work_on(offer) and not is_spent


def _unassigned_tasks(tx: Tx, working: list[AgentState]) -> list[Candidate]:
    takers = [state for state in working if state.has_transport and state.can_be_woken]
    free_slots = sum(max(0, state.capacity - len(state.running) - len(state.offered)) for state in takers)
    refused = sum(len(state.exhausted) for state in takers)
    # An urgent task may also take the slot of an offer.
    most = free_slots + sum(len(state.offered) for state in takers)
    return (
        tx.rows_as(Candidate, _UNASSIGNED, now=tx.now, most=most + refused, lowest=4 if free_slots else 1)
        if most
        else []
    )
