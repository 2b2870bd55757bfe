"""The outbox, and the offers of work that its messages carry."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.store import rows
from taskctl.store.columns import (
    BOOLEAN,
    INTEGER,
    JSON,
    NEVER_REUSE_IDS,
    TEXT,
    TIME,
    Stored,
    column,
    partial_index,
    reference,
    serial,
    table_of,
    typed_table_of,
)


class Message(Stored, table=True):
    __tablename__ = "messages"
    __table_args__ = (
        sa.Index("ix_messages_status", "status", "recipient"),
        sa.Index("ix_messages_created", "created_at"),
        partial_index("ix_messages_turn", "turn_until", where="turn_until IS NOT NULL"),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    recipient: str = column(TEXT)
    kind: str = column(TEXT)
    # pending, sending, sent, read, dropped or dead.
    status: str = column(TEXT, default="pending")
    # Sent outside the recipient's hours too.
    urgent: bool = column(BOOLEAN, default=False)
    # Sent even while the recipient's last turn is running.
    interrupts: bool = column(BOOLEAN, default=False)
    attempts: int = column(INTEGER, default=0)
    created_at: datetime = column(TIME)
    # When it is next tried. While sending: when its sender counts as lost.
    due_at: datetime = column(TIME)
    finished_at: datetime | None = column(TIME, null=True)
    # Set while the command that delivered it may still be running.
    turn_until: datetime | None = column(TIME, null=True)
    last_error: str | None = column(TEXT, null=True)
    # What it is about, from which it is brought up to date before it goes out.
    subject: dict[str, Any] = column(JSON, default={})
    text: str = column(TEXT)


class Offer(Stored, table=True):
    """A todo task that holds one of its agent's slots, until it is started or exhausted."""

    __tablename__ = "offers"
    __table_args__ = (partial_index("ix_offers_live", "task_id", where="exhausted_at IS NULL", unique=True),)

    task_id: int = reference("tasks.id", primary_key=True)
    agent_id: str = column(TEXT, primary_key=True)
    # The dispatcher chose the agent, and takes the task back if the offer is exhausted.
    automatic: bool = column(BOOLEAN, default=False)
    created_at: datetime = column(TIME)
    # The message on its way with this offer, if any.
    message_id: int | None = column(INTEGER, null=True)
    attempts: int = column(INTEGER, default=0)
    # When the last such message arrived or died. The cooldown runs from then.
    settled_at: datetime | None = column(TIME, null=True)
    undeliverable_at: datetime | None = column(TIME, null=True)
    exhausted_at: datetime | None = column(TIME, null=True)


messages = typed_table_of(Message, rows.Message)
offers = table_of(Offer)
