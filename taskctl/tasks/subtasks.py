"""A task's subtasks, at every depth."""

from collections.abc import Collection

import sqlalchemy as sa

from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.wording import command_for, task_numbers

_CHILDREN = (
    sa.select(tasks.c.id, tasks.c.closed_at)
    .where(among(tasks.c.parent_task_id, "ids"), tasks.c.parent_task_id.is_not(None))
    .order_by(tasks.c.id)
)


def subtasks_of(tx: Tx, ids: Collection[int]) -> list[Row]:
    """Each with its `id` and `closed_at`, parents before their own subtasks, and none of `ids` themselves."""
    found: list[Row] = []
    level, seen = list(ids), set(ids)
    while children := [child for child in tx.rows(_CHILDREN, ids=level) if child["id"] not in seen]:
        found += children
        level = [child["id"] for child in children]
        seen.update(level)
    return found


def open_subtasks_of(tx: Tx, ids: Collection[int]) -> list[int]:
    return [task["id"] for task in subtasks_of(tx, ids) if task["closed_at"] is None]


def warn_of_open_subtasks(tx: Tx, cancelled: list[int]) -> dict[str, list[str]]:
    if not (remaining := open_subtasks_of(tx, cancelled)):
        return {}
    command = command_for(tx.caller, f"task cancel {' '.join(map(str, cancelled))} --cascade")
    return {"warnings": [f"These subtasks are still open: {task_numbers(remaining)}. To cancel them too: {command}"]}
