"""Why a task is not running, in a sentence. It asks the dispatcher's own plan."""

from datetime import datetime, timedelta
from typing import NamedTuple

from taskctl.agents.hours import next_shift
from taskctl.dispatch.plan import Seating, can_take_unassigned, make_plan
from taskctl.dispatch.snapshot import take_snapshot
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import HUMAN
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.dependencies import blockers


class Why(NamedTuple):
    code: str
    predicate: str
    # The earliest that this can change by itself, where known.
    until: datetime | None = None


def explain(tx: Tx, task: Row) -> Json:
    why = _from_the_task(tx, task) or _from_the_plan(tx, task)
    when = f", until {local_text(why.until, tx.zone)}" if why.until else ""
    return {
        "id": task["id"],
        "code": why.code,
        "reason": f"Task {task['id']} {why.predicate}{when}.",
        "until": why.until,
    }


def _numbers(ids: list[int]) -> str:
    return ", ".join(f"#{task_id}" for task_id in ids[:10]) + (f" and {len(ids) - 10} more" if ids[10:] else "")


def _from_the_task(tx: Tx, task: Row) -> Why | None:
    if task["status"] == "in_progress":
        return Why("in_progress", f"is running, with {task['assigned_to_agent']}")
    if task["status"] != "todo":
        note = f": {one_line(task['status_note'])}" if task["status_note"] else ""
        return Why(task["status"], f"is {task['status']}{note}".rstrip("."))
    holding = blockers(tx, task["id"])
    if cancelled := [edge["depends_on_task_id"] for edge in holding if edge["status"] == "cancelled"]:
        remedy = "it stays held until that is reopened and done, or the dependency is removed"
        return Why("cancelled_blocker", f"is held by the cancelled task {_numbers(cancelled)}; {remedy}")
    if holding:
        return Why("dependencies", f"is waiting for {_numbers([edge['depends_on_task_id'] for edge in holding])}")
    if task["not_before"] and task["not_before"] > tx.now:
        return Why("not_before", "is held by not_before", task["not_before"])
    if task["triage"] and not task["assigned_to_agent"]:
        return Why("triage", "is marked triage, and waits for someone to assign it or clear the mark")
    if task["assigned_to_agent"] == HUMAN:
        return Why("human", "is assigned to a person, and is never dispatched")
    return Why("paused", "is ready, but the board is paused") if tx.settings.paused else None


def _from_the_plan(tx: Tx, task: Row) -> Why:
    plan = make_plan(take_snapshot(tx))
    for agent, seating in plan.items():
        if any(seated["id"] == task["id"] for seated in seating.new):
            return Why("next_cycle", f"is ready, and goes to {agent} in the next scheduler cycle")
    agent = task["assigned_to_agent"]
    if agent is None:
        return _unassigned(list(plan.values()), task)
    if agent not in plan:
        return Why("unregistered_agent", f"is assigned to {agent}, which is not registered")
    return _assigned(tx, plan[agent], task)


def _unassigned(plan: list[Seating], task: Row) -> Why:
    capable = [seating.desk for seating in plan if set(task["requires"]) <= set(seating.desk.agent["capabilities"])]
    able = [desk for desk in capable if can_take_unassigned(desk, task)]
    if not capable:
        lack = f"has every capability that it requires ({', '.join(task['requires'])})" if plan else "is registered"
        return Why("no_capable_agent", f"is unassigned, and no agent {lack}")
    if not able:
        return Why("no_agent_available", "is unassigned, and every agent that could do it is off or has ignored it")
    if not any(desk.has_transport or desk.pulling for desk in able):
        return Why("no_transport", "is unassigned, and waits for a claim: no agent that could do it has a transport")
    return Why("no_free_slot", "is unassigned, and waits for a free slot on an agent that can do it")


def _assigned(tx: Tx, seating: Seating, task: Row) -> Why:
    desk, agent = seating.desk, seating.desk.agent_id
    if desk.obstacle:
        rested = desk.agent["paused_until"]
        until = rested if rested and rested > tx.now else None
        return Why("agent_unavailable", f"is waiting for {agent}, which {desk.obstacle}", until)
    if not desk.may_work_on(task):
        until = next_shift(desk.agent, tx.now, tx.zone)
        return Why("outside_hours", f"is waiting for {agent}, which is outside its working hours", until)
    if task["id"] in desk.exhausted or any(spent["id"] == task["id"] for spent in seating.exhausted):
        return Why("exhausted", f"was offered to {agent} as often as allowed and never started; assign it to try again")
    offer = next((kept for kept in seating.kept if kept["id"] == task["id"]), None)
    if offer is None and seating.free_slots <= 0:
        holders = [holder["id"] for holder in seating.running + seating.kept + seating.new]
        return Why("no_free_slot", f"is waiting for a free slot: {agent} has {_numbers(holders)}")
    if desk.pulling:
        return Why("awaiting_claim", f"is ready, and waits for {agent} to claim it")
    if offer is None:
        return Why("in_turn", f"is ready, and waits for {agent} to end its present turn")
    return _offered(tx, seating, offer)


def _offered(tx: Tx, seating: Seating, offer: Row) -> Why:
    agent = seating.desk.agent_id
    if offer["undeliverable_at"]:
        return Why("undeliverable", f"was offered to {agent}, whose wake command keeps failing")
    if offer["message_id"] or offer["settled_at"] is None:
        where = "is on its way" if seating.desk.has_transport else "waits in its inbox, as it has no transport here"
        return Why("offered", f"was offered to {agent}, and the message {where}")
    again = offer["settled_at"] + timedelta(minutes=tx.settings.scheduler.dispatch_cooldown_minutes)
    offers = count(offer["attempts"], "time")
    return Why(
        "offered", f"was offered to {agent} {offers}, and waits to be started", again if again > tx.now else None
    )
