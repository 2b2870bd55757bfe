"""What keeps agents from taking a task out of the limits that are set on its family."""

import sqlalchemy as sa

from taskctl.errors import Forbidden
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgets
from taskctl.store.transaction import Tx
from taskctl.tasks.budget_holds import BUDGETED_ROOTS

# The status note of a task that the limit has put in triage.
PARKED = "It is past scheduler.max_spawned_tasks, so it waits in triage"
_MADE_BY_AGENTS = sa.select(tasks.c.id).where(
    among(tasks.c.id, "ids"), tasks.c.parent_task_id.is_not(None), ~among(tasks.c.created_by_agent, "people")
)


def spawned_under(tx: Tx, ids: list[int]) -> dict[int, list[int]]:
    """For the topmost ancestor of each of these, which has the most, its descendants that agents made."""
    from taskctl.store.hierarchy import descendants, lineages

    roots = sorted({lineage[-1] for lineage in lineages(tx.connection, ids).values()})
    families = {root: descendants(tx.connection, [root]) for root in roots}
    return {root: tx.values(_MADE_BY_AGENTS, ids=family, people=[HUMAN, SYSTEM]) for root, family in families.items()}


def require_may_release(tx: Tx, task: Task) -> None:
    """Its creator could otherwise take a task out of triage as soon as the limit had put it there."""
    if tx.is_operator or not (task["triage"] and task["parent_task_id"]):
        return
    [(root_id, spawned)] = spawned_under(tx, [task["id"]]).items()
    if task["id"] in spawned and len(spawned) > tx.settings.scheduler.max_spawned_tasks:
        raise Forbidden(
            f"Task {root_id} has more descendants than scheduler.max_spawned_tasks allows agents to make, "
            f"so only the operator may take task {task['id']} out of triage"
        )


def require_budgets_kept(tx: Tx, task: Task, changes: dict[str, object]) -> None:
    """Budgets are the operator's, so no agent moves a task out from under one."""
    if tx.is_operator:
        return
    left = set()
    if "parent_task_id" in changes:
        kept = {task["id"], *tx.values(BUDGETED_ROOTS, task_id=changes["parent_task_id"])}
        left = {f"task {root}" for root in tx.values(BUDGETED_ROOTS, task_id=task["id"]) if root not in kept}
    if "project" in changes and tx.value(budgets.select().where(budgets.c.scope == f"project:{task['project']}")):
        left.add(f"project {task['project']}")
    if left:
        raise Forbidden(f"Only the operator may move task {task['id']} out from under the budget of {min(left)}")
