"""One change to many tasks, in one transaction: all of them take it, or none does."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from taskctl.errors import Conflict, Invalid, TaskctlError
from taskctl.formats import limits
from taskctl.formats.inputs import Flags, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, Ids, Minutes, Name, Names, Status, Text
from taskctl.formats.versions import Guarded
from taskctl.runs.reviews import follow_edit
from taskctl.runs.spawning import park_if_moved
from taskctl.runs.updates import tell_of_edit
from taskctl.store.calls import Outcome
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.assignment import assign_task
from taskctl.tasks.create import require_tasks
from taskctl.tasks.dependencies import add_dependency, remove_dependency
from taskctl.tasks.edit import edit_task
from taskctl.tasks.fields import TaskFields, get_task, public
from taskctl.tasks.projects import with_warnings
from taskctl.tasks.subtasks import open_subtasks_of, warn_of_open_subtasks
from taskctl.tasks.versions import require_unchanged

_BY_ID = tasks.select().where(among(tasks.c.id, "ids"))


class Selection(Guarded):
    task_ids: Annotated[Ids, Field(min_length=1), Flags("--task")] = required("The tasks")
    versions: dict[Id, Name] = optional("Only if these tasks, by id, still have these versions", {})

    @model_validator(mode="after")
    def _versions_fit(self) -> Self:
        if self.if_version and len(self.ids) > 1:
            raise ValueError("if_version is for one task; for several, give versions")
        if strays := self.versions.keys() - set(self.task_ids):
            raise ValueError(f"versions names task {min(strays)}, which is not among task_ids")
        return self

    @property
    def ids(self) -> list[int]:
        return list(dict.fromkeys(self.task_ids))

    def require_as_seen(self, tx: Tx) -> None:
        """Before anything is written, since a change to one task can move another."""
        require_tasks(tx, self.ids)
        if self.if_version:
            require_unchanged(get_task(tx, self.ids[0]), self.if_version)
        for task in tx.rows(_BY_ID, ids=list(self.versions)) if self.versions else ():
            require_unchanged(task, self.versions[task["id"]])


class _Explained(Selection):
    agent_id: AgentId | None = optional("Default: the caller")
    note: Text | None = optional("Why; required for blocked")
    run_id: Id | None = optional("The claim's run, for a claimed task")


class BulkStatus(_Explained):
    status: Status = required("The new status")
    time_spent_minutes: Minutes | None = optional("Time to add to each task")
    override: bool = optional("Operator only: finish without the check", False)
    claim_next: Annotated[bool, Flags("--next")] = optional("Also claim the caller's next task", False)
    cascade: bool = optional("Cancel their open subtasks too", False)


class BulkEdit(TaskFields, _Explained):
    status: Status | None = optional("A new status")
    assigned_to_agent: AgentId | None = optional("A new assignee")
    add_tags: Annotated[Names, Flags("--add-tag")] = optional("Tags to add to those it has", [])
    remove_tags: Annotated[Names, Flags("--remove-tag")] = optional("Tags to take away", [])
    depends_on: Annotated[Ids, Flags("--after")] = optional("More tasks that must be done first", [])
    remove_depends_on: Annotated[Ids, Flags("--remove-dep")] = optional("Tasks to stop waiting for", [])


def change_statuses(tx: Tx, change: BulkStatus) -> Outcome:
    if change.cascade and change.status != "cancelled":
        raise Invalid("cascade: only cancelling includes subtasks", fields={"cascade": "only for cancelled"})
    if change.claim_next and (change.cascade or change.ids[1:]):
        raise Invalid("claim_next: give one task", fields={"claim_next": "only for one task"})
    change.require_as_seen(tx)
    report = change.model_dump(exclude={*Selection.model_fields, "cascade"})
    if len(change.ids) == 1 and not change.cascade:
        return _report(tx, change.ids[0], report)
    subtasks = open_subtasks_of(tx, change.ids) if change.cascade else []
    for task_id in change.ids:
        _report_among_others(tx, task_id, report)
    for task_id in subtasks:
        _report_among_others(tx, task_id, report | {"time_spent_minutes": None})
    cascaded = {"cancelled_subtasks": subtasks} if change.cascade else {}
    return _result(tx, change.ids, change.status) | cascaded


def edit_tasks(tx: Tx, change: BulkEdit) -> Outcome:
    """Its fields first, then its assignee, then its status."""
    if change.note and change.model_fields_set <= _Explained.model_fields.keys():
        raise Invalid("There is a note, but no change", "To add to a task, use `task comment`.", {"title": "required"})
    change.require_as_seen(tx)
    wanted = change.given(*(BulkEdit.model_fields.keys() - TaskFields.model_fields.keys()))
    actor, lost_tags = tx.actor(change.agent_id), set()
    for task_id in change.ids:
        task = get_task(tx, task_id)
        if fields := wanted | _retagged(task, change):
            lost_tags |= set(task["tags"]) - set(change.tags or task["tags"])
            task = update_task(tx, task, fields, actor, change.note)
        if "assigned_to_agent" in change.model_fields_set:
            task = assign_task(tx, task, change.assigned_to_agent, actor, change.note)
        for prerequisite in change.depends_on:
            add_dependency(tx, task, prerequisite, "blocks", actor)
        for prerequisite in change.remove_depends_on:
            remove_dependency(tx, task, prerequisite, actor)
    report = change.model_dump(include={"status", "agent_id", "note", "run_id"})
    if change.status and len(change.ids) == 1:
        outcome = _report(tx, change.ids[0], report)
        if isinstance(outcome, TaskctlError) and change.model_fields_set - {"status", *_Explained.model_fields}:
            raise outcome
        if not isinstance(outcome, dict):
            return outcome
        return _noting_lost(with_warnings(tx, outcome, [wanted]), lost_tags)
    for task_id in change.ids if change.status else ():
        _report_among_others(tx, task_id, report)
    return _noting_lost(with_warnings(tx, _result(tx, change.ids, change.status), [wanted]), lost_tags)


def update_task(tx: Tx, task: Task, wanted: Row, actor: str, note: str | None) -> Task:
    """An edit, and what it means for the task's run and its review."""
    edited = edit_task(tx, task, wanted, actor, note)
    tell_of_edit(tx, task, edited, actor)
    return park_if_moved(tx, task, follow_edit(tx, task, edited))


def _retagged(task: Task, change: BulkEdit) -> Row:
    if not (change.add_tags or change.remove_tags):
        return {}
    base = change.tags if "tags" in change.model_fields_set else task["tags"]
    unwanted = {tag.casefold() for tag in change.remove_tags}
    tags = [tag for tag in dict.fromkeys([*base, *change.add_tags]) if tag.casefold() not in unwanted]
    if len(tags) > limits.TAGS:
        raise Invalid(f"add_tags: task {task['id']} would have more than the limit of {limits.TAGS}")
    return {"tags": tags}


def _noting_lost(result: Json, tags: set[str]) -> Json:
    warning = f"--tag replaces a task's tags, so these were removed: {', '.join(sorted(tags))}. --add-tag keeps them."
    return result | {"warnings": [*result.get("warnings", ()), warning]} if tags else result


def _report(tx: Tx, task_id: int, report: Json) -> Outcome:
    from taskctl.runs.reports import StatusReport, report_status

    return report_status(tx, StatusReport.model_construct(task_id=task_id, **report))


def _report_among_others(tx: Tx, task_id: int, report: Json) -> None:
    outcome = _report(tx, task_id, report)
    if callable(outcome):
        outcome = Conflict(
            f"Task {task_id} has a check or a commit to run first, which cannot be part of one change to many tasks",
            "Finish that task by itself.",
        )
    if isinstance(outcome, TaskctlError):
        outcome.hint = f"No task was changed. {outcome.hint or ''}".strip()
        raise outcome


def _result(tx: Tx, ids: list[int], status: str | None) -> Json:
    found = {task["id"]: public(task) for task in tx.rows(_BY_ID, ids=ids)}
    result = {"items": [found[task_id] for task_id in ids], "next_offset": None} if ids[1:] else found[ids[0]]
    return result | (warn_of_open_subtasks(tx, ids) if status == "cancelled" else {})
