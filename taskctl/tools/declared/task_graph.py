"""The graph of dependencies. `task graph` draws it."""

from taskctl.formats.inputs import Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import OUTSIDE_TEXT_NOTICE, get_task
from taskctl.tasks.graph import graph_around, whole_graph
from taskctl.tools.declaration import action


class Scope(Input):
    task_id: Id | None = optional("Only what leads to and from this task")
    all: bool = optional("Closed tasks' dependencies too", False)


@action("task_graph", "tasks_read", "", listed=False)
def graph(tx: Tx, args: Scope) -> Json:
    """List the dependencies, and the tasks that they join."""
    found = graph_around(tx, get_task(tx, args.task_id)["id"]) if args.task_id else whole_graph(tx, args.all)
    return found | ({"notice": OUTSIDE_TEXT_NOTICE} if any(task["untrusted"] for task in found["tasks"]) else {})
