"""Who holds a task: its last run, the lease of a claimed one, and what happens when that lapses."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.formats.values import SYSTEM
from taskctl.runs.reviews import release_review
from taskctl.store.columns import constant
from taskctl.store.rows import Run, Task
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.queue import NOW
from taskctl.tasks.review_state import latest_review
from taskctl.tasks.transitions import MOVE_COLUMNS, FlaggedTask, Move, move_tasks

IS_LIVE = runs.c.ended_at.is_(None)
_LAST_RUN = runs.select().where(runs.c.task_id == sa.bindparam("task_id")).order_by(runs.c.id.desc()).limit(constant(1))
# The empty text keeps SQLite from reading all of the agent's runs instead of the few that are live.
_LIVE_RUNS_OF = runs.select().where(runs.c.agent_id.concat(constant("")) == sa.bindparam("agent_id"), IS_LIVE)
_LAPSED = (
    sa.select(*MOVE_COLUMNS, runs.c.previous_assignee)
    .join(runs, runs.c.task_id == tasks.c.id)
    .where(IS_LIVE, runs.c.lease_expires_at <= NOW)
    .order_by(runs.c.task_id)
)


class _Lapsed(FlaggedTask):
    previous_assignee: str | None


def last_run(tx: Tx, task: Task) -> Run | None:
    return tx.row_as(Run, _LAST_RUN, task_id=task["id"])


def live_run(tx: Tx, task: Task) -> Run | None:
    run = last_run(tx, task) if task["status"] not in ("todo", "blocked") else None
    return run if run and run["ended_at"] is None else None


def live_runs_of(tx: Tx, agent_id: str) -> list[Run]:
    return sorted(tx.rows_as(Run, _LIVE_RUNS_OF, agent_id=agent_id), key=lambda run: run["id"])


def require_run(tx: Tx, task: Task, last: Run | None, run_id: int | None, status: str | None = None) -> None:
    """The holder of a claim must name its run, and a run that is over may only repeat the status that ended it."""
    live = last if last and last["ended_at"] is None else None
    if live and run_id == live["id"]:
        return
    named = tx.find(runs, run_id) if run_id else None
    # A worker's program has TASKCTL_RUN set for every call, also those about other tasks.
    if run_id and (named is None or named["task_id"] == task["id"]):
        if not (named and named["outcome"] == status == task["status"]):
            ending = f"is over ({named['outcome']})" if named else "does not exist"
            raise Conflict(f"Run {run_id} of task {task['id']} {ending}", "Stop working on it.")
    elif last is None or last["agent_id"] != tx.caller or tx.is_operator:
        return
    elif live and live["lease_seconds"]:
        raise Conflict(
            f"Task {task['id']} is claimed, so changing it needs the run_id of that claim",
            "If the claim is yours, add --run RUN_ID. If not, another process is working on it.",
        )
    elif status in ("done", "blocked") and status != task["status"] and _was_ended_for_it(task, last):
        raise Conflict(
            f"Run {last['id']} of task {task['id']} is over ({last['outcome']})", "Claim or start the task again first."
        )


def require_live_review_run(tx: Tx, task: Task, run_id: int | None) -> None:
    """A reviewer whose run is over may have read an earlier commit than the one that now awaits a verdict."""
    review = latest_review(tx, task["id"]) if run_id and task["status"] == "review" else None
    if review and review["status"] == "pending":
        require_run(tx, task, last_run(tx, task), run_id)


def _was_ended_for_it(task: Task, run: Run) -> bool:
    """Where the task has gone to another agent, or is closed, other rules give the better reason."""
    could_be_its_own = task["closed_at"] is None and task["assigned_to_agent"] in (None, run["agent_id"])
    return could_be_its_own and run["ended_by"] not in (None, run["agent_id"])


def renew(tx: Tx, held: Sequence[Run], extra_seconds: float = 0) -> None:
    leased = {run["id"]: run["lease_seconds"] + extra_seconds for run in held if run["lease_seconds"]}
    tx.update_many(runs, {key: {"lease_expires_at": tx.now + timedelta(seconds=span)} for key, span in leased.items()})


def renew_claims(tx: Tx, held: Sequence[Run | None], extra_seconds: float = 0) -> None:
    """A worker renews its own run, so that one which was killed is not kept alive by others under its agent's id."""
    renew(tx, [run for run in held if run and run["worker_id"] is None], extra_seconds)


def release_lapsed(tx: Tx) -> list[int]:
    """Each task whose lease ran out is ready again, assigned as it was before the claim."""
    if not tx.has_lapsed_lease:
        return []
    lapsed = tx.rows_as(_Lapsed, _LAPSED, now=tx.now)
    in_review = [task for task in lapsed if task["status"] == "review"]
    for task in in_review:
        release_review(tx, task["id"], "lapsed", f"The lease of run {task['live_run_id']} lapsed")
    moves = [
        Move(task, "todo", task["previous_assignee"], SYSTEM, note, housekeeping=True, run_outcome="lapsed")
        for task in lapsed
        if task["status"] != "review"
        for note in [f"The lease of run {task['live_run_id']} lapsed"]
    ]
    return [task["id"] for task in (*in_review, *move_tasks(tx, moves))]
