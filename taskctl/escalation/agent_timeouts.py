"""One alert for an agent that has gone silent with work in hand."""

from datetime import timedelta

import sqlalchemy as sa

from taskctl.agents.liveness import SilentAgent, silent_agents
from taskctl.escalation.create import TASK_COLUMNS, Cause, record
from taskctl.escalation.rules import covers
from taskctl.escalation.triggers import AGENT_TIMEOUT, CUTOFF
from taskctl.expiry import CAUSE_LASTS, OPEN_STATUSES
from taskctl.formats.jsonio import Json
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import IS_RUNNING
from taskctl.tasks.wording import task_line

_REPORTED = sa.select(escalations.c.id, escalations.c.rule_id, escalations.c.from_agent).where(
    CAUSE_LASTS, escalations.c.task_id.is_(None)
)
_TOLD_STUCK = sa.select(escalations.c.task_id, escalations.c.to_agent).where(
    among(escalations.c.task_id, "ids"),
    CAUSE_LASTS,
    escalations.c.trigger_condition.in_(("timeout", "priority_urgent")),
)
# A question that is this close to an agent's last call is what it stopped for.
_LAST_WORDS = timedelta(minutes=5)
_QUESTIONS = (
    sa.select(*(escalations.c[name] for name in ("id", "from_agent", "status", "created_at")))
    .add_columns(sa.func.coalesce(agents.c.last_seen_at, agents.c.created_at).label("last_seen_at"))
    .add_columns((IS_RUNNING & (tasks.c.assigned_to_agent == agents.c.agent_id)).label("is_running"))
    .select_from(escalations.join(tasks).join(agents, agents.c.agent_id == escalations.c.from_agent))
    .where(escalations.c.trigger_condition == "permission_required", tasks.c.closed_at.is_(None))
    .where(
        (escalations.c.status == "pending")
        | (escalations.c.status == "acknowledged") & (escalations.c.to_agent == HUMAN)
        | escalations.c.status.in_(("acknowledged", "resolved")) & (escalations.c.response_at > CUTOFF)
    )
    .order_by(escalations.c.id)
)
_TASKS = sa.select(*TASK_COLUMNS).where(among(tasks.c.id, "ids"))


def watch_agents(tx: Tx, rules: list[Row]) -> Json:
    """The board's setting decides when an agent is timed out. A rule's threshold decides when that is told."""
    timeout = tx.settings.scheduler.agent_timeout_minutes
    working = {agent["agent_id"]: agent for agent in silent_agents(tx, timeout) if agent["tasks"]}
    if not working:
        return {"timed_out": [], "escalated": 0}
    told = {(row["rule_id"], row["from_agent"]) for row in tx.rows(_REPORTED)}
    # An agent that waits for an answer is not silent, and has the full time again from that answer.
    for question in _questions(tx):
        working.pop(question["from_agent"], None)
    newly = [agent for agent in working.values() if not agent["timed_out_at"]]
    _record_timeouts(tx, newly)

    thresholds = [(rule, _threshold(rule, timeout)) for rule in rules if rule["trigger_condition"] == AGENT_TIMEOUT]
    due = [
        (rule, minutes, agent)
        for rule, minutes in thresholds
        for agent in working.values()
        if agent["silent_since"] <= tx.minutes_ago(minutes) and (rule["id"], agent["agent_id"]) not in told
    ]
    ids = [task_id for _, _, agent in due for task_id in agent["tasks"]]
    by_id = {task["id"]: task for task in tx.rows_as(Task, _TASKS, ids=ids)} if ids else {}
    told_stuck = {(row["task_id"], row["to_agent"]) for row in tx.rows(_TOLD_STUCK, ids=ids)} if ids else set()
    causes = []
    for rule, minutes, agent in due:
        held = [by_id[task_id] for task_id in agent["tasks"]]
        if covers(rule, AGENT_TIMEOUT, agent["agent_id"], {task["category"] for task in held}):
            causes.append(_cause(tx, rule, minutes, agent, held, told_stuck))
    record(tx, causes)
    return {"timed_out": [agent["agent_id"] for agent in newly], "escalated": len(causes)}


def questions_asked(tx: Tx) -> dict[str, int]:
    """The agents that have stopped to wait for an answer, each with its question."""
    return {row["from_agent"]: row["id"] for row in _questions(tx) if row["status"] in OPEN_STATUSES}


def _questions(tx: Tx) -> list[Row]:
    """Those that their agent is waiting on, or was until lately."""
    timeout = tx.settings.scheduler.agent_timeout_minutes
    return [
        row
        for row in tx.rows(_QUESTIONS, cutoff=tx.minutes_ago(timeout))
        if row["is_running"] or row["last_seen_at"] - row["created_at"] < _LAST_WORDS
    ]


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


def _cause(tx: Tx, rule: Row, minutes: int, agent: SilentAgent, held: list[Task], told: set[tuple[int, str]]) -> Cause:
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
