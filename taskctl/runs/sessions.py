"""Which session of its program a run goes on with."""

import sqlalchemy as sa

from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx

_SPENT = ("input_tokens", "cached_tokens", "output_tokens", "cost_usd")
# What led to these may have been in the session.
_FAILURES = ("failed", "timed_out", "lapsed")
_EARLIER = (
    sa.select(*(runs.c[name] for name in ("session_id", "outcome", "started_at", *_SPENT)))
    .where(runs.c.task_id == sa.bindparam("task_id"), runs.c.agent_id == sa.bindparam("agent_id"))
    .where(runs.c.id < sa.bindparam("run_id"))
    .where(
        runs.c.role
        == sa.select(runs.c.role).where(runs.c.id == sa.bindparam("run_id")).correlate(None).scalar_subquery()
    )
    .order_by(runs.c.id.desc())
)


def session_to_resume(tx: Tx, task: Row) -> Row | None:
    """For a task as a claim gives it. `started_at` is that of the last run in which the model answered."""
    earlier = tx.rows(_EARLIER, task_id=task["id"], agent_id=tx.caller, run_id=task["run_id"]) if task["runs"] else []
    last = next((run for run in earlier if run["session_id"] or run["outcome"] in _FAILURES), None)
    if last is None or last["outcome"] in _FAILURES:
        return None
    session = [run for run in earlier if run["session_id"] == last["session_id"]]
    heard = next((run for run in session if run["output_tokens"]), session[-1])
    spent = {name: sum(run[name] or 0 for run in session) for name in _SPENT}
    return {
        "session_id": last["session_id"],
        "outcome": last["outcome"],
        "started_at": heard["started_at"],
        "spent": spent,
    }
