"""Which budgets hold which tasks, and how a budget is put into words. `runs/budgets.py` decides when one holds."""

import sqlalchemy as sa

from taskctl.formats.usage import dollars
from taskctl.formats.values import HUMAN
from taskctl.store.columns import TEXT, constant
from taskctl.store.constructs import among
from taskctl.store.rows import Budget
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import budgeted_tasks, budgets
from taskctl.tasks.queue import IS_IN_REVIEW, NOW

BOARD = "board"
ALL_TIME = "all"
_PERIODS = {"day": " today", "week": " this week", "month": " this month", ALL_TIME: ""}

# Those of a task and its ancestors that have a budget.
BUDGETED_ROOTS = sa.select(budgeted_tasks.c.root_id).where(budgeted_tasks.c.task_id == sa.bindparam("task_id"))
IS_HOLDING = budgets.c.held_until > NOW
_OVER_ITS_PROJECT = budgets.c.scope.in_([constant(BOARD), sa.literal_column("'project:'", TEXT) + tasks.c.project])
_OVER_ITS_LINEAGE = (budgeted_tasks.c.task_id == tasks.c.id) & (budgets.c.task_id == budgeted_tasks.c.root_id)
_WAYS = (_OVER_ITS_PROJECT, _OVER_ITS_LINEAGE)
# Worked out once for a statement, so that a board on which no budget holds pays nothing for each task.
_ANY_HOLDS = sa.exists().where(IS_HOLDING).correlate(None)
_IS_AN_AGENTS = IS_IN_REVIEW | (sa.func.coalesce(tasks.c.assigned_to_agent, constant("")) != constant(HUMAN))
_IS_COVERED = sa.or_(*(sa.exists().where(IS_HOLDING, way).correlate(tasks) for way in _WAYS))
WAITS_FOR_A_BUDGET = sa.case((_ANY_HOLDS, _IS_AN_AGENTS & _IS_COVERED), else_=sa.false())
# The one that holds longest comes last.
HOLDING_BUDGETS = sa.union_all(
    *(sa.select(tasks.c.id.label("held"), budgets).where(among(tasks.c.id, "ids"), IS_HOLDING, way) for way in _WAYS)
).order_by(sa.column("held_until"))


class HoldingBudget(Budget):
    # The task.
    held: int


def budget_holding(agent_id: sa.ColumnElement[str]) -> sa.Label[int]:
    """The agent's or the board's, which spares a claim the search through a queue that is all held."""
    over_it = budgets.c.scope.in_([constant(BOARD), sa.literal_column("'agent:'", TEXT) + agent_id])
    longest = sa.select(budgets.c.id).where(over_it, IS_HOLDING).order_by(budgets.c.held_until.desc())
    return longest.limit(constant(1)).label("holding_budget")


def share_used(budget: Budget) -> float:
    """Of whichever limit is nearer."""
    pairs = ((budget["spent_usd"], budget["usd"]), (budget["spent_tokens"], budget["tokens"]))
    return max(round(spent / limit, 9) if limit else 1.0 for spent, limit in pairs if limit is not None)


def is_spent(budget: Budget) -> bool:
    return share_used(budget) >= 1


def name_of(budget: Budget) -> str:
    kind, _, name = budget["scope"].partition(":")
    return f"the budget of {kind} {name}" if name else "the board's budget"


def amounts(budget: Budget) -> str:
    """`$8.00 of $10.00 today`."""
    parts = []
    if budget["usd"] is not None:
        spent = "an unknown part" if cost_is_unknown(budget) else dollars(budget["spent_usd"])
        parts.append(f"{spent} of {dollars(budget['usd'])}")
    if budget["tokens"] is not None:
        parts.append(f"{budget['spent_tokens']:,} of {budget['tokens']:,} tokens")
    return " and ".join(parts) + _PERIODS[budget["per"]]


def cost_is_unknown(budget: Budget) -> bool:
    return not budget["spent_usd"] and bool(budget["runs_without_cost"])


def set_command(budget: Budget, limits: str = "") -> str:
    """The command that changes it, by default to raise it."""
    kind, _, name = budget["scope"].partition(":")
    is_usd = budget["usd"] is not None and (budget["tokens"] is None or budget["spent_usd"] >= 0.8 * budget["usd"])
    words = [name and f"--{kind} {name}", budget["per"] != ALL_TIME and f"--per {budget['per']}"]
    return " ".join(
        word for word in ["taskctl budget set", *words, limits or ("--usd N" if is_usd else "--tokens N")] if word
    )
