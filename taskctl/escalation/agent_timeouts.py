"""One alert for an agent that has gone silent with work in hand."""

import sqlalchemy as sa

from taskctl.agents.liveness import SilentAgent, silent_agents
from taskctl.escalation.create import TASK_COLUMNS, Cause, record
from taskctl.escalation.rules import covers
from taskctl.escalation.triggers import AGENT_TIMEOUT
from taskctl.expiry import CAUSE_LASTS, expire
from taskctl.formats.jsonio import Json
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.tables.agents import agents
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.wording import task_line

_REPORTED = sa.select(escalations.c.id, escalations.c.rule_id, escalations.c.from_agent).where(
    CAUSE_LASTS, escalations.c.task_id.is_(None)
)
_TOLD_STUCK = sa.select(escalations.c.task_id, escalations.c.to_agent).where(
    among(escalations.c.task_id, "ids"),
    CAUSE_LASTS,
    escalations.c.trigger_condition.in_(("timeout", "priority_urgent")),
)
_TASKS = sa.select(*TASK_COLUMNS).where(among(tasks.c.id, "ids"))


def watch_agents(tx: Tx, rules: list[Row]) -> Json:
    """The board's setting decides when an agent is timed out. A rule's threshold decides when that is told."""
    timeout = tx.settings.scheduler.agent_timeout_minutes
    working = {agent["agent_id"]: agent for agent in silent_agents(tx, 0) if agent["tasks"]}
    newly = [
        agent
        for agent in working.values()
        if agent["silent_since"] <= tx.minutes_ago(timeout) and not agent["timed_out_at"]
    ]
    _record_timeouts(tx, newly)

    reported = tx.rows(_REPORTED)
    expired = expire(tx, [row["id"] for row in reported if row["from_agent"] not in working])
    told = {(row["rule_id"], row["from_agent"]) for row in reported}
    thresholds = [(rule, _threshold(rule, timeout)) for rule in rules if rule["trigger_condition"] == AGENT_TIMEOUT]
    due = [
        (rule, minutes, agent)
        for rule, minutes in thresholds
        for agent in working.values()
        if agent["silent_since"] <= tx.minutes_ago(minutes) and (rule["id"], agent["agent_id"]) not in told
    ]
    ids = [task_id for _, _, agent in due for task_id in agent["tasks"]]
    by_id = {task["id"]: task for task in tx.rows(_TASKS, ids=ids)} if ids else {}
    told_stuck = {(row["task_id"], row["to_agent"]) for row in tx.rows(_TOLD_STUCK, ids=ids)} if ids else set()
    causes = []
    for rule, minutes, agent in due:
        held = [by_id[task_id] for task_id in agent["tasks"]]
        if covers(rule, AGENT_TIMEOUT, agent["agent_id"], {task["category"] for task in held}):
            causes.append(_cause(tx, rule, minutes, agent, held, told_stuck))
    record(tx, causes)
    return {"timed_out": [agent["agent_id"] for agent in newly], "escalated": len(causes), "expired": expired}


def _threshold(rule: Row, timeout: int) -> int:
    """Never sooner than the timeout itself: any sign of life ends the alert, so it would come again and again."""
    return max(rule["timeout_minutes"] or 0, timeout)


def _record_timeouts(tx: Tx, silent: list[SilentAgent]) -> None:
    tx.update_many(agents, {agent["agent_id"]: {"timed_out_at": tx.now} for agent in silent})
    for agent in silent:
        tx.emit("agent.timeout", {"agent_id": agent["agent_id"], "tasks": agent["tasks"]}, actor=SYSTEM)
        for task_id in agent["tasks"]:
            tx.log(task_id, "escalation", SYSTEM, f"AGENT_TIMEOUT: {_silence(tx, agent)}")


def _silence(tx: Tx, agent: SilentAgent) -> str:
    return f"{agent['agent_id']} has been silent for {span_text(tx.now - agent['silent_since'])}"


def _cause(tx: Tx, rule: Row, minutes: int, agent: SilentAgent, held: list[Row], told: set[tuple[int, str]]) -> Cause:
    to_agent = (agent["reports_to"] or HUMAN) if rule["to_agent"] == HUMAN else rule["to_agent"]
    named = [task_line(task, 50) for task in held[:3]] + [f"#{task['id']}" for task in held[3:]]
    return Cause(
        rule,
        AGENT_TIMEOUT,
        held,
        f"{_silence(tx, agent)}, holding {'; '.join(named)}",
        agent["agent_id"],
        to_agent,
        agent["silent_since"],
        minutes,
        about_agent=True,
        already_known=all((task["id"], to_agent) in told for task in held),
    )
