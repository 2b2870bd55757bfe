"""What happened in a period, what it cost, and what needs the person now."""

from collections import defaultdict
from datetime import UTC, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.config.host import HostConfig
from taskctl.expiry import OPEN_STATUSES
from taskctl.formats.jsonio import Json, plain
from taskctl.formats.text import one_line
from taskctl.formats.values import HUMAN
from taskctl.outbox import Outgoing, send
from taskctl.runs import ledger
from taskctl.runs.budget_states import budget_states
from taskctl.scheduler.report_text import report_text
from taskctl.scheduler.status import scheduler_status
from taskctl.scheduler.watchdog import Stalls
from taskctl.store.board import Board
from taskctl.store.columns import constant
from taskctl.store.paging import Period
from taskctl.store.tables.board import board as board_table
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import usage_entries
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import OUTSIDE_TEXT_NOTICE
from taskctl.tasks.queue import IS_OPEN, IS_RUNNING

PERIOD = timedelta(days=1)
_MOST_ITEMS = 50
_FAILURES = ("failed", "timed_out", "lapsed")
_TASK = [tasks.c[name] for name in ("id", "title", "untrusted", "project", "assigned_to_agent")]
_WAITS = {
    "blocked": "blocked",
    "budget": "waiting for a budget",
    "budget_shared": "waiting for a budget",
    "no_free_slot": "waiting for a free slot",
    "outside_hours": "waiting for working hours",
}
_MOVERS = {
    **dict.fromkeys(("agent", "scheduler", "nobody"), "waiting for an agent"),
    "task": "waiting for other tasks",
    "time": "waiting for a set time",
    "person": "waiting for you",
}
_LAST_REPORT = sa.select(board_table.c.last_report_at)


def make_report(tx: Tx, since: datetime, project: str | None) -> Json:
    """`with_projects` fills in `projects` outside the transaction, since it runs Git."""
    chosen = [tasks.c.project == project] if project else []
    running = sa.select(*_TASK, tasks.c.status_changed_at).where(IS_RUNNING, *chosen)
    stalls = Stalls(tx)
    chosen_ids = set(tx.values(sa.select(tasks.c.id).where(IS_OPEN, *chosen)) if project else stalls.survey.tasks)
    report: Json = {
        "since": since,
        "now": tx.now,
        "timezone": tx.settings.timezone,
        "project": project,
        "needs_you": _with_untold(_needs_you(tx, project), stalls, chosen_ids),
        "finished": _finished(tx, since, chosen),
        "failed": _failed(tx, since, chosen),
        "running": _part(tx, running, tasks.c.status_changed_at, tasks.c.id),
        "waiting": _waiting(stalls, chosen_ids),
        "cost": _cost(tx, since, project),
        "budgets": [it for it in budget_states(tx) if not project or it["project"] in (None, project)][:_MOST_ITEMS],
        "projects": [],
        "warnings": scheduler_status(tx)["warnings"],
    }
    parts = ("needs_you", "finished", "failed", "running")
    has_outside_text = any(item.get("untrusted") for name in parts for item in report[name]["items"])
    return report | ({"notice": OUTSIDE_TEXT_NOTICE} if has_outside_text else {})


def with_projects(config: HostConfig, report: Json) -> Json:
    names = [name for name in config.file.projects if report["project"] in (None, name)]
    if not names:
        return report
    from taskctl.projects.registry import describe

    return report | {"projects": [describe(config, name) for name in names]}


def _part(tx: Tx, found: sa.Select[*tuple[Any, ...]], *order: Any) -> Json:
    items = tx.rows(found.order_by(*order).limit(_MOST_ITEMS))
    is_whole = len(items) < _MOST_ITEMS
    total = len(items) if is_whole else tx.value(found.with_only_columns(sa.func.count(), maintain_column_froms=True))
    return {"total": total, "items": items}


def _needs_you(tx: Tx, project: str | None) -> Json:
    if "escalation_read" not in tx.groups:
        return {"total": 0, "items": []}
    names = ("id", "task_id", "trigger_condition", "from_agent", "status", "urgent", "options", "created_at")
    found = (
        sa.select(
            *(escalations.c[name] for name in names), sa.func.substr(escalations.c.reason, 1, 2000).label("reason")
        )
        .add_columns(tasks.c.title.label("task_title"), tasks.c.untrusted)
        .select_from(escalations.outerjoin(tasks))
        .where(escalations.c.status.in_(OPEN_STATUSES), escalations.c.to_agent == HUMAN)
    )
    if project:
        found = found.where(escalations.c.task_id.is_(None) | (tasks.c.project == project))
    is_question = escalations.c.trigger_condition.in_(("permission_required", "review"))
    return _part(tx, found, escalations.c.urgent.desc(), is_question.desc(), escalations.c.id)


def _with_untold(needs: Json, stalls: Stalls, chosen_ids: set[int]) -> Json:
    """A stall needs the person before its alert is due, and still does after its alert is closed."""
    shown = {one["id"] for one in needs["items"]} | stalls.survey.facts.open_with_the_person
    untold = [
        {"id": None, "task_id": None, "task_ids": stall.roots[:10], "trigger_condition": stall.kind.trigger}
        | {"from_agent": stall.agent, "urgent": bool(stall.urgent), "options": None, "created_at": stall.since}
        | {"reason": stall.reason}
        for stall in stalls.confirmed()
        if stalls.alert_of(stall) not in shown
        # A failing wake job holds no task.
        if not stall.roots or not chosen_ids.isdisjoint(stall.roots + stall.behind)
    ]
    return {"total": needs["total"] + len(untold), "items": (needs["items"] + untold)[:_MOST_ITEMS]}


def _waiting(stalls: Stalls, chosen_ids: set[int]) -> Json:
    """Every open task that is not running, by what it waits for, the largest group first."""
    stalled = {task_id for stall in stalls.confirmed() for task_id in stall.roots + stall.behind}
    groups = defaultdict(list)
    for task_id, wait in stalls.survey.waits.items():
        if wait.code != "in_progress" and task_id in chosen_ids:
            reason = "stalled" if task_id in stalled else _WAITS.get(wait.code) or _MOVERS[wait.mover]
            groups["waiting for other tasks" if wait.mover == "task" and wait.code == "blocked" else reason].append(
                task_id
            )
    largest = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    items = [{"reason": reason, "tasks": len(ids), "task_ids": sorted(ids)[:10]} for reason, ids in largest]
    return {"total": sum(map(len, groups.values())), "items": items}


def _finished(tx: Tx, since: datetime, chosen: list[Any]) -> Json:
    is_finished = (tasks.c.closed_at >= since, tasks.c.status.concat("") == constant("done"), *chosen)
    cost = sa.select(sa.func.nullif(sa.func.sum(usage_entries.c.cost_usd), 0)).where(
        usage_entries.c.task_id == tasks.c.id
    )
    found = sa.select(*_TASK, tasks.c.closed_at, tasks.c.landed_commit, cost.label("cost_usd")).where(*is_finished)
    landed = tx.value(sa.select(sa.func.count(tasks.c.landed_commit)).where(*is_finished))
    return _part(tx, found, tasks.c.closed_at.desc(), tasks.c.id.desc()) | {"landed": landed}


def _failed(tx: Tx, since: datetime, chosen: list[Any]) -> Json:
    """A task that failed and was then finished is only finished."""
    # Adding 0 keeps SQLite from reading every run in the order of its task.
    task_id = (runs.c.task_id + constant(0)).label("task_id")
    failures = (
        sa.select(task_id, sa.func.count().label("failures"), sa.func.max(runs.c.id).label("run_id"))
        .where(runs.c.ended_at >= since, runs.c.outcome.in_(_FAILURES))
        .group_by(task_id.element)
        .subquery()
    )
    found = (
        sa.select(*_TASK, tasks.c.status, failures.c.failures, failures.c.run_id)
        .add_columns(runs.c.outcome, runs.c.exit_code, runs.c.output)
        .select_from(failures.join(runs, runs.c.id == failures.c.run_id).join(tasks, tasks.c.id == runs.c.task_id))
        .where(tasks.c.status.not_in(("done", "review")), *chosen)
    )
    part = _part(tx, found, (tasks.c.status == "blocked").desc(), failures.c.run_id.desc())
    for task in part["items"]:
        last_words = (task.pop("output") or "").strip().rpartition("\n")[2]
        how = {"timed_out": "ran out of time", "lapsed": "its agent went silent"}.get(task["outcome"])
        how = how or (f"exit {task['exit_code']}" if task["exit_code"] else "failed")
        task["reason"] = f"{how}: {one_line(last_words, 300)}" if last_words else how
    return part


def _cost(tx: Tx, since: datetime, project: str | None) -> Json:
    """A run that reported nothing at all is not in the ledger, and has no cost either."""
    used = ledger.totals(tx, Period.model_construct(date_from=since), project=project)
    counts = sa.select(sa.func.count().label("runs"), sa.func.count(runs.c.cost_usd).label("priced"))
    counts = counts.select_from(runs.join(tasks)).where(tasks.c.project == project) if project else counts
    found = tx.rows(sa.union_all(counts.where(runs.c.ended_at.is_(None)), counts.where(runs.c.ended_at >= since)))
    total, priced = (sum(row[name] for row in found) for name in ("runs", "priced"))
    return used | {
        "runs": max(total, used["runs"]),
        "runs_without_cost": max(total - priced, used["runs_without_cost"]),
    }


def next_report_at(tx: Tx) -> datetime | None:
    """The first time of day for it after the last one. A time that has passed means now."""
    if tx.settings.daily_report is None:
        return None
    # One that was sent under a clock that ran fast does not count.
    last: datetime = it if (it := tx.value(_LAST_REPORT)) and it <= tx.now else tx.now - PERIOD
    day, clock = last.astimezone(tx.zone).date(), time.fromisoformat(tx.settings.daily_report)
    times = (datetime.combine(day + timedelta(days=days), clock, tx.zone).astimezone(UTC) for days in range(3))
    return next(moment for moment in times if moment > last)


def report_is_due(tx: Tx) -> bool:
    return (moment := next_report_at(tx)) is not None and moment <= tx.now


def send_daily_report(board: Board) -> bool:
    """It covers all the time since the last one, however long the scheduler was down."""
    with board.read() as tx:
        report = make_report(tx, min(tx.value(_LAST_REPORT) or tx.now, tx.now - PERIOD), None)
    text = report_text(plain(with_projects(board.config, report)), for_message=True)
    with board.write() as tx:
        if is_due := report_is_due(tx):
            send(tx, [Outgoing(HUMAN, "report", text)])
            tx.update(board_table, 1, {"last_report_at": tx.now})
    return is_due
