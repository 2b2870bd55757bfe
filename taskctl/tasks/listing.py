"""Finding tasks."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BeforeValidator, WithJsonSchema, model_validator

from taskctl.formats.inputs import Flags, Kind, optional, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import (
    CLOSED_STATUSES,
    OPEN_STATUSES,
    PRIORITY_NAMES,
    STATUSES,
    AgentId,
    Deadline,
    Id,
    Name,
    Names,
    Priority,
    Since,
    Title,
    one_of,
    parse_status,
    split_commas,
)
from taskctl.store import search
from taskctl.store.columns import constant
from taskctl.store.constructs import in_any_case
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.agents import agents
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import task_dependencies, tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import LONG_FIELDS, PUBLIC_COLUMNS
from taskctl.tasks.holds import IS_READY
from taskctl.tasks.queue import QUEUE_ORDER

_Select = sa.Select[*tuple[Any, ...]]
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


_STATUS_CHOICES = Kind("list", (*STATUSES, "open", "closed"))
_PRIORITY_CHOICES = Kind("list", tuple(PRIORITY_NAMES.values()))
_SORT_SYNONYMS = {"due": "deadline", "created": "created_at", "updated": "updated_at", "assignee": "assigned_to_agent"}


class TaskFilter(Listing):
    status: Annotated[list[str], BeforeValidator(_statuses), WithJsonSchema({"type": "string"}), _STATUS_CHOICES] = (
        optional("Statuses with commas between, or open or closed", [])
    )
    priority: Annotated[
        list[Priority],
        BeforeValidator(split_commas),
        WithJsonSchema({"type": ["integer", "string"]}),
        _PRIORITY_CHOICES,
    ] = optional("The set priority", [])
    category: Name | None = optional("Only this category")
    assigned_to: Annotated[AgentId | None, Flags("--assignee --agent -a")] = optional("Only this agent's")
    agent_id: Annotated[AgentId | None, Flags("")] = optional("For my_tasks; default: the caller")
    unassigned: bool = optional("Only tasks with no assignee", False)
    tag: Annotated[Names, Flags("-t")] = optional("Has these tags", [])
    project: Name | None = optional("Only this project's")
    reviewer: AgentId | None = seldom("Only this reviewer's")
    to_review_by: AgentId | None = seldom("Waiting for this reviewer's verdict")
    triage: bool = seldom("Only those in triage", False)
    ready: bool = optional("Could start now", False)
    overdue: bool = optional("Open and past its deadline", False)
    parent_task_id: Id | None = optional("Only this task's subtasks")
    query: Annotated[Title | None, Flags("-q")] = optional("Words, in any order, or an id")
    since: Since | None = optional("Closed, or open and changed, from this time")
    failed: bool = seldom("Open, and its latest run failed or ran out of time", False)
    due_before: Deadline | None = seldom("Open, and due by this time")
    created_since: Annotated[Since | None, Flags("--created-after")] = seldom("Created from this time")
    created_by: AgentId | None = seldom("Only those that this agent created")
    depends_on: Id | None = seldom("Only those that depend on this task")
    sort: Annotated[str, one_of(*_SORTS, synonyms=_SORT_SYNONYMS)] | None = seldom("Order by this")
    descending: Annotated[bool, Flags("--desc")] = seldom("Reverse that order", False)

    @model_validator(mode="before")
    @classmethod
    def _switch_given_as_status(cls, data: Any) -> Any:
        status = data.get("status") if isinstance(data, dict) else None
        return (
            data | {"status": [], status: True}
            if status in ("ready", "overdue", "unassigned", "triage", "failed")
            else data
        )


def list_tasks(tx: Tx, wanted: TaskFilter, *, own: str | None = None) -> Json:
    """Open tasks in queue order, then closed ones, the latest first. A search gives the newest first.

    `own` names the assignee exactly, where `wanted.assigned_to` is only a filter.
    """
    found = sa.select(*PUBLIC_COLUMNS).where(*_conditions(tx, wanted))
    if own or wanted.assigned_to:
        found = found.where(tasks.c.assigned_to_agent == own if own else _assigned_to(tx, str(wanted.assigned_to)))
    if wanted.ready:
        found = found.where(IS_READY).params(now=tx.now)
    parts = _searched(tx, found, wanted, wanted.query) if wanted.query else _in_order(found, wanted)
    if "version" in wanted.fields:
        return _with_versions(tx, wanted, parts)
    return page(tx, wanted, *parts, long=(*LONG_FIELDS, *_SELDOM_READ))


def _with_versions(tx: Tx, wanted: TaskFilter, parts: list[_Select]) -> Json:
    """No column holds a version, so it is worked out from the columns that it covers."""
    from taskctl.tasks.versions import VERSIONED, task_version

    def shown(rows: list[Row]) -> list[Row]:
        return [{name: task_version(row) if name == "version" else row[name] for name in wanted.fields} for row in rows]

    needed = [name for name in dict.fromkeys([*wanted.fields, *VERSIONED]) if name != "version"]
    if sink := tx.sink:
        tx.sink = lambda rows: sink(shown(rows))
    found = page(tx, wanted.model_copy(update={"fields": needed}), *parts)
    return found | {"items": shown(found["items"])}


def _searched(tx: Tx, found: _Select, wanted: TaskFilter, query: str) -> list[_Select]:
    by_text = found.join(search.task_search, search.task_search.c.rowid == tasks.c.id).where(search.matches(tx, query))
    if not re.fullmatch(r"#?[0-9]{1,18}", query):
        return _in_order(by_text, wanted)
    is_named = tasks.c.id == int(query.removeprefix("#"))
    return [found.where(is_named, _having(wanted, STATUSES)), *_in_order(by_text.where(~is_named), wanted)]


def _assigned_to(tx: Tx, agent_id: str) -> sa.ColumnElement[bool]:
    """Another letter case, `me` and `none` count only where no agent has this very id."""
    assignee = tasks.c.assigned_to_agent
    is_known = sa.exists().where(agents.c.agent_id == agent_id)
    if tx.value(sa.select(is_known | sa.exists().where(_is_among(STATUSES), assignee == agent_id))):
        return assignee == agent_id
    if agent_id.lower() in ("none", "nobody", "unassigned"):
        return assignee.is_(None)
    if agent_id.lower() == "me":
        return assignee == tx.caller
    assignees = tx.values(sa.select(assignee).where(assignee.is_not(None)).distinct())
    return assignee.in_([other for other in assignees if other.casefold() == agent_id.casefold()])


def _conditions(tx: Tx, wanted: TaskFilter) -> list[Any]:
    conditions: list[Any] = equal_to(tasks, parent_task_id=wanted.parent_task_id)
    named = {"category": wanted.category, "project": wanted.project, "reviewer": wanted.reviewer}
    named["created_by_agent"] = wanted.created_by
    conditions += [in_any_case(tasks.c[name], value) for name, value in named.items() if value]
    if wanted.priority:
        conditions.append(tasks.c.original_priority.in_(wanted.priority))
    if wanted.triage:
        conditions += [tasks.c.triage, tasks.c.closed_at.is_(None)]
    if wanted.unassigned or wanted.triage:
        conditions.append(tasks.c.assigned_to_agent.is_(None))
    if wanted.tag:
        # The first test is far cheaper, and rules out most tasks.
        conditions.append(sa.cast(tasks.c.tags, sa.Text()) != "[]")
        conditions += [in_any_case(tasks.c.tags, tag, is_list=True) for tag in wanted.tag]
    if wanted.since:
        conditions.append(sa.func.coalesce(tasks.c.closed_at, tasks.c.updated_at) >= wanted.since)
    if wanted.to_review_by:
        is_pending = reviews.c.ended_at.is_(None) & (reviews.c.status == "pending")
        pending = sa.select(reviews.c.task_id).where(is_pending, reviews.c.reviewer == wanted.to_review_by)
        conditions.append(tasks.c.id.in_(pending))
    if wanted.failed:
        latest = sa.select(runs.c.outcome).where(runs.c.task_id == tasks.c.id).order_by(runs.c.id.desc()).limit(1)
        conditions += [tasks.c.closed_at.is_(None), latest.scalar_subquery().in_(("failed", "timed_out"))]
    if wanted.depends_on:
        edges = task_dependencies.c
        conditions.append(tasks.c.id.in_(sa.select(edges.task_id).where(edges.depends_on_task_id == wanted.depends_on)))
    if wanted.created_since:
        conditions.append(tasks.c.created_at >= wanted.created_since)
    for due_by in filter(None, (wanted.overdue and tx.now, wanted.due_before)):
        conditions += [tasks.c.closed_at.is_(None), tasks.c.deadline <= due_by]
    return conditions


def _is_among(statuses: Iterable[str]) -> sa.ColumnElement[bool]:
    return tasks.c.status.in_([constant(name) for name in statuses])


def _having(wanted: TaskFilter, statuses: tuple[str, ...]) -> sa.ColumnElement[bool]:
    return _is_among(name for name in statuses if name in (wanted.status or STATUSES))


def _in_order(found: _Select, wanted: TaskFilter) -> list[_Select]:
    if wanted.sort or (wanted.query and not wanted.ready):
        found = found.where(_having(wanted, STATUSES)) if wanted.status else found
        if wanted.sort is None:
            return [found.order_by(search.task_search.c.rowid.desc())]
        keys = [key.desc() if wanted.descending else key.asc() for key in (_SORTS[wanted.sort], tasks.c.id)]
        return [found.order_by(keys[0].nulls_last() if _SORTS[wanted.sort].nullable else keys[0], keys[1])]
    still_open = found.where(_having(wanted, OPEN_STATUSES)).order_by(*QUEUE_ORDER)
    if wanted.ready or wanted.overdue or wanted.triage or set(wanted.status or STATUSES).isdisjoint(CLOSED_STATUSES):
        return [still_open]
    closed = found.where(tasks.c.closed_at >= wanted.since if wanted.since else tasks.c.closed_at.is_not(None))
    if wanted.assigned_to or "done" not in (wanted.status or STATUSES):
        closed = closed.where(_having(wanted, CLOSED_STATUSES))
    elif "cancelled" not in (wanted.status or STATUSES):
        # Most tasks are done. Asked for by name, they would all be fetched by status and then sorted.
        closed = closed.where(tasks.c.status != constant("cancelled"))
    return [still_open, closed.order_by(tasks.c.closed_at.desc(), tasks.c.id.desc())]
