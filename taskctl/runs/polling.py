"""Agents that fetch their own work: marking them so that they are not woken, and waiting without the write lock."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TypeVar

import sqlalchemy as sa

from taskctl.store.board import POLL_SECONDS, Board
from taskctl.store.tables.runs import pullers
from taskctl.store.transaction import Tx

# How often a puller shows that it is alive, and how long a killed one keeps its agent from being woken.
ROUND_SECONDS = 20
_LIFETIME = timedelta(seconds=3 * ROUND_SECONDS)
# A lapse, a `not_before` and the start of working hours come with no event.
_CLOCK_SECONDS = 1

Found = TypeVar("Found")

_RENEW = pullers.update().where(pullers.c.id == sa.bindparam("_id"))
_REMOVE = pullers.delete().where(pullers.c.id == sa.bindparam("id"), pullers.c.agent_id == sa.bindparam("agent_id"))


def note_puller(tx: Tx, puller_id: str, agent_id: str, projects: list[str] | None = None) -> None:
    row = {"agent_id": agent_id, "expires_at": tx.now + _LIFETIME} | (
        {} if projects is None else {"projects": projects}
    )
    if not tx.execute(_RENEW, _id=puller_id, **row):
        tx.execute(pullers.delete().where(pullers.c.expires_at <= tx.now))
        tx.insert_many(pullers, [row | {"id": puller_id}])


def remove_puller(tx: Tx, puller_id: str, agent_id: str) -> None:
    if tx.execute(_REMOVE, id=puller_id, agent_id=agent_id):
        # Tells a scheduler to look again at whom it should wake.
        tx.emit("agent.stopped_pulling", {"agent_id": agent_id})


def rounds(board: Board, seconds: float) -> Iterator[float]:
    """The length of each round of a wait. There is always a first, and none after the board's `stop`."""
    give_up_at = time.monotonic() + seconds
    while not board.stop.is_set():
        yield min(ROUND_SECONDS, give_up_at - time.monotonic())
        if time.monotonic() >= give_up_at:
            return


def watch(board: Board, seconds: float, look: Callable[[Tx], Found]) -> Found:
    """Looks in a read transaction after each change, at most once a poll, until it finds something or time is up."""
    give_up_at = time.monotonic() + seconds
    while True:
        cursor = board.last_event_id()
        with board.read() as tx:
            found = look(tx)
        remaining = give_up_at - time.monotonic()
        if found or remaining <= 0 or board.stop.wait(min(POLL_SECONDS, remaining)):
            return found
        board.wait_for_change(cursor, min(_CLOCK_SECONDS, remaining - POLL_SECONDS))
