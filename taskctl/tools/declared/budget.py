"""Limits on spending."""

from typing import Annotated

from taskctl.config.permissions import OPERATOR
from taskctl.errors import Invalid, NotFound
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.usage import Dollars, Tokens
from taskctl.formats.values import AgentId, Id, ProjectName, one_of
from taskctl.formats.versions import Guarded, require_version, version_of
from taskctl.runs.budget_states import VERSIONED, budget_states
from taskctl.runs.budgets import delete_budget, of_scope, save_budget
from taskctl.store.paging import Listing, page_of
from taskctl.store.rows import Budget
from taskctl.store.tables.agents import agents
from taskctl.store.tables.usage import budgets
from taskctl.store.transaction import Tx
from taskctl.tasks.budget_holds import ALL_TIME, BOARD
from taskctl.tasks.fields import get_task
from taskctl.tools.declaration import action

_SHOWN = "id covers per spent_usd usd spent_tokens tokens percent state resets_at"
_OTHER_WORDS = {"daily": "day", "weekly": "week", "monthly": "month", "total": ALL_TIME, "ever": ALL_TIME}


class Scope(Input):
    agent_id: Annotated[AgentId | None, Flags("--agent")] = optional("An agent's budget")
    project: ProjectName | None = optional("A project's budget")
    task_id: Annotated[Id | None, Flags("--task")] = optional("The budget of a task with its subtasks")

    def named(self) -> str | None:
        given = {"agent": self.agent_id, "project": self.project, "task": self.task_id}
        scopes = [f"{kind}:{name}" for kind, name in given.items() if name]
        if scopes[1:]:
            raise Invalid("A budget covers one of: an agent, a project, a task", "Set a budget for each.")
        return scopes[0] if scopes else None


class Named(Guarded, Scope):
    per: Annotated[str, one_of("day", "week", "month", ALL_TIME, synonyms=_OTHER_WORDS)] | None = optional(
        "The period after which it starts afresh; by default, none"
    )


class Limits(Named):
    usd: Dollars | None = optional("The limit in US dollars")
    tokens: Tokens | None = optional("The limit in input and output tokens, such as 2m")


class OneBudget(Named):
    id: Id | None = optional("The budget, in place of its scope")


class Budgets(Listing, Scope):
    pass


@action(
    "budget_set",
    OPERATOR,
    "budget set [USD]",
    "budget set --usd 50 --per day",
    "budget set --task 7 --tokens 2m",
    aliases=("budget create|raise",),
    columns=_SHOWN,
    edits=True,
)
def set_limits(tx: Tx, args: Limits) -> Json:
    """Limit what the board, a project, an agent or a task may spend, or change that limit."""
    scope, per = args.named() or BOARD, args.per or ALL_TIME
    if args.task_id:
        get_task(tx, args.task_id)
    others = {budget["per"]: budget for budget in of_scope(tx, scope)}
    before = others.pop(per, None)
    require_version(args.if_version, version_of(before, VERSIONED), "The budget")
    limits = {"usd": before and before["usd"], "tokens": before and before["tokens"]} | args.given(*Named.model_fields)
    if limits["usd"] is None and limits["tokens"] is None:
        hint = "Give --usd or --tokens. To remove a budget: taskctl budget delete"
        raise Invalid("A budget needs a limit", hint, {"usd": "required"})
    [state] = budget_states(tx, [save_budget(tx, before, scope, per, limits)])
    warnings = [state["warning"], state["state"] == "spent" and state["summary"]]
    for other in budget_states(tx, list(others.values())):
        warnings.append(f"Budget {other['id']} still applies too. {other['summary']}")
    if args.agent_id and not tx.find(agents, args.agent_id):
        warnings.append(f"No agent {args.agent_id} is registered yet.")
    if args.project and args.project not in tx.board.config.file.projects:
        warnings.append(f"This host has no project {args.project}.")
    return state | {"warnings": [warning for warning in warnings if warning]}


@action(
    "budget_list",
    "worklogs_read",
    "budget list",
    "budget list",
    aliases=("budget status|get",),
    columns=_SHOWN,
    listed=False,
)
def list_all(tx: Tx, args: Budgets) -> Json:
    """List budgets with what each has spent, the most used first."""
    scope = args.named()
    states = budget_states(tx, of_scope(tx, scope) if scope else tx.rows_as(Budget, budgets.select()))
    answer = page_of(args, states)
    warnings = [state["warning"] for state in states if state["warning"]][:10]
    return answer | ({"warnings": warnings} if warnings else {})


@action(
    "budget_delete",
    OPERATOR,
    "budget delete [ID]",
    "budget delete 3",
    "budget delete --agent coder --per day",
    aliases=("budget clear|unset",),
    columns="id covers per usd tokens deleted",
)
def delete(tx: Tx, args: OneBudget) -> Json:
    """Remove a budget. What it held back goes on."""
    budget = _one(tx, args)
    require_version(args.if_version, version_of(budget, VERSIONED), f"Budget {budget['id']}")
    [state] = budget_states(tx, [budget])
    delete_budget(tx, budget)
    return state | {"deleted": True}


def _one(tx: Tx, args: OneBudget) -> Budget:
    scope = args.named()
    if args.id and (scope or args.per):
        raise Invalid("Name a budget by its id, or by its scope and period, not both")
    if args.id:
        return tx.get(budgets, args.id, "budget")
    found = [budget for budget in of_scope(tx, scope or BOARD) if args.per in (None, budget["per"])]
    if found[1:]:
        periods = ", ".join(budget["per"] for budget in found)
        raise Invalid(f"There are several such budgets: per {periods}", "Add --per.", {"per": "required"})
    if not found:
        raise NotFound("There is no such budget", "See: taskctl budget list")
    return found[0]
