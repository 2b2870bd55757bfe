"""The messages of wake jobs. However long an agent is away, each job has one message waiting for it."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from taskctl import outbox
from taskctl.cron.schedules import tick_variables
from taskctl.formats.templates import render
from taskctl.store.constructs import among
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx

KIND = "cron"
_UNSENT = (
    sa.select(messages.c.id, messages.c.status, messages.c.subject)
    .where(messages.c.status.in_(["pending", "dead"]), among(messages.c.recipient, "agents"), messages.c.kind == KIND)
    .order_by(messages.c.id)
)


def wake(tx: Tx, ticks: Sequence[tuple[Row, datetime]]) -> list[Row]:
    """A waiting message is rewritten, not replaced, so that its failed attempts still add up to a dead letter."""
    unsent = _unsent(tx, [job for job, _ in ticks])
    newest = {(message["subject"]["job_id"], message["status"]): message["id"] for message in unsent}
    outbox.drop(tx, sorted({message["id"] for message in unsent} - set(newest.values())))
    contents = {job["id"]: _content(tx, job, tick) for job, tick in ticks}
    message_ids = {job_id: message_id for (job_id, status), message_id in newest.items() if status == "pending"}
    tx.update_many(messages, {message_id: contents[job_id] for job_id, message_id in message_ids.items()})
    fresh = [job for job, _ in ticks if job["id"] not in message_ids]
    sent = outbox.send(tx, [outbox.Outgoing(job["agent_id"], KIND, **contents[job["id"]]) for job in fresh])
    message_ids.update(zip((job["id"] for job in fresh), sent, strict=True))
    return [{"agent_id": job["agent_id"], "message_id": message_ids[job["id"]]} for job, _ in ticks]


def withdraw(tx: Tx, job: Row) -> None:
    outbox.drop(tx, [message["id"] for message in _unsent(tx, [job])])


def _content(tx: Tx, job: Row, tick: datetime) -> Row:
    subject = {"job_id": job["id"], "timeout_seconds": job["timeout_seconds"], "session_target": job["session_target"]}
    return {"text": render(job["message"], tick_variables(tx, job, tick)), "subject": subject}


def _unsent(tx: Tx, jobs: Sequence[Row]) -> list[Row]:
    job_ids = {job["id"] for job in jobs}
    found = tx.rows(_UNSENT, agents=[job["agent_id"] for job in jobs])
    return [message for message in found if message["subject"].get("job_id") in job_ids]
