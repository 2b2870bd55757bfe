"""Budgets as callers see them, and the programs whose spending a dollar budget cannot see."""

from collections.abc import Sequence

import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, listed
from taskctl.formats.times import local_text
from taskctl.formats.values import HUMAN
from taskctl.formats.versions import version_of
from taskctl.runs.budgets import (
    WARNING_SHARE,
    alert_about,
    as_of_now,
    period_of,
    sentence_name,
    turn_periods,
    with_scopes,
)
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Budget
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgets
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.budget_holds import ALL_TIME, amounts, cost_is_unknown, is_spent, set_command, share_used

VERSIONED = ("id", "usd", "tokens")
_RECENT_RUNS = 200
_LATEST = runs.select().order_by(runs.c.id.desc()).limit(constant(_RECENT_RUNS)).subquery()
# A program's cost may come only at its end, and one that failed at once has spent nothing.
_DID_WORK = (
    (_LATEST.c.input_tokens > 0)
    | (_LATEST.c.output_tokens > 0)
    | _LATEST.c.outcome.in_([constant("done"), constant("review")])
)
_UNPRICED = (
    sa.select(_LATEST.c.task_id, _LATEST.c.agent_id, _LATEST.c.started_at, _LATEST.c.ended_at)
    .add_columns(sa.select(tasks.c.project).where(tasks.c.id == _LATEST.c.task_id).label("project"))
    .where(_LATEST.c.cost_usd.is_(None), _LATEST.c.slot.is_(None), _LATEST.c.agent_id != constant(HUMAN), _DID_WORK)
)
_ANY = sa.select(budgets.select().exists())
_IN_DOLLARS_ALONE = budgets.select().where(among(budgets.c.scope, "scopes"), budgets.c.tokens.is_(None))
_IN_FORCE = (
    budgets.select()
    .outerjoin_from(budgets, tasks)
    .where(tasks.c.closed_at.is_(None))
    .order_by(budgets.c.task_id.is_not(None), budgets.c.id)
)


def budget_states(tx: Tx, chosen: Sequence[Budget] | None = None) -> list[Json]:
    """By default all but those of closed tasks, the most used first."""
    found = [as_of_now(tx, one) for one in (tx.rows_as(Budget, _IN_FORCE) if chosen is None else chosen)]
    unpriced = _unpriced_runs(tx) if any(budget["usd"] is not None for budget in found) else []
    return [_state(tx, budget, unpriced) for budget in sorted(found, key=share_used, reverse=True)]


def _state(tx: Tx, budget: Budget, unpriced: list[Row]) -> Json:
    kind, _, name = budget["scope"].partition(":")
    silent = _silent_agents(tx, budget, unpriced)
    shown = budget.copy()
    shown["runs_without_cost"] = max(budget["runs_without_cost"], len(silent))
    share, warning = share_used(budget), _warning(shown, silent)
    is_unknown = budget["tokens"] is None and cost_is_unknown(shown) and not is_spent(budget)
    percent = None if is_unknown else int(round(share * 100, 6))
    until = f" until {local_text(budget['period_end'], tx.zone)}" if budget["period_end"] else ""
    verdict = f", spent{until}" if is_spent(budget) else "" if percent is None else f" ({percent}%)"
    verdict += f"; {count(shown['runs_without_cost'], 'run')} with no cost" if warning else ""
    return {
        "id": budget["id"],
        "scope": kind,
        "agent_id": name if kind == "agent" else None,
        "project": name if kind == "project" else None,
        "task_id": budget["task_id"],
        "covers": f"{kind} {name}".strip(),
        "per": None if budget["per"] == ALL_TIME else budget["per"],
        "usd": budget["usd"],
        "spent_usd": None if cost_is_unknown(shown) else budget["spent_usd"],
        "tokens": budget["tokens"],
        "spent_tokens": budget["spent_tokens"],
        "percent": percent,
        "state": "spent"
        if share >= 1
        else "nearly_spent"
        if share >= WARNING_SHARE
        else "no_cost"
        if warning
        else "ok",
        "resets_at": budget["period_end"],
        "runs_without_cost": shown["runs_without_cost"],
        "summary": f"{sentence_name(budget)}: {amounts(shown)}{verdict}.",
        "warning": warning,
        "version": version_of(budget, VERSIONED),
    }


def _unpriced_runs(tx: Tx) -> list[Row]:
    return with_scopes(tx, tx.rows(_UNPRICED))


def _silent_agents(tx: Tx, budget: Budget, unpriced: list[Row]) -> list[str]:
    """One name for each recent run of its period that reported no cost."""
    since = period_of(tx, budget["per"])[0] or budget["created_at"]
    covered = (run for run in unpriced if budget["scope"] in run["scopes"] and budget["usd"] is not None)
    return [run["agent_id"] for run in covered if (run["ended_at"] or tx.now) >= since]


def _warning(budget: Budget, silent: list[str]) -> str | None:
    if budget["usd"] is None or not (silent or budget["runs_without_cost"]):
        return None
    whose = f" of {listed(sorted(set(silent)))}" if silent else ""
    number = count(max(budget["runs_without_cost"], len(silent)), "run")
    fault = (
        f"{sentence_name(budget)} is in dollars, but no cost is known for {number}{whose}, so it does not count that"
    )
    if budget["tokens"] is not None:
        return f"{fault}."
    return f"{fault}. Limit tokens too: {set_command(budget, '--tokens N')}"


def tell_of_unpriced(tx: Tx) -> int:
    """Once for each budget that has no limit in tokens to fall back on."""
    unpriced = _unpriced_runs(tx)
    scopes = list({scope for run in unpriced for scope in run["scopes"]})
    told = 0
    for budget in tx.rows_as(Budget, _IN_DOLLARS_ALONE, scopes=scopes) if scopes else ():
        if silent := _silent_agents(tx, budget, unpriced):
            told += alert_about(tx, budget, f"{budget['id']}:no_cost", str(_warning(as_of_now(tx, budget), silent)))
    return told


def watch_budgets(tx: Tx) -> Json:
    """The scheduler's part. Work goes on without it, but a turned period's alert would stay open."""
    if not tx.value(_ANY):
        return {"turned": 0, "told": 0}
    return {"turned": turn_periods(tx), "told": tell_of_unpriced(tx)}
