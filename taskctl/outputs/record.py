"""Agents' latest values for a key, within a task or board-wide, and checking that they agree."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from taskctl.errors import NotFound
from taskctl.formats.jsonio import Json
from taskctl.outputs import contradictions
from taskctl.outputs.comparison import agree
from taskctl.runs.activity import note_activity
from taskctl.store.constructs import among
from taskctl.store.paging import equal_to
from taskctl.store.rows import Task
from taskctl.store.tables.coordination import outputs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx


def record_output(tx: Tx, task: Task | None, key: str, agent_id: str, value: Any) -> Row:
    task_id = task["id"] if task else None
    recorded = _recorded(tx, task_id, key)[key]
    if earlier := recorded.get(agent_id):
        # Saying the same again does not reopen what a person has settled.
        accepted = earlier["accepted_value"] if agree({"then": earlier["value"], "now": value}) else None
        changes = {"value": value, "accepted_value": accepted, "updated_at": tx.now}
        tx.update(outputs, earlier["id"], changes)
        recorded[agent_id] = earlier | changes
    else:
        row = {"task_id": task_id, "key": key, "agent_id": agent_id, "value": value, "updated_at": tx.now}
        recorded[agent_id] = tx.insert(outputs, row)
    tx.emit("output.recorded", {"key": key}, task_id=task_id, actor=agent_id)
    if task:
        note_activity(tx, task, agent_id)
    if standing := contradictions.find_open(tx, task_id, key):
        contradictions.bring_up_to_date(tx, standing, _values(recorded, list(standing["outputs"])))
    return recorded[agent_id]


def check_consistency(tx: Tx, task: Task | None, key: str | None, agents: list[str]) -> Json:
    """Without a task, it also covers each open task by itself, unless the key has been recorded board-wide."""
    scopes = [task] if task else _scopes_with(tx, key, agents) or [None]
    reports = [_check_scope(tx, scope, key, agents) for scope in scopes]
    merged = {part: [item for report in reports for item in report[part]] for part in ("contradictions", "missing")}
    keys = sorted({name for report in reports for name in report["keys"]})
    return {"consistent": not any(merged.values()), "keys": keys} | merged


def _scopes_with(tx: Tx, key: str | None, agents: list[str]) -> list[Task | None]:
    holders = sa.select(outputs.c.task_id).where(*equal_to(outputs, key=key))
    holders = holders.where(among(outputs.c.agent_id, agents)) if agents else holders
    board_wide: list[Task | None] = [None] * len(tx.rows(holders.where(outputs.c.task_id.is_(None)).limit(1)))
    if key and board_wide:
        return board_wide
    open_tasks = tasks.select().where(tasks.c.id.in_(holders), tasks.c.closed_at.is_(None))
    return [*board_wide, *tx.rows_as(Task, open_tasks.order_by(tasks.c.id + 0))]


def _check_scope(tx: Tx, task: Task | None, key: str | None, agents: list[str]) -> Json:
    task_id = task["id"] if task else None
    by_key = _recorded(tx, task_id, key)
    if key and not by_key and not agents:
        where = f"in task {task_id}" if task else "board-wide or in an open task"
        raise NotFound(f"No agent has recorded {key!r} {where}", "See what there is: taskctl output list")
    keys = [key] if key else [name for name, rows in by_key.items() if not agents or rows.keys() & set(agents)]
    missing: list[Json] = [] if keys else [{"key": None, "agent_id": agent} for agent in agents]
    found = []
    for name in keys:
        recorded = by_key[name]
        missing += [{"key": name, "agent_id": agent} for agent in agents if agent not in recorded]
        values = _values(recorded, agents or list(recorded))
        if not agree(values):
            found.append(contradictions.described(contradictions.store_once(tx, task, name, values)))
    return {
        "keys": keys,
        "contradictions": found,
        "missing": [gap | {"task_id": task_id} if task else gap for gap in missing],
    }


def _recorded(tx: Tx, task_id: int | None, key: str | None) -> dict[str, dict[str, Row]]:
    """Rows by key, then by agent."""
    wanted = outputs.select().where(outputs.c.task_id == task_id, *equal_to(outputs, key=key))
    by_key: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in tx.rows(wanted.order_by(outputs.c.key, outputs.c.agent_id)):
        by_key[row["key"]][row["agent_id"]] = row
    return by_key


def _values(recorded: dict[str, Row], agents: list[str]) -> dict[str, Any]:
    rows = [recorded[agent] for agent in agents if agent in recorded]
    return {row["agent_id"]: row["value" if row["accepted_value"] is None else "accepted_value"] for row in rows}
