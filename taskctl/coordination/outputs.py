"""Agents' latest values for a key, within a task or board-wide, and checking that they agree."""

from collections import defaultdict
from typing import Any

from taskctl.coordination import contradictions
from taskctl.coordination.comparison import agree
from taskctl.errors import NotFound
from taskctl.jsonio import Json
from taskctl.store.paging import equal_to
from taskctl.store.tables.coordination import outputs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.activity import note_activity


def record_output(tx: Tx, task: Row | None, key: str, agent_id: str, value: Any) -> Row:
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


def check_consistency(tx: Tx, task: Row | None, key: str | None, agents: list[str]) -> Json:
    task_id = task["id"] if task else None
    by_key = _recorded(tx, task_id, key)
    if key and not by_key and not agents:
        where = f"in task {task_id}" if task else "board-wide"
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
    return {"consistent": not found and not missing, "keys": keys, "contradictions": found, "missing": missing}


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
