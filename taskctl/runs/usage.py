"""Recording what a run has used: on the run, in the ledger, and against its budgets."""

from typing import Annotated

import sqlalchemy as sa

from taskctl.errors import Forbidden, Invalid
from taskctl.formats.inputs import Flags, optional, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.usage import Dollars, Tokens, Usage
from taskctl.formats.values import HUMAN, Id, Name
from taskctl.runs import ledger
from taskctl.runs.budget_states import budget_states, tell_of_unpriced
from taskctl.runs.budgets import covering, settle
from taskctl.store.columns import constant
from taskctl.store.hierarchy import descendants
from taskctl.store.paging import Period
from taskctl.store.rows import Budget, Run, Task
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.tables.usage import usage_entries
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import ActingOnTask, get_task
from taskctl.tasks.ownership import require_has_worked_on

_AMOUNTS = (*ledger.TOKENS, "cost_usd")
_PROJECT = sa.select(tasks.c.project).where(tasks.c.id == sa.bindparam("task_id"))
_OF_TASK = sa.select(*ledger.sums_of(usage_entries)).where(usage_entries.c.task_id == sa.bindparam("task_id"))


class Used(ActingOnTask):
    input_tokens: Annotated[Tokens | None, Flags("--input")] = optional("With cache writes, without cache reads")
    output_tokens: Annotated[Tokens | None, Flags("--output")] = optional("Tokens written")
    cached_tokens: Annotated[Tokens | None, Flags("--cached")] = optional("Cache reads")
    cost_usd: Dollars | None = optional("If known")
    model: Name | None = optional("The model")
    run_id: Id | None = seldom("Default: the latest")


def record_usage(tx: Tx, run: Run, usage: Usage) -> list[Budget]:
    """The figures are the run's totals so far, so it is safe to repeat. They never go down. Gives its budgets."""
    known, before = usage.model_dump(exclude_none=True), dict(run)
    more = {name: round(max(0, known[name] - (before[name] or 0)), 9) for name in _AMOUNTS if name in known}
    return _add_to_run(tx, run, more, {name: known[name] for name in known.keys() - _AMOUNTS})


def _add_to_run(tx: Tx, run: Run, more: Row, names: Row) -> list[Budget]:
    before: Row = dict(run)
    after = before | names | {name: round((before[name] or 0) + amount, 9) for name, amount in more.items()}
    if changes := {name: value for name, value in after.items() if value != before[name]}:
        tx.update(runs, run["id"], changes)
    return _charge(tx, run["task_id"], run["id"], run["agent_id"], after["model"], more) if any(more.values()) else []


def _charge(tx: Tx, task_id: int, run_id: int, agent_id: str, model: str | None, more: Row) -> list[Budget]:
    project = tx.value(_PROJECT, task_id=task_id)
    source = {
        "task_id": task_id,
        "run_id": run_id,
        "agent_id": agent_id,
        "project": project or "",
        "model": model or "",
    }
    entered = ledger.enter(tx, source, more)
    return settle(tx, covering(tx, task_id, project, agent_id), entered)


def add_usage(tx: Tx, used: Used) -> Json:
    """Each call adds to what was recorded before."""
    task = get_task(tx, used.task_id)
    more = used.model_dump(include=set(_AMOUNTS), exclude_none=True)
    if not more:
        raise Invalid(
            "There is nothing to record", "Give input_tokens and output_tokens.", {"input_tokens": "required"}
        )
    if not more.get("cost_usd"):
        # A subscription's runs are said to cost 0, and would never reach a budget.
        more.pop("cost_usd", None)
    if run := _run_meant(tx, task, used):
        limits = _add_to_run(tx, run, more, {"model": used.model} if used.model else {})
    else:
        require_has_worked_on(tx, task, "record usage on it")
        agent_id = tx.actor(used.agent_id or (task["assigned_to_agent"] if tx.is_operator else None))
        limits = _charge(tx, task["id"], 0, agent_id, used.model, more) if any(more.values()) else []
    if limits and "cost_usd" not in more:
        tell_of_unpriced(tx)
    tx.emit("usage.recorded", more, task_id=task["id"])
    states = budget_states(tx, limits)
    spent = [f"{it['summary']} Stop spending on this task." for it in states if it["state"] == "spent"]
    result = {"task_id": task["id"], "run_id": run and run["id"]} | _own_totals(tx, task["id"])
    return result | {"over_budget": bool(spent), "warnings": spent + [it["warning"] for it in states if it["warning"]]}


def _run_meant(tx: Tx, task: Task, used: Used) -> Run | None:
    """A worker's program has TASKCTL_RUN set for every call, also those about other tasks."""
    agent_id = tx.actor(used.agent_id)
    named = tx.get(runs, used.run_id, "run") if used.run_id else None
    if named and named["task_id"] == task["id"]:
        if agent_id not in (HUMAN, named["agent_id"]):
            raise Forbidden(f"Run {named['id']} is one of {named['agent_id']}, not of {agent_id}")
        return named
    own = [] if agent_id == HUMAN else [runs.c.agent_id.concat("") == agent_id]
    latest = runs.select().where(runs.c.task_id == task["id"], *own).order_by(runs.c.id.desc()).limit(constant(1))
    return tx.row_as(Run, latest)


def _own_totals(tx: Tx, task_id: int) -> Json:
    return ledger.added_up(tx.rows(_OF_TASK, task_id=task_id))


def usage_of_task(tx: Tx, task: Task, has_subtasks: bool) -> Json:
    """What `task get` adds: the task's own totals, those with its subtasks, and the budgets over it."""
    own = _own_totals(tx, task["id"])
    shown = {name: own[name] if own["runs"] else None for name in ("cost_usd", *ledger.TOKENS, "runs_without_cost")}
    if has_subtasks:
        family = ledger.totals(tx, Period(), task_id=descendants(tx.connection, [task["id"]]))
        shown |= {"with_subtasks": family} if family["runs"] else {}
    limits = covering(tx, task["id"], task["project"], task["assigned_to_agent"])
    return shown | ({"budgets": [it["summary"] for it in budget_states(tx, limits)]} if limits else {})
