"""Creating a task. Alone here, so that the commonest write loads little else."""

from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Tx
from taskctl.tasks.create import authorised_creator, create_task
from taskctl.tasks.fields import BRIEF, NewTask, public
from taskctl.tasks.projects import with_warnings
from taskctl.tools.declaration import action


@action(
    "task_create",
    "tasks_write",
    "task create TITLE",
    'task create "Fix login" --priority high --assign coder',
    'task create "Release" --after 7,8 --due "friday 17:00"',
    columns=BRIEF,
    environment={"default_project": "TASKCTL_PROJECT"},
)
def create(tx: Tx, args: NewTask) -> Json:
    """Create a task."""
    task = public(create_task(tx, args, authorised_creator(tx, args)))
    if args.parent_task_id and not tx.is_operator and "duplicate" not in task:
        from taskctl.runs.spawning import park_excess

        task |= park_excess(tx, [task]).get(task["id"], {})
    if args.status != "todo" and "duplicate" not in task:
        from taskctl.runs.admission import require_may_have_begun

        require_may_have_begun(tx, [task])
    return with_warnings(tx, task, [task], args.default_project)
