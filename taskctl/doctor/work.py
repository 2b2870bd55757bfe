"""Checks that work can move: a scheduler runs, messages arrive, and every task has someone who could take it."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from taskctl.agents.registry import all_agents
from taskctl.dispatch.waits import waits_for
from taskctl.doctor.finding import Finding, some_of
from taskctl.formats.text import count, one_line
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN
from taskctl.scheduler.status import scheduler_status
from taskctl.store.constructs import among
from taskctl.store.tables.agents import agents
from taskctl.store.tables.cron import cron_jobs
from taskctl.store.tables.messages import messages
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import IS_OPEN


def _is_unknown(agent_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return (agent_id != HUMAN) & agent_id.not_in(sa.select(agents.c.agent_id))


# Each wait that needs someone to act: what is wrong with its tasks, the remedy, and the level.
_STALLS = {
    "unregistered_agent": (
        "assigned to an agent that is not registered",
        "See to whom with `taskctl task why {id}`, then register that agent or assign the task to another.",
        "problem",
    ),
    "no_permission": (
        "assigned to {agent}, which lacks the permission group tasks_write",
        "Assign the task to another agent, or grant that group: taskctl permission grant {agent} tasks_write",
        "problem",
    ),
    "cancelled_blocker": (
        "held by a cancelled task",
        "See which with `taskctl task why {id}`, then reopen it or remove the dependency.",
        "problem",
    ),
    "exhausted": (
        "offered as often as allowed, and never started",
        "Look into the agent, then offer the task afresh: taskctl task assign {id} AGENT",
        "problem",
    ),
    "triage": ("waiting for triage", "Read it, then run: taskctl task assign {id} AGENT", "warning"),
}


def check_scheduler(tx: Tx) -> Iterator[Finding]:
    status = scheduler_status(tx)
    if not status["alive"]:
        last = status["last_run_at"]
        yield Finding(
            f"No scheduler cycle has run {f'for {span_text(tx.now - last)}' if last else 'yet'}.",
            "Run `taskctl scheduler run --loop`. To keep it running, see: taskctl scheduler install systemd",
            "problem" if last or status["open_tasks"] else "warning",
        )
    if status["paused"]:
        yield Finding("The board is paused, so nothing is dispatched or claimed.", "Run: taskctl resume", "warning")
    if not status["person_reachable"]:
        yield Finding(
            "No person can be reached, so escalations wait unseen.",
            "Add [transports.human] to config.toml on the scheduler's host, then run: taskctl transport test human",
            "warning",
        )
    for error in status["last_run_errors"]:
        yield Finding(
            f"The last cycle failed in {error}", "Mend what it names, then run: taskctl scheduler run --dry-run"
        )


def check_messages(tx: Tx) -> Iterator[Finding]:
    dead = sa.select(messages.c.id, messages.c.last_error).where(messages.c.status == "dead")
    if found := tx.rows(dead.order_by(messages.c.id)):
        yield Finding(
            f"{count(len(found), 'message')} failed for good. The last: {one_line(found[-1]['last_error'] or '')}",
            "See `taskctl message list --status dead`, mend the transport, then run: taskctl message retry --all-dead",
        )


def check_work(tx: Tx) -> Iterator[Finding]:
    stalled = defaultdict(list)
    for task_id, wait in waits_for(tx, IS_OPEN).items():
        stalled[wait.code, wait.agent if wait.code == "no_permission" else None].append(task_id)
    for (code, agent), ids in stalled.items():
        if code in _STALLS:
            fault, remedy, level = _STALLS[code]
            yield Finding(_about(ids, fault.format(agent=agent)), remedy.format(id=ids[0], agent=agent), level)
    if ids := stalled["no_capable_agent", None]:
        yield _beyond_every_agent(tx, ids)
    jobs = sa.select(cron_jobs.c.agent_id).where(cron_jobs.c.enabled, _is_unknown(cron_jobs.c.agent_id)).distinct()
    if strangers := sorted(tx.values(jobs)):
        yield Finding(
            f"Wake jobs name agents that are not registered: {some_of(strangers)}.",
            "Register each with `taskctl agent set AGENT`, or correct the job: taskctl cron update ID --agent AGENT",
        )


def _beyond_every_agent(tx: Tx, ids: list[int]) -> Finding:
    if not all_agents(tx):
        return Finding(_about(ids, "unassigned, and no agent is registered"), "Run: taskctl agent set AGENT")
    unmet = {"+".join(sorted(need)) for need in tx.values(sa.select(tasks.c.requires).where(among(tasks.c.id, ids)))}
    return Finding(
        _about(ids, f"in need of capabilities that no one agent has ({one_line(some_of(sorted(unmet)))})"),
        "Assign the task by hand, or list all of an agent's capabilities: taskctl agent set AGENT --capability A,B",
    )


def _about(ids: list[int], fault: str) -> str:
    return f"{count(len(ids), 'task')} {'are' if ids[1:] else 'is'} {fault}: {some_of([f'#{one}' for one in ids])}."
