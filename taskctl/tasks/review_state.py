"""Where a task's review stands, for readers. `runs/reviews.py` holds the rules that change it."""

import sqlalchemy as sa

from taskctl.store.columns import constant
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import IS_IN_SLOT

# Work that has waited this long to land, with nothing said to be in its way, has nobody to land it.
LANDING_MINUTES = 120

IS_OPEN_REVIEW = reviews.c.ended_at.is_(None)
# A worker's program, its author's or its reviewer's, may still be running.
HAS_PROGRAM = tasks.c.id.in_(sa.select(runs.c.task_id).where(IS_IN_SLOT).correlate(None))
AWAITS_A_VERDICT = IS_OPEN_REVIEW & (reviews.c.status == constant("pending"))
_reviewing = runs.alias("reviewing")
IS_BEING_REVIEWED = sa.exists().where(_reviewing.c.task_id == reviews.c.task_id, _reviewing.c.ended_at.is_(None))
_LATEST = (
    sa.select(
        *(column for column in reviews.c if column.name not in ("landing_clone", "tried_on", "asked_at", "wakes"))
    )
    .where(reviews.c.task_id == sa.bindparam("task_id"))
    .order_by(reviews.c.id.desc())
    .limit(constant(1))
)
_AUTHORS = sa.union(
    sa.select(runs.c.agent_id).where(runs.c.task_id == sa.bindparam("task_id"), runs.c.role == constant("work")),
    sa.select(reviews.c.author).where(reviews.c.task_id == sa.bindparam("task_id")),
)


def latest_review(tx: Tx, task_id: int) -> Row | None:
    return tx.row(_LATEST, task_id=task_id)


def authors_of(tx: Tx, task_id: int) -> list[str]:
    """Everyone who has worked on it."""
    return tx.values(_AUTHORS, task_id=task_id)
