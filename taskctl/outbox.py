"""Messages are written here, in the transaction that decides them. `delivery` sends them after the commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from taskctl.formats.limits import storable
from taskctl.formats.values import SYSTEM
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx

# Not yet seen by the recipient.
UNDELIVERED = ("pending", "sending", "dead")
# A person hears of a failing wake command long before its message is given up.
ATTEMPTS_BEFORE_ALERT = 4
# The kind of message that asks a silent agent whether it is there.
PROBE = "probe"
# The kind that passes a webhook on.
FORWARD = "forward"


@dataclass(frozen=True)
class Outgoing:
    recipient: str
    kind: str
    text: str
    subject: Row = field(default_factory=dict)
    # Sent outside the recipient's hours too.
    urgent: bool = False
    # Sent even while the recipient's last turn is running.
    interrupts: bool = False
    due_at: datetime | None = None
    # Whom its event is recorded under, if not the transaction's caller.
    sender: str | None = None


class DeliveryFailure(Exception):
    """A permanent failure is not retried. The reason is stored and shown, so it holds no secret."""

    def __init__(self, reason: str, *, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


def subject_of(message: Message) -> Row:
    """Its keys depend on the message's kind."""
    return message["subject"]


def send(tx: Tx, outgoing: Sequence[Outgoing]) -> list[int]:
    rows = [
        vars(message) | {"text": storable(message.text), "created_at": tx.now, "due_at": message.due_at or tx.now}
        for message in outgoing
    ]
    ids = tx.insert_for_ids(messages, rows)
    for message_id, message in zip(ids, outgoing, strict=True):
        data = {"id": message_id, "recipient": message.recipient, "kind": message.kind}
        tx.emit("message.queued", data, actor=message.sender)
    return ids


def drop(tx: Tx, ids: Sequence[int]) -> None:
    tx.update_many(messages, {message_id: {"status": "dropped", "finished_at": tx.now} for message_id in ids})
    for message_id in ids:
        tx.emit("message.dropped", {"id": message_id}, actor=SYSTEM)
