"""Passing a task to another agent with what it needs to know, and that agent's answer."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from taskctl.errors import Conflict, Forbidden, Invalid
from taskctl.expiry import expire_where
from taskctl.formats import limits
from taskctl.formats.inputs import Input, Kind, optional, required
from taskctl.formats.jsonio import dumps
from taskctl.formats.text import one_line
from taskctl.formats.values import AgentId, Id, Priority, Text, Title
from taskctl.outbox import Outgoing, send
from taskctl.runs.leases import require_run
from taskctl.store.columns import constant
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import create_task
from taskctl.tasks.fields import NewTask, get_task
from taskctl.tasks.ownership import require_owner
from taskctl.tasks.queue import is_pressing
from taskctl.tasks.transitions import Move, move_task
from taskctl.tasks.wording import command_for, task_line

_PARTS = ("done", "not_done", "decisions", "constraints")
_NEW_TASK_FIELDS = ("title", "description", "priority", "parent_task_id")
_FLAG_SPELLINGS = {"from": "from_agent", "to": "to_agent", "task": "task_id"}


def _points(typed: Any) -> list[str]:
    """YAML reads `- Auth: use JWT` as a mapping, though its author wrote a sentence."""
    if isinstance(typed, dict):
        return [f"{key}: {'; '.join(_points(value))}".strip() for key, value in typed.items()]
    if isinstance(typed, list):
        return [point for item in typed for point in _points(item)]
    text = "" if typed is None else typed.strip() if isinstance(typed, str) else dumps(typed).decode()
    return [text] if text else []


Points = Annotated[list[Text], BeforeValidator(_points), Kind("list", whole_items=True)]


class NewHandoff(Input):
    to_agent: AgentId = required("The receiver")
    from_agent: AgentId | None = optional("Default: the caller")
    task_id: Id | None = optional("The task to move; without one, a task is created")
    done: Points = optional("What was done", [])
    not_done: Points = optional("What was not", [])
    decisions: Points = optional("What was decided", [])
    constraints: Points = optional("What must hold", [])
    next_action: Annotated[Text, BeforeValidator(lambda typed: "\n".join(_points(typed)))] | None = optional(
        "What to do first"
    )
    title: Title | None = optional("For a new task; default: the next action")
    description: Text | None = optional("For a new task")
    priority: Priority | None = optional("For a new task")
    parent_task_id: Id | None = optional("For a new task")
    run_id: Id | None = optional("The claim's run, for a claimed task")

    @model_validator(mode="before")
    @classmethod
    def _keys_spelt_as_flags(cls, data: Any) -> Any:
        """Where both spellings come, as from a file and a flag, the full one wins."""
        spelt = {_FLAG_SPELLINGS[key]: value for key, value in data.items() if key in _FLAG_SPELLINGS}
        if isinstance(spelt.get("task_id"), str) and not spelt["task_id"].lstrip("# ").isdecimal():
            raise ValueError("`task` is the id of a task; give a new task's name as `title`")
        return spelt | {key: value for key, value in data.items() if key not in _FLAG_SPELLINGS}


def create_handoff(tx: Tx, new: NewHandoff) -> Row:
    sender = tx.actor(new.from_agent)
    if sender == new.to_agent:
        raise Invalid(f"to_agent: {sender} cannot hand off to itself", fields={"to_agent": "the same as from_agent"})
    account = {name: getattr(new, name) for name in (*_PARTS, "next_action")}
    if len(dumps(account)) > limits.TEXT_BYTES:
        raise Invalid("The handoff is larger than the limit of 1 MiB")
    task_id = new.task_id
    if task_id is None and new.run_id and not any(getattr(new, name) for name in _NEW_TASK_FIELDS):
        # A worker's program means the task that it is working on.
        task_id = tx.get(runs, new.run_id, "run")["task_id"]
    task = _move(tx, new, get_task(tx, task_id), sender) if task_id else _create(tx, new, sender)
    parties = {"task_id": task["id"], "from_agent": sender, "to_agent": new.to_agent, "created_at": tx.now}
    handoff = tx.insert(handoffs, parties | account)
    tx.log(task["id"], "handoff", sender, f"Handoff {handoff['id']} from {sender} to {new.to_agent}")
    subject = {"handoff_id": handoff["id"], "task_id": task["id"]}
    send(tx, [Outgoing(new.to_agent, "handoff", _announcement(handoff, task), subject, urgent=is_pressing(task))])
    return handoff


def _move(tx: Tx, new: NewHandoff, task: Row, sender: str) -> Row:
    if extra := [name for name in _NEW_TASK_FIELDS if getattr(new, name) is not None]:
        raise Invalid(f"{extra[0]} describes a new task, so it cannot come with task_id", fields={extra[0]: "not here"})
    require_run(tx, task, new.run_id)
    if task["assigned_to_agent"] is not None:
        require_owner(tx, task, "hand it off")
    if task["closed_at"]:
        follow_up = f"For a follow-up task, give --parent {task['id']} in place of --task."
        raise Conflict(f"Task {task['id']} is {task['status']}, so it cannot be handed off", follow_up)
    if task["status"] == "in_progress" and task["assigned_to_agent"] == new.to_agent:
        raise Conflict(f"{new.to_agent} is already working on task {task['id']}", "A comment can pass this on.")
    if earlier := pending_handoff(tx, task["id"]):
        _answer(tx, earlier, "superseded", sender)
    return move_task(tx, Move(task, "todo", new.to_agent, sender, "Handed off", run_outcome="handed_off"))


def _create(tx: Tx, new: NewHandoff, sender: str) -> Row:
    subject = new.title or new.next_action or next(iter(new.not_done), None)
    if not (subject or new.done or new.description):
        raise Invalid("A handoff needs a task_id, or a title or next_action for a new task")
    fields = {name: getattr(new, name) for name in _NEW_TASK_FIELDS}
    fields |= {"title": new.title or one_line(subject or f"Handoff from {sender}"), "assigned_to_agent": new.to_agent}
    return create_task(tx, NewTask.parse(fields, tx), sender)


def pending_handoff(tx: Tx, task_id: int) -> Row | None:
    return tx.row(handoffs.select().where(handoffs.c.task_id == task_id, handoffs.c.status == constant("pending")))


def accept_handoff(tx: Tx, handoff: Row) -> Row:
    return _answer(tx, handoff, "accepted", tx.caller) if _awaits(tx, handoff, "accepted") else handoff


def reject_handoff(tx: Tx, handoff: Row, reason: str | None) -> Row:
    if not _awaits(tx, handoff, "rejected"):
        return handoff
    rejected, sender = _answer(tx, handoff, "rejected", tx.caller, reason), handoff["from_agent"]
    task = move_task(tx, Move(get_task(tx, handoff["task_id"]), "todo", sender, tx.caller, "Handoff rejected"))
    lines = [
        f"{handoff['to_agent']} rejected your handoff, so this task is yours again: {task_line(task)}",
        reason and f"Reason: {one_line(reason, 2000)}",
        f"Read it: {command_for(sender, 'task get ' + str(task['id']))}",
    ]
    text = "\n".join(filter(None, lines))
    send(tx, [Outgoing(sender, "handoff_rejected", text, {"task_id": task["id"]}, urgent=is_pressing(task))])
    return rejected


def _awaits(tx: Tx, handoff: Row, answer: str) -> bool:
    """False where the same answer has already been given."""
    if tx.caller != handoff["to_agent"] and not tx.is_admin:
        raise Forbidden(f"Handoff {handoff['id']} is addressed to {handoff['to_agent']}, who alone may answer it")
    if handoff["status"] not in ("pending", answer):
        hint = "A new handoff can pass the task on." if handoff["status"] == "accepted" else None
        raise Conflict(f"Handoff {handoff['id']} is already {handoff['status']}", hint)
    return bool(handoff["status"] == "pending")


def _answer(tx: Tx, handoff: Row, status: str, actor: str, reason: str | None = None) -> Row:
    changes = {"status": status, "answered_at": tx.now, "reason": reason}
    tx.update(handoffs, handoff["id"], changes)
    tx.log(
        handoff["task_id"], "handoff", actor, f"Handoff {handoff['id']} {status}" + (f": {reason}" if reason else "")
    )
    expire_where(tx, escalations.c.task_id == handoff["task_id"], escalations.c.trigger_condition == "handoff_ignored")
    return handoff | changes


def _announcement(handoff: Row, task: Row) -> str:
    """A digest. Each point stays on its line, so that none can pose as a command of ours."""
    lines = [f"{handoff['from_agent']} hands you {task_line(task)}"]
    for name in _PARTS:
        lines += [f"{name.replace('_', ' ').capitalize()}: {one_line(point, 500)}" for point in handoff[name][:20]]
    if handoff["next_action"]:
        lines.append(f"Next action: {one_line(handoff['next_action'], 1000)}")
    commands = {
        "Read it in full": f"task get {task['id']}",
        "Accept by starting": f"task status {task['id']} in_progress",
        "Or send it back": f'handoff reject {handoff["id"]} --reason "WHY"',
    }
    return "\n".join(lines + [f"{use}: {command_for(handoff['to_agent'], words)}" for use, words in commands.items()])
