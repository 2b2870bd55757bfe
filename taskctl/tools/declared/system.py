"""The board's health and statistics."""

import time
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field

from taskctl import __version__
from taskctl.formats.inputs import Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Count
from taskctl.runs import ledger
from taskctl.scheduler.status import scheduler_status
from taskctl.store import revision
from taskctl.store.paging import Period
from taskctl.store.transaction import Tx
from taskctl.tasks.summary import statistics
from taskctl.tools.declaration import NoInput, action

_MOST_STALLS = 20


class Days(Input):
    days: Annotated[Count, Field(ge=1, le=36500)] = optional("How far back", 7)


@action("task_system_health", "system", "system health", "system health", aliases=("health", "system status|info"))
def health(tx: Tx, args: NoInput) -> Json:
    """Check the database and the scheduler, and name what has stalled."""
    from taskctl.scheduler.watchdog import Stalls

    engine = tx.board.engine
    started = time.perf_counter()
    database = engine.describe(tx.connection)
    latency = round((time.perf_counter() - started) * 1000, 2)
    pool = engine.pool.pool
    assert isinstance(pool, sa.QueuePool)
    scheduler = scheduler_status(tx)
    warnings = scheduler.pop("warnings")
    if not database["syncs_commits"]:
        warnings.append("The database server does not sync commits, so a power cut can lose acknowledged work.")
    if locked := engine.stalled_writer(tx.connection):
        warnings.insert(0, f"{locked.message}. {locked.hint}")
    if reader := engine.stalled_reader():
        warnings.append(f"{reader}. Let it go on, or end it.")
    stalls = Stalls(tx).described()
    warnings += [f"{stall['finding']} {stall['remedy']}" for stall in stalls[:_MOST_STALLS]]
    return {
        "status": "degraded" if warnings else "ok",
        "version": __version__,
        "database": {"engine": engine.name, "revision": revision.CURRENT, "latency_ms": latency} | database,
        "pool": {"size": pool.size(), "in_use": pool.checkedout(), "idle": pool.checkedin()},
        "scheduler": scheduler,
        "stalls": stalls,
        "warnings": warnings,
    }


@action("task_system_stats", "system", "system stats", "system stats --days 30", aliases=("stats", "task stats"))
def stats(tx: Tx, args: Days) -> Json:
    """Give the completion rate, and the mean time from creation to done."""
    since = Period.model_construct(date_from=tx.minutes_ago(args.days * 24 * 60))
    return statistics(tx, args.days) | {"usage": ledger.totals(tx, since)}
