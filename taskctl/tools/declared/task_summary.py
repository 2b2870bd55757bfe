"""Counting tasks."""

from taskctl.formats.inputs import seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import ProjectName
from taskctl.runs import ledger
from taskctl.store.paging import Period
from taskctl.store.transaction import Tx
from taskctl.tasks.summary import summarise
from taskctl.tools.declaration import action


class Summary(Period):
    project: ProjectName | None = seldom("Only this project's")


@action("task_summary", "tasks_read", "task summary", "task summary --from monday", aliases=("task count|counts",))
def summary(tx: Tx, args: Summary) -> Json:
    """Count tasks by status, and open ones by priority and agent. Dates select by creation, and usage by its time."""
    return summarise(tx, args, args.project) | {"usage": ledger.totals(tx, args, project=args.project)}
