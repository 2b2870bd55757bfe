"""Carrying out verdicts: making tasks, and keeping each in step with its subject. Events act in order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from taskctl.formats import limits
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.runs.activity import add_comment
from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.webhooks import webhook_log, webhook_outcomes
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.edit import edit_task
from taskctl.tasks.fields import get_task
from taskctl.tasks.templates import NOBODY_HAS_STARTED, make_tasks
from taskctl.tasks.transitions import Move, move_task
from taskctl.webhooks.drafts import Draft, Verdict

_outcome, _other = webhook_outcomes.c, webhook_outcomes.alias("other").c
_of_its_task = sa.select().where(tasks.c.id == _outcome.task_id)
_OPEN_TASKS = (
    sa.select(
        _outcome.task_id,
        _outcome.template_id,
        _outcome.external_ref,
        _outcome.event_id.label("first_event"),
        sa.select(webhook_log.c.source_id).where(webhook_log.c.id == _outcome.event_id).label("source_id"),
        _of_its_task.add_columns(tasks.c.external_ref_type).label("kind"),
        sa.select(sa.func.min(_other.priority)).where(_other.task_id == _outcome.task_id).label("asked"),
        sa.select(sa.func.max(_other.event_id)).where(_other.task_id == _outcome.task_id).label("last_event"),
    )
    .where(among(_outcome.external_ref, "references"), _outcome.external_ref.is_not(None))
    # Not a join, which a planner may start from every open task.
    .where(_of_its_task.add_columns(tasks.c.closed_at).scalar_subquery().is_(None))
)
_IS_UNSTARTED = sa.select(tasks.c.id).where(tasks.c.id == sa.bindparam("task_id"), NOBODY_HAS_STARTED)
OUTCOMES = (
    sa.select(_outcome.template_id, _outcome.task_id, _outcome.action)
    .where(_outcome.event_id == sa.bindparam("event_id"))
    .order_by(_outcome.template_id, _outcome.task_id)
)
# Each action, by the list of a reply that names its tasks. Whatever is raised or cancelled gets the comment too.
LISTS = {
    "created_tasks": ("created",),
    "commented_tasks": ("commented", "raised", "cancelled"),
    "raised_tasks": ("raised",),
    "cancelled_tasks": ("cancelled",),
}
_OVER = "The sender reports that this is over, so the task may no longer be needed."


@dataclass
class Handling:
    verdict: Verdict
    # For a replay: the event, and what was done with it before.
    event_id: int | None = None
    earlier: list[Row] = field(default_factory=list)
    outcomes: list[Row] = field(default_factory=list)

    def log_fields(self) -> Row:
        every = self.earlier + self.outcomes
        created = next((outcome["task_id"] for outcome in every if outcome["action"] == "created"), None)
        matched = [outcome["template_id"] for outcome in every] + [draft.template_id for draft in self.verdict.drafts]
        status = "task_created" if created else "matched" if matched else "unmatched"
        return {
            "processing_status": "error" if self.verdict.faults else status,
            "matched_template_id": matched[0] if matched else None,
            "created_task_id": created,
            "error_message": limits.storable("; ".join(self.verdict.faults), 2000) or None,
        }


@dataclass(eq=False)
class _Subject:
    """An open task that a webhook made."""

    task_id: int
    template_id: int
    source_id: int | None
    kind: str | None
    # The most urgent priority that any event has asked for it.
    asked: int | None
    first_event: int = 0
    last_event: int = 0

    def concerns(self, draft: Draft, replayed: int | None) -> bool:
        if draft.effect == "create":
            return self.template_id == draft.template_id
        is_same = self.source_id == draft.source_id and draft.task.external_ref_type in (None, self.kind)
        # Old news is not about a later task, and an old ending does not outweigh what has been heard since.
        newest_known = self.last_event if draft.effect == "close" else self.first_event
        return is_same and (replayed is None or newest_known <= replayed)


def carry_out(tx: Tx, handlings: Sequence[Handling]) -> None:
    """Fills in each one's `outcomes`, which `record` then stores."""
    steps = [(handling, draft) for handling in handlings for draft in handling.verdict.drafts]
    references = [draft.task.external_ref_id for _, draft in steps if draft.task.external_ref_id]
    subjects: dict[str | None, list[_Subject]] = defaultdict(list)
    for row in tx.rows(_OPEN_TASKS, references=references) if references else ():
        subjects[row.pop("external_ref")].append(_Subject(**row))
    # New tasks are stored as one set, unless an event is about one of them.
    waiting: list[tuple[_Subject, Draft, Row]] = []
    for handling, draft in steps:
        reference = draft.task.external_ref_id
        found = [one for one in subjects[reference] if one.concerns(draft, handling.event_id)]
        outcome = {"template_id": draft.template_id, "external_ref": None, "priority": draft.priority}
        if found:
            _create(tx, waiting)
            found.sort(key=lambda one: one.task_id)
        elif draft.effect == "create":
            new = _Subject(0, draft.template_id, draft.source_id, draft.task.external_ref_type, draft.priority)
            handling.outcomes.append(outcome | {"action": "created", "external_ref": reference})
            waiting.append((new, draft, handling.outcomes[-1]))
            subjects[reference] += [new] if reference else []
        for subject in found[-1:] if draft.effect == "create" else found:
            action = _follow(tx, subject, draft)
            handling.outcomes.append(outcome | {"action": action, "task_id": subject.task_id})
            if action == "cancelled":
                subjects[reference].remove(subject)
    _create(tx, waiting)


def _create(tx: Tx, waiting: list[tuple[_Subject, Draft, Row]]) -> None:
    made = make_tasks(tx, [draft.task for _, draft, _ in waiting], "From a webhook", untrusted=True)
    for (subject, _, outcome), (task_id, _) in zip(waiting, made, strict=True):
        subject.task_id = outcome["task_id"] = task_id
    waiting.clear()


def _follow(tx: Tx, subject: _Subject, draft: Draft) -> str:
    task, action = get_task(tx, subject.task_id), "commented"
    paragraphs = [draft.task.title, draft.task.description]
    if draft.effect == "close":
        if tx.value(_IS_UNSTARTED, task_id=task["id"]):
            note = f"The webhook source {draft.task.metadata['webhook_source']} reported that it is over"
            task, action = move_task(tx, Move(task, "cancelled", task["assigned_to_agent"], SYSTEM, note)), "cancelled"
        else:
            paragraphs.insert(0, _OVER)
    # Only what is new raises it, so a repeat does not overrule a person who has lowered it.
    elif draft.priority and draft.priority < (subject.asked or 5):
        subject.asked = draft.priority
        if draft.priority < task["original_priority"]:
            task, action = edit_task(tx.as_caller(HUMAN), task, {"priority": draft.priority}, SYSTEM, None), "raised"
    add_comment(tx, task, SYSTEM, SYSTEM, limits.storable("\n\n".join(filter(None, paragraphs))), untrusted=True)
    return action


def record(tx: Tx, by_event: dict[int, Handling]) -> None:
    rows = [outcome | {"event_id": event_id} for event_id, one in by_event.items() for outcome in one.outcomes]
    tx.insert_many(webhook_outcomes, rows)


def summary(event_id: int, logged: Row, outcomes: list[Row]) -> Row:
    lists = {name: [one["task_id"] for one in outcomes if one["action"] in actions] for name, actions in LISTS.items()}
    return {"id": event_id} | {name: logged[name] for name in ("processing_status", "error_message")} | lists
