"""Shares what a dollar budget has left among programs that tell their cost only at their end, but can cap it.

The allowances of running programs never add up to more than is left. One that reaches its own ends, and its task goes
on in a new run with a new share.
"""

import sqlalchemy as sa

from taskctl.runs.budgets import covering, running_programs, settle, unpromised_usd
from taskctl.store.columns import constant
from taskctl.store.rows import Budget, Run
from taskctl.store.tables.agents import agents
from taskctl.store.tables.runs import pullers, runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgeted_tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import IS_READY
from taskctl.tasks.queue import NOW

_SMALLEST = 0.000001
_SLOTS = sa.select(agents.c.agent_id, agents.c.max_concurrent_tasks).where(
    agents.c.agent_id.in_(sa.select(pullers.c.agent_id).where(pullers.c.expires_at > NOW))
)
_READY_UNDER = (
    sa.select(tasks.c.id)
    .join(budgeted_tasks, budgeted_tasks.c.task_id == tasks.c.id)
    .where(budgeted_tasks.c.root_id == sa.bindparam("root_id"), IS_READY)
    .limit(constant(64))
)


def grant_allowance(tx: Tx, task: Row) -> float | None:
    """For a task that the caller's worker has just claimed. None where no dollar budget covers it."""
    limiting = [it for it in covering(tx, task["id"], task["project"], tx.caller) if it["usd"] is not None]
    if not (limiting := settle(tx, limiting)):
        return None
    programs = running_programs(tx)
    [run] = [run for run in programs if run["id"] == task["run_id"]]
    if run["allowance_usd"] is None:
        free = {row["agent_id"]: row["max_concurrent_tasks"] for row in tx.rows(_SLOTS, now=tx.now)}
        for name in free:
            free[name] = max(0, free[name] - sum(other["agent_id"] == name for other in programs))
        shares = (unpromised_usd(budget, programs) / (1 + _others(tx, budget, free)) for budget in limiting)
        run["allowance_usd"] = max(_SMALLEST, round(min(shares), 6))
        tx.update(runs, run["id"], {"allowance_usd": run["allowance_usd"]})
        settle(tx, limiting)
    return float(run["allowance_usd"])


def _others(tx: Tx, budget: Budget, free_slots: dict[str, int]) -> int:
    """How many more runs could start under it. One share is kept for a worker that has yet to start."""
    if budget["scope"] == f"agent:{tx.caller}":
        return free_slots.get(tx.caller, 0)
    could_start = sum(free_slots.values()) + 1
    if budget["task_id"]:
        return min(could_start, len(tx.values(_READY_UNDER, root_id=budget["task_id"], now=tx.now)))
    return could_start


def review_allowance(tx: Tx, run: Run) -> None:
    """After its lease was renewed, or its program has ended."""
    if run["allowance_usd"]:
        project = tx.value(sa.select(tasks.c.project).where(tasks.c.id == run["task_id"]))
        settle(tx, covering(tx, run["task_id"], project, run["agent_id"]))
