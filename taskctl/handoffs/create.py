"""Passing a task to another agent with what it needs to know."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from taskctl.errors import Conflict, Invalid
from taskctl.formats import limits
from taskctl.formats.inputs import Input, Kind, optional, required
from taskctl.formats.jsonio import dumps
from taskctl.formats.text import one_line
from taskctl.formats.values import AgentId, Id, Priority, Text, Title
from taskctl.handoffs.respond import supersede_pending
from taskctl.outbox import Outgoing, send
from taskctl.runs.leases import last_run, require_run
from taskctl.store.rows import Task
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.assignment import reassign
from taskctl.tasks.create import create_task
from taskctl.tasks.fields import NewTask, get_task
from taskctl.tasks.ownership import require_may_give
from taskctl.tasks.queue import is_pressing
from taskctl.tasks.transitions import Move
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


def _move(tx: Tx, new: NewHandoff, task: Task, sender: str) -> Task:
    if extra := [name for name in _NEW_TASK_FIELDS if getattr(new, name) is not None]:
        raise Invalid(f"{extra[0]} describes a new task, so it cannot come with task_id", fields={extra[0]: "not here"})
    require_run(tx, task, last_run(tx, task), new.run_id)
    require_may_give(tx, task, new.to_agent, "hand it off")
    if task["closed_at"]:
        follow_up = f"For a follow-up task, give --parent {task['id']} in place of --task."
        raise Conflict(f"Task {task['id']} is {task['status']}, so it cannot be handed off", follow_up)
    if task["status"] == "in_progress" and task["assigned_to_agent"] == new.to_agent:
        raise Conflict(f"{new.to_agent} is already working on task {task['id']}", "A comment can pass this on.")
    supersede_pending(tx, task["id"], sender)
    return reassign(tx, [Move(task, "todo", new.to_agent, sender, "Handed off", run_outcome="handed_off")])[0]


def _create(tx: Tx, new: NewHandoff, sender: str) -> Task:
    subject = new.title or new.next_action or next(iter(new.not_done), None)
    if not (subject or new.done or new.description):
        raise Invalid("A handoff needs a task_id, or a title or next_action for a new task")
    fields = {name: getattr(new, name) for name in _NEW_TASK_FIELDS}
    fields |= {"title": new.title or one_line(subject or f"Handoff from {sender}"), "assigned_to_agent": new.to_agent}
    return create_task(tx, NewTask.parse(fields, tx), sender)


def _announcement(handoff: Row, task: Task) -> str:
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
