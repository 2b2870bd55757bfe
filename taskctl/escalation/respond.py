"""Acknowledging, resolving and taking over."""

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden, Invalid
from taskctl.escalation.triggers import AGENT_TIMEOUT
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.text import one_line
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.store.rows import Escalation, Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages, offers
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.assignment import reassign
from taskctl.tasks.comments import store_comment
from taskctl.tasks.holds import QUESTIONS, open_questions
from taskctl.tasks.queue import IS_RUNNING
from taskctl.tasks.transitions import Move, move_tasks
from taskctl.tasks.wording import command_for, task_line

_PAST_TENSE = {"acknowledge": "acknowledged", "resolve": "resolved", "take_over": "taken over"}
_ABOUT_AN_OFFER = ("unacknowledged", "undeliverable", "handoff_ignored")
# Resolving one of these gives its task another try.
RETRIED_BY_RESOLVING = ("blocked", "run_failed", *_ABOUT_AN_OFFER)


def answer(tx: Tx, escalation_id: int, response: str, responder: str, message: str | None) -> Escalation:
    escalation, message = latest_repeat(tx, escalation_id), message if message and message.strip() else None
    _require_addressee(tx, escalation)
    # Taking over a task does not settle its contradiction, so that alert stays open.
    stays_open = response == "acknowledge" or escalation["trigger_condition"] == "contradiction"
    status = "acknowledged" if stays_open else "resolved"
    changes = {"status": status, "responded_by": responder, "response_received": message or _PAST_TENSE[response]}
    if changes.items() <= escalation.items():
        return escalation
    if escalation["status"] not in OPEN_STATUSES:
        by = f"by {escalation['responded_by']}" if escalation["status"] == "resolved" else "because its cause cleared"
        raise Conflict(f"Escalation {escalation['id']} has already been closed, {by}", "A comment reaches the task.")

    if response == "resolve":
        _require_an_answer(tx, escalation, message)
    elif response == "take_over" and not escalation["task_id"] and escalation["trigger_condition"] != AGENT_TIMEOUT:
        assign = command_for(tx.caller, "task assign TASK AGENT")
        raise Conflict(
            f"Escalation {escalation['id']} is not about one task, so there is none to take", f"Run: {assign}"
        )

    tx.update(escalations, escalation["id"], changes | {"response_at": tx.now, "due_at": None})
    tx.emit(f"escalation.{status}", {"id": escalation["id"]}, task_id=escalation["task_id"], actor=responder)
    summary = f"Escalation {escalation['id']} was {_PAST_TENSE[response]} by {responder}"
    note = f"{summary}: {message}" if message else summary
    concerned = _tasks_of(tx, escalation)
    for task in concerned:
        tx.log(task["id"], "escalation", responder, note, details={"escalation_id": escalation["id"]})
    if response == "take_over":
        reassign(tx, [Move(task, "todo", responder, responder, note) for task in concerned if not task["closed_at"]])
    elif response == "resolve":
        _let_work_go_on(tx, escalation, concerned, responder, note)
    if response != "acknowledge":
        _pass_on(tx, escalation, concerned, responder, note, message)
    return tx.get(escalations, escalation["id"], "escalation")


def latest_repeat(tx: Tx, escalation_id: int) -> Escalation:
    """A person may well answer the first of several repeats."""
    escalation = tx.get(escalations, escalation_id, "escalation")
    while escalation["superseded_by"]:
        escalation = tx.get(escalations, escalation["superseded_by"], "escalation")
    return escalation


def _require_an_answer(tx: Tx, escalation: Escalation, message: str | None) -> None:
    number, trigger, task_id = escalation["id"], escalation["trigger_condition"], escalation["task_id"]
    if trigger == "contradiction":
        settle = command_for(tx.caller, "contradiction list --status open")
        raise Conflict(f"Escalation {number} ends only when its contradiction is settled", f"See: {settle}")
    if trigger == "review":
        approve, reject = (command_for(tx.caller, f"task {verb} {task_id}") for verb in ("approve", "reject"))
        raise Conflict(
            f"Escalation {number} ends with a verdict on its task", f'Run: {approve}, or {reject} --reason "…"'
        )
    if trigger == "permission_required" and not message:
        offered = f" It offers: {' | '.join(map(one_line, escalation['options']))}" if escalation["options"] else ""
        raise Invalid(
            f"Escalation {number} is a question, so its answer cannot be empty",
            f'Add --message "…".{offered}',
            {"message": "required"},
        )


def _require_addressee(tx: Tx, escalation: Escalation) -> None:
    if escalation["to_agent"] == HUMAN:
        if not tx.is_operator and tx.caller != tx.settings.scheduler.agent_id:
            raise Forbidden(f"Escalation {escalation['id']} is addressed to a person, who alone may answer it")
    elif escalation["to_agent"] != tx.caller and not tx.is_admin:
        raise Forbidden(f"Escalation {escalation['id']} is addressed to {escalation['to_agent']}")


def _tasks_of(tx: Tx, escalation: Escalation) -> list[Task]:
    concerned: sa.ColumnElement[bool] = tasks.c.id == escalation["task_id"]
    if escalation["trigger_condition"] == AGENT_TIMEOUT and escalation["task_id"] is None:
        concerned = IS_RUNNING & (tasks.c.assigned_to_agent == escalation["from_agent"])
    return tx.rows_as(Task, tasks.select().where(concerned).order_by(tasks.c.id))


def _let_work_go_on(tx: Tx, escalation: Escalation, concerned: list[Task], responder: str, note: str) -> None:
    if escalation["trigger_condition"] in ("blocked", *QUESTIONS):
        unanswered = {asked["task_id"] for asked in open_questions(tx, [task["id"] for task in concerned])}
        blocked = [task for task in concerned if task["status"] == "blocked" and task["id"] not in unanswered]
        move_tasks(tx, [Move(task, "todo", task["assigned_to_agent"], responder, note) for task in blocked])
    elif escalation["trigger_condition"] in _ABOUT_AN_OFFER:
        _offer_afresh(tx, escalation)


def _offer_afresh(tx: Tx, escalation: Escalation) -> None:
    agent, trigger = escalation["from_agent"], escalation["trigger_condition"]
    its = offers.c.task_id == escalation["task_id"] if trigger == "handoff_ignored" else offers.c.agent_id == agent
    tx.execute(offers.delete().where(its, offers.c.exhausted_at.is_not(None) | offers.c.undeliverable_at.is_not(None)))
    if trigger == "undeliverable":
        failing = messages.update().where(messages.c.status.in_(("pending", "dead")), messages.c.recipient == agent)
        tx.execute(failing.values(status="pending", attempts=0, last_error=None, due_at=tx.now, finished_at=None))
    # If this try fails too, that is news.
    tx.update(escalations, escalation["id"], {"cause": None})


def _pass_on(
    tx: Tx, escalation: Escalation, concerned: list[Task], responder: str, note: str, message: str | None
) -> None:
    """The answer stays on the task for whoever works on it next, and goes now to those who are waiting for it."""
    asker = escalation["from_agent"] if escalation["trigger_condition"] == "permission_required" else None
    # Whoever reads it may be a new conversation, to which a bare "yes" means nothing.
    question = f"> {f'{asker} asked: ' if asker else ''}{one_line(escalation['reason'], 2000)}"
    notices = []
    for task in concerned:
        if message:
            author_type = "human" if responder == HUMAN else "agent"
            store_comment(tx, task, responder, author_type, message)
        for reader in dict.fromkeys([task["assigned_to_agent"] if message else None, asker]):
            if reader and reader not in (responder, HUMAN, SYSTEM):
                see = command_for(reader, f"task get {task['id']}")
                text = f"{task_line(task)}\n{question}\n{note}\nSee: {see}"
                notices.append(Outgoing(reader, "answer", text, {"task_id": task["id"]}, urgent=escalation["urgent"]))
    send(tx, notices)
