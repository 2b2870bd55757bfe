"""Webhook sources, their templates, and the events that they received."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taskctl.store.columns import (
    BOOLEAN,
    BYTES,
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
)

# Unmatched and failed events keep their bodies, so that they can be replayed.
BODY_IS_HANDLED = (
    "processing_status IN ('matched', 'task_created', 'forwarded') AND NOT awaits_forwarding AND body IS NOT NULL"
)
# The empty text keeps SQLite on the index that holds the bodies' sizes.
BODY_IS_UNHANDLED = "processing_status || '' IN ('unmatched', 'error') AND NOT awaits_forwarding AND body IS NOT NULL"


class WebhookSource(Stored, table=True):
    __tablename__ = "webhook_sources"
    __table_args__ = (
        sa.Index("ix_webhook_sources_slug", "slug", unique=True),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    name: str = column(TEXT)
    slug: str = column(TEXT)
    description: str | None = column(TEXT, null=True)
    # Null exactly when the scheme is `none`.
    secret: str | None = column(TEXT, null=True)
    scheme: str = column(TEXT, default="hmac")
    enabled: bool = column(BOOLEAN, default=True)
    forward_url: str | None = column(TEXT, null=True)
    headers_to_extract: list[str] = column(JSON, default=[])
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


class WebhookTemplate(Stored, table=True):
    __tablename__ = "webhook_templates"
    __table_args__ = (NEVER_REUSE_IDS,)

    id: int = serial()
    source_id: int = reference("webhook_sources.id", on_delete="CASCADE")
    name: str = column(TEXT)
    enabled: bool = column(BOOLEAN, default=True)
    match_rules: list[dict[str, Any]] = column(JSON, default=[])
    task_title_template: str = column(TEXT)
    task_description_template: str | None = column(TEXT, null=True)
    task_priority_expr: str | None = column(TEXT, null=True)
    task_category: str = column(TEXT, default="general")
    assigned_to_agent: str | None = column(TEXT, null=True)
    deadline_offset_minutes: int | None = column(INTEGER, null=True)
    external_ref_type: str | None = column(TEXT, null=True)
    external_ref_id_expr: str | None = column(TEXT, null=True)
    tags: list[str] = column(JSON, default=[])
    after_hours_auth: bool = column(BOOLEAN, default=False)
    project: str | None = column(TEXT, null=True)
    reviewer: str | None = column(TEXT, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})
    start_offset_minutes: int | None = column(INTEGER, null=True)
    # The task's fields that have no column here.
    task_fields: dict[str, Any] = column(JSON, default={})
    # create, comment, raise or close.
    effect: str = column(TEXT, default="create")


class WebhookEvent(Stored, table=True):
    __tablename__ = "webhook_log"
    __table_args__ = (
        partial_index(
            "ix_webhook_log_delivery", "delivery_id", "source_id", where="delivery_id IS NOT NULL", unique=True
        ),
        sa.Index("ix_webhook_log_status", "processing_status", "id"),
        sa.Index("ix_webhook_log_source", "source_id", "id"),
        partial_index("ix_webhook_log_handled", "created_at", where=BODY_IS_HANDLED),
        partial_index("ix_webhook_log_unhandled", "source_id", "id", sa.text("length(body)"), where=BODY_IS_UNHANDLED),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    source_id: int | None = reference("webhook_sources.id", null=True, on_delete="SET NULL")
    event_name: str | None = column(TEXT, null=True)
    delivery_id: str | None = column(TEXT, null=True)
    processing_status: str = column(TEXT)
    # The first template that matched, and the first task made. `webhook_outcomes` has them all.
    matched_template_id: int | None = column(INTEGER, null=True)
    created_task_id: int | None = column(INTEGER, null=True)
    error_message: str | None = column(TEXT, null=True)
    awaits_forwarding: bool = column(BOOLEAN, default=False)
    created_at: datetime = column(TIME)
    # Names in lower case, without credentials.
    headers: dict[str, Any] = column(JSON, default={})
    # The bytes as received. Null once pruned, and for a rejected request.
    body: bytes | None = column(BYTES, null=True)


class WebhookOutcome(Stored, table=True):
    """What a template did with an event. The key lets it act once, however often the event is replayed."""

    __tablename__ = "webhook_outcomes"
    __table_args__ = (
        sa.Index("ix_webhook_outcomes_task", "task_id"),
        partial_index("ix_webhook_outcomes_reference", "external_ref", where="external_ref IS NOT NULL"),
    )

    event_id: int = reference("webhook_log.id", primary_key=True, on_delete="CASCADE")
    template_id: int = column(INTEGER, primary_key=True)
    task_id: int = reference("tasks.id", primary_key=True)
    # created, commented, raised or cancelled.
    action: str = column(TEXT)
    # Where it created the task: the external reference by which later events find that.
    external_ref: str | None = column(TEXT, null=True)
    # The priority that it asked for.
    priority: int | None = column(INTEGER, null=True)


webhook_sources = table_of(WebhookSource)
webhook_templates = table_of(WebhookTemplate)
webhook_log = table_of(WebhookEvent)
webhook_outcomes = table_of(WebhookOutcome)
