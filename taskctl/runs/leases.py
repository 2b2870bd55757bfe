"""A claim's lease: checking it, renewing it, and what happens when it lapses."""

from datetime import timedelta

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.formats.values import SYSTEM
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.transitions import MOVE_COLUMNS, Move, move_tasks

IS_LIVE = runs.c.ended_at.is_(None)
_LIVE_RUN = runs.select().where(runs.c.task_id == sa.bindparam("task_id"), IS_LIVE)
_JUST_LAPSED = sa.select(runs.c.id).where(
    runs.c.task_id == sa.bindparam("task_id"),
    runs.c.agent_id == sa.bindparam("agent_id"),
    runs.c.outcome == "lapsed",
    runs.c.ended_at >= sa.bindparam("since"),
)
# A worker renews its own run, so that one which was killed is not kept alive by others under the same agent id.
_RENEWED_BY_AGENT = runs.select().where(
    runs.c.agent_id == sa.bindparam("agent_id"), IS_LIVE, runs.c.time_limit_at.is_(None)
)


def live_run(tx: Tx, task: Row) -> Row | None:
    return tx.row(_LIVE_RUN, task_id=task["id"]) if task["status"] == "in_progress" else None


def require_run(tx: Tx, task: Row, run_id: int | None, status: str | None = None) -> None:
    """The holder of a claim must name its run, and a run that is over may only repeat the status that ended it."""
    live = live_run(tx, task)
    if live and run_id == live["id"]:
        return
    named = tx.find(runs, run_id) if run_id else None
    # A worker's program has TASKCTL_RUN set for every call, also those about other tasks.
    if run_id and (named is None or named["task_id"] == task["id"]):
        if not (named and named["outcome"] == status == task["status"]):
            ending = f"is over ({named['outcome']})" if named else "does not exist"
            raise Conflict(f"Run {run_id} of task {task['id']} {ending}", "Stop working on it.")
    elif live and live["agent_id"] == tx.caller and not tx.is_operator:
        raise Conflict(
            f"Task {task['id']} is claimed, so changing it needs the run_id of that claim",
            "If the claim is yours, add --run RUN_ID. If not, another process is working on it.",
        )
    elif status in ("done", "blocked") and (lapsed := _just_lapsed(tx, task)):
        raise Conflict(f"Run {lapsed} of task {task['id']} is over (lapsed)", "Claim or start the task again first.")


def _just_lapsed(tx: Tx, task: Row) -> int | None:
    asked = {"task_id": task["id"], "agent_id": tx.caller, "since": task["status_changed_at"]}
    return tx.value(_JUST_LAPSED, **asked) if task["status"] == "todo" else None


def renew(tx: Tx, held: list[Row]) -> None:
    expiries = {run["id"]: {"lease_expires_at": tx.now + timedelta(seconds=run["lease_seconds"])} for run in held}
    tx.update_many(runs, expiries)


def renew_all_of(tx: Tx, agent_id: str, task_id: int | None = None) -> None:
    held = tx.rows(_RENEWED_BY_AGENT, agent_id=agent_id)
    renew(tx, [run for run in held if task_id in (None, run["task_id"])])


def hold_for(tx: Tx, task: Row, seconds: float) -> None:
    """Keeps a claim from lapsing while its holder waits for a check. A worker goes on renewing its own."""
    if (run := live_run(tx, task)) and run["time_limit_at"] is None:
        renew(tx, [run | {"lease_seconds": run["lease_seconds"] + seconds}])


def release_lapsed(tx: Tx) -> list[int]:
    """Each task whose lease ran out is ready again, assigned as it was before the claim."""
    if not tx.has_lapsed_lease:
        return []
    lapsed = tx.rows(
        sa.select(*MOVE_COLUMNS, runs.c.previous_assignee, runs.c.id.label("run_id"))
        .join(runs, runs.c.task_id == tasks.c.id)
        .where(IS_LIVE, runs.c.lease_expires_at <= tx.now)
        .order_by(runs.c.task_id)
    )
    move_tasks(
        tx,
        [
            Move(
                task,
                "todo",
                task["previous_assignee"],
                SYSTEM,
                f"The lease of run {task['run_id']} lapsed",
                housekeeping=True,
                run_outcome="lapsed",
            )
            for task in lapsed
        ],
    )
    return [task["id"] for task in lapsed]
