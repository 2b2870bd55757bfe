"""Which agents have gone silent."""

from collections import defaultdict

import sqlalchemy as sa

from taskctl.agents.hours import WORKING_STATUSES
from taskctl.agents.registry import ALL_AGENTS, shown_channel
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import IS_RUNNING

_RUNNING = sa.select(tasks.c.assigned_to_agent, tasks.c.id, tasks.c.last_activity_at).where(IS_RUNNING)


def silent_agents(tx: Tx, minutes: int) -> list[Row]:
    """Each silent agent's row, with `silent_since` and its running `tasks`. One that is off and idle is not missed."""
    running, last_active = defaultdict(list), defaultdict(list)
    for agent_id, task_id, activity in tx.connection.execute(_RUNNING).all():
        running[agent_id].append(task_id)
        last_active[agent_id].append(activity)
    silent = []
    for agent in tx.rows(ALL_AGENTS):
        agent_id = agent["agent_id"]
        # A task that someone else started for it gives it the full time to answer.
        since = max(
            agent["last_seen_at"] or agent["created_at"], min(last_active[agent_id], default=agent["created_at"])
        )
        if since <= tx.minutes_ago(minutes) and (running[agent_id] or agent["current_status"] in WORKING_STATUSES):
            silent.append(agent | {"silent_since": since, "tasks": sorted(running[agent_id])})
    return silent


def shared_channels(tx: Tx) -> list[Row]:
    users = defaultdict(list)
    for agent in tx.rows(ALL_AGENTS):
        users[agent["channel"]].append(agent["agent_id"])
    return [
        {"channel": shown_channel(tx, channel), "agents": names}
        for channel, names in users.items()
        if channel and len(names) > 1
    ]
