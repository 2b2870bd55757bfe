"""Running stored events through today's templates."""

import time
from collections import deque

import sqlalchemy as sa

from taskctl.errors import Conflict, Unavailable, as_taskctl_error
from taskctl.formats import limits
from taskctl.formats.jsonio import Json
from taskctl.formats.values import SYSTEM
from taskctl.store.board import Board
from taskctl.store.tables.webhooks import webhook_log, webhook_sources
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.arrivals import examine
from taskctl.webhooks.outcomes import LISTS, OUTCOMES, Handling, carry_out, record, summary
from taskctl.webhooks.sources import sources_with_templates

MATCHED_NOTHING = ("unmatched", "forwarded")
# A long run gives the write lock back this often.
_TURN_SECONDS = 0.2
# SQLite keeps no queue for the lock: a waiting writer tries again every 0.1 s, and must find it free.
_REST_SECONDS = 0.11


def stored_event(tx: Tx, event_id: int) -> tuple[Row, Row]:
    """An event whose body can be used, and its source."""
    event = tx.get(webhook_log, event_id, "webhook event")
    if event["processing_status"] == "rejected":
        raise Conflict(f"Webhook event {event_id} was rejected as not authentic, so its body was never kept")
    if event["body"] is None:
        raise Conflict(f"The body of webhook event {event_id} has been pruned")
    if event["source_id"] is None:
        raise Conflict(f"The source of webhook event {event_id} has been deleted")
    return event, tx.get(webhook_sources, event["source_id"], "webhook source")


def replay(tx: Tx, event_id: int, actor: str) -> Json:
    event, source = stored_event(tx, event_id)
    _, templates = sources_with_templates(tx, [source["slug"]])[source["slug"]]
    earlier = tx.rows(OUTCOMES, event_id=event_id)
    if not earlier and event["created_task_id"]:
        # An imported event says what it made only in its own row.
        earlier = [{"template_id": event["matched_template_id"], "task_id": event["created_task_id"]}]
        earlier[0]["action"] = "created"
    done = {outcome["template_id"] for outcome in earlier}
    untried = [template for template in templates if template["id"] not in done]
    handling = Handling(examine(source, untried, event["headers"], event["body"], tx.now)[0].verdict, event_id, earlier)
    carry_out(tx, [handling])
    record(tx, {event_id: handling})
    fields = handling.log_fields()
    if (event["processing_status"], fields["processing_status"]) == ("forwarded", "unmatched"):
        fields["processing_status"] = "forwarded"
    if handling.outcomes or any(event[name] != value for name, value in fields.items()):
        _update(tx, event_id, fields, actor)
    return summary(event_id, fields, handling.outcomes)


def replay_for_a_turn(tx: Tx, waiting: deque[int], actor: str) -> list[Json]:
    """Takes events from the queue until its turn is up. One that fails is marked, and the rest go on."""
    results, stop_at = [], time.monotonic() + _TURN_SECONDS
    while waiting and time.monotonic() < stop_at:
        event_id = waiting.popleft()
        try:
            with tx.savepoint():
                results.append(replay(tx, event_id, actor))
        except Exception as error:
            failure = tx.board.engine.translate(error) if isinstance(error, sa.exc.DBAPIError) else error
            if isinstance(failure, Unavailable):
                raise
            reason = limits.storable(as_taskctl_error(failure).message, 2000)
            failed = {"processing_status": "error", "error_message": reason}
            _update(tx, event_id, failed, SYSTEM)
            results.append(summary(event_id, failed, []))
    return results


def replay_many(board: Board, ids: list[int]) -> Json:
    waiting, results = deque(ids), []
    while waiting:
        with board.write() as tx:
            results += replay_for_a_turn(tx, waiting, board.caller)
        if waiting:
            time.sleep(_REST_SECONDS)
    return totals(results)


def totals(results: list[Json]) -> Json:
    statuses = [result["processing_status"] for result in results]
    unmatched = sum(map(statuses.count, MATCHED_NOTHING))
    counts = {"replayed": len(results), "unmatched": unmatched, "errors": statuses.count("error")}
    return counts | {name: [task_id for result in results for task_id in result[name]] for name in LISTS}


def _update(tx: Tx, event_id: int, fields: Row, actor: str) -> None:
    tx.update(webhook_log, event_id, fields)
    tx.emit("webhook.processed", {"id": event_id, "processing_status": fields["processing_status"]}, actor=actor)
