"""A disagreement between agents: stored once, escalated once, and open until it is resolved or they agree."""

from typing import Any

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.escalation.raising import raise_escalation
from taskctl.expiry import OPEN_STATUSES, expire
from taskctl.formats.jsonio import dumps
from taskctl.formats.text import one_line
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.outputs.comparison import agree, differences
from taskctl.store.columns import constant
from taskctl.store.rows import Task
from taskctl.store.tables.coordination import contradictions, outputs
from taskctl.store.tables.escalations import escalations
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import get_task
from taskctl.tasks.holds import open_questions
from taskctl.tasks.transitions import Move, move_task
from taskctl.tasks.wording import command_for

IS_OPEN = contradictions.c.status == constant("open")


def find_open(tx: Tx, task_id: int | None, key: str | None = None) -> Row | None:
    """Without a key, any of the task's."""
    found = contradictions.select().where(IS_OPEN, contradictions.c.task_id == task_id).order_by(contradictions.c.id)
    return tx.row(found.where(contradictions.c.key == key) if key else found.limit(1))


def described(contradiction: Row) -> Row:
    values = contradiction["outputs"]
    return contradiction | {"agents": list(values), "differences": differences(values)}


def store_once(tx: Tx, task: Task | None, key: str, values: dict[str, Any]) -> Row:
    task_id = task["id"] if task else None
    if standing := find_open(tx, task_id, key):
        return bring_up_to_date(tx, standing, standing["outputs"] | values)
    row = tx.insert(contradictions, {"task_id": task_id, "key": key, "outputs": values, "created_at": tx.now})
    _record(tx, row, "found", f"{' and '.join(values)} disagree on {key}", tx.caller)
    escalation = raise_escalation(
        tx, task=task, trigger="contradiction", reason=_reason(row), from_agent=None, to_agent=HUMAN
    )
    tx.update(contradictions, row["id"], {"escalation_id": escalation["id"]})
    return row | {"escalation_id": escalation["id"]}


def bring_up_to_date(tx: Tx, contradiction: Row, values: dict[str, Any]) -> Row:
    if agree(values):
        return _close(tx, contradiction, "agreed", next(iter(values.values())), "The agents now agree", SYSTEM)
    if dumps(values) != dumps(contradiction["outputs"]):
        tx.update(contradictions, contradiction["id"], {"outputs": values})
        tx.emit("contradiction.updated", {"id": contradiction["id"]}, task_id=contradiction["task_id"])
    return contradiction | {"outputs": values}


def resolve(tx: Tx, contradiction: Row, value: Any, note: str | None) -> Row:
    if contradiction["status"] != "open":
        if agree({"then": contradiction["accepted_value"], "now": value}):
            return contradiction
        raise Conflict(f"Contradiction {contradiction['id']} is already {contradiction['status']}")
    overruled = [agent for agent, own in contradiction["outputs"].items() if not agree({"own": own, "kept": value})]
    same_key = (outputs.c.task_id == contradiction["task_id"], outputs.c.key == contradiction["key"])
    tx.execute(outputs.update().where(*same_key, outputs.c.agent_id.in_(overruled)).values(accepted_value=value))
    resolved = _close(tx, contradiction, "resolved", value, note, tx.caller)
    # The assignee is waiting to finish, whether or not it was right.
    task = contradiction["task_id"] and get_task(tx, contradiction["task_id"])
    waiting = [task["assigned_to_agent"] or HUMAN] if task and task["status"] == "in_progress" else []
    send(tx, [_verdict(resolved, agent) for agent in sorted({*overruled, *waiting} - {tx.caller, HUMAN})])
    return resolved


def _close(tx: Tx, contradiction: Row, status: str, value: Any, note: str | None, actor: str) -> Row:
    changes = {"status": status, "accepted_value": value, "note": note, "resolved_at": tx.now, "resolved_by": actor}
    tx.update(contradictions, contradiction["id"], changes)
    _record(tx, contradiction, status, f"{contradiction['key']} is {_short(value)}", actor)
    expire(tx, _escalations_of(tx, contradiction), f"contradiction {contradiction['id']} is {status}")
    task = contradiction["task_id"] and get_task(tx, contradiction["task_id"])
    # A task that was blocked before the contradiction arose is waiting for something else.
    is_held_by_it = task and task["status"] == "blocked" and task["status_changed_at"] >= contradiction["created_at"]
    if is_held_by_it and not (find_open(tx, task["id"]) or open_questions(tx, [task["id"]])):
        settled = f"Contradiction {contradiction['id']} is {status}"
        move_task(tx, Move(task, "todo", task["assigned_to_agent"], actor, settled))
    return contradiction | changes


def _escalations_of(tx: Tx, contradiction: Row) -> list[int]:
    """Its escalation, or the repeat that has taken its place."""
    chain = sa.select(escalations.c.id, escalations.c.status, escalations.c.superseded_by)
    latest = tx.row(chain.where(escalations.c.id == contradiction["escalation_id"]))
    while latest and latest["superseded_by"]:
        latest = tx.row(chain.where(escalations.c.id == latest["superseded_by"]))
    return [latest["id"]] if latest and latest["status"] in OPEN_STATUSES else []


def _record(tx: Tx, contradiction: Row, what: str, detail: str, actor: str) -> None:
    number, task_id = contradiction["id"], contradiction["task_id"]
    tx.emit(f"contradiction.{what}", {"id": number, "key": contradiction["key"]}, task_id=task_id, actor=actor)
    if task_id:
        tx.log(task_id, "contradiction", actor, f"Contradiction {number} {what}: {detail}")


def _short(value: Any) -> str:
    return one_line(dumps(value).decode(), 300)


def _reason(contradiction: Row) -> str:
    values, number = contradiction["outputs"], contradiction["id"]
    [first, *_] = differences(values)
    where = "" if first["path"] == "$" else f" at {one_line(first['path'])}"
    sides = [f"{agent}: {_short(first['values'][agent]) if agent in first['values'] else 'absent'}" for agent in values]
    return (
        f"Agents disagree on {one_line(contradiction['key'])}{where}. {'; '.join(sides[:10])}\n"
        f"Compare: taskctl contradiction get {number}\n"
        f"Settle: taskctl contradiction resolve {number} --accept AGENT"
    )


def _verdict(resolved: Row, agent: str) -> Outgoing:
    about = f" in task #{resolved['task_id']}" if resolved["task_id"] else ""
    lines = [
        f"{resolved['resolved_by']} settled {one_line(resolved['key'])}{about}: {_short(resolved['accepted_value'])}",
        resolved["note"],
        f"In full: {command_for(agent, 'contradiction get ' + str(resolved['id']))}",
    ]
    subject = {"contradiction_id": resolved["id"], "task_id": resolved["task_id"]}
    return Outgoing(agent, "contradiction", "\n".join(filter(None, lines)), subject)
