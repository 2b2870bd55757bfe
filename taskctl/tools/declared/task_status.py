"""Reporting on a task."""

from taskctl.runs.reports import StatusReport, report_status, report_statuses
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import BRIEF
from taskctl.tools.declaration import Outcome, action


@action(
    "task_status",
    "tasks_write",
    "task status TASK_ID STATUS [NOTE]",
    'task status 7 done --note "merged"',
    'task status 7 blocked --note "needs the API key" --as coder',
    columns=BRIEF,
    environment={"run_id": "TASKCTL_RUN"},
    aliases=("task move|mv|transition|mark|set-status",),
    batch=report_statuses,
)
def status(tx: Tx, args: StatusReport) -> Outcome:
    """Change a task's status."""
    return report_status(tx, args)
