"""Editing and assigning tasks."""

from taskctl.formats.inputs import optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Text
from taskctl.formats.versions import Guarded
from taskctl.runs.bulk import update_task
from taskctl.store.rows import Task
from taskctl.store.transaction import Tx
from taskctl.tasks.assignment import assign_task
from taskctl.tasks.fields import BRIEF, ActingOnTask, TaskFields, get_task, public
from taskctl.tasks.projects import with_warnings
from taskctl.tasks.versions import require_unchanged
from taskctl.tools.declaration import action


class Explained(Guarded, ActingOnTask):
    note: Text | None = optional("Why")

    def task(self, tx: Tx) -> Task:
        task = get_task(tx, self.task_id)
        require_unchanged(task, self.if_version)
        return task


class TaskEdit(TaskFields, Explained):
    pass


class Assignment(Explained):
    assigned_to_agent: AgentId = required("Its new assignee")


@action("task_update", "tasks_write", "", edits=True)
def update(tx: Tx, args: TaskEdit) -> Json:
    """Edit a task. Metadata merges, and null clears a field or key."""
    wanted = args.given(*Explained.model_fields)
    edited = update_task(tx, args.task(tx), wanted, tx.actor(args.agent_id), args.note)
    return with_warnings(tx, public(edited), [wanted])


@action(
    "task_assign",
    "tasks_write",
    "task assign TASK_ID ASSIGNED_TO_AGENT",
    "task assign 7 reviewer",
    columns=BRIEF,
    aliases=("task reassign|give|delegate",),
    fallbacks=("task assign ASSIGNED_TO_AGENT TASK_ID",),
)
def assign(tx: Tx, args: Assignment) -> Json:
    """Give a task to an agent. An open task returns to todo."""
    return public(assign_task(tx, args.task(tx), args.assigned_to_agent, tx.actor(args.agent_id), args.note))


@action("task_unassign", "tasks_write", "task unassign TASK_ID", "task unassign 7", listed=False, columns=BRIEF)
def unassign(tx: Tx, args: Explained) -> Json:
    """Leave a task for the dispatcher or a claim to give out. An open task returns to todo."""
    return public(assign_task(tx, args.task(tx), None, tx.actor(args.agent_id), args.note))
