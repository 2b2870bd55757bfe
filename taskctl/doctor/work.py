"""Checks that work can move: a scheduler runs, messages arrive, and every task has someone who could take it."""

from collections.abc import Iterator

import sqlalchemy as sa

from taskctl.doctor.finding import Finding, some_of
from taskctl.formats.text import count, one_line
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN
from taskctl.scheduler.status import scheduler_status
from taskctl.scheduler.watchdog import Stalls
from taskctl.store.tables.agents import agents
from taskctl.store.tables.cron import cron_jobs
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx


def _is_unknown(agent_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return (agent_id != HUMAN) & agent_id.not_in(sa.select(agents.c.agent_id))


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
            f"The last cycle failed in {error}", "Fix what it names, then run: taskctl scheduler run --dry-run"
        )


def check_messages(tx: Tx) -> Iterator[Finding]:
    dead = sa.select(messages.c.id, messages.c.last_error).where(messages.c.status == "dead")
    if found := tx.rows(dead.order_by(messages.c.id)):
        yield Finding(
            f"{count(len(found), 'message')} failed for good. The last: {one_line(found[-1]['last_error'] or '')}",
            "See `taskctl message list --status dead`, fix the transport, then run: taskctl message retry --all-dead",
        )


def check_work(tx: Tx) -> Iterator[Finding]:
    for stall in Stalls(tx).confirmed():
        yield Finding(stall.finding, stall.remedy, stall.kind.level)
    jobs = sa.select(cron_jobs.c.agent_id).where(cron_jobs.c.enabled, _is_unknown(cron_jobs.c.agent_id)).distinct()
    if strangers := sorted(tx.values(jobs)):
        yield Finding(
            f"Wake jobs name agents that are not registered: {some_of(strangers)}.",
            "Register each with `taskctl agent set AGENT`, or correct the job: taskctl cron update ID --agent AGENT",
        )
