"""Records how an attempt to send ended. Run as a module, it does so for a turn that outlived its scheduler."""

import sys
import time
from dataclasses import dataclass
from datetime import timedelta

from taskctl.config.host import load_config
from taskctl.delivery.person import is_for_a_person
from taskctl.dispatch.offers import note_delivered, note_undeliverable
from taskctl.errors import Unavailable
from taskctl.formats.jsonio import loads
from taskctl.formats.limits import storable
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import ATTEMPTS_BEFORE_ALERT
from taskctl.store.board import Board
from taskctl.store.constructs import among
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx

MAX_ATTEMPTS = 10
_OUTAGE_SECONDS = 60
# With the two minutes for which a command may hang, a person is tried at least every five.
_LONGEST_DELAY_FOR_A_PERSON = timedelta(minutes=3)


@dataclass(frozen=True)
class Receipt:
    # Each message's id and attempt. A receipt for an earlier attempt changes nothing.
    attempts: list[tuple[int, int]]
    error: str | None = None
    permanent: bool = False
    # How much longer the command may run, if it has not ended.
    running_for: float | None = None
    # How the recipient's own transport failed, if this is the receipt of its fallback.
    earlier_error: str | None = None


def retry_delay(attempts: int) -> timedelta:
    return timedelta(seconds=min(30 * 2 ** min(attempts - 1, 10), 3600))


def record_receipt(board: Board, receipt: Receipt) -> None:
    """Waits out a short outage, because an unrecorded delivery would be sent twice."""
    give_up_at = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            with board.write() as tx:
                return _record(tx, receipt)
        except Unavailable:
            if time.monotonic() > give_up_at or board.stop.wait(0.5):
                raise


def _record(tx: Tx, receipt: Receipt) -> None:
    attempts = dict(receipt.attempts)
    error = "; its fallback: ".join(storable(it, 1000) for it in (receipt.earlier_error, receipt.error) if it) or None
    for row in tx.rows_as(
        Message, messages.select().where(among(messages.c.id, list(attempts))).order_by(messages.c.id)
    ):
        if row["attempts"] != attempts[row["id"]]:
            continue
        is_turn = row["turn_until"] is not None and receipt.running_for is not None
        turn_until = tx.now + timedelta(seconds=receipt.running_for or 0) if is_turn else None
        changes: Row = {"turn_until": turn_until, "last_error": error}
        if row["status"] == "sending":
            changes |= _failed(tx, row, receipt.permanent) if receipt.error else _sent(tx, row)
        tx.update(messages, row["id"], changes)
        outcome = {"pending": "failed", None: "turn"}.get(changes.get("status"), changes.get("status"))
        tx.emit(f"message.{outcome}", {"id": row["id"], "recipient": row["recipient"]}, actor=SYSTEM)


def _sent(tx: Tx, row: Message) -> Row:
    note_delivered(tx, [row["id"]])
    return {"status": "sent", "finished_at": tx.now}


def _failed(tx: Tx, row: Message, permanent: bool) -> Row:
    # An alert that failed to reach its relay is the person's again, so that any host may send it.
    if is_for_a_person(row):
        delay = min(retry_delay(row["attempts"]), _LONGEST_DELAY_FOR_A_PERSON)
        return {"recipient": HUMAN, "status": "pending", "due_at": tx.now + delay}
    dead = permanent or row["attempts"] >= MAX_ATTEMPTS
    if dead or row["attempts"] >= ATTEMPTS_BEFORE_ALERT:
        note_undeliverable(tx, [row["id"]], dead)
    if dead:
        return {"status": "dead", "finished_at": tx.now}
    return {"status": "pending", "due_at": tx.now + retry_delay(row["attempts"])}


if __name__ == "__main__":
    record_receipt(Board.open(load_config()), Receipt(**loads(sys.stdin.buffer.read(), "The receipt")))
