"""Takes the messages that this host can send now, and marks them as its own."""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from taskctl.agents.hours import duty_roster, is_away
from taskctl.agents.reach import agents_in_turn, pulling_agents, transport_name
from taskctl.agents.registry import ALL_AGENTS
from taskctl.config.host import TransportConfig
from taskctl.delivery.freshness import refresh, relayed
from taskctl.errors import as_taskctl_error
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

FORWARD = "forward"
# Beyond the wait for a wake command, before its sender counts as lost and the message is tried again.
SENDER_GRACE = timedelta(seconds=90)
_MOST_AT_ONCE = 1000
_MOST_FORWARDS = 32

_IS_DUE = sa.and_(messages.c.status.in_([constant("pending"), constant("sending")]), messages.c.due_at <= NOW)
_SENDABLE = (
    messages.select()
    .where(_IS_DUE, among(messages.c.recipient, "reachable"))
    .where(messages.c.urgent | ~among(messages.c.recipient, "off_duty"))
    .where(messages.c.interrupts | ~among(messages.c.recipient, "in_turn"))
    .order_by(messages.c.id + 0)
    .limit(_MOST_AT_ONCE)
)
_FORWARDS = messages.select().where(_IS_DUE, messages.c.kind == FORWARD).order_by(messages.c.id + 0)
_FORWARDS = _FORWARDS.limit(sa.bindparam("most"))


@dataclass(frozen=True)
class Parcel:
    """All that one recipient is due, sent as one. A forwarded webhook has no transport."""

    recipient: str
    channel: str | None
    transport: TransportConfig | None
    messages: list[Row]
    wait_seconds: float

    @property
    def text(self) -> str:
        return "\n\n".join(message["text"] for message in self.messages) + "\n"

    @property
    def is_turn(self) -> bool:
        """Whether it starts an agent's turn, as opposed to leaving a message somewhere."""
        transport = self.transport
        return (
            self.recipient != HUMAN and transport is not None and transport.kind != "apprise" and not transport.target
        )


def take_due(tx: Tx, forwards_in_flight: int) -> list[Parcel]:
    transports = tx.board.config.file.transports
    agents = {agent["agent_id"]: agent for agent in tx.rows(ALL_AGENTS)}
    pulling, roster = pulling_agents(tx), duty_roster(list(agents.values()), tx.now, tx.zone)
    routes = {
        name: transport
        for name, agent in agents.items()
        if name not in pulling and (transport := transports.get(transport_name(agent))) and not _is_refused(transport)
    }
    if HUMAN in transports:
        routes[HUMAN] = transports[HUMAN]
    off_duty = [name for name, agent in agents.items() if is_away(agent) or not roster.get(name, True)]
    asked: Row = {"now": tx.now, "off_duty": off_duty, "in_turn": list(agents_in_turn(tx))}
    due = tx.rows(_SENDABLE, reachable=list(routes), **asked)
    relay = tx.settings.scheduler.agent_id
    if HUMAN not in routes and relay in routes.keys() - {*off_duty, *asked["in_turn"]}:
        due += relayed(tx.rows(_SENDABLE, reachable=[HUMAN], **asked), relay)
    wait = tx.settings.scheduler.wake_timeout_seconds
    parcels = [
        Parcel(name, agents.get(name, {}).get("channel"), routes[name], rows, wait)
        for name, rows in _by_recipient(tx, due).items()
    ]
    forwards = tx.rows(_FORWARDS, now=tx.now, most=max(0, _MOST_FORWARDS - forwards_in_flight))
    parcels += [Parcel(row["recipient"], None, None, [row], wait) for row in forwards]
    _mark_sending(tx, parcels)
    return parcels


def _is_refused(transport: TransportConfig) -> bool:
    """OpenClaw will not start a turn from an agent's own shell, so the message stays queued for the scheduler."""
    return transport.kind == "openclaw" and not transport.target and bool(os.environ.get("OPENCLAW_SHELL"))


def _by_recipient(tx: Tx, due: list[Row]) -> dict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in due:
        fresh = tx.attempt(partial(refresh, tx, [row]))
        if isinstance(fresh, Exception):
            # One message that cannot be composed must not hold up the rest.
            reason = as_taskctl_error(fresh).message
            tx.update(messages, row["id"], {"status": "dead", "finished_at": tx.now, "last_error": reason})
            tx.emit("message.dead", {"id": row["id"], "recipient": row["recipient"]}, actor=SYSTEM)
        else:
            for message in fresh:
                grouped[message["recipient"]].append(message)
    return grouped


def _mark_sending(tx: Tx, parcels: list[Parcel]) -> None:
    changes = {}
    for parcel in parcels:
        lost_at = tx.now + timedelta(seconds=parcel.wait_seconds) + SENDER_GRACE
        for message in parcel.messages:
            message["attempts"] += 1
            changes[message["id"]] = {
                "recipient": parcel.recipient,
                "status": "sending",
                "attempts": message["attempts"],
                "due_at": lost_at,
                "turn_until": lost_at if parcel.is_turn else None,
            }
    tx.update_many(messages, changes)
