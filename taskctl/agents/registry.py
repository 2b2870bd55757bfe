"""Registering, describing and removing agents."""

from collections import defaultdict
from typing import cast

import sqlalchemy as sa

from taskctl.agents.hours import on_duty, within_hours
from taskctl.agents.liveness import ALL_AGENTS, slots_of, why_not_working
from taskctl.errors import Conflict, Forbidden, Invalid
from taskctl.expiry import expire_agent_timeouts
from taskctl.formats.jsonio import plain
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.rows import Agent, Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.assignment import reassign
from taskctl.tasks.queue import IS_OPEN, IS_RUNNING
from taskctl.tasks.transitions import MOVE_COLUMNS, Move

_RUNNING = sa.select(tasks.c.assigned_to_agent, tasks.c.id).where(IS_RUNNING).order_by(tasks.c.id)


_BOOKKEEPING = ("trouble_alert_at", "pauses", "failed_runs", "suspect_tasks")


def subject_agent(tx: Tx, named: str | None) -> str:
    """The agent that an agent tool acts on: the caller, or with `agents_admin` any other."""
    agent_id = named or tx.caller
    if agent_id != tx.caller and not tx.is_admin:
        raise Forbidden(f"{tx.caller} cannot act for {agent_id} without agents_admin")
    if named is None and tx.is_operator:
        raise Invalid("Name an agent", "Add --as AGENT, or give agent_id.", {"agent_id": "required"})
    return agent_id


def ensure_agent(tx: Tx, agent_id: str) -> Agent:
    if agent := tx.find(agents, agent_id):
        return agent
    if agent_id.lower() in (HUMAN, SYSTEM):
        raise Invalid(f"The id {agent_id} is reserved", fields={"agent_id": "reserved"})
    tx.emit("agent.registered", {"agent_id": agent_id})
    seen = tx.now if agent_id == tx.caller else None
    return tx.insert(agents, {"agent_id": agent_id, "last_seen_at": seen, "created_at": tx.now, "updated_at": tx.now})


def save_agent(tx: Tx, agent_id: str, wanted: Row) -> Agent:
    agent = ensure_agent(tx, agent_id)
    if changes := {name: value for name, value in wanted.items() if value != agent.get(name)}:
        if changes.get("reports_to"):
            _refuse_reporting_cycle(tx, agent_id, changes["reports_to"])
        # A channel can be a phone number or a URL with a secret in it.
        tx.emit(
            "agent.updated",
            {"agent_id": agent_id} | plain(changes) | ({"channel": "…"} if "channel" in changes else {}),
        )
        tx.update(agents, agent_id, changes | {"updated_at": tx.now})
        return cast(Agent, agent | changes | {"updated_at": tx.now})
    return agent


def remove_agent(tx: Tx, agent_id: str, actor: str) -> list[int]:
    """Returns the open tasks that it released."""
    tx.get(agents, agent_id, "agent")
    its_tasks = sa.select(*MOVE_COLUMNS).where(IS_OPEN, tasks.c.assigned_to_agent == agent_id)
    held = tx.rows_as(Task, its_tasks.order_by(tasks.c.id))
    note = f"{agent_id} was deregistered"
    # Finished work stays where it is.
    reassign(tx, [Move(it, "review" if it["status"] == "review" else "todo", None, actor, note) for it in held])
    expire_agent_timeouts(tx, [agent_id])
    tx.delete(agents, agent_id)
    tx.emit("agent.deregistered", {"agent_id": agent_id})
    return [task["id"] for task in held]


def describe_agents(tx: Tx, rows: list[Agent]) -> list[Row]:
    running = defaultdict(list)
    only_one = [tasks.c.assigned_to_agent == rows[0]["agent_id"]] if len(rows) == 1 else []
    for agent_id, task_id in tx.connection.execute(_RUNNING.where(*only_one)):
        running[agent_id].append(task_id)
    named = [agent["current_task_id"] for agent in rows if agent["current_task_id"]]
    still_open = sa.select(tasks.c.assigned_to_agent, tasks.c.id).where(IS_OPEN, tasks.c.id.in_(named))
    holders = {row["id"]: row["assigned_to_agent"] for row in tx.rows(still_open)} if named else {}
    return [_described(tx, agent, running[agent["agent_id"]], holders) for agent in rows]


def all_agents(tx: Tx) -> list[Agent]:
    return tx.rows_as(Agent, ALL_AGENTS)


def shared_channels(tx: Tx) -> list[Row]:
    users = defaultdict(list)
    for agent in all_agents(tx):
        users[agent["channel"]].append(agent["agent_id"])
    return [
        {"channel": shown_channel(tx, channel), "agents": names}
        for channel, names in users.items()
        if channel and len(names) > 1
    ]


def shown_channel(tx: Tx, channel: str | None, owner: str | None = None) -> str | None:
    """A URL may hold a secret, so other agents see only its scheme."""
    scheme, is_url, _ = (channel or "").partition("://")
    return f"{scheme}://…" if is_url and not tx.is_admin and tx.caller != owner else channel


def _described(tx: Tx, agent: Agent, running: list[int], holders: dict[int, str | None]) -> Row:
    # The task that it named stays its current one until that closes or goes to another agent.
    named_still_holds = holders.get(agent["current_task_id"] or 0, HUMAN) in (None, agent["agent_id"])
    has_room = len(running) < slots_of(agent)
    return {name: value for name, value in agent.items() if name not in _BOOKKEEPING} | {
        "channel": shown_channel(tx, agent["channel"], agent["agent_id"]),
        "current_task_id": agent["current_task_id"] if named_still_holds else next(iter(running), None),
        "active_tasks": running,
        "in_hours": within_hours(agent, tx.now, tx.zone),
        "can_take_work": has_room and why_not_working(tx, agent) is None and on_duty(agent, tx.now, tx.zone),
    }


def _refuse_reporting_cycle(tx: Tx, agent_id: str, superior: str) -> None:
    reports_to = {agent["agent_id"]: agent["reports_to"] for agent in all_agents(tx)}
    path = [agent_id, superior]
    while path[-1] not in path[:-1] and (above := reports_to.get(path[-1])):
        path.append(above)
    if path[-1] == agent_id:
        raise Conflict(f"That would make a cycle of reports_to: {' -> '.join(path)}")
