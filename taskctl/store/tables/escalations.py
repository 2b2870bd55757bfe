"""Escalation rules, and the escalations that they raise."""

from datetime import datetime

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


class EscalationRule(Stored, table=True):
    __tablename__ = "escalation_rules"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial()
    name: str = column(TEXT)
    trigger_condition: str = column(TEXT)
    task_category: str | None = column(TEXT, null=True)
    from_agent: str | None = column(TEXT, null=True)
    to_agent: str = column(TEXT, default="human")
    timeout_minutes: int | None = column(INTEGER, null=True)
    sms_template: str | None = column(TEXT, null=True)
    enabled: bool = column(BOOLEAN, default=True)
    priority_override: int | None = column(INTEGER, null=True)
    cooldown_minutes: int = column(INTEGER, default=30)
    max_escalations: int = column(INTEGER, default=3)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)


class Escalation(Stored, table=True):
    __tablename__ = "escalations"
    __table_args__ = (
        partial_index("ix_escalations_task_cause", "rule_id", "task_id", where="cause_since IS NOT NULL", unique=True),
        partial_index(
            "ix_escalations_agent_cause",
            "rule_id",
            "from_agent",
            where="cause_since IS NOT NULL AND task_id IS NULL",
            unique=True,
        ),
        partial_index("ix_escalations_cause", "cause", where="cause IS NOT NULL", unique=True),
        partial_index("ix_escalations_due", "due_at", where="due_at IS NOT NULL"),
        sa.Index("ix_escalations_task", "task_id"),
        sa.Index("ix_escalations_status", "status", "to_agent"),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    # Null when it is about an agent or the whole board.
    task_id: int | None = reference("tasks.id", null=True)
    rule_id: int | None = reference("escalation_rules.id", null=True, on_delete="SET NULL")
    trigger_condition: str = column(TEXT)
    from_agent: str | None = column(TEXT, null=True)
    to_agent: str = column(TEXT)
    # pending, acknowledged, resolved or expired.
    status: str = column(TEXT, default="pending")
    priority: int = column(INTEGER, default=3)
    # Sent outside the recipient's hours too.
    urgent: bool = column(BOOLEAN, default=False)
    times_sent: int = column(INTEGER, default=1)
    created_at: datetime = column(TIME)
    # Null until its present addressee has been told.
    notified_at: datetime | None = column(TIME, null=True)
    # When its addressee is to be told or, once told, when it climbs or repeats. Null if it never will.
    due_at: datetime | None = column(TIME, null=True)
    # Set while an automatic escalation's cause lasts, answered or not. That is what stops a second one.
    cause_since: datetime | None = column(TIME, null=True)
    # The repeat that took its place.
    superseded_by: int | None = column(INTEGER, null=True)
    responded_by: str | None = column(TEXT, null=True)
    response_at: datetime | None = column(TIME, null=True)
    response_received: str | None = column(TEXT, null=True)
    reason: str = column(TEXT)
    message_sent: str = column(TEXT)
    # As `cause_since`, for a cause that has a name, such as "budget:daily". Null once it has cleared.
    cause: str | None = column(TEXT, null=True)
    # The answers that its asker offers.
    options: list[str] | None = column(JSON, null=True)


class AlertLink(Stored, table=True):
    """The link in one message to a person, which opens one escalation's page."""

    __tablename__ = "alert_links"
    __table_args__ = (
        sa.Index("ix_alert_links_hash", "token_hash", unique=True),
        sa.Index("ix_alert_links_created", "created_at"),
    )

    id: int = serial()
    escalation_id: int = reference("escalations.id")
    token_hash: str = column(TEXT)
    created_at: datetime = column(TIME)


escalation_rules = table_of(EscalationRule)
escalations = typed_table_of(Escalation, rows.Escalation)
alert_links = table_of(AlertLink)
