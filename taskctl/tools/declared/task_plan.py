"""Creating a graph of tasks."""

from functools import partial

from taskctl.formats.jsonio import Json
from taskctl.runs.admission import require_may_have_begun
from taskctl.runs.spawning import park_excess
from taskctl.store.board import Board
from taskctl.store.transaction import Tx
from taskctl.tasks.plans import Plan, create_plan
from taskctl.tasks.projects import with_warnings
from taskctl.tools.declaration import Outcome, action

_SHOWN = ("id", "key", "title", "status", "assigned_to_agent", "parent_task_id", "project", "created")
_ALSO_IN_A_DRY_RUN = ("priority", "reviewer", "check", "triage")


@action("task_plan", "tasks_write", "", listed=False, environment={"default_project": "TASKCTL_PROJECT"})
def plan(tx: Tx, args: Plan) -> Outcome:
    """Create a whole graph of tasks in one transaction."""
    return partial(_rehearse, tx.board, args) if args.dry_run else _create(tx, args, _SHOWN)


def _create(tx: Tx, args: Plan, names: tuple[str, ...]) -> Json:
    planned = create_plan(tx, args)
    parked = park_excess(tx, [task for task in planned if task["created"]])
    planned = [task | parked.get(task["id"], {}) for task in planned]
    require_may_have_begun(tx, [task for task in planned if task["created"]])
    result = {"items": [{name: task[name] for name in names} for task in planned], "next_offset": None}
    warnings = [f"{task['title'][:60]}: {task['warnings'][0]}" for task in planned if task["id"] in parked][:10]
    return with_warnings(tx, result | ({"warnings": warnings} if warnings else {}), planned, args.default_project)


def _rehearse(board: Board, args: Plan) -> Json:
    """The real thing, rolled back. New tasks would not keep these ids, so they are shown by their keys."""
    with board.write(dry_run=True) as tx:
        result = _create(tx, args, (*_SHOWN, *_ALSO_IN_A_DRY_RUN))
    new = {task["id"] for task in result["items"] if task["created"]}
    for task, planned in zip(result["items"], args.tasks, strict=True):
        task |= {name: None for name in ("id", "parent_task_id") if task[name] in new}
        task |= {"parent": planned.parent, "depends_on": planned.depends_on, "follows": planned.follows}
    return result | {"dry_run": True}
