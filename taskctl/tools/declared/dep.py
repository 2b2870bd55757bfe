"""Dependencies between tasks."""

from typing import Annotated

from taskctl.formats.inputs import Flags, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id, one_of
from taskctl.store.paging import Listing, page_of
from taskctl.store.transaction import Tx
from taskctl.tasks import dependencies
from taskctl.tasks.fields import ActingOnTask, get_task
from taskctl.tasks.holds import blockers
from taskctl.tools.declaration import action


class Link(ActingOnTask):
    task_id: Annotated[Id, Flags("--task --blocks")] = required("The task")
    depends_on_task_id: Id = required("Its prerequisite")
    dependency_type: Annotated[str, one_of("blocks", "follows", "related"), Flags("--type")] = optional(
        "Wait until done, until closed, or not at all", "blocks"
    )


class Links(Listing, ActingOnTask):
    pass


@action(
    "task_dependencies.add",
    "tasks_write",
    "dep add TASK_ID DEPENDS_ON_TASK_ID",
    "dep add 8 7 --type follows",
    aliases=("task depend|depends|depends-on|link|add-dep|add-dependency",),
    fallbacks=("dep", "task block TASK_ID"),
)
def add(tx: Tx, args: Link) -> Json:
    """Make a task wait for another."""
    task = get_task(tx, args.task_id)
    dependencies.add_dependency(tx, task, args.depends_on_task_id, args.dependency_type, tx.actor(args.agent_id))
    return args.model_dump(exclude={"agent_id"})


@action(
    "task_dependencies.remove",
    "tasks_write",
    "dep remove TASK_ID DEPENDS_ON_TASK_ID",
    "dep remove 8 7",
    aliases=("task unlink|undepend",),
)
def remove(tx: Tx, args: Link) -> Json:
    """Remove a dependency."""
    dependencies.remove_dependency(tx, get_task(tx, args.task_id), args.depends_on_task_id, tx.actor(args.agent_id))
    return {"task_id": args.task_id, "depends_on_task_id": args.depends_on_task_id, "removed": True}


@action(
    "task_dependencies.list",
    "tasks_write",
    "dep list TASK_ID",
    "dep list 8",
    writes=False,
    columns="depends_on_task_id title status dependency_type holds",
)
def list_all(tx: Tx, args: Links) -> Json:
    """List a task's prerequisites and dependents."""
    task_id = get_task(tx, args.task_id)["id"]
    listed = page_of(args, tx.rows(dependencies.PREREQUISITES, ids=[task_id]), long=("closing_note",))
    return listed | {"dependents": tx.values(dependencies.DEPENDENTS, task_id=task_id)}


@action("task_dependencies.check_blocked", "tasks_write", "dep check TASK_ID", "dep check 8", writes=False)
def check_blocked(tx: Tx, args: ActingOnTask) -> Json:
    """Say whether prerequisites or subtasks hold a task."""
    holding = blockers(tx, [get_task(tx, args.task_id)["id"]])[args.task_id]
    return {"task_id": args.task_id, "is_blocked": bool(holding), "blockers": holding}
