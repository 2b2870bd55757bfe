"""What each task is waiting for: its hold, or else what the dispatcher's own plan says of its agent's room.

`task why`, `doctor`, health and the watchdog all read this.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

import sqlalchemy as sa

from taskctl.agents.hours import next_shift
from taskctl.dispatch.plan import Allocation, can_take_unassigned, make_plan
from taskctl.dispatch.reviews import review_waits
from taskctl.dispatch.snapshot import AgentState, Candidate, take_snapshot
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import HOLD, HeldTask, Wait, holds_on
from taskctl.tasks.wording import task_numbers

_READ = "id status status_note assigned_to_agent requires after_hours_auth not_before unblocks_itself project reviewer"
WAITING = sa.select(*(tasks.c[name] for name in _READ.split()), HOLD)


def explain(tx: Tx, task_id: int) -> Json:
    wait = waits_for(tx, tasks.c.id == task_id)[task_id]
    return {
        "id": task_id,
        "code": wait.code,
        "reason": f"{wait.sentence(tx, task_id)}.",
        "until": wait.until,
        "moved_by": wait.mover,
        "agent_id": wait.agent,
        "task_ids": list(wait.tasks),
    }


def waits_for(tx: Tx, *conditions: sa.ColumnElement[bool]) -> dict[int, Wait]:
    """For the tasks that meet the conditions, in the order of their ids."""
    chosen = tx.rows_as(HeldTask, WAITING.where(*conditions).order_by(tasks.c.id), now=tx.now)
    return waits_of(tx, chosen, Room(tx))


def waits_of(tx: Tx, chosen: Sequence[HeldTask], room: "Room") -> dict[int, Wait]:
    """For rows of `WAITING`."""
    holds = holds_on(tx, [task for task in chosen if task["status"] in ("todo", "blocked")])
    reviews = review_waits(tx, [task["id"] for task in chosen if task["status"] == "review"], room.wait_to_review)
    return {
        task["id"]: reviews.get(task["id"]) or _from_the_task(task, holds.get(task["id"])) or room.wait(task)
        for task in chosen
    }


def _from_the_task(task: HeldTask, hold: Wait | None) -> Wait | None:
    status, agent = task["status"], task["assigned_to_agent"]
    if status == "in_progress":
        return Wait(status, f"is running, with {agent}", "person" if agent == HUMAN else "agent", agent)
    if status == "blocked" and hold and (task["hold"] == "question" or task["unblocks_itself"]):
        return replace(hold, code=status) if hold.mover == "task" else hold
    if status != "todo":
        note = f": {one_line(task['status_note'])}" if task["status_note"] else ""
        return Wait(status, f"is {status}{note}".rstrip("."), "person" if status == "blocked" else "nobody")
    if agent == HUMAN and not task["hold"]:
        return Wait("human", "is assigned to a person, and is never dispatched", "person", HUMAN)
    return hold


class Room:
    """For tasks that are ready."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        # Most of a long queue waits for the same few reasons.
        self._by_kind: dict[object, Wait] = {}

    @cached_property
    def plan(self) -> dict[str, Allocation]:
        return make_plan(take_snapshot(self._tx))

    @cached_property
    def _next(self) -> dict[int, str]:
        return {task["id"]: agent for agent, allocation in self.plan.items() for task in allocation.new}

    @cached_property
    def _ever_offered(self) -> set[int]:
        states = [allocation.state for allocation in self.plan.values()]
        return {task_id for state in states for task_id in (*state.exhausted, *(task["id"] for task in state.offered))}

    def wait(self, task: Task) -> Wait:
        if agent := self._next.get(task["id"]):
            return Wait("next_cycle", f"is ready, and goes to {agent} in the next scheduler cycle", "scheduler", agent)
        if task["id"] in self._ever_offered:
            return self._find(task)
        kind = (
            task["assigned_to_agent"],
            task["after_hours_auth"],
            task["project"],
            task["reviewer"],
            *task["requires"],
        )
        if kind not in self._by_kind:
            self._by_kind[kind] = self._find(task)
        return self._by_kind[kind]

    def wait_to_review(self, agent: str, task: Task) -> Wait | None:
        if agent not in self.plan:
            return Wait(
                "unregistered_reviewer", f"is waiting for review by {agent}, which is not registered", "nobody", agent
            )
        return _why_away(self._tx, self.plan[agent].state, task) or self._out_of_scope(agent, task)

    def _out_of_scope(self, agent: str, task: Task) -> Wait | None:
        if self.plan[agent].state.takes_project_of(task):
            return None
        kind = f"of project {task['project']}" if task["project"] else "without a project"
        words = f"is waiting for a worker that takes tasks {kind}, which none that could have it does"
        return Wait("no_project_host", words, "nobody", agent)

    def _find(self, task: Task) -> Wait:
        if (agent := task["assigned_to_agent"]) is None:
            others = [name for name in self.plan if name != task["reviewer"]]
            lacking = {name: wait for name in others if (wait := self._out_of_scope(name, task))}
            if others and len(lacking) == len(others):
                return replace(lacking[others[0]], agent=None)
            if self.plan and not others:
                return Wait("only_its_reviewer", "is unassigned, and the only agent is its reviewer", "nobody")
            return _unassigned(self._tx, [self.plan[name].state for name in others if name not in lacking], task)
        if agent not in self.plan:
            return Wait("unregistered_agent", f"is assigned to {agent}, which is not registered", "nobody", agent)
        return self._out_of_scope(agent, task) or _assigned(self._tx, self.plan[agent], task)


def _unassigned(tx: Tx, states: Sequence[AgentState], task: Task) -> Wait:
    capable = [state for state in states if set(task["requires"]) <= set(state.agent["capabilities"])]
    able = [state for state in capable if can_take_unassigned(state, task)]
    if not capable:
        lack = f"has every capability that it requires ({', '.join(task['requires'])})" if states else "is registered"
        return Wait("no_capable_agent", f"is unassigned, and no agent {lack}", "nobody")
    if not able:
        # The agent that is likeliest to come back says who can end the wait.
        away = [_why_away(tx, state, task) or _exhausted(state.agent_id) for state in capable]
        soonest = min(away, key=lambda wait: (wait.until is None, wait.until, wait.mover != "person"))
        if soonest.code.startswith("budget"):
            return soonest
        words = "is unassigned, and every agent that could do it is off or has ignored it"
        return replace(soonest, code="no_agent_available", predicate=words, takers=_names(capable))
    if not (reached := [state for state in able if state.has_transport or state.pulling]):
        words = "is unassigned, and waits for a claim: no agent that could do it has a transport"
        return Wait("no_transport", words, "nobody", able[0].agent_id if len(able) == 1 else None, takers=_names(able))
    words = "is unassigned, and waits for a free slot on an agent that can do it"
    return Wait(
        "no_free_slot", words, "agent", reached[0].agent_id if len(reached) == 1 else None, takers=_names(reached)
    )


def _names(states: Sequence[AgentState]) -> tuple[str, ...]:
    return tuple(state.agent_id for state in states)


def _why_away(tx: Tx, state: AgentState, task: Task) -> Wait | None:
    agent = state.agent_id
    if state.obstacle:
        return replace(state.obstacle, predicate=f"is waiting for {agent}, which {state.obstacle.predicate}")
    if state.may_work_on(task):
        return None
    until = next_shift(state.agent, tx.now, tx.zone)
    words = f"is waiting for {agent}, which is outside its working hours"
    return Wait("outside_hours", words, "time" if until else "nobody", agent, until=until)


def _exhausted(agent: str) -> Wait:
    words = f"was offered to {agent} as often as allowed and never started; assign it to try again"
    return Wait("exhausted", words, "nobody", agent)


def _assigned(tx: Tx, allocation: Allocation, task: Task) -> Wait:
    state, agent = allocation.state, allocation.state.agent_id
    if away := _why_away(tx, state, task):
        return away
    if task["id"] in state.exhausted or any(spent["id"] == task["id"] for spent in allocation.exhausted):
        return _exhausted(agent)
    offer = next((kept for kept in allocation.kept if kept["id"] == task["id"]), None)
    if offer is None and allocation.free_slots <= 0:
        holders = tuple(holder["id"] for holder in allocation.running + allocation.kept + allocation.new)
        words = f"is waiting for a free slot: {agent} has {task_numbers(holders)}"
        return Wait("no_free_slot", words, "task", agent, holders)
    if state.pulling:
        return Wait("awaiting_claim", f"is ready, and waits for {agent} to claim it", "agent", agent)
    if offer is None:
        return Wait("in_turn", f"is ready, and waits for {agent} to end its present turn", "agent", agent)
    return _offered(tx, state, offer)


def _offered(tx: Tx, state: AgentState, offer: Candidate) -> Wait:
    agent = state.agent_id
    if offer["undeliverable_at"]:
        return Wait("undeliverable", f"was offered to {agent}, whose wake command keeps failing", "nobody", agent)
    if offer["message_id"] or offer["settled_at"] is None:
        where = "is on its way" if state.has_transport else "waits in its inbox, as it has no transport here"
        return Wait("offered", f"was offered to {agent}, and the message {where}", "agent", agent)
    again = offer["settled_at"] + timedelta(minutes=tx.settings.scheduler.dispatch_cooldown_minutes)
    words = f"was offered to {agent} {count(offer['attempts'], 'time')}, and waits to be started"
    return Wait("offered", words, "agent", agent, until=again if again > tx.now else None)
