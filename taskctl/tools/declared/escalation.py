"""Raising, answering and listing escalations."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import BeforeValidator, Field

from taskctl.errors import Conflict, NotFound
from taskctl.escalation.raising import raise_escalation
from taskctl.escalation.respond import answer, latest_repeat
from taskctl.escalation.rules import TriggerName
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.inputs import Flags, Input, Kind, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, AgentId, FilledText, Id, Name, Text, one_of
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import TaskRef, get_task
from taskctl.tools.declaration import action

_Options = Annotated[
    list[Name],
    Field(max_length=10),
    BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed),
    Kind("list", whole_items=True),
    Flags("--option"),
]
_BRIEF = "id task_id status to_agent reason options response_received"


class Question(TaskRef):
    reason: FilledText = required("What is needed")
    to_agent: AgentId | None = optional("Default: human")
    from_agent: AgentId | None = optional("Default: the caller")
    options: _Options = optional("Answers to choose from", [])


class EscalationRef(Input):
    escalation_id: Id = required("The escalation")


class Response(EscalationRef):
    response: Annotated[str, one_of("acknowledge", "resolve", "take_over", synonyms={"ack": "acknowledge"})] = required(
        "Stop the repeats, answer it, or take the task"
    )
    agent_id: AgentId | None = optional("Default: the caller")
    message: Annotated[Text | None, Flags("-m --note")] = optional("The answer, for the assignee")


class Answer(TaskRef):
    message: Annotated[FilledText, Flags("-m --note")] = required("The answer, for the assignee")


class Escalations(Listing):
    task_id: Id | None = optional("Only this task's")
    status: Annotated[str, one_of("pending", "acknowledged", "resolved", "expired", "open")] | None = optional(
        "Only these"
    )
    to_agent: AgentId | None = optional("Only this addressee's")
    trigger_condition: TriggerName | None = optional("Only this trigger")


@action(
    "escalation_trigger",
    "escalation_write",
    "escalation trigger TASK_ID [REASON]",
    'escalation trigger 7 --reason "May I drop the old table?" --as coder',
    'escalation trigger 7 --reason "Which colour?" --option Blue --option Green --as coder',
    columns=_BRIEF,
    aliases=("escalation create|raise|ask|open", "escalate|ask", "task escalate|ask"),
)
def trigger(tx: Tx, args: Question) -> Json:
    """Ask a person, or another agent, for a decision."""
    asked = raise_escalation(
        tx,
        task=get_task(tx, args.task_id),
        trigger="permission_required",
        reason=args.reason,
        from_agent=tx.actor(args.from_agent),
        to_agent=args.to_agent,
        options=list(dict.fromkeys(args.options)),
    )
    return dict(asked)


@action(
    "escalation_respond",
    "escalation_write",
    "escalation respond ESCALATION_ID RESPONSE [MESSAGE]",
    'escalation respond 3 resolve --message "Yes, go ahead"',
    columns=_BRIEF,
    aliases=(
        "escalation resolve|answer|reply|close|dismiss response=resolve",
        "answer|reply|respond response=resolve",
        "escalation ack|acknowledge response=acknowledge",
        "ack response=acknowledge",
        "escalation take-over|takeover|take response=take_over",
    ),
    fallbacks=("escalation respond ESCALATION_ID MESSAGE response=resolve",),
)
def respond(tx: Tx, args: Response) -> Json:
    """Answer an escalation. Resolving one returns its blocked task to todo."""
    is_relayed = (tx.caller, args.agent_id) == (tx.settings.scheduler.agent_id, HUMAN)
    responder = HUMAN if is_relayed else tx.actor(args.agent_id)
    return dict(answer(tx, args.escalation_id, args.response, responder, args.message))


@action("escalation_get", "escalation_read", "escalation get ESCALATION_ID", "escalation get 3", listed=False)
def get(tx: Tx, args: EscalationRef) -> Json:
    """Show an escalation, or the repeat that took its place."""
    return dict(latest_repeat(tx, args.escalation_id))


@action(
    "task_answer",
    "escalation_write",
    "task answer TASK_ID MESSAGE",
    'task answer 7 "Yes, go ahead"',
    listed=False,
    columns=_BRIEF,
    aliases=("task reply|respond",),
    fallbacks=("escalation resolve|answer|reply [TASK_ID]",),
)
def answer_task(tx: Tx, args: Answer) -> Json:
    """Answer the question that was asked about a task, without looking up its escalation."""
    is_open = escalations.c.status.in_(OPEN_STATUSES)
    found = tx.rows(escalations.select().where(escalations.c.task_id == get_task(tx, args.task_id)["id"], is_open))
    ids = [it["id"] for it in found if it["trigger_condition"] == "permission_required"] or [it["id"] for it in found]
    if not ids:
        raise NotFound(f"Task {args.task_id} has no open question", "To tell its agent something, use `task comment`.")
    if len(ids) > 1:
        hint = f"Answer one by its id: taskctl escalation list --task {args.task_id} --status open"
        raise Conflict(f"Task {args.task_id} has {len(ids)} open questions", hint)
    return dict(answer(tx, ids[0], "resolve", tx.caller, args.message))


@action(
    "escalation_query",
    "escalation_read",
    "escalation list",
    "escalation list --status pending",
    columns="id task_id trigger_condition to_agent status reason",
)
def query(tx: Tx, args: Escalations) -> Json:
    """List escalations, the newest first."""
    title = sa.select(tasks.c.title).where(tasks.c.id == escalations.c.task_id).correlate(escalations)
    wanted = args.model_dump(include={"task_id", "to_agent", "trigger_condition"})
    found = (
        sa.select(escalations, title.label("task_title"))
        .select_from(escalations)
        .where(*equal_to(escalations, **wanted))
    )
    if args.status:
        found = found.where(escalations.c.status.in_(OPEN_STATUSES if args.status == "open" else [args.status]))
    return page(tx, args, found.order_by(escalations.c.id.desc()), long=("cause", "cause_since", "due_at", "urgent"))
