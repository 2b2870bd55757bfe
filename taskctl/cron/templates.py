"""Task templates: their parameters, and the task of each tick."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import sqlalchemy as sa

from taskctl.cron import saving
from taskctl.cron.expressions import Expression
from taskctl.cron.schedules import VARIABLES, TickTemplate, tick_variables
from taskctl.formats import limits
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.paths import as_text
from taskctl.formats.templates import only_variables, render
from taskctl.formats.values import NO_PROJECT, Minutes, Name, Priority, Title, Zone, one_of
from taskctl.store.constructs import among
from taskctl.store.tables.cron import IS_OPEN_AND_SCHEDULED, task_templates
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import OWN_KEY_PREFIX
from taskctl.tasks.fields import NewTask
from taskctl.tasks.templates import (
    NOBODY_HAS_STARTED,
    TaskSettings,
    as_shown,
    as_stored,
    make_tasks,
    require_may_save,
    task_settings,
)

_Cron = Annotated[Expression, Flags("--cron --schedule")]
_Title = Annotated[Title, only_variables(*VARIABLES), Flags("--title")]
_Overlap = Annotated[str, one_of("skip_duplicate", "skip_while_open", "allow")]
_KEY_PREFIX = f"{OWN_KEY_PREFIX}template:"
_OPEN = sa.select(tasks.c.id, tasks.c.idempotency_key, tasks.c.title).where(sa.text(IS_OPEN_AND_SCHEDULED))
_UNSTARTED = tasks.select().where(among(tasks.c.id, "ids"), NOBODY_HAS_STARTED).order_by(tasks.c.id)
# These differ from tick to tick, or move while a task waits.
_NOT_COMPARED = ("deadline", "not_before", "idempotency_key", "priority", "status", "triage", "metadata")


class _Own(Input):
    name: Name = optional("What to call it")
    schedule_expr: _Cron = optional('Five cron fields, such as "0 9 * * mon-fri"')
    task_title_template: _Title = optional("The task's title; may use {{date}} and the like")
    schedule_tz: Annotated[Zone, Flags("--tz")] = optional("Its time zone; by default the board's")
    enabled: bool = optional("Whether it fires", True)
    run_once: Annotated[bool, Flags("--once")] = optional("Disable it after it fires", False)
    overlap: _Overlap = optional("Skip a tick while the same task is unstarted, or any is open", "skip_duplicate")
    task_description_template: Annotated[TickTemplate | None, Flags("-d --description")] = optional(
        "The task's details"
    )
    task_priority: Annotated[Priority, Flags("-p --priority")] = optional("1 (urgent) to 4 (low)", 3)
    task_category: Annotated[Name, Flags("-c --category")] = optional("The task's category", "general")
    deadline_offset_minutes: Annotated[Minutes | None, Flags("--due-after")] = optional("Due this long after the tick")


class TemplateFields(TaskSettings, _Own):
    external_ref_id: Name | None = optional("The task's id in that system")


class NewTemplate(TemplateFields):
    name: Name = required("What to call it")
    schedule_expr: _Cron = required('Five cron fields, such as "0 9 * * mon-fri"')
    task_title_template: _Title = required("The task's title; may use {{date}} and the like")


def shown(template: Row) -> Row:
    return as_shown(template, external_ref_id=None)


def create(tx: Tx, args: NewTemplate) -> Row:
    wanted = args.model_dump() | {"schedule_tz": args.schedule_tz or tx.settings.timezone}
    require_may_save(tx, {}, wanted)
    if (first := saving.namesake(tx, task_templates, wanted)) is None:
        return shown(saving.create(tx, task_templates, as_stored(task_templates, {}, wanted)))
    if first["run_once"] and first["last_run_at"] and not first["enabled"]:
        # It has had its one tick, so its name is free again.
        return update(tx, first, wanted)
    return saving.as_repeat("template update", shown(first), wanted)


def update(tx: Tx, template: Row, wanted: Row) -> Row:
    require_may_save(tx, shown(template), wanted)
    return shown(saving.change(tx, task_templates, template, as_stored(task_templates, template, wanted)))


def create_tasks(tx: Tx, ticks: Sequence[tuple[Row, datetime]]) -> list[Row]:
    """For each tick, its task; or why it is skipped, and the task that stands for it."""
    wanted = {template["id"]: _task_for(tx, shown(template), tick) for template, tick in ticks}
    outcomes = _overlaps(tx, [template for template, _ in ticks if template["overlap"] != "allow"], wanted)
    due = {template_id: new for template_id, new in wanted.items() if template_id not in outcomes}
    made = make_tasks(tx, list(due.values()), "Created on a schedule")
    for template_id, (task_id, is_new) in zip(due, made, strict=True):
        outcomes[template_id] = {"task_id": task_id} | ({} if is_new else {"reason": "This tick has its task already"})
    return [outcomes[template_id] for template_id in wanted]


def _overlaps(tx: Tx, templates: list[Row], wanted: dict[int, NewTask]) -> dict[int, Row]:
    open_tasks = defaultdict(list)
    for task in tx.rows(_OPEN) if templates else ():
        open_tasks[task["idempotency_key"].split(":")[2]].append(task)
    skipped: dict[int, Row] = {}
    alike: dict[int, int] = {}
    for template in templates:
        own = open_tasks[str(template["id"])]
        if own and template["overlap"] == "skip_while_open":
            skipped[template["id"]] = {"task_id": max(task["id"] for task in own), "reason": "Its task is still open"}
        else:
            alike |= {task["id"]: template["id"] for task in own if task["title"] == wanted[template["id"]].title}
    for task in tx.rows(_UNSTARTED, ids=list(alike)) if alike else ():
        if _is_same(task, wanted[alike[task["id"]]]):
            skipped[alike[task["id"]]] = {"task_id": task["id"], "reason": "Nobody has started the same task"}
    return skipped


def _is_same(task: Row, new: NewTask) -> bool:
    """What the template leaves open, such as the assignee, may have been filled in since."""
    compared = {
        name: value for name, value in vars(new).items() if value and name in task and name not in _NOT_COMPARED
    }
    if new.project == NO_PROJECT:
        compared["project"] = None
    return task["description"] == new.description and all(task[name] == value for name, value in compared.items())


def _task_for(tx: Tx, template: Row, tick: datetime) -> NewTask:
    variables = tick_variables(tx, template, tick)
    title = render(template["task_title_template"], variables).strip() or template["name"]
    fields = task_settings(template, tick) | {
        "title": title[: limits.TITLE_CHARACTERS],
        "description": render(template["task_description_template"] or "", variables) or None,
        "priority": template["task_priority"],
        "external_ref_id": template["external_ref_id"],
        # The key's unique index is a second guard against a tick firing twice.
        "idempotency_key": f"{_KEY_PREFIX}{template['id']}:{as_text(tick)}",
    }
    return NewTask.parse(fields, tx)


def release_ticks(tx: Tx, template: Row, after: datetime) -> None:
    """Tasks that were made for later ticks no longer stand for them."""
    key, own = tasks.c.idempotency_key, f"{_KEY_PREFIX}{template['id']}"
    early = tasks.update().where(key > f"{own}:{as_text(after)}", key < f"{own};")
    tx.execute(early.values(idempotency_key=key + ":early:" + sa.cast(tasks.c.id, sa.Text)))
