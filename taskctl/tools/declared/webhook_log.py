"""Captured events: listing, inspecting, replaying and feeding them in."""

import base64
from typing import Annotated, Any, Self

import sqlalchemy as sa
from pydantic import AfterValidator, model_validator

from taskctl.errors import TaskctlError
from taskctl.formats import limits
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id, Name, one_of
from taskctl.store.paging import Listing, Period, equal_to, page, page_of
from taskctl.store.tables.webhooks import webhook_log, webhook_outcomes, webhook_sources
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import Outcome, action
from taskctl.webhooks.arrivals import Request
from taskctl.webhooks.intake import receive
from taskctl.webhooks.outcomes import OUTCOMES
from taskctl.webhooks.payloads import (
    GivenHeaders,
    body_without_credentials,
    parse_body,
    paths_of,
    variables_of,
    without_credentials,
)
from taskctl.webhooks.replay import MATCHED_NOTHING, replay, replay_many, stored_event
from taskctl.webhooks.sources import SourceRef, get_source

_STATUSES = ("received", "matched", "task_created", "forwarded", "unmatched", "error", "rejected")
_log = webhook_log.c
_EVENTS = sa.select(
    *(column for column in _log if column.name != "body"),
    sa.select(webhook_sources.c.slug).where(webhook_sources.c.id == _log.source_id).label("source"),
    sa.func.length(_log.body).label("body_bytes"),
    # The sender wrote the event's name, its delivery id and its headers.
    sa.literal(True).label("untrusted"),
).order_by(_log.id.desc())


class Events(Listing, Period):
    source_id: SourceRef | None = optional("Source id or slug")
    processing_status: Annotated[
        Annotated[str, one_of(*_STATUSES, synonyms={"failed": "error"})] | None, Flags("--status -s")
    ] = optional("Only these")
    unmatched_only: Annotated[bool, Flags("--unmatched")] = optional("Only unmatched events", False)
    task_id: Id | None = optional("Only those behind this task")


class OneEvent(Input):
    webhook_log_id: Id = required("The event")


class Paths(Listing, OneEvent):
    all: bool = optional("Every row", True)


class Replay(Input):
    webhook_log_id: Id | None = optional("The event")
    unmatched: bool = optional("Every unmatched event instead", False)
    source_id: SourceRef | None = optional("With unmatched: only this source's")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.unmatched == (self.webhook_log_id is not None) or (self.source_id and not self.unmatched):
            raise ValueError("give either webhook_log_id, or unmatched with an optional source_id")
        return self


def _decoded(encoded: bytes) -> bytes:
    if len(body := base64.b64decode(encoded, validate=True)) > limits.WEBHOOK_BODY_BYTES:
        raise ValueError("larger than the limit of 25 MiB")
    return body


class Delivery(Input):
    slug: Name = required("The source")
    body_base64: Annotated[bytes, AfterValidator(_decoded)] = required("The body's bytes")
    headers: GivenHeaders = optional("Request headers, as an object", {})


def _of_source(tx: Tx, source: str | None) -> list[sa.ColumnElement[Any]]:
    return equal_to(webhook_log, source_id=source and get_source(tx, source)["id"])


@action(
    "webhook_query",
    "webhook_read",
    "webhook list",
    "webhook list --source github --unmatched",
    columns="id created_at source event_name processing_status created_task_id error_message",
    aliases=("webhook log|logs|events|deliveries",),
)
def list_all(tx: Tx, args: Events) -> Json:
    """List webhook events, the newest first."""
    conditions = [*_of_source(tx, args.source_id), *args.covers(_log.created_at)]
    conditions += equal_to(webhook_log, processing_status=args.processing_status)
    conditions += equal_to(webhook_log, processing_status="unmatched" if args.unmatched_only else None)
    if args.task_id:
        behind = sa.select(webhook_outcomes.c.event_id).where(webhook_outcomes.c.task_id == args.task_id)
        conditions.append(_log.id.in_(behind))
    return page(tx, args, _EVENTS.where(*conditions), long=("headers",))


@action("webhook_event.get", "webhook_read", "webhook get WEBHOOK_LOG_ID", "webhook get 12", listed=False)
def get(tx: Tx, args: OneEvent) -> Json:
    """Show an event with its headers, its body and what came of it."""
    event = tx.get(webhook_log, args.webhook_log_id, "webhook event")
    if (body := event["body"]) is not None:
        body = body.decode(errors="replace") if "webhook_admin" in tx.groups else body_without_credentials(body)
    return event | {"body": body, "untrusted": True, "outcomes": tx.rows(OUTCOMES, event_id=event["id"])}


@action("webhook_event.vars", "webhook_read", "webhook vars WEBHOOK_LOG_ID", "webhook vars 12", listed=False)
def variables(tx: Tx, args: Paths) -> Json:
    """List the paths that rules and templates can use for an event."""
    event, source = stored_event(tx, args.webhook_log_id)
    payload = parse_body(event["body"])
    payload = payload if "webhook_admin" in tx.groups else without_credentials(payload)
    listing = args.model_copy(update={"all": False}) if "limit" in args.model_fields_set else args
    paths = paths_of(variables_of(source, event["headers"], payload, tx.now), payload)
    return page_of(listing, paths) | {"untrusted": True}


@action(
    "webhook_replay",
    "webhook_admin",
    "webhook replay WEBHOOK_LOG_ID",
    "webhook replay 12",
    "webhook replay --unmatched --source github",
    aliases=("webhook retry|redeliver",),
)
def replay_events(tx: Tx, args: Replay) -> Outcome:
    """Run stored events through today's templates, duplicating no task."""
    if args.webhook_log_id:
        return replay(tx, args.webhook_log_id, tx.caller)
    usable = (_log.processing_status.in_(MATCHED_NOTHING), _log.source_id.is_not(None), _log.body.is_not(None))
    ids = tx.values(sa.select(_log.id).where(*usable, *_of_source(tx, args.source_id)).order_by(_log.id))
    return lambda: replay_many(tx.board, ids)


@action("webhook_ingest", "webhook_admin", "", writes=False, listed=False)
def ingest(tx: Tx, args: Delivery) -> Outcome:
    """Take in a body as if its source had sent it. No signature is needed."""
    request = Request(args.slug, args.headers, args.body_base64, vouched_for=True)

    def take_in() -> Json:
        [answer] = receive(tx.board, [request])
        if isinstance(answer, TaskctlError):
            raise answer
        return answer

    return take_in
