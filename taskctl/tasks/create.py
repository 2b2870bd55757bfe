"""Creating tasks, singly or in sets."""

from collections.abc import Sequence
from typing import cast
from uuid import uuid4

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden, Invalid, NotFound
from taskctl.formats.values import CLOSED_STATUSES, NO_PROJECT
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.search import index_tasks
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import NewTask, changed
from taskctl.tasks.ownership import require_may_add_subtasks, require_may_authorise_after_hours
from taskctl.tasks.projects import Inheritance

# Of the keys that taskctl makes itself. A caller who took one first would suppress a scheduled task.
OWN_KEY_PREFIX = "taskctl:"
_BY_KEY = tasks.select().where(among(tasks.c.idempotency_key, "keys"), tasks.c.idempotency_key.is_not(None))
_UNSET: Row = {str(column.name): None for column in tasks.c if column.nullable}
_COLUMN_NAMES = [str.__str__(column.name) for column in tasks.c]
_UNBLOCKS_ITSELF = (
    tasks.update()
    .where(among(tasks.c.id, "ids"), tasks.c.assigned_to_agent == sa.bindparam("agent"))
    .where((tasks.c.status == "in_progress") | (tasks.c.status == "blocked"))
    .values(unblocks_itself=True)
)
_EXISTING = sa.select(tasks.c.id).where(among(tasks.c.id, "ids"))


def authorised_creator(tx: Tx, new: NewTask) -> str:
    """Checks that the caller may create this task, and says whom it is created by."""
    if new.after_hours_auth:
        require_may_authorise_after_hours(tx)
    if new.status not in ("todo", "cancelled") and new.assigned_to_agent not in (None, tx.caller) and not tx.is_admin:
        raise Forbidden(f"Only {new.assigned_to_agent} may report its task {new.status}")
    if (new.idempotency_key or "").startswith(OWN_KEY_PREFIX):
        raise Invalid(
            f"idempotency_key: the prefix {OWN_KEY_PREFIX} is reserved", fields={"idempotency_key": "reserved"}
        )
    if new.check and new.status == "done":
        raise Invalid("A task with a check cannot be created done: the check must pass first")
    return tx.actor(new.created_by_agent)


def new_row(tx: Tx, new: NewTask, creator: str, *, untrusted: bool = False) -> Row:
    """Every column but the id."""
    # Work in progress always has a holder.
    assignee = new.assigned_to_agent or (creator if new.status == "in_progress" else None)
    row = _UNSET | {name: value for name, value in vars(new).items() if name in tasks.c}
    row |= dict.fromkeys(("created_at", "updated_at", "status_changed_at", "last_activity_at", "waiting_since"), tx.now)
    return row | {
        "uuid": str(uuid4()),
        "original_priority": new.priority,
        "project": None if new.project == NO_PROJECT else new.project,
        "created_by_agent": creator,
        "assigned_to_agent": assignee,
        "assigned_at": tx.now if assignee else None,
        "actual_minutes": 0,
        "untrusted": untrusted,
        "escalation_level": 0,
        "closed_at": tx.now if new.status in CLOSED_STATUSES else None,
        "unblocks_itself": False,
    }


def create_task(tx: Tx, new: NewTask, creator: str, *, untrusted: bool = False, note: str | None = None) -> Task:
    """With `duplicate` where its key gives an earlier task."""
    parents = [new.parent_task_id] if new.parent_task_id else []
    require_tasks(tx, [*new.depends_on, *parents])
    inheritance = Inheritance(tx, new.default_project)
    inherited = inheritance.for_task(new, inheritance.of_task(new.parent_task_id))
    [(task, is_new)] = insert_tasks(tx, [new_row(tx, new, creator, untrusted=untrusted) | inherited], note)
    if not is_new:
        require_repeat(task, new, creator)
        return changed(task, {"duplicate": True})
    link_new(tx, [(task["id"], prerequisite, "blocks") for prerequisite in new.depends_on])
    if parents:
        adopt(tx, {task["id"]: parents[0]})
    return task


def require_repeat(first: Task, new: NewTask, creator: str) -> None:
    """Two agents that chose one key for different tasks would otherwise lose the second."""
    if first["created_by_agent"] != creator and first["title"] != new.title:
        raise Conflict(
            f"The idempotency_key {new.idempotency_key!r} belongs to task {first['id']}, "
            f"which {first['created_by_agent']} created with another title",
            "Choose another key.",
        )


def insert_tasks(tx: Tx, rows: Sequence[Row], note: str | None = None) -> list[tuple[Task, bool]]:
    """Each task, and whether it is new: a repeated idempotency key gives the first task that had it.

    Where new ones have parents, call `adopt` once their dependencies are linked.
    """
    keys = [row["idempotency_key"] for row in rows if row["idempotency_key"]]
    by_key = {task["idempotency_key"]: task for task in tx.rows_as(Task, _BY_KEY, keys=keys)} if keys else {}
    answers = []
    for row in rows:
        task = cast(Task, {name: row.get(name) for name in _COLUMN_NAMES})
        first = by_key.setdefault(row["idempotency_key"], task) if row["idempotency_key"] else task
        answers.append((first, first is task))
    fresh = [task for task, is_new in answers if is_new]
    ids = tx.insert_for_ids(tasks, [row for row, (_, is_new) in zip(rows, answers, strict=True) if is_new])
    for task, task_id in zip(fresh, ids, strict=True):
        task["id"] = task_id
        tx.log(task_id, "created", task["created_by_agent"], note, status=(None, task["status"]))
    index_tasks(tx, cast("list[Row]", fresh))
    if started := [task for task in fresh if task["status"] == "in_progress"]:
        from taskctl.tasks.transitions import Move, open_runs

        open_runs(tx, [Move(it, it["status"], it["assigned_to_agent"], it["created_by_agent"]) for it in started])
    return answers


def adopt(tx: Tx, parents: dict[int, int]) -> None:
    """For tasks that have just got these parents, which now wait for them."""
    from taskctl.store.hierarchy import relink

    require_may_add_subtasks(tx, parents)
    relink(tx.connection, list(parents))
    note_own_prerequisite(tx, list(parents.values()))


def note_own_prerequisite(tx: Tx, waiting: list[int]) -> None:
    """Where an agent makes its own task wait, being blocked lasts only as long as that wait."""
    if waiting and not tx.is_operator and tx.execute(_UNBLOCKS_ITSELF, ids=waiting, agent=tx.caller):
        from taskctl.tasks.transitions import unblock_freed

        unblock_freed(tx)


def link_new(tx: Tx, edges: Sequence[tuple[int, int, str]]) -> None:
    """Dependencies of new tasks, on which nothing older depends."""
    tx.insert_many(
        task_dependencies,
        [
            {"task_id": task_id, "depends_on_task_id": prerequisite, "dependency_type": kind, "created_at": tx.now}
            for task_id, prerequisite, kind in dict.fromkeys(edges)
        ],
    )


def missing_tasks(tx: Tx, ids: list[int]) -> set[int]:
    return set(ids) - set(tx.values(_EXISTING, ids=ids)) if ids else set()


def require_tasks(tx: Tx, ids: list[int]) -> None:
    if missing := missing_tasks(tx, ids):
        raise NotFound(f"There is no task {min(missing)}")
