"""Who may do what to a task. The operator and `agents_admin` are free of these rules."""

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden
from taskctl.formats.values import HUMAN
from taskctl.store.constructs import among
from taskctl.store.rows import Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Tx


def is_owner(tx: Tx, task: Task) -> bool:
    return tx.is_admin or tx.caller in (task["assigned_to_agent"], task["created_by_agent"])


def require_owner(tx: Tx, task: Task, doing: str) -> None:
    if not is_owner(tx, task):
        _refuse_if_lost(tx, task)
        raise Forbidden(f"Only the assignee or creator of task {task['id']} may {doing}")


def require_assignee(tx: Tx, task: Task, *, may_take_back: bool = False) -> None:
    """A capable agent may take up an unassigned task, but one who lost it must start it again before reporting."""
    if tx.is_admin or task["assigned_to_agent"] == tx.caller:
        return
    if task["assigned_to_agent"] is not None or not may_take_back:
        _refuse_if_lost(tx, task)
    if task["assigned_to_agent"] is not None:
        raise Forbidden(f"Task {task['id']} is assigned to {task['assigned_to_agent']}, who alone may report on it")
    if task["triage"]:
        # For the reason that a claim would give, which may be an earlier hold.
        from taskctl.tasks.holds import require_unheld

        require_unheld(tx, [task["id"]])
    require_capable(tx, task, tx.caller)


def require_capable(tx: Tx, task: Task, agent_id: str) -> None:
    agent = tx.find(agents, agent_id) if task["requires"] else None
    if lacking := sorted(set(task["requires"]) - set(agent["capabilities"] if agent else ())):
        raise Conflict(f"Task {task['id']} requires {', '.join(lacking)}, which {agent_id} lacks")


def require_may_give(tx: Tx, task: Task, assignee: str | None, doing: str) -> None:
    """Anyone may give out a task that is free to take, to an agent that could have claimed it."""
    if task["assigned_to_agent"] is not None:
        require_owner(tx, task, doing)
    elif assignee and is_owner(tx, task):
        from taskctl.tasks.spawned import require_may_release

        require_may_release(tx, task)
    elif assignee:
        if task["triage"]:
            raise Forbidden(f"Task {task['id']} is waiting for triage, so only its creator or an admin may assign it")
        if assignee != HUMAN:
            require_capable(tx, task, assignee)


def require_has_worked_on(tx: Tx, task: Task, doing: str) -> None:
    if task["assigned_to_agent"] and not is_owner(tx, task) and not _was_taken_from_caller(tx, task):
        raise Forbidden(f"Only the creator of task {task['id']}, or an agent that has had it, may {doing}")


def require_may_add_subtasks(tx: Tx, parents: dict[int, int]) -> None:
    """A subtask holds its parent, so nobody adds one to another agent's task unless it has a share in that."""
    if tx.is_admin or not parents:
        return
    sibling = tasks.alias("sibling")
    has_a_share = sa.exists().where(
        sibling.c.parent_task_id == tasks.c.id,
        sibling.c.assigned_to_agent == tx.caller,
        ~among(sibling.c.id, list(parents)),
    )
    of_another = sa.select(tasks.c.id).where(
        among(tasks.c.id, list(parents.values())),
        tasks.c.closed_at.is_(None),
        tasks.c.assigned_to_agent.not_in((tx.caller, HUMAN)),
        tasks.c.created_by_agent != tx.caller,
        ~has_a_share,
    )
    if parent := tx.value(of_another.order_by(tasks.c.id)):
        raise Forbidden(
            f"Only the assignee or creator of task {parent} may add a subtask to it, since it would wait for that",
            "Create the task without a parent, and link the two with `dep add --type related`.",
        )


def require_may_authorise_after_hours(tx: Tx) -> None:
    if not tx.is_admin:
        raise Forbidden("Only the operator or an agent with agents_admin may grant after_hours_auth")


def _was_taken_from_caller(tx: Tx, task: Task) -> bool:
    moves = sa.select(work_logs.c.metadata).where(work_logs.c.task_id == task["id"], work_logs.c.action == "assignment")
    return any(move.get("from") == tx.caller for move in tx.values(moves))


def _refuse_if_lost(tx: Tx, task: Task) -> None:
    if _was_taken_from_caller(tx, task):
        raise Conflict(
            f"Task {task['id']} is no longer yours; it is now with {task['assigned_to_agent'] or 'nobody'}",
            "Stop working on it. A comment can pass on what you found.",
        )
