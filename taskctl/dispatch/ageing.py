"""Ready tasks rise one level as they wait. The database does it in sets, because a whole backlog can be due at once."""

import sqlalchemy as sa

from taskctl.formats.values import PRIORITY_NAMES, SYSTEM
from taskctl.store.columns import constant
from taskctl.store.constructs import among, json_object
from taskctl.store.tables.board import events
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import IS_READY
from taskctl.tasks.queue import NOW

_RISE = (
    tasks.update()
    .where(IS_READY, tasks.c.priority > constant(1), tasks.c.waiting_since <= sa.bindparam("cutoff"), ~tasks.c.triage)
    .values(priority=tasks.c.priority - 1, waiting_since=NOW)
    .returning(tasks.c.id)
)
_NOTE = sa.case(
    {number: f"Aged to {name} in the queue" for number, name in PRIORITY_NAMES.items()}, value=tasks.c.priority
)


def _for_each_risen(table: sa.Table, **values: sa.ColumnElement[object]) -> sa.Executable:
    risen = sa.select(tasks.c.id, NOW, *values.values()).where(among(tasks.c.id, "ids")).order_by(tasks.c.id)
    return table.insert().from_select(["task_id", "created_at", *values], risen)


_LOG = _for_each_risen(
    work_logs,
    agent_id=constant(SYSTEM),
    action=constant("priority_change"),
    notes=_NOTE,
    metadata=json_object(constant("from"), tasks.c.priority + 1, constant("to"), tasks.c.priority),
)
_EMIT = _for_each_risen(
    events, actor=constant(SYSTEM), kind=constant("task.priority_change"), data=json_object(constant("notes"), _NOTE)
)


def age_tasks(tx: Tx) -> int:
    minutes = tx.settings.scheduler.priority_aging_minutes
    risen = tx.values(_RISE, now=tx.now, cutoff=tx.minutes_ago(minutes)) if minutes else []
    if risen:
        tx.execute(_LOG, ids=risen, now=tx.now)
        tx.execute(_EMIT, ids=risen, now=tx.now)
    return len(risen)
