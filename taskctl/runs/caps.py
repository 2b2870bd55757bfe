"""Stops a task that agents keep starting and putting down, since each wake is a paid turn."""

import sqlalchemy as sa

from taskctl.escalation.raising import raise_escalation
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.transitions import Move, move_task

_earlier = work_logs.alias("earlier")
# Being reopened gives a task a fresh start, and so does being unblocked by a person or from this cap.
_FRESH_START = sa.select(sa.func.coalesce(sa.func.max(_earlier.c.id), 0)).where(
    _earlier.c.task_id == tasks.c.id,
    _earlier.c.status_from.in_(("done", "cancelled"))
    | (_earlier.c.status_from == "blocked") & (_earlier.c.agent_id == HUMAN)
    | (_earlier.c.status_to == "blocked") & (_earlier.c.agent_id == SYSTEM),
)
# A preemption is the scheduler's doing, and is not held against the task.
_TIMES_PUT_DOWN = sa.select(sa.func.count()).where(
    work_logs.c.task_id == tasks.c.id,
    work_logs.c.id > _FRESH_START.correlate(tasks).scalar_subquery(),
    work_logs.c.status_from == "in_progress",
    work_logs.c.agent_id != SYSTEM,
)
_RUNAWAYS = tasks.select().where(among(tasks.c.id, "ids"), _TIMES_PUT_DOWN.scalar_subquery() >= sa.bindparam("most"))


def block_runaways(tx: Tx, about_to_offer: list[int]) -> bool:
    """Whether there was one."""
    most = tx.settings.scheduler.max_runs_per_task
    found = tx.rows(_RUNAWAYS, ids=about_to_offer, most=most) if about_to_offer else []
    for task in sorted(found, key=lambda task: task["id"]):
        block_runaway(tx, task, f"taskctl worklog list --task {task['id']}")
    return bool(found)


def block_runaway(tx: Tx, task: Row, history_command: str) -> str:
    most = tx.settings.scheduler.max_runs_per_task
    reason = f"Task {task['id']} has had {most} runs, the most that scheduler.max_runs_per_task allows"
    blocked = move_task(tx, Move(task, "blocked", task["assigned_to_agent"], SYSTEM, reason))
    advice = f"{reason}. See what happened: {history_command}"
    raise_escalation(tx, task=blocked, trigger="run_failed", reason=advice, from_agent=None, to_agent=HUMAN)
    return reason
