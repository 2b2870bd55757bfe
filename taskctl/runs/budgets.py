"""Budgets: what each has spent, and what follows at 80% and at 100%.

A budget keeps its own count, and says on its row until when it holds work back. A claim therefore adds nothing up,
and a period's turn frees the work with no scheduler running.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from taskctl.escalation.raising import clear_alert, raise_alert, reword_alert
from taskctl.formats.times import local_text
from taskctl.formats.values import SYSTEM
from taskctl.runs import ledger
from taskctl.store.constructs import among
from taskctl.store.hierarchy import cover_with_budgets, descendants
from taskctl.store.paging import Period
from taskctl.store.rows import Budget
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgeted_tasks, budgets
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.budget_holds import (
    ALL_TIME,
    BOARD,
    BUDGETED_ROOTS,
    amounts,
    is_spent,
    name_of,
    set_command,
    share_used,
)
from taskctl.tasks.holds import IS_IN_SLOT
from taskctl.tasks.queue import IS_OPEN, NOW

WARNING_SHARE = 0.8
_FOR_EVER = datetime(9000, 1, 1, tzinfo=UTC)
_COUNTED = ("spent_usd", "spent_tokens", "runs_without_cost", "period_end", "held_until")
_COVERING = sa.union_all(
    budgets.select().where(among(budgets.c.scope, "scopes")),
    budgets.select().where(budgets.c.task_id.in_(BUDGETED_ROOTS)),
).order_by(sa.column("id"))
_TURNED = budgets.select().where(budgets.c.period_end <= NOW)
_RUN_FIELDS = "id task_id agent_id ended_at lease_expires_at cost_usd allowance_usd stopped_by_budget"
_PROGRAMS = sa.select(*(runs.c[name] for name in _RUN_FIELDS.split()), tasks.c.project).join(tasks).where(IS_IN_SLOT)
_LINEAGES = budgeted_tasks.select().where(among(budgeted_tasks.c.task_id, "ids"))
_COVERS_OPEN_TASKS = sa.select(
    sa.exists().where(
        budgeted_tasks.c.root_id == sa.bindparam("root_id"), budgeted_tasks.c.task_id == tasks.c.id, IS_OPEN
    )
)
_OF_SCOPE = budgets.select().where(budgets.c.scope == sa.bindparam("scope")).order_by(budgets.c.id)


def of_scope(tx: Tx, scope: str) -> list[Budget]:
    return tx.rows_as(Budget, _OF_SCOPE, scope=scope)


def covering(tx: Tx, task_id: int, project: str | None, agent_id: str | None) -> list[Budget]:
    scopes = [BOARD, f"agent:{agent_id or ''}", f"project:{project or ''}"]
    return tx.rows_as(Budget, _COVERING, scopes=scopes, task_id=task_id)


def with_scopes(tx: Tx, found: list[Row]) -> list[Row]:
    """Gives each run, which has its task's `project`, the `scopes` of the budgets that could cover it."""
    for run in found:
        run["scopes"] = {BOARD, f"agent:{run['agent_id']}", f"project:{run['project'] or ''}"}
    roots: dict[int, set[str]] = {}
    for pair in tx.rows(_LINEAGES, ids=[run["task_id"] for run in found]) if found else ():
        roots.setdefault(pair["task_id"], set()).add(f"task:{pair['root_id']}")
    return [run | {"scopes": run["scopes"] | roots.get(run["task_id"], set())} for run in found]


def running_programs(tx: Tx) -> list[Row]:
    return with_scopes(tx, tx.rows(_PROGRAMS, now=tx.now))


def unpromised_usd(budget: Budget, programs: list[Row]) -> float:
    """What it has left, less what running programs may yet spend of their allowances."""
    promised = (run for run in programs if run["allowance_usd"] and budget["scope"] in run["scopes"])
    owed = sum(max(0, run["allowance_usd"] - (run["cost_usd"] or 0)) for run in promised)
    return float(round((budget["usd"] or 0) - budget["spent_usd"] - owed, 6))


def period_of(tx: Tx, per: str) -> tuple[datetime | None, datetime | None]:
    """The start and end of the present one, in the board's zone. A week starts on Monday."""
    if per == ALL_TIME:
        return None, None
    today = tx.now.astimezone(tx.zone).date()
    first: date = {"day": today, "week": today - timedelta(days=today.weekday()), "month": today.replace(day=1)}[per]
    end = (
        (first + timedelta(days=31)).replace(day=1) if per == "month" else first + timedelta(7 if per == "week" else 1)
    )
    start_at, end_at = (datetime.combine(day, time(), tx.zone).astimezone(UTC) for day in (first, end))
    return start_at, end_at


def as_of_now(tx: Tx, budget: Budget) -> Budget:
    """Its row is not written when its period turns, but at the next use."""
    if budget["period_end"] is None or budget["period_end"] > tx.now:
        return budget
    turned = budget.copy()
    turned["spent_usd"] = turned["spent_tokens"] = turned["runs_without_cost"] = 0
    turned["period_end"], turned["held_until"] = period_of(tx, budget["per"])[1], None
    return turned


def settle(tx: Tx, stored: Sequence[Budget], more: Row | None = None) -> list[Budget]:
    """Adds what was used, and then holds or frees work, stops programs, and tells a person, as each now needs."""
    programs = running_programs(tx) if stored else []
    settled = []
    for before in stored:
        budget = as_of_now(tx, before).copy()
        if budget["period_end"] != before["period_end"]:
            clear_alert(tx, "budget", budget["id"])
        if more:
            budget["spent_usd"] = round(budget["spent_usd"] + more["cost_usd"], 9)
            budget["spent_tokens"] += more["input_tokens"] + more["output_tokens"]
            budget["runs_without_cost"] = max(0, budget["runs_without_cost"] + more["runs_without_cost"])
        own = [run for run in programs if budget["scope"] in run["scopes"]]
        budget["held_until"] = _held_until(budget, own)
        if budget != before:
            tx.update(budgets, budget["id"], {name: value for name, value in budget.items() if name in _COUNTED})
        _announce(tx, before, budget)
        if is_spent(budget):
            _stop_programs(tx, budget, own)
        if share_used(budget) >= WARNING_SHARE:
            _tell(tx, budget)
        settled.append(budget)
    return settled


def _held_until(budget: Budget, programs: list[Row]) -> datetime | None:
    if is_spent(budget):
        return budget["period_end"] or _FOR_EVER
    if budget["usd"] is None or unpromised_usd(budget, programs) > 0:
        return None
    # A live worker moves this on with each lease, and a dead one's promise lapses with it.
    leases = [run["lease_expires_at"] for run in programs if run["allowance_usd"]]
    return min(*leases, budget["period_end"] or _FOR_EVER) if leases else None


def _announce(tx: Tx, before: Budget, budget: Budget) -> None:
    """The event also wakes whoever is waiting to claim."""
    was, now = (("spent" if is_spent(it) else "shared") if it["held_until"] else "open" for it in (before, budget))
    if was != now:
        tx.emit(f"budget.{now}", {"id": budget["id"], "scope": budget["scope"]}, actor=SYSTEM)


def _stop_programs(tx: Tx, budget: Budget, programs: list[Row]) -> None:
    """Their runs stay live until their workers have ended them, so work that is finished in that moment counts."""
    running = [run for run in programs if run["stopped_by_budget"] is None]
    tx.update_many(runs, {run["id"]: {"stopped_by_budget": budget["id"]} for run in running})
    for run in running:
        run["stopped_by_budget"] = budget["id"]
        tx.emit("run.over_budget", {"id": run["id"], "budget_id": budget["id"]}, task_id=run["task_id"], actor=SYSTEM)


def _tell(tx: Tx, budget: Budget) -> None:
    until = f"until {local_text(budget['period_end'], tx.zone)}" if budget["period_end"] else "until it is raised"
    if is_spent(budget):
        state = f"is spent: {amounts(budget)}. Its work waits {until}"
    else:
        state = f"is at {int(share_used(budget) * 100)}%: {amounts(budget)}. At 100% its work stops, {until}"
    text = f"{sentence_name(budget)} {state}. To raise it: {set_command(budget)}"
    if not alert_about(tx, budget, budget["id"], text):
        reword_alert(tx, "budget", budget["id"], text)


def sentence_name(budget: Budget) -> str:
    return "T" + name_of(budget)[1:]


def alert_about(tx: Tx, budget: Budget, key: int | str, text: str) -> bool:
    task = tx.find(tasks, budget["task_id"]) if budget["task_id"] else None
    if task and task["closed_at"]:
        return bool(tx.value(_COVERS_OPEN_TASKS, root_id=task["id"])) and raise_alert(tx, "budget", key, text)
    return raise_alert(tx, "budget", key, text, task=task)


def turn_periods(tx: Tx) -> int:
    return len(settle(tx, tx.rows_as(Budget, _TURNED, now=tx.now)))


def save_budget(tx: Tx, before: Budget | None, scope: str, per: str, limits: Row) -> Budget:
    """It counts all that its scope has used in the period, also before it was set."""
    kind, _, name = scope.partition(":")
    task_id = int(name) if kind == "task" else None
    family = descendants(tx.connection, [task_id]) if task_id else None
    start, end = period_of(tx, per)
    filters: dict[str, Any] = {"agent": {"agent_id": name}, "project": {"project": name}}.get(kind, {})
    row = {"scope": scope, "task_id": task_id, "per": per, "updated_at": tx.now} | limits
    if before is None or before["period_end"] != end:
        used = ledger.totals(tx, Period.model_construct(date_from=start), task_id=family, **filters)
        row |= {"spent_usd": used["cost_usd"] or 0, "spent_tokens": used["input_tokens"] + used["output_tokens"]}
        row |= {"runs_without_cost": used["runs_without_cost"], "period_end": end}
    if before is None:
        budget_id = tx.insert(budgets, row | {"created_at": tx.now})["id"]
    else:
        tx.update(budgets, budget_id := before["id"], row)
        if not ({"period_end": end} | limits).items() <= before.items():
            _clear_alerts(tx, budget_id)
    if family and before is None:
        cover_with_budgets(tx.connection, family)
    tx.emit("budget.set", {"id": budget_id, "scope": scope, "per": per} | limits)
    return settle(tx, [tx.get(budgets, budget_id, "budget")])[0]


def delete_budget(tx: Tx, budget: Budget) -> None:
    tx.delete(budgets, budget["id"])
    if budget["task_id"] and not of_scope(tx, budget["scope"]):
        tx.execute(budgeted_tasks.delete().where(budgeted_tasks.c.root_id == budget["task_id"]))
    _clear_alerts(tx, budget["id"])
    tx.emit("budget.deleted", {"id": budget["id"], "scope": budget["scope"]})


def _clear_alerts(tx: Tx, budget_id: int) -> None:
    for key in (budget_id, f"{budget_id}:no_cost"):
        clear_alert(tx, "budget", key)
