"""A task's project and reviewer: where a new task gets them, and who may change them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from taskctl.config.host import ConfigFile, ProjectConfig
from taskctl.errors import Conflict, Forbidden, Invalid, did_you_mean
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, NO_PROJECT
from taskctl.store.columns import constant
from taskctl.store.rows import Task
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import NewTask, changed

_NOTHING: Row = {"project": None, "reviewer": None}
_SOURCE = sa.select(tasks.c.project, tasks.c.reviewer)
_OF_TASK = _SOURCE.where(tasks.c.id == sa.bindparam("task_id"))
# The empty text keeps SQLite from reading all of the agent's runs instead of the few that are live.
_OF_CALLERS_RUNS = _SOURCE.join(runs, runs.c.task_id == tasks.c.id).where(
    runs.c.ended_at.is_(None), runs.c.agent_id.concat(constant("")) == sa.bindparam("agent_id")
)


class Inheritance:
    """For the tasks of one call."""

    def __init__(self, tx: Tx, default_project: str | None) -> None:
        self._tx, self._default = tx, default_project
        self._parents: dict[int, Row] = {}

    def of_task(self, task_id: int | None) -> Row:
        if task_id and task_id not in self._parents:
            self._parents[task_id] = self._tx.row(_OF_TASK, task_id=task_id) or _NOTHING
        return self._parents[task_id] if task_id else _NOTHING

    def for_task(self, new: NewTask, parent: Row) -> Row:
        """Its project and reviewer. The reviewer comes with the project, or an author could move its work past it."""
        source = parent if parent["project"] else self._of_caller
        project = None if new.project == NO_PROJECT else new.project or source["project"]
        due = (source["reviewer"] if project == source["project"] else None) or self._reviewer_of(project)
        _require_due_reviewer(self._tx, project, due, new.reviewer)
        reviewer = new.reviewer or (due if project else None)
        if new.status == "review" or (new.status == "done" and reviewer and not self._tx.is_operator):
            raise Invalid(f"This task cannot be created {new.status}: report it done, and it goes to its reviewer")
        return {"project": project, "reviewer": reviewer}

    @cached_property
    def _of_caller(self) -> Row:
        tx = self._tx
        held = [] if tx.is_operator else tx.rows(_OF_CALLERS_RUNS, agent_id=tx.caller)
        # Where an agent has tasks of several projects, its folder or environment says which this is about.
        if len({task["project"] for task in held}) > 1:
            held = [task for task in held if task["project"] == self._default]
        strictest = max(held, key=lambda task: (task["reviewer"] == HUMAN, bool(task["reviewer"])), default=_NOTHING)
        return strictest if strictest["project"] else _NOTHING | {"project": self._default}

    @cached_property
    def _file(self) -> ConfigFile:
        return self._tx.board.config.file

    def _reviewer_of(self, project: str | None) -> str | None:
        settings = self._file.projects.get(project) if project else None
        return settings.reviewer if settings else None


def _require_due_reviewer(tx: Tx, project: str | None, due: str | None, wanted: str | None) -> None:
    if project and due and wanted not in (None, due, HUMAN) and not tx.is_admin:
        raise Forbidden(f"This work on {project} has the reviewer {due}, which only the operator may change")


def project_of(tx: Tx, task: Task) -> ProjectConfig | None:
    """As this host defines it, if it does."""
    return tx.board.config.file.projects.get(task["project"]) if task["project"] else None


def require_may_change(tx: Tx, task: Task, changes: Row) -> None:
    if "project" in changes and (task["branch"] or task["status"] == "review"):
        state = f"has the branch {task['branch']}" if task["branch"] else "is in review"
        raise Conflict(f"Task {task['id']} {state}, so it keeps its project")
    if tx.is_operator:
        return
    from taskctl.tasks.review_state import authors_of

    is_author = tx.caller in (task["assigned_to_agent"], *authors_of(tx, task["id"]))
    if "project" in changes and task["project"] and is_author:
        raise Forbidden(f"The author of task {task['id']} may not change its project")
    moved = changed(task, changes)
    if "project" in changes and (project := project_of(tx, moved)):
        # Or an agent could choose a reviewer first, and name the project afterwards.
        _require_due_reviewer(tx, moved["project"], project.reviewer, moved["reviewer"])
    # Anyone may ask for a person's review where there was none. A project may have a reviewer that another host knows.
    adds_one = not task["reviewer"] and (changes.get("reviewer") == HUMAN or not task["project"])
    if "reviewer" in changes and not adds_one and (is_author or not tx.is_admin):
        raise Forbidden(f"Only the operator may change or remove the reviewer of task {task['id']}")


def with_warnings(tx: Tx, result: Json, made: Iterable[Mapping[str, Any]], callers_own: str | None = None) -> Json:
    """Not errors, since another host may define what this one does not."""
    named = {(kind, task[kind]): None for task in made for kind in ("project", "check") if task.get(kind)}
    # Through a server, the caller's host may define the project that it is working in.
    for name in (NO_PROJECT, callers_own):
        named.pop(("project", name), None)
    if not named:
        return result
    file, warnings = tx.board.config.file, []
    for kind, name in named:
        if name not in (known := file.projects if kind == "project" else file.checks):
            advice = did_you_mean(name, known) if known else f"It needs [{kind}s.{name}] in config.toml."
            warnings.append(f"The board's host has no {kind} {name}. {advice}")
    return result | {"warnings": [*result.get("warnings", ()), *warnings[:20]]} if warnings else result
