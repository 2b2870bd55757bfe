"""Turning verdicts into tasks and comments, a set at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import sqlalchemy as sa

from taskctl.formats import limits
from taskctl.formats.values import SYSTEM
from taskctl.runs.activity import add_comment
from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.webhooks import webhook_outcomes
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import insert_tasks, new_row
from taskctl.tasks.fields import get_task
from taskctl.webhooks.drafts import Draft, Verdict

_OPEN_TASKS = (
    sa.select(webhook_outcomes.c.template_id, webhook_outcomes.c.external_ref, webhook_outcomes.c.task_id)
    .where(among(webhook_outcomes.c.external_ref, "references"), webhook_outcomes.c.external_ref.is_not(None))
    # Not a join, which a planner may start from every open task.
    .where(sa.select(tasks.c.closed_at).where(tasks.c.id == webhook_outcomes.c.task_id).scalar_subquery().is_(None))
)
OUTCOMES = (
    sa.select(webhook_outcomes.c.template_id, webhook_outcomes.c.task_id, webhook_outcomes.c.action)
    .where(webhook_outcomes.c.event_id == sa.bindparam("event_id"))
    .order_by(webhook_outcomes.c.template_id)
)


@dataclass
class Handling:
    verdict: Verdict
    # What was done with this event before, and what is done now.
    earlier: list[Row] = field(default_factory=list)
    outcomes: list[Row] = field(default_factory=list)

    def log_fields(self) -> Row:
        every = self.earlier + self.outcomes
        created = next((outcome["task_id"] for outcome in every if outcome["action"] == "created"), None)
        status = "task_created" if created else "matched" if every else "unmatched"
        return {
            "processing_status": "error" if self.verdict.faults else status,
            "matched_template_id": every[0]["template_id"] if every else None,
            "created_task_id": created,
            "error_message": limits.storable("; ".join(self.verdict.faults), 2000) or None,
        }


def carry_out(tx: Tx, handlings: Sequence[Handling]) -> None:
    """Fills in each one's `outcomes`, which `record` then stores."""
    steps = [(handling, draft) for handling in handlings for draft in handling.verdict.drafts]
    references = [draft.task.external_ref_id for _, draft in steps if draft.task.external_ref_id]
    found = sorted(tx.rows(_OPEN_TASKS, references=references), key=itemgetter("task_id")) if references else []
    # The id of a task made by this very set is known only after the insert.
    open_tasks = {(row["template_id"], row["external_ref"]): {"id": row["task_id"]} for row in found}
    fresh: list[tuple[Row, Draft]] = []
    plan = []
    for handling, draft in steps:
        key = (draft.template_id, draft.task.external_ref_id)
        task, action = open_tasks.get(key, {}), "commented"
        if key not in open_tasks:
            action = "created"
            fresh.append((task, draft))
            if draft.task.external_ref_id:
                open_tasks[key] = task
        plan.append((handling, draft, task, action))
    rows = [new_row(tx, draft.task, SYSTEM, untrusted=True) for _, draft in fresh]
    for (task, _), (stored, _) in zip(fresh, insert_tasks(tx, rows, "From a webhook"), strict=True):
        task["id"] = stored["id"]
    for handling, draft, task, action in plan:
        if action == "commented":
            content = limits.storable("\n\n".join(filter(None, [draft.task.title, draft.task.description])))
            add_comment(tx, get_task(tx, task["id"]), SYSTEM, SYSTEM, content, untrusted=True)
        reference = draft.task.external_ref_id if action == "created" else None
        handling.outcomes.append(
            {"template_id": draft.template_id, "task_id": task["id"], "action": action, "external_ref": reference}
        )


def record(tx: Tx, by_event: dict[int, Handling]) -> None:
    rows = [outcome | {"event_id": event_id} for event_id, one in by_event.items() for outcome in one.outcomes]
    tx.insert_many(webhook_outcomes, rows)


def summary(event_id: int, logged: Row, outcomes: list[Row]) -> Row:
    return {
        "id": event_id,
        "processing_status": logged["processing_status"],
        "error_message": logged["error_message"],
        "created_tasks": [outcome["task_id"] for outcome in outcomes if outcome["action"] == "created"],
        "commented_tasks": [outcome["task_id"] for outcome in outcomes if outcome["action"] == "commented"],
    }
