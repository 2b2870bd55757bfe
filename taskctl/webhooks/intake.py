"""Receiving requests. A batch shares one commit, and no answer exists before that commit."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import sqlalchemy as sa

from taskctl import outbox
from taskctl.admin.tokens import Unauthenticated
from taskctl.errors import TaskctlError, Unavailable, as_taskctl_error
from taskctl.formats.jsonio import Json
from taskctl.formats.values import SYSTEM
from taskctl.store.board import Board
from taskctl.store.constructs import among
from taskctl.store.tables.webhooks import webhook_log
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.arrivals import Arrival, Request, admit
from taskctl.webhooks.housekeeping import finish_unprocessed
from taskctl.webhooks.outcomes import Handling, carry_out, record, summary
from taskctl.webhooks.sources import sources_with_templates

Answer = Json | TaskctlError
REJECTIONS_KEPT = 100
_REJECTION_EVENT_GAP = timedelta(minutes=10)
_log = webhook_log.c
_DELIVERED = sa.select(_log.id, _log.source_id, _log.delivery_id, _log.processing_status, _log.error_message).where(
    among(_log.delivery_id, "deliveries"), _log.delivery_id.is_not(None)
)
_REJECTIONS = (
    sa.select(_log.id, _log.source_id, _log.created_at).where(_log.processing_status == "rejected").order_by(_log.id)
)
_UNPROCESSED = dict.fromkeys(("matched_template_id", "created_task_id", "error_message")) | {
    "processing_status": "received"
}


def receive(board: Board, requests: Sequence[Request]) -> list[Answer]:
    """An answer for each request. Raises only if the board is out of reach."""
    admitted = admit_all(board, requests)
    answers = iter(commit(board, [one for one in admitted if isinstance(one, Arrival)]))
    return [next(answers) if isinstance(one, Arrival) else one for one in admitted]


def admit_all(board: Board, requests: Sequence[Request]) -> list[Arrival | TaskctlError]:
    """Signatures, parsing and matching, before the write lock is taken."""
    with board.read() as tx:
        sources = sources_with_templates(tx, list({request.slug for request in requests}))
    admitted: list[Arrival | TaskctlError] = []
    for request in requests:
        source, templates = sources.get(request.slug) or (None, [])
        try:
            admitted.append(admit(request, source, templates, tx.now))
        except Exception as error:
            admitted.append(as_taskctl_error(error))
    return admitted


def commit(board: Board, arrivals: list[Arrival]) -> list[Answer]:
    if not arrivals:
        return []
    try:
        with board.write() as tx:
            return store(tx, arrivals)
    except Unavailable:
        raise
    except Exception:
        # Whatever went wrong with the tasks, the bodies must be kept, and one event must not fail another.
        answers = [_capture_alone(board, arrival) for arrival in arrivals]
    with suppress(TaskctlError), board.write() as tx:
        finish_unprocessed(tx)
    return answers


def _capture_alone(board: Board, arrival: Arrival) -> Answer:
    try:
        with board.write() as tx:
            return store(tx, [arrival], process=False)[0]
    except Exception as error:
        return as_taskctl_error(error)


def store(tx: Tx, arrivals: list[Arrival], process: bool = True) -> list[Answer]:
    _log_rejections(tx, [arrival for arrival in arrivals if arrival.rejection])
    events = _already_delivered(tx, arrivals)
    keys = [(one.source["id"], one.delivery_id or position) for position, one in enumerate(arrivals)]
    fresh: dict[tuple[int, str | int], Arrival] = {}
    for key, arrival in zip(keys, arrivals, strict=True):
        if not arrival.rejection and key not in events:
            fresh.setdefault(key, arrival)
    events |= zip(fresh, _insert(tx, list(fresh.values()), process), strict=True)
    answers: list[Answer] = []
    for key, arrival in zip(keys, arrivals, strict=True):
        if arrival.rejection:
            answers.append(arrival.echo or Unauthenticated(f"The request is not authentic: {arrival.rejection}"))
        elif fresh.get(key) is arrival:
            answers.append(events[key] | {"duplicate": False} | arrival.echo)
        else:
            first = summary(events[key]["id"], events[key], [])
            answers.append(first | {"duplicate": True} | arrival.echo)
    return answers


def _already_delivered(tx: Tx, arrivals: list[Arrival]) -> dict[tuple[int, str | int], Row]:
    deliveries = [arrival.delivery_id for arrival in arrivals if arrival.delivery_id]
    found = tx.rows(_DELIVERED, deliveries=deliveries) if deliveries else []
    return {(row["source_id"], row["delivery_id"]): row for row in found}


def _insert(tx: Tx, arrivals: list[Arrival], process: bool) -> list[Row]:
    handlings = [Handling(arrival.verdict) for arrival in arrivals]
    if process:
        carry_out(tx, handlings)
    rows: list[Row] = [
        (handling.log_fields() if process else _UNPROCESSED)
        | {"source_id": arrival.source["id"], "event_name": arrival.event_name, "delivery_id": arrival.delivery_id}
        | {"awaits_forwarding": bool(arrival.source["forward_url"]), "created_at": tx.now}
        | {"headers": arrival.headers, "body": arrival.body}
        for arrival, handling in zip(arrivals, handlings, strict=True)
    ]
    ids = tx.insert_for_ids(webhook_log, rows)
    record(tx, dict(zip(ids, handlings, strict=True)))
    summaries, forwards = [], []
    for event_id, arrival, handling, row in zip(ids, arrivals, handlings, rows, strict=True):
        slug, status = arrival.source["slug"], row["processing_status"]
        tx.emit("webhook.received", {"id": event_id, "source": slug, "processing_status": status}, actor=SYSTEM)
        summaries.append(summary(event_id, row, handling.outcomes))
        if row["awaits_forwarding"]:
            text = f"Forward webhook event {event_id} from {slug}"
            forwards.append(outbox.Outgoing(f"webhook:{slug}", outbox.FORWARD, text, {"webhook_log_id": event_id}))
    outbox.send(tx, forwards)
    return summaries


def _log_rejections(tx: Tx, rejected: list[Arrival]) -> None:
    """Strangers can fill nothing: only a source's latest are kept, and a run of them makes one event."""
    if not rejected:
        return
    logged = tx.rows(_REJECTIONS)
    for source_id, slug in {arrival.source["id"]: arrival.source["slug"] for arrival in rejected}.items():
        earlier = [row for row in logged if row["source_id"] == source_id]
        if not earlier or tx.now - earlier[-1]["created_at"] > _REJECTION_EVENT_GAP:
            tx.emit("webhook.rejected", {"source": slug}, actor=SYSTEM)
        shared = {"source_id": source_id, "processing_status": "rejected", "created_at": tx.now}
        rows = [shared | {"error_message": one.rejection} for one in rejected if one.source["id"] == source_id]
        ids = [row["id"] for row in earlier] + tx.insert_for_ids(webhook_log, rows)
        if surplus := ids[:-REJECTIONS_KEPT]:
            tx.execute(webhook_log.delete().where(among(_log.id, surplus)))
