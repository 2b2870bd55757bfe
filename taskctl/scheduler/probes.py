"""An agent that timed out gets no work until it is heard from, and a pushed agent speaks only when it is woken."""

from collections import defaultdict
from datetime import timedelta

import sqlalchemy as sa

from taskctl.outbox import PROBE, Outgoing, drop, send
from taskctl.scheduler.stalls import Survey
from taskctl.store.constructs import among
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx
from taskctl.tasks.wording import command_for, task_numbers

# Each wake may cost a model's turn, so the gaps grow to this.
_LONGEST_GAP = timedelta(hours=4)
_EARLIER = (
    sa.select(messages.c.id, messages.c.recipient, messages.c.status, messages.c.created_at)
    .where(messages.c.status.in_(("pending", "sending", "sent", "dead")), among(messages.c.recipient, "agents"))
    .where(messages.c.kind == PROBE)
    .order_by(messages.c.id)
)


def probe_silent_agents(tx: Tx, survey: Survey) -> list[str]:
    """Wakes each that work is waiting for, to ask whether it is there."""
    waiting = _waiting_for_each(survey)
    earlier = tx.rows_as(Message, _EARLIER, agents=list(waiting)) if waiting else []
    due = []
    for agent in waiting:
        timed_out_at = survey.state_of(agent).agent["timed_out_at"] or tx.now
        probes = [it for it in earlier if it["recipient"] == agent and timed_out_at <= it["created_at"] <= tx.now]
        if probes:
            least = timedelta(minutes=tx.settings.scheduler.dispatch_cooldown_minutes or 1)
            gap = min(max(probes[-1]["created_at"] - probes[0]["created_at"], least), _LONGEST_GAP)
            if probes[-1]["status"] in ("pending", "sending") or tx.now < probes[-1]["created_at"] + gap:
                continue
        due.append(agent)
    drop(tx, [it["id"] for it in earlier if it["recipient"] in due and it["status"] == "dead"])
    send(tx, [Outgoing(agent, PROBE, _text(agent, waiting[agent])) for agent in due])
    return due


def _waiting_for_each(survey: Survey) -> dict[str, list[int]]:
    silent = [state for state in survey.agents_in_plan() if state.agent["timed_out_at"] and state.has_transport]
    ready: dict[str | None, list[int]] = defaultdict(list)
    for task_id, task in survey.tasks.items() if silent else ():
        if task["status"] == "todo" and not task["hold"] and survey.waits[task_id].code != "paused":
            ready[task["assigned_to_agent"]].append(task_id)
    waiting = {}
    for state in silent:
        can_do = set(state.agent["capabilities"]).issuperset
        if ids := ready[state.agent_id] or [it for it in ready[None] if can_do(survey.tasks[it]["requires"])]:
            waiting[state.agent_id] = sorted(ids)
    return waiting


def _text(agent: str, ids: list[int]) -> str:
    return (
        f"taskctl has work for you, {agent} ({task_numbers(ids)}), but has not heard from you for a while.\n"
        "If you are there, run this. It shows what you hold, and lets new work come to you:\n"
        f"  {command_for(agent, 'task mine')}"
    )
