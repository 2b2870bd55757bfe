"""Work logs."""

from typing import Annotated

import sqlalchemy as sa

from taskctl.errors import Invalid
from taskctl.formats.inputs import Flags, optional, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, JsonObject, Minutes, ProjectName, Text, one_of
from taskctl.runs.activity import add_log
from taskctl.store.paging import Listing, Period, equal_to, page, page_of
from taskctl.store.tables.tasks import work_logs
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import ActingOnTask, TaskRef, get_task
from taskctl.tasks.time_report import time_report
from taskctl.tools.declaration import action

_BY_CALLERS = ("note", "time_log", "status_change", "assignment", "escalation", "priority_change", "deadline_change")
_BY_TASKCTL = (
    "created",
    "update",
    "comment",
    "dependency",
    "dispatch",
    "run",
    "check",
    "handoff",
    "output",
    "review",
    "landing",
)


class NewEntry(ActingOnTask):
    action: Annotated[str, one_of(*_BY_CALLERS)] | None = optional("Default: time_log with time, else note")
    notes: Annotated[Text | None, Flags("--note -m")] = optional("What was done")
    time_spent_minutes: Minutes | None = optional("Time to add to the task")
    metadata: JsonObject = optional("Free-form data", {})


class Entries(Listing, Period):
    task_id: Id | None = optional("Only this task's")
    agent_id: AgentId | None = optional("Only this agent's")
    action: Annotated[str, one_of(*_BY_CALLERS, *_BY_TASKCTL)] | None = optional("Only this kind")


class History(Listing, TaskRef):
    pass


class Report(Listing, Period):
    project: ProjectName | None = seldom("Only this project's")
    group_by: Annotated[str, one_of("agent", "task", "category", "date"), Flags("--by")] = optional("Sum by", "agent")
    agent_id: AgentId | None = optional("Only this agent's time")


@action(
    "worklog_add",
    "worklogs_write",
    "worklog add TASK_ID [NOTES]",
    'worklog add 7 --note "Found the cause" --minutes 25',
    aliases=("worklog log", "task log-time|log-work"),
    fallbacks=("task log",),
)
def add(tx: Tx, args: NewEntry) -> Json:
    """Log a note or time on a task."""
    if not (args.notes or args.metadata or args.action) and args.time_spent_minutes is None:
        raise Invalid("There is nothing to log", "Give notes or time_spent_minutes.", {"notes": "required"})
    entry = args.model_dump(exclude={"task_id", "agent_id"})
    entry["action"] = args.action or ("note" if args.time_spent_minutes is None else "time_log")
    return add_log(tx, get_task(tx, args.task_id), tx.actor(args.agent_id), entry)


@action(
    "worklog_query",
    "worklogs_read",
    "worklog list",
    "worklog list --task 7 --from yesterday",
    columns="created_at task_id agent_id action status_to time_spent_minutes notes",
    aliases=("activity|audit", "agent history|activity|logs AGENT_ID"),
    fallbacks=("events", "task history|log"),
)
def query(tx: Tx, args: Entries) -> Json:
    """List changes and notes, the newest first."""
    found = work_logs.select().where(
        *equal_to(work_logs, task_id=args.task_id, agent_id=args.agent_id, action=args.action),
        *args.covers(work_logs.c.created_at),
    )
    return page(tx, args, found.order_by(work_logs.c.id.desc()), long=("metadata",))


@action(
    "task_history",
    "tasks_read",
    "task history TASK_ID",
    "task history 7",
    listed=False,
    columns="created_at agent_id action status_to time_spent_minutes notes previous_title previous_description",
    aliases=("task log|activity|timeline|audit|events",),
)
def history(tx: Tx, args: History) -> Json:
    """List all that happened to a task, the newest first, with any title or description that was overwritten."""
    replaced = [
        sa.case((work_logs.c.action == "update", work_logs.c.metadata[name, "from"].as_string())).label(
            f"previous_{name}"
        )
        for name in ("title", "description")
    ]
    found = sa.select(work_logs, *replaced).where(work_logs.c.task_id == get_task(tx, args.task_id)["id"])
    return page(tx, args, found.order_by(work_logs.c.id.desc()), long=("metadata",))


@action(
    "worklog_time_report",
    "worklogs_read",
    "worklog report",
    "worklog report --by category --from monday",
    aliases=("timesheet", "worklog summary"),
)
def report(tx: Tx, args: Report) -> Json:
    """Add up logged time."""
    rows = time_report(tx, args.group_by, args.agent_id, args, args.project)
    return page_of(args, rows) | {"total_minutes": sum(row["total_minutes"] for row in rows)}
