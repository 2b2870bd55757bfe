"""Creating a graph of tasks."""

from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Tx
from taskctl.tasks.plans import Plan, create_plan
from taskctl.tools.declaration import action

_SHOWN = ("id", "key", "title", "status", "assigned_to_agent", "parent_task_id", "created")


@action("task_plan", "tasks_write", "", listed=False)
def plan(tx: Tx, args: Plan) -> Json:
    """Create a whole graph of tasks in one transaction."""
    return {"items": [{name: task[name] for name in _SHOWN} for task in create_plan(tx, args)], "next_offset": None}
