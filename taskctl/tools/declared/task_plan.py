"""Creating a graph of tasks."""

from taskctl.formats.jsonio import Json
from taskctl.runs.admission import require_may_have_begun
from taskctl.store.transaction import Tx
from taskctl.tasks.plans import Plan, create_plan
from taskctl.tasks.projects import with_warnings
from taskctl.tools.declaration import action

_SHOWN = ("id", "key", "title", "status", "assigned_to_agent", "parent_task_id", "project", "created")


@action("task_plan", "tasks_write", "", listed=False, environment={"default_project": "TASKCTL_PROJECT"})
def plan(tx: Tx, args: Plan) -> Json:
    """Create a whole graph of tasks in one transaction."""
    planned = create_plan(tx, args)
    require_may_have_begun(tx, [task for task in planned if task["created"]])
    shown = [{name: task[name] for name in _SHOWN} for task in planned]
    return with_warnings(tx, {"items": shown, "next_offset": None}, planned)
