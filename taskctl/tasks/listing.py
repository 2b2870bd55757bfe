"""Finding tasks."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BeforeValidator, WithJsonSchema

from taskctl.formats.inputs import Flags, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import (
    CLOSED_STATUSES,
    OPEN_STATUSES,
    STATUSES,
    AgentId,
    Id,
    Name,
    Names,
    Priority,
    Title,
    one_of,
    parse_status,
    split_commas,
)
from taskctl.store import search
from taskctl.store.columns import constant
from taskctl.store.constructs import all_within
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import LONG_FIELDS, PUBLIC_COLUMNS
from taskctl.tasks.queue import IS_READY, QUEUE_ORDER

_STATUS_GROUPS = {"open": OPEN_STATUSES, "closed": CLOSED_STATUSES, "all": STATUSES}
_SORTS = {name: tasks.c[name] for name in ("id", "title", "status", "category", "assigned_to_agent", "deadline")}
_SORTS |= {name: tasks.c[name] for name in ("created_at", "updated_at")} | {"priority": tasks.c.original_priority}
# Left out of rows unless asked for.
_SELDOM_READ = ("uuid", "assigned_at", "status_changed_at", "last_activity_at", "idempotency_key", "escalation_level")


def _statuses(typed: object) -> object:
    names = split_commas(typed)
    if not isinstance(names, list):
        return names
    return [status for name in names for status in _STATUS_GROUPS.get(str(name).lower()) or [parse_status(name)]]


class TaskFilter(Listing):
    status: Annotated[list[str], BeforeValidator(_statuses), WithJsonSchema({"type": "string"})] = optional(
        "Statuses with commas between, or open or closed", []
    )
    priority: Priority | None = optional("The set priority")
    category: Name | None = optional("Only this category")
    assigned_to: Annotated[AgentId | None, Flags("--assignee -a")] = optional("Only this agent's")
    agent_id: AgentId | None = optional("For my_tasks; default: the caller")
    unassigned: bool = optional("Only tasks with no assignee", False)
    tag: Annotated[Names, Flags("-t")] = optional("Has these tags", [])
    overdue: bool = optional("Open and past its deadline", False)
    parent_task_id: Id | None = optional("Only this task's subtasks")
    query: Annotated[Title | None, Flags("-q")] = optional("Text in the title or description")
    sort: Annotated[str, one_of(*_SORTS)] | None = optional("Order by this")
    descending: Annotated[bool, Flags("--desc")] = optional("Reverse that order", False)


def list_tasks(tx: Tx, wanted: TaskFilter, *, only_ready: bool = False) -> Json:
    """Open tasks in queue order, then closed ones, the latest first. A search gives the newest first."""
    found = sa.select(*PUBLIC_COLUMNS).where(*_conditions(tx, wanted))
    if only_ready:
        found = found.where(IS_READY, sa.or_(~tasks.c.triage, tasks.c.assigned_to_agent.is_not(None))).params(
            now=tx.now
        )
    if wanted.query:
        found = found.join(search.task_search, search.task_search.c.rowid == tasks.c.id)
        found = found.where(search.contains(tx, wanted.query))
    return page(tx, wanted, *_in_order(found, wanted, only_ready), long=(*LONG_FIELDS, *_SELDOM_READ))


def _conditions(tx: Tx, wanted: TaskFilter) -> list[Any]:
    conditions: list[Any] = equal_to(
        tasks,
        original_priority=wanted.priority,
        category=wanted.category,
        assigned_to_agent=wanted.assigned_to,
        parent_task_id=wanted.parent_task_id,
    )
    if wanted.unassigned:
        conditions.append(tasks.c.assigned_to_agent.is_(None))
    if wanted.tag:
        # The first test is far cheaper, and rules out most tasks.
        conditions.append(sa.cast(tasks.c.tags, sa.Text()) != "[]")
        conditions.append(all_within(sa.literal(wanted.tag, sa.JSON()), tasks.c.tags))
    if wanted.overdue:
        conditions += [tasks.c.closed_at.is_(None), tasks.c.deadline <= tx.now]
    return conditions


def _in_order(
    found: sa.Select[*tuple[Any, ...]], wanted: TaskFilter, only_ready: bool
) -> list[sa.Select[*tuple[Any, ...]]]:
    def having(statuses: tuple[str, ...]) -> Any:
        return tasks.c.status.in_([constant(name) for name in statuses if name in (wanted.status or STATUSES)])

    if wanted.sort or (wanted.query and not only_ready):
        found = found.where(having(STATUSES)) if wanted.status else found
        if wanted.sort is None:
            return [found.order_by(search.task_search.c.rowid.desc())]
        keys = [key.desc() if wanted.descending else key.asc() for key in (_SORTS[wanted.sort], tasks.c.id)]
        return [found.order_by(keys[0].nulls_last() if _SORTS[wanted.sort].nullable else keys[0], keys[1])]
    still_open = found.where(having(OPEN_STATUSES)).order_by(*QUEUE_ORDER)
    if only_ready or wanted.overdue or set(wanted.status or STATUSES).isdisjoint(CLOSED_STATUSES):
        return [still_open]
    closed = found.where(tasks.c.closed_at.is_not(None))
    if wanted.assigned_to or "done" not in (wanted.status or STATUSES):
        closed = closed.where(having(CLOSED_STATUSES))
    elif "cancelled" not in (wanted.status or STATUSES):
        # Most tasks are done. Asked for by name, they would all be fetched by status and then sorted.
        closed = closed.where(tasks.c.status != constant("cancelled"))
    return [still_open, closed.order_by(tasks.c.closed_at.desc(), tasks.c.id.desc())]
