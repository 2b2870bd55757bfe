"""Reading tasks."""

from typing import Self

from pydantic import model_validator

from taskctl.errors import NotFound
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import OPEN_STATUSES, AgentId, Id, Name, Title
from taskctl.store.calls import Outcome
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import get_task
from taskctl.tasks.listing import TaskFilter, list_tasks
from taskctl.tools.declaration import action

_COLUMNS = "id title status priority assigned_to_agent deadline"


class OneTask(Input):
    id: Id | None = optional("The task")
    uuid: Name | None = optional("The task, by uuid")
    agent_id: AgentId | None = optional("Default: the caller")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.id is None) == (self.uuid is None):
            raise ValueError("give either id or uuid")
        return self

    def fetch(self, tx: Tx) -> Task:
        if self.id:
            return get_task(tx, self.id)
        if task := tx.row_as(Task, tasks.select().where(tasks.c.uuid == str(self.uuid).lower())):
            return task
        raise NotFound(f"There is no task with the uuid {self.uuid}")


class Search(TaskFilter):
    query: Title = required("Words, in any order, or an id")


@action(
    "task_query.list",
    "tasks_read",
    "task list",
    "task list --assignee coder --status open",
    columns=_COLUMNS,
    fallbacks=("task count total=true", "task review status=review"),
    aliases=(
        "task all|filter",
        "task blocked status=blocked",
        "task overdue overdue=true",
        "task active|running status=in_progress",
        "ps status=in_progress",
        "task completed status=done",
        "task subtasks|children PARENT_TASK_ID",
        "agent tasks ASSIGNED_TO",
        "project tasks PROJECT",
        "task unassigned unassigned=true",
        "task triage triage=true",
        "task failed failed=true",
        "task dependents DEPENDS_ON",
        "task reviews|in-review status=review",
        "review list|pending|queue status=review",
    ),
)
def list_all(tx: Tx, args: TaskFilter) -> Json:
    """List tasks, open ones first."""
    return list_tasks(tx, args)


@action(
    "task_query.get", "tasks_read", "task get ID", "task get 7", aliases=("task review",), fallbacks=("task status",)
)
def get(tx: Tx, args: OneTask) -> Outcome:
    """Show a task with all that is needed to work on it."""
    from taskctl.runs.usage import usage_of_task
    from taskctl.tasks.context import task_context
    from taskctl.tasks.versions import task_version

    task = args.fetch(tx)
    context = task_context(tx, task) | {"version": task_version(task)}
    context |= usage_of_task(tx, task, has_subtasks=bool(context["subtasks"]))
    if task["status"] == "in_progress" and task["assigned_to_agent"] == tx.caller:
        from taskctl.runs.updates import shown_to_holder

        return shown_to_holder(tx, task, context)
    return context


@action(
    "task_query.my_tasks", "tasks_read", "task mine", "task mine --as coder", columns=_COLUMNS, aliases=("task my",)
)
def mine(tx: Tx, args: TaskFilter) -> Json:
    """List the caller's open tasks."""
    owner = args.agent_id or args.assigned_to or tx.caller
    return list_tasks(
        tx, args.model_copy(update={"assigned_to": owner, "status": args.status or OPEN_STATUSES}), own=owner
    )


@action(
    "task_query.search",
    "tasks_read",
    "task search QUERY",
    'task search "login page"',
    columns=_COLUMNS,
    aliases=("task find|grep|query",),
)
def search(tx: Tx, args: Search) -> Json:
    """Find tasks by their id, title, description, category or tags."""
    return list_tasks(tx, args)


@action(
    "task_query.ready",
    "tasks_read",
    "task ready",
    "task ready --assignee coder",
    columns=_COLUMNS,
    aliases=("task next|queue",),
)
def ready(tx: Tx, args: TaskFilter) -> Json:
    """List the tasks that could start now."""
    return list_tasks(tx, args.model_copy(update={"ready": True}))


@action(
    "task_query.why",
    "tasks_read",
    "task why ID",
    "task why 7",
    columns="reason",
    aliases=("task explain|why-blocked|blockers",),
)
def why(tx: Tx, args: OneTask) -> Json:
    """Say why a task is not running."""
    from taskctl.dispatch.waits import explain

    return explain(tx, args.fetch(tx)["id"])
