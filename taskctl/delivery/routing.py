"""Takes the messages that this host can send now, and marks them as its own."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import cast

import sqlalchemy as sa

from taskctl.agents.hours import duty_roster, is_away
from taskctl.agents.liveness import DEFAULT_TRANSPORT, agents_in_turn, pulling_agents, transport_name
from taskctl.agents.registry import all_agents
from taskctl.config.host import TransportConfig
from taskctl.delivery.person import Digest, digest_of, held_until
from taskctl.delivery.refresh import refresh, relayed
from taskctl.errors import as_taskctl_error
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import FORWARD
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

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
_BACKING_OFF = messages.select().where(
    messages.c.status == constant("pending"),
    messages.c.recipient == HUMAN,
    messages.c.attempts > 0,
    messages.c.due_at > NOW,
)
_FORWARDS = messages.select().where(_IS_DUE, messages.c.kind == FORWARD).order_by(messages.c.id + 0)
_FORWARDS = _FORWARDS.limit(sa.bindparam("most"))


@dataclass(frozen=True)
class Batch:
    """All that one recipient is due, sent as one. A forwarded webhook has no transport."""

    recipient: str
    channel: str | None
    transport: TransportConfig | None
    messages: list[Message]
    wake_timeout_seconds: float
    # Tried in turn while the transport fails.
    fallbacks: list[TransportConfig] = field(default_factory=list)
    # What a person is sent instead of the messages' own texts.
    digest: Digest | None = None
    # The transports that wake agents. As a person's fallback, one of them is given no link.
    agents_transports: Sequence[TransportConfig] = ()

    @property
    def text(self) -> str:
        return (self.digest.text() if self.digest else "\n\n".join(it["text"] for it in self.messages)) + "\n"

    @property
    def wait_seconds(self) -> float:
        """A command that only leaves a message has no turn to take. If it hangs, nobody has been told."""
        if self.is_turn or self.transport is None:
            return self.wake_timeout_seconds
        return min(max(self.wake_timeout_seconds, 60), 120)

    @property
    def is_turn(self) -> bool:
        """Whether it starts an agent's turn, as opposed to leaving a message somewhere."""
        transport = self.transport
        return (
            self.recipient != HUMAN and transport is not None and transport.kind != "apprise" and not transport.target
        )


def unstored_batch(recipient: str, channel: str | None, transport: TransportConfig, text: str, wait: float) -> Batch:
    """For a message that is not in the outbox, and so leaves no receipt there."""
    message = cast(Message, {"id": 0, "attempts": 0, "subject": {}, "text": text})
    digest = Digest("escalation", [], [text]) if recipient == HUMAN else None
    return Batch(recipient, channel, transport, [message], wait, digest=digest)


def take_due(tx: Tx, forwards_in_flight: int) -> list[Batch]:
    transports = tx.board.config.file.transports
    agents = {agent["agent_id"]: agent for agent in all_agents(tx)}
    pulling, roster = pulling_agents(tx), duty_roster(list(agents.values()), tx.now, tx.zone)
    routes = {
        name: transport
        for name, agent in agents.items()
        if name not in pulling and (transport := transports.get(transport_name(agent))) and not _is_refused(transport)
    }
    if HUMAN in transports:
        routes[HUMAN] = transports[HUMAN]
    off_duty = [name for name, agent in agents.items() if is_away(agent) or not roster.get(name, True)]
    is_held = held_until(tx) is not None
    off_duty += [HUMAN] if is_held else []
    asked: Row = {"now": tx.now, "off_duty": off_duty, "in_turn": list(agents_in_turn(tx))}
    due = tx.rows_as(Message, _SENDABLE, reachable=list(routes), **asked)
    if any(row["recipient"] == HUMAN for row in due):
        # So that all that an outage held up arrives as one message.
        due += [row for row in tx.rows_as(Message, _BACKING_OFF, now=tx.now) if row["urgent"] or not is_held]
    relay = tx.settings.scheduler.agent_id
    if HUMAN not in routes and relay in routes.keys() - {*off_duty, *asked["in_turn"]}:
        due += relayed(tx.rows_as(Message, _SENDABLE, reachable=[HUMAN], **asked), relay)
    wait = tx.settings.scheduler.wake_timeout_seconds
    in_use = {DEFAULT_TRANSPORT, *map(transport_name, agents.values())} - {HUMAN}
    of_agents = [transport for name, transport in transports.items() if name in in_use]
    batches = [
        Batch(
            name,
            agents[name]["channel"] if name in agents else None,
            routes[name],
            rows,
            wait,
            fallbacks_of(transports, routes[name]),
            digest_of(tx, rows) if name == HUMAN else None,
            of_agents,
        )
        for name, rows in _by_recipient(tx, due).items()
    ]
    forwards = tx.rows_as(Message, _FORWARDS, now=tx.now, most=max(0, _MOST_FORWARDS - forwards_in_flight))
    batches += [Batch(row["recipient"], None, None, [row], wait) for row in forwards]
    _mark_sending(tx, batches)
    return batches


def fallbacks_of(transports: dict[str, TransportConfig], first: TransportConfig) -> list[TransportConfig]:
    chain = [first]
    while (name := chain[-1].fallback) and transports[name] not in chain:
        chain.append(transports[name])
    return [transport for transport in chain[1:] if not _is_refused(transport)]


def _is_refused(transport: TransportConfig) -> bool:
    """OpenClaw will not start a turn from an agent's own shell, so the message stays queued for the scheduler."""
    return transport.kind == "openclaw" and not transport.target and bool(os.environ.get("OPENCLAW_SHELL"))


def _by_recipient(tx: Tx, due: list[Message]) -> dict[str, list[Message]]:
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


def _mark_sending(tx: Tx, batches: list[Batch]) -> None:
    changes = {}
    for batch in batches:
        lost_at = tx.now + timedelta(seconds=batch.wait_seconds * (1 + len(batch.fallbacks))) + SENDER_GRACE
        for message in batch.messages:
            message["attempts"] += 1
            changes[message["id"]] = {
                "recipient": batch.recipient,
                "status": "sending",
                "attempts": message["attempts"],
                "due_at": lost_at,
                "turn_until": lost_at if batch.is_turn else None,
            }
    tx.update_many(messages, changes)
