"""Failures in a row, and whether the agent or its tasks are to blame for them. Nothing is read from the output.

A streak that reaches three different tasks is the agent's. The agent therefore tries other tasks before it repeats one.
If it then succeeds with one of those, the streak's tasks are suspects, and their further failures are their own. If a
suspect succeeds, its streak was the agent's after all.
"""

from datetime import timedelta
from typing import cast

import sqlalchemy as sa

from taskctl.formats.values import SYSTEM
from taskctl.runs import admission
from taskctl.runs.trouble import end_trouble, is_a_retry
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Agent, Run, Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import HOLD, IS_READY
from taskctl.tasks.queue import IS_BLOCKED, QUEUE_ORDER
from taskctl.tasks.transitions import Move, move_tasks

_DIFFERENT_TASKS = 3
# So many in a row are the agent's even if all are suspects.
_DIFFERENT_SUSPECTS = 10
# A task that has met an outage in so many streaks, while others succeeded, brings it on itself.
_OUTAGES = 3
_REMEMBERED_RUNS, _REMEMBERED_STREAKS = 200, 50

_TASKS_OF = sa.select(runs.c.id, runs.c.task_id).where(among(runs.c.id, "ids"))
_FORGIVE = runs.update().where(among(runs.c.id, "ids"), runs.c.outcome != constant("interrupted")).values(counted=False)
_BLOCKED_BY = sa.select(tasks, runs.c.previous_assignee).join(runs, runs.c.task_id == tasks.c.id)
_BLOCKED_BY = _BLOCKED_BY.where(among(runs.c.id, "ids"), runs.c.counted, IS_BLOCKED)
_BLOCKED_BY = _BLOCKED_BY.where(tasks.c.status_changed_at == runs.c.ended_at)
_END_BACKOFFS = tasks.update().where(among(tasks.c.id, "ids"), tasks.c.not_before <= sa.bindparam("latest"))
_END_BACKOFFS = _END_BACKOFFS.values(not_before=None)
_AWAITS_ITS_REVIEW = admission.IS_ITS_TO_REVIEW & HOLD.is_(None) & admission.FITS_HOURS & admission.FITS_PROJECTS
_READY = sa.select(tasks.c.id).where((IS_READY & admission.SUITS_AGENT) | _AWAITS_ITS_REVIEW)
_UNTRIED = _READY.where(~among(tasks.c.id, "ids")).limit(constant(1))
_FIRST_UNTRIED = _UNTRIED.order_by(*QUEUE_ORDER)
_NEWEST_UNTRIED = _UNTRIED.order_by(tasks.c.id.desc())
_TRIED = _READY.where(among(tasks.c.id, "ids"))


def add_to_streak(tx: Tx, agent: Agent, run: Run) -> bool:
    """Returns whether the streak is now the agent's."""
    failed_runs = [*(agent["failed_runs"] or []), run["id"]][-_REMEMBERED_RUNS:]
    tx.update(agents, agent["agent_id"], {"failed_runs": failed_runs})
    failed = set(_tasks_of(tx, failed_runs))
    suspects = {task_id for streak in agent["suspect_tasks"] or [] for task_id in streak}
    is_new_trouble = len(failed - suspects) >= _DIFFERENT_TASKS or len(failed) >= _DIFFERENT_SUSPECTS
    return is_new_trouble or agent["trouble"] == "failing"


def forgive_streak(tx: Tx, agent_id: str, backoff_seconds: float) -> None:
    """Its failures cost their tasks no attempt, no wait and no block."""
    failed_runs = tx.get(agents, agent_id, "agent")["failed_runs"] or []
    blocked = {task["id"]: task for task in tx.rows(_BLOCKED_BY, ids=failed_runs)}
    note = f"{agent_id} fails on other tasks too, so those attempts do not count"
    move_tasks(
        tx, [Move(cast(Task, task), "todo", task["previous_assignee"], SYSTEM, note) for task in blocked.values()]
    )
    tx.execute(_FORGIVE, ids=failed_runs)
    latest = tx.now + timedelta(seconds=2 * backoff_seconds)
    tx.execute(_END_BACKOFFS, ids=_tasks_of(tx, failed_runs), latest=latest)


def causes_outages(agent: Agent, run: Run) -> bool:
    return sum(run["task_id"] in streak for streak in agent["suspect_tasks"] or []) >= _OUTAGES


def note_success(tx: Tx, agent: Agent, run: Run) -> None:
    if agent["trouble"] == "failing" or is_a_retry(agent, run):
        end_trouble(tx, agent)
    elif agent["trouble"]:
        return
    streaks = [*(agent["suspect_tasks"] or []), _tasks_of(tx, agent["failed_runs"] or [])]
    suspects = [streak for streak in streaks if streak and run["task_id"] not in streak][-_REMEMBERED_STREAKS:] or None
    if agent["failed_runs"] or agent["pauses"] or suspects != agent["suspect_tasks"]:
        tx.update(agents, agent["agent_id"], {"failed_runs": None, "pauses": 0, "suspect_tasks": suspects})


def task_to_try(tx: Tx, agent: admission.AgentLoad, projects: admission.Projects) -> int | None:
    """During a streak: a task that is not a part of it, or else the one that has waited longest."""
    if not (failed := _tasks_of(tx, agent["failed_runs"] or [])):
        return None
    # Bad tasks tend to stand together, so every other retry looks elsewhere.
    looks_elsewhere = agent["trouble"] == "failing" and agent["pauses"] % 2 == 0
    usual = admission.choose(tx, agent, projects=projects).task
    if usual is None or not (looks_elsewhere or usual["id"] in failed):
        return None
    asked = admission.eligibility(tx, agent, projects) | {"ids": failed}
    if untried := tx.value(_NEWEST_UNTRIED if looks_elsewhere else _FIRST_UNTRIED, **asked):
        return int(untried)
    return min(tx.values(_TRIED, **asked), key=failed.index, default=None)


def _tasks_of(tx: Tx, run_ids: list[int]) -> list[int]:
    """Each once, in the order of its last run."""
    task_of = {run["id"]: run["task_id"] for run in tx.rows(_TASKS_OF, ids=run_ids)} if run_ids else {}
    return list(dict.fromkeys(task_of[run_id] for run_id in reversed(run_ids) if run_id in task_of))[::-1]
