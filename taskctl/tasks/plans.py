"""A graph of tasks, created in one transaction."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from taskctl.errors import Conflict, Invalid, did_you_mean
from taskctl.formats.inputs import Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, JsonObject, Name, ProjectName, split_commas
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import (
    adopt,
    authorised_creator,
    insert_tasks,
    link_new,
    new_row,
    require_repeat,
    require_tasks,
)
from taskctl.tasks.fields import NewTask
from taskctl.tasks.projects import Inheritance

MAX_TASKS = 100_000
_SYNONYMS = {"assign": "assigned_to_agent", "assignee": "assigned_to_agent", "id": "key", "due": "deadline"}
_References = Annotated[list[Name], BeforeValidator(split_commas)]


class PlannedTask(NewTask):
    key: Name | None = optional("How other tasks of the plan name this one")
    depends_on: _References = optional("Keys, or ids of existing tasks, that must be done first", [])  # type: ignore[assignment]
    follows: _References = optional("Keys or ids that must be done or cancelled first", [])
    parent: Name | None = optional("The key or id of the task it is part of")

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"title": data} if isinstance(data, str) else data
        return with_usual_keys(data)


def with_usual_keys(data: Json) -> Json:
    spelled = ["_".join(key.lower().replace("-", " ").split()) for key in data]
    renamed = {_SYNONYMS.get(key, key): value for key, value in zip(spelled, data.values(), strict=True)}
    if len(renamed) < len(data):
        raise ValueError(f"two of these keys mean the same: {', '.join(data)}")
    return renamed


def _with_defaults(task: Any, defaults: Json) -> Any:
    if not isinstance(task, dict | str):
        return task
    own = {"title": task} if isinstance(task, str) else with_usual_keys(task)
    # The task that all the others are part of, or wait for, is in the same list.
    is_itself = [own["key"]] if "key" in own else None
    links = {name for name in ("parent", "depends_on", "follows") if _names(defaults.get(name)) == _names(is_itself)}
    return {name: value for name, value in defaults.items() if name not in links} | own


def _names(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value]))


class Plan(Input):
    tasks: list[PlannedTask] = Field(min_length=1, max_length=MAX_TASKS, description="The tasks")
    project: ProjectName | None = optional("For those that name none, and have no parent with one")
    reviewer: AgentId | None = optional("For those that name none")
    default_project: ProjectName | None = optional("For those that inherit no project")
    defaults: JsonObject = optional("Parameters for the tasks that do not give their own", {})
    dry_run: bool = optional("Check the plan and show its tasks, and create nothing", False)

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: Any, info: ValidationInfo) -> Any:
        if not (
            isinstance(data, dict) and isinstance(data.get("defaults"), dict) and isinstance(data.get("tasks"), list)
        ):
            return data
        defaults = with_usual_keys(data["defaults"])
        if unique := sorted(defaults.keys() & {"key", "title", "idempotency_key"}):
            raise ValueError(f"defaults: each task has its own {unique[0]}")
        try:
            PlannedTask.parse(defaults | {"title": "Any"}, info.context)
        except Invalid as fault:
            raise ValueError(f"defaults: {fault.message}") from None
        # A parent's project and reviewer come before these two.
        inheritable = {name: defaults.pop(name) for name in ("project", "reviewer") if name in defaults}
        return inheritable | data | {"tasks": [_with_defaults(task, defaults) for task in data["tasks"]]}


def create_plan(tx: Tx, plan: Plan) -> list[Row]:
    planned = plan.tasks
    positions = _positions(planned)
    names = [name for task in planned for name in (*task.depends_on, *task.follows, *filter(None, [task.parent]))]
    ids = {name: _existing_id(name, positions) for name in names if name not in positions}
    require_tasks(tx, [*ids.values(), *(task.parent_task_id for task in planned if task.parent_task_id)])
    _refuse_cycle("dependencies", ((task.key, [*task.depends_on, *task.follows]) for task in planned))
    _refuse_cycle("parents", ((task.key, [task.parent]) for task in planned if task.parent))

    inherited = _inherited(tx, plan, positions, ids)
    rows = [new_row(tx, task, authorised_creator(tx, task)) | inherited[at] for at, task in enumerate(planned)]
    created = insert_tasks(tx, rows, "From a plan")
    for task, row, (first, is_new) in zip(planned, rows, created, strict=True):
        if not is_new:
            require_repeat(first, task, row["created_by_agent"])
    ids |= {key: created[position][0]["id"] for key, position in positions.items()}
    fresh = [(task, row) for task, (row, is_new) in zip(planned, created, strict=True) if is_new]
    edges = {
        (row["id"], ids[name]): kind
        for task, row in fresh
        for kind, names in (("follows", task.follows), ("blocks", task.depends_on))
        for name in names
    }
    link_new(tx, [(*pair, kind) for pair, kind in edges.items()])
    named = {row["id"]: {"parent_task_id": ids[task.parent]} for task, row in fresh if task.parent}
    tx.update_many(tasks, named)
    stored = [dict(row) | named.get(row["id"], {}) for row, _ in created]
    adopt(tx, {row["id"]: parent for task, row in fresh if (parent := ids.get(task.parent or "", task.parent_task_id))})
    return [
        {"key": task.key, "created": is_new} | row
        for task, row, (_, is_new) in zip(planned, stored, created, strict=True)
    ]


def _inherited(tx: Tx, plan: Plan, positions: dict[str, int], ids: dict[str, int]) -> dict[int, Row]:
    """By position. Parents come first, wherever they stand."""
    inheritance, found = Inheritance(tx, plan.default_project), dict[int, Row]()
    parents = {at: [positions[task.parent]] for at, task in enumerate(plan.tasks) if task.parent in positions}
    for at in (*TopologicalSorter(parents).static_order(), *range(len(plan.tasks))):
        if at not in found:
            task = plan.tasks[at]
            existing = ids.get(task.parent or "", task.parent_task_id)
            parent = found[parents[at][0]] if at in parents else inheritance.of_task(existing)
            if plan.project or plan.reviewer:
                project = task.project or (None if parent["project"] else plan.project)
                task = task.model_copy(update={"project": project, "reviewer": task.reviewer or plan.reviewer})
            found[at] = inheritance.for_task(task, parent)
    return found


def _positions(planned: list[PlannedTask]) -> dict[str, int]:
    """Each key's place in the plan. Keys of either kind must not repeat, or two entries would be one task."""
    for field in ("key", "idempotency_key"):
        seen = set()
        for value in filter(None, (getattr(task, field) for task in planned)):
            if value in seen:
                raise Invalid(f"Two tasks of the plan have the {field} {value!r}")
            seen.add(value)
    return {task.key: position for position, task in enumerate(planned) if task.key}


def _existing_id(name: str, keys: dict[str, int]) -> int:
    digits = name.removeprefix("#")
    # Where keys are numbers, a bare number that is none of them is more likely a slip than an existing task.
    if digits.isdecimal() and len(digits) < 19 and (name != digits or not any(key.isdecimal() for key in keys)):
        return int(digits)
    advice = did_you_mean(name, list(keys)[:200]) if keys else "Give each task that others name a `key`."
    raise Invalid(f"No task of the plan has the key {name!r}", f"{advice} Write an existing task as '#7'.")


def _refuse_cycle(what: str, edges: Iterable[tuple[str | None, list[Any]]]) -> None:
    try:
        TopologicalSorter({key: names for key, names in edges if key}).prepare()
    except CycleError as error:
        raise Conflict(f"The plan has a cycle of {what}: {' -> '.join(reversed(error.args[1]))}") from None
