"""Whether the scheduler is alive, and whether it could reach a person."""

from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa

from taskctl.agents.reach import transport_name
from taskctl.errors import Invalid
from taskctl.jsonio import Json
from taskctl.store.tables.agents import agents
from taskctl.store.tables.board import board
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx
from taskctl.tasks.readiness import IS_OPEN
from taskctl.tasks.summary import count_of, overdue_count
from taskctl.text import count
from taskctl.times import span_text
from taskctl.values import HUMAN


def reaches_a_person(tx: Tx) -> bool:
    """From this host: directly, or by waking the scheduler agent."""
    with suppress(Invalid):  # A config that cannot be read defines no transport.
        transports = tx.board.config.file.transports
        relay = tx.find(agents, tx.settings.scheduler.agent_id)
        return HUMAN in transports or (relay is not None and transport_name(relay) in transports)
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
    last_cycle = status.pop("last_cycle") or {}
    allowance = timedelta(minutes=2 * tx.settings.scheduler.check_interval_minutes + 1)
    status |= {
        "alive": status["last_run_at"] is not None and tx.now - status["last_run_at"] <= allowance,
        "paused": tx.settings.paused,
        # The scheduler may run on another host, with other transports.
        "person_reachable": reaches_a_person(tx) or bool(last_cycle.get("reaches_a_person")),
        "last_run_errors": last_cycle.get("errors", []),
    }
    return status | {"warnings": _warnings(tx, status)}


def _warnings(tx: Tx, status: Json) -> list[str]:
    warnings = []
    if not status["alive"]:
        when = f"for {span_text(tx.now - status['last_run_at'])}" if status["last_run_at"] else "yet"
        warnings.append(f"No scheduler cycle has run {when}. Start one: taskctl scheduler run --loop")
    if status["paused"]:
        warnings.append("The board is paused: nothing is dispatched or claimed until `taskctl resume`.")
    if not status["person_reachable"]:
        warnings.append("No person can be reached. Add [transports.human] to config.toml on the scheduler's host.")
    if status["dead_messages"]:
        failed = count(status["dead_messages"], "message")
        warnings.append(f"{failed} could not be delivered. See: taskctl message list --status dead")
    return warnings + [f"The last cycle failed in {error}" for error in status["last_run_errors"]]
