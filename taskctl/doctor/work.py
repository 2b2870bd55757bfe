"""Checks that work can move: a scheduler runs, messages arrive, and every task has someone who could take it."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from taskctl.agents.registry import ALL_AGENTS
from taskctl.doctor.finding import Finding, some_of
from taskctl.formats.text import count, one_line
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN
from taskctl.scheduler.status import scheduler_status
from taskctl.store.tables.agents import agents
from taskctl.store.tables.cron import cron_jobs
from taskctl.store.tables.messages import messages, offers
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import (
    DEPENDENCIES_WITH_PREREQUISITES,
    IS_OPEN,
    IS_TODO,
    IS_UNMET,
    IS_UP_FOR_GRABS,
    prerequisite,
)


def _is_unknown(agent_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return (agent_id != HUMAN) & agent_id.not_in(sa.select(agents.c.agent_id))


_assignee = tasks.c.assigned_to_agent
_HELD_BY_CANCELLED = (
    sa.select(task_dependencies.c.task_id)
    .select_from(DEPENDENCIES_WITH_PREREQUISITES)
    .where(IS_UNMET, prerequisite.c.status == "cancelled")
)
_EXHAUSTED = sa.exists().where(
    offers.c.task_id == tasks.c.id, offers.c.agent_id == _assignee, offers.c.exhausted_at.is_not(None)
)
# Each kind of stranded task: which they are, what is wrong with them, the remedy, and the level.
_STRANDED = (
    (
        IS_OPEN & _is_unknown(_assignee),
        "assigned to an agent that is not registered",
        "See to whom with `taskctl task why {id}`, then register that agent or assign the task to another.",
        "problem",
    ),
    (
        IS_TODO & tasks.c.id.in_(_HELD_BY_CANCELLED),
        "held by a cancelled task",
        "See which with `taskctl task why {id}`, then reopen it or remove the dependency.",
        "problem",
    ),
    (
        IS_TODO & _EXHAUSTED,
        "offered as often as allowed, and never started",
        "Look into the agent, then offer the task afresh: taskctl task assign {id} AGENT",
        "problem",
    ),
    (
        IS_TODO & tasks.c.triage & _assignee.is_(None),
        "waiting for triage",
        "Read it, then run: taskctl task assign {id} AGENT",
        "warning",
    ),
)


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
    for condition, fault, remedy, level in _STRANDED:
        if ids := tx.values(sa.select(tasks.c.id).where(condition).order_by(tasks.c.id)):
            yield Finding(_about(ids, fault), remedy.format(id=ids[0]), level)
    yield from _beyond_every_agent(tx)
    jobs = sa.select(cron_jobs.c.agent_id).where(cron_jobs.c.enabled, _is_unknown(cron_jobs.c.agent_id)).distinct()
    if strangers := sorted(tx.values(jobs)):
        yield Finding(
            f"Wake jobs name agents that are not registered: {some_of(strangers)}.",
            "Register each with `taskctl agent set AGENT`, or correct the job: taskctl cron update ID --agent AGENT",
        )


def _beyond_every_agent(tx: Tx) -> Iterator[Finding]:
    abilities = {frozenset(agent["capabilities"]) for agent in tx.rows(ALL_AGENTS)}
    by_need = defaultdict(list)
    for task in tx.rows(sa.select(tasks.c.id, tasks.c.requires).where(IS_TODO, IS_UP_FOR_GRABS)):
        by_need[frozenset(task["requires"])].append(task["id"])
    unmet = [need for need in by_need if not any(need <= able for able in abilities)]
    ids = sorted(task_id for need in unmet for task_id in by_need[need])
    if ids and not abilities:
        yield Finding(_about(ids, "unassigned, and no agent is registered"), "Run: taskctl agent set AGENT")
    elif ids:
        needs = some_of(sorted("+".join(sorted(need)) for need in unmet))
        yield Finding(
            _about(ids, f"in need of capabilities that no one agent has ({one_line(needs)})"),
            "Assign the task by hand, or list all of an agent's capabilities: taskctl agent set AGENT --capability A,B",
        )


def _about(ids: list[int], fault: str) -> str:
    return f"{count(len(ids), 'task')} {'are' if ids[1:] else 'is'} {fault}: {some_of([f'#{one}' for one in ids])}."
