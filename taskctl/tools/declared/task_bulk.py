"""Changing one task or many."""

from taskctl.runs.bulk import BulkEdit, BulkStatus, change_statuses, edit_tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import BRIEF
from taskctl.tools.declaration import Outcome, Shortcut, action


@action(
    "task_bulk_update",
    "tasks_write",
    "task update TASK_IDS...",
    "task update 7 --priority urgent --clear deadline",
    "task update 7 8 9 --assign coder --add-tag release",
    listed=False,
    edits=True,
    columns=BRIEF,
    environment={"run_id": "TASKCTL_RUN"},
    aliases=(
        "task bulk|bulk-update|bulk-edit",
        "task tag|label TASK_IDS... ADD_TAGS",
        "task tag|label add TASK_IDS... ADD_TAGS",
        "task untag|unlabel TASK_IDS... REMOVE_TAGS",
        "task tag|label remove TASK_IDS... REMOVE_TAGS",
        "task priority|prioritize|prioritise|reprioritize|set-priority TASK_IDS... PRIORITY",
        "task due|deadline TASK_IDS... DEADLINE",
        "task defer|snooze|postpone TASK_IDS... NOT_BEFORE",
        "task rename|retitle TASK_IDS... TITLE",
    ),
    fallbacks=(
        "task assign|reassign TASK_IDS... ASSIGNED_TO_AGENT",
        "task unassign assigned_to_agent=null",
        "task move|mv",
        "task tag|label",
        "task start status=in_progress",
        "task reopen|retry|unblock status=todo",
    ),
)
def update(tx: Tx, args: BulkEdit) -> Outcome:
    """Edit tasks, all or none. Metadata merges, and null clears a field or key.

    One id gives the task, and several give a list.
    """
    return edit_tasks(tx, args)


@action(
    "task_bulk_status",
    "tasks_write",
    "",
    listed=False,
    columns=BRIEF,
    environment={"run_id": "TASKCTL_RUN"},
    shortcuts=(
        Shortcut(
            "task start TASK_IDS... [NOTE] status=in_progress cascade= override= claim_next=",
            "Start tasks.",
            "task start 7 --as coder",
            ("task begin",),
        ),
        Shortcut(
            "task done TASK_IDS... [NOTE] status=done cascade=",
            "Finish tasks.",
            'task done 7 -m "Merged"',
            ("task close|complete|finish|resolve|submit",),
        ),
        Shortcut(
            "task block TASK_IDS... [NOTE] status=blocked cascade= override=",
            "Mark tasks blocked, and say what they need.",
            'task block 7 -m "Needs the API key"',
            ("task hold|pause",),
        ),
        Shortcut(
            "task cancel TASK_IDS... [NOTE] status=cancelled override=",
            "Cancel tasks, and stop their programs. With --cascade, their subtasks too.",
            'task cancel 7 8 --cascade -m "Out of scope"',
            ("task abort|abandon|kill",),
        ),
        Shortcut(
            "task reopen TASK_IDS... [NOTE] status=todo cascade= override= claim_next=",
            "Return closed, blocked or running tasks to todo.",
            'task reopen 7 -m "The fix did not hold"',
            ("task open|unblock|retry|requeue|rerun|release|unclaim|restart|resume|stop",),
        ),
    ),
    fallbacks=("task status|move|mv|transition|mark|set-status TASK_IDS... STATUS [NOTE]",),
)
def status(tx: Tx, args: BulkStatus) -> Outcome:
    """Change the status of tasks, all or none. One id gives the task, and several give a list."""
    return change_statuses(tx, args)
