"""Whether, and through which transport, an agent can be woken."""

import sqlalchemy as sa

from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import pullers, runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.queue import NOW

DEFAULT_TRANSPORT = "default"
_PULLING = sa.union(
    sa.select(pullers.c.agent_id).where(pullers.c.expires_at > NOW),
    sa.select(runs.c.agent_id).where(runs.c.ended_at.is_(None), runs.c.time_limit_at.is_not(None)),
)
_IN_TURN = sa.select(messages.c.recipient).where(messages.c.turn_until > NOW)


def transport_name(agent: Row) -> str:
    return agent["transport"] or DEFAULT_TRANSPORT


def pulling_agents(tx: Tx) -> set[str]:
    """Those with a live worker or a waiting claim. They fetch their own work, and are never woken."""
    return set(tx.values(_PULLING, now=tx.now))


def agents_in_turn(tx: Tx) -> set[str]:
    """Those whose last wake command is still running."""
    return set(tx.values(_IN_TURN, now=tx.now))
