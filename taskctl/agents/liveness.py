"""Whether an agent is there: its signs of life, its silence, how it is reached, and what keeps work from it."""

from collections import defaultdict
from datetime import datetime, timedelta

import sqlalchemy as sa

from taskctl.agents.hours import WORKING_STATUSES
from taskctl.config.permissions import groups_of
from taskctl.expiry import expire_agent_timeouts
from taskctl.store.columns import TIME
from taskctl.store.constructs import among
from taskctl.store.rows import Agent
from taskctl.store.tables.agents import agents
from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import pullers, runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import Wait
from taskctl.tasks.queue import IS_RUNNING, NOW

DEFAULT_TRANSPORT = "default"
TROUBLES = {
    "limit": "has reached its usage limit",
    "rate_limit": "is rate-limited",
    "login": "is not logged in",
    "billing": "has no credit",
    "outage": "cannot reach its model",
    "failing": "fails on one task after another",
}
ALL_AGENTS = agents.select().order_by(agents.c.agent_id)
_FRESH_SINCE = sa.bindparam("fresh_since", type_=TIME)
_HEARD = (
    agents.update()
    .where(among(agents.c.agent_id, "agents"))
    .where(agents.c.timed_out_at.is_not(None) | ~(sa.func.coalesce(agents.c.last_seen_at > _FRESH_SINCE, False)))
    .values(last_seen_at=NOW)
    .returning(agents.c.agent_id, agents.c.timed_out_at)
)
_RUNNING = sa.select(tasks.c.assigned_to_agent, tasks.c.id, tasks.c.last_activity_at).where(IS_RUNNING)
# Not UNION, for which SQLite would read every run in the order of its agent.
_PULLING = sa.union_all(
    sa.select(pullers.c.agent_id).where(pullers.c.expires_at > NOW),
    sa.select(runs.c.agent_id).where(runs.c.ended_at.is_(None), runs.c.time_limit_at.is_not(None)),
)
_IN_TURN = sa.select(messages.c.recipient).where(messages.c.turn_until > NOW)


class SilentAgent(Agent):
    silent_since: datetime
    # Those that it is running.
    tasks: list[int]


def note_signs_of_life(tx: Tx, agent_ids: list[str], unless_within: timedelta = timedelta()) -> None:
    heard = tx.rows(_HEARD, agents=agent_ids, now=tx.now, fresh_since=tx.now - unless_within)
    if recovered := sorted(agent["agent_id"] for agent in heard if agent["timed_out_at"]):
        tx.update_many(agents, {agent_id: {"timed_out_at": None} for agent_id in recovered})
        for agent_id in recovered:
            tx.emit("agent.recovered", {"agent_id": agent_id}, actor=agent_id if tx.is_operator else None)
        expire_agent_timeouts(tx, recovered)


def silent_agents(tx: Tx, minutes: int) -> list[SilentAgent]:
    """One that is off and idle is not missed."""
    running, last_active = defaultdict(list), defaultdict(list)
    for task in tx.rows(_RUNNING):
        running[task["assigned_to_agent"]].append(task["id"])
        last_active[task["assigned_to_agent"]].append(task["last_activity_at"])
    silent = []
    for agent in tx.rows_as(SilentAgent, ALL_AGENTS):
        agent_id = agent["agent_id"]
        # A task that someone else started for it gives it the full time to answer.
        since = max(
            agent["last_seen_at"] or agent["created_at"], min(last_active[agent_id], default=agent["created_at"])
        )
        if since <= tx.minutes_ago(minutes) and (running[agent_id] or agent["current_status"] in WORKING_STATUSES):
            agent["silent_since"], agent["tasks"] = since, sorted(running[agent_id])
            silent.append(agent)
    return silent


def why_not_working(tx: Tx, agent: Agent) -> Wait | None:
    """What keeps any new work from the agent, whatever the hour. The predicate follows its name."""
    name = agent["agent_id"]
    if "tasks_write" not in groups_of(name, tx.settings.permissions):
        return Wait(
            "no_permission", "lacks the permission group tasks_write, so it may not start a task", "nobody", name
        )
    if agent["current_status"] not in WORKING_STATUSES:
        return Wait("agent_unavailable", f"has the status {agent['current_status']}", "person", name)
    if agent["timed_out_at"]:
        return Wait("agent_unavailable", "has timed out, and gets no work until it is heard from", "nobody", name)
    if agent["paused_until"] and agent["paused_until"] > tx.now:
        return Wait(
            "agent_unavailable", TROUBLES[agent["trouble"] or "rate_limit"], "time", name, until=agent["paused_until"]
        )
    return None


def slots_of(agent: Agent) -> int:
    """After a pause it tries one task at a time."""
    return 1 if agent["trouble"] else agent["max_concurrent_tasks"]


def transport_name(agent: Agent) -> str:
    return agent["transport"] or DEFAULT_TRANSPORT


def pulling_agents(tx: Tx) -> set[str]:
    """Those with a live worker or a waiting claim. They fetch their own work, and are never woken."""
    return set(tx.values(_PULLING, now=tx.now))


def agents_in_turn(tx: Tx) -> set[str]:
    """Those whose last wake command is still running."""
    return set(tx.values(_IN_TURN, now=tx.now))
