"""What schedules and webhook templates share: the task's own fields, and making tasks of them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import sqlalchemy as sa
from pydantic import create_model

from taskctl.errors import Forbidden
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.values import HUMAN, SYSTEM, Minutes
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import adopt, insert_tasks, link_new, missing_tasks, new_row, require_tasks
from taskctl.tasks.fields import NewTask
from taskctl.tasks.ownership import require_may_add_subtasks, require_may_authorise_after_hours
from taskctl.tasks.projects import Inheritance

# A template words these in its own way, or leaves no choice in them.
_NOT_PASSED_ON = {"title", "description", "priority", "category", "deadline", "not_before", "external_ref_id"}
_NOT_PASSED_ON |= {"status", "created_by_agent", "idempotency_key", "default_project"}
_PASSED_ON = {name: NewTask.model_fields[name] for name in ("assigned_to_agent", *NewTask.model_fields)}
_PASSED_ON = {name: field for name, field in _PASSED_ON.items() if name not in _NOT_PASSED_ON}
_DEFAULTS = {name: field.get_default(call_default_factory=True) for name, field in _PASSED_ON.items()}
_WORKED_ON = ("in_progress", "review")
NOBODY_HAS_STARTED = tasks.c.status.in_(("todo", "blocked")) & ~sa.exists().where(
    work_logs.c.task_id == tasks.c.id, work_logs.c.status_to.in_(_WORKED_ON) | work_logs.c.status_from.in_(_WORKED_ON)
)

if TYPE_CHECKING:
    _PassedOn = Input
else:
    _PassedOn = create_model(
        "PassedOn", __base__=Input, **{name: (it.annotation, it) for name, it in _PASSED_ON.items()}
    )


class TaskSettings(_PassedOn):
    """A field that is added to a task appears here by itself. Name this base first, and its fields are listed last."""

    start_offset_minutes: Annotated[Minutes | None, Flags("--start-in")] = optional(
        "The task is not ready for this long"
    )


def as_stored(table: sa.Table, current: Row, wanted: Row) -> Row:
    """The changes by column. `task_fields` holds those that have none of their own."""
    others = current.get("task_fields", {}) | {name: value for name, value in wanted.items() if name not in table.c}
    own = {name: value for name, value in wanted.items() if name in table.c}
    return own | {"task_fields": {name: value for name, value in others.items() if value is not None}}


def as_shown(template: Row, **defaults: Any) -> Row:
    columns = {name: value for name, value in template.items() if name != "task_fields"}
    unset = {name: value for name, value in (_DEFAULTS | defaults).items() if name not in columns}
    return columns | unset | dict(template["task_fields"])


def task_settings(shown: Row, moment: datetime) -> Row:
    """The fields of a task that do not depend on any text. `moment` is the tick's, or the event's."""
    offsets = {"deadline": shown["deadline_offset_minutes"], "not_before": shown["start_offset_minutes"]}
    times = {name: moment + timedelta(minutes=minutes) if minutes else None for name, minutes in offsets.items()}
    return {name: shown[name] for name in _PASSED_ON} | times | {"category": shown["task_category"]}


def require_may_save(tx: Tx, shown: Row, wanted: Row) -> None:
    """Nobody gains through a template what a task would refuse them."""
    changes = {name: value for name, value in wanted.items() if value != shown.get(name)}
    if changes.get("after_hours_auth"):
        require_may_authorise_after_hours(tx)
    for name in ("check", "reviewer"):
        if name in changes and shown.get(name) and not tx.is_operator:
            raise Forbidden(f"Only the operator may change or remove the {name} of template {shown['id']}")
    parents = [changes["parent_task_id"]] if changes.get("parent_task_id") else []
    require_tasks(tx, [*changes.get("depends_on", ()), *parents])
    require_may_add_subtasks(tx, dict(enumerate(parents)))
    if changes.keys() & {"project", "reviewer", "parent_task_id"}:
        task = NewTask.model_construct(title="", **{name: (shown | wanted).get(name) for name in _PASSED_ON})
        _inherited(Inheritance(tx, None), task)


def _inherited(inheritance: Inheritance, new: NewTask) -> Row:
    return inheritance.for_task(new, inheritance.of_task(new.parent_task_id))


def make_tasks(tx: Tx, wanted: Sequence[NewTask], note: str, *, untrusted: bool = False) -> list[tuple[int, bool]]:
    """Each task's id, and whether it is new."""
    wanted = _without_deleted_tasks(tx, wanted)
    # Whoever saved the template was checked then. It does not matter whose call fires it.
    tx = tx.as_caller(HUMAN)
    inheritance = Inheritance(tx, None)
    rows = [new_row(tx, new, SYSTEM, untrusted=untrusted) | _inherited(inheritance, new) for new in wanted]
    stored = insert_tasks(tx, rows, note)
    fresh = {task["id"]: new for new, (task, is_new) in zip(wanted, stored, strict=True) if is_new}
    link_new(tx, [(task_id, other, "blocks") for task_id, new in fresh.items() for other in new.depends_on])
    if parents := {task_id: new.parent_task_id for task_id, new in fresh.items() if new.parent_task_id}:
        adopt(tx, parents)
    return [(task["id"], is_new) for task, is_new in stored]


def _without_deleted_tasks(tx: Tx, wanted: Sequence[NewTask]) -> Sequence[NewTask]:
    """A template outlives the tasks that it names."""
    named = {task_id for new in wanted for task_id in (*new.depends_on, new.parent_task_id) if task_id}
    if not (gone := missing_tasks(tx, list(named))):
        return wanted
    kept = []
    for new in wanted:
        parent = None if new.parent_task_id in gone else new.parent_task_id
        prerequisites = [task_id for task_id in new.depends_on if task_id not in gone]
        kept.append(new.model_copy(update={"parent_task_id": parent, "depends_on": prerequisites}))
    return kept
