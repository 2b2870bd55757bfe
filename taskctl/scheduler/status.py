"""Whether the scheduler is alive, and whether it could reach a person."""

from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa

from taskctl.agents.hours import is_away
from taskctl.agents.liveness import transport_name
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.formats.times import span_text
from taskctl.formats.values import HUMAN
from taskctl.scheduler.cleanup import MOST_UNREAD_NOTICES, nearly_full_inboxes
from taskctl.store.tables.agents import agents
from taskctl.store.tables.board import board
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import IS_OPEN
from taskctl.tasks.summary import count_of, overdue_count

_LAST_TRY_TO_TELL = (
    sa.select(messages.c.status, messages.c.last_error)
    .where(messages.c.status.in_(("pending", "sent", "dead")), messages.c.recipient == HUMAN, messages.c.attempts > 0)
    .order_by(messages.c.id.desc())
    .limit(1)
)
_TIMED_OUT = sa.select(agents.c.agent_id).where(agents.c.timed_out_at.is_not(None)).order_by(agents.c.agent_id)


def reaches_a_person(tx: Tx) -> bool:
    """From this host: directly, or by waking the scheduler agent."""
    with suppress(Invalid):  # A config that cannot be read defines no transport.
        transports = tx.board.config.file.transports
        relay = tx.find(agents, tx.settings.scheduler.agent_id)
        return HUMAN in transports or (relay is not None and transport_name(relay) in transports and not is_away(relay))
    return False


def _with_status(table: sa.Table, status: str) -> sa.ScalarSelect[int]:
    return sa.select(sa.func.count()).where(table.c.status == status).scalar_subquery()


def scheduler_status(tx: Tx) -> Json:
    [status] = tx.rows(
        sa.select(
            count_of(IS_OPEN).label("open_tasks"),
            _with_status(escalations, "pending").label("pending_escalations"),
            overdue_count(tx).label("overdue_tasks"),
            _with_status(messages, "pending").label("pending_messages"),
            _with_status(messages, "dead").label("dead_messages"),
            board.c.last_cycle_at.label("last_run_at"),
            board.c.last_cycle,
        )
    )
    last_try = tx.row(_LAST_TRY_TO_TELL) or {"status": "sent", "last_error": None}
    failure = last_try["last_error"]
    last_cycle = status.pop("last_cycle") or {}
    allowance = timedelta(minutes=2 * tx.settings.scheduler.check_interval_minutes + 1)
    status |= {
        "alive": status["last_run_at"] is not None and tx.now - status["last_run_at"] <= allowance,
        "paused": tx.settings.paused,
        # The scheduler may run on another host, with other transports.
        "person_reachable": last_try["status"] == "sent"
        and (reaches_a_person(tx) or bool(last_cycle.get("reaches_a_person"))),
        "timed_out_agents": tx.values(_TIMED_OUT),
        "last_run_errors": last_cycle.get("errors", []),
    }
    return status | {"warnings": _warnings(tx, status, failure)}


def _warnings(tx: Tx, status: Json, failure: str | None) -> list[str]:
    warnings = []
    if not status["alive"]:
        when = f"for {span_text(tx.now - status['last_run_at'])}" if status["last_run_at"] else "yet"
        warnings.append(f"No scheduler cycle has run {when}. Start one: taskctl scheduler run --loop")
    if status["paused"]:
        warnings.append("The board is paused: nothing is dispatched or claimed until `taskctl resume`.")
    if status["timed_out_agents"]:
        warnings.append(f"Timed out, and given no work until heard from: {', '.join(status['timed_out_agents'][:20])}")
    if failure:
        # A transport's own words are only for those who may list messages.
        words = f": {one_line(failure)}" if "scheduler_read" in tx.groups else "."
        state = (
            "A person is reached only through a fallback" if status["person_reachable"] else "No person can be reached"
        )
        warnings.append(f"{state}, because sending fails{words}")
    elif not status["person_reachable"]:
        warnings.append("No person can be reached. Add [transports.human] to config.toml on the scheduler's host.")
    if status["dead_messages"]:
        failed = count(status["dead_messages"], "message")
        warnings.append(f"{failed} could not be delivered. See: taskctl message list --status dead")
    if unread := nearly_full_inboxes(tx):
        warnings.append(
            f"Past {MOST_UNREAD_NOTICES:,} unread notices the oldest are dropped, and these have nearly as many: "
            f"{', '.join(unread[:20])}. See: taskctl agent inbox --as AGENT"
        )
    return warnings + [f"The last cycle failed in {error}" for error in status["last_run_errors"]]
