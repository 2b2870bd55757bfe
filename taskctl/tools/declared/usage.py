"""Tokens and cost."""

from typing import Annotated

from taskctl.formats.inputs import Flags, optional, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, ProjectName, one_of
from taskctl.runs import ledger
from taskctl.runs.usage import Used, add_usage
from taskctl.store.paging import Listing, Period, page, page_of
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import action


class Report(Listing, Period):
    group_by: Annotated[str, one_of(*ledger.GROUPINGS, synonyms={"day": "date"}), Flags("--by")] = optional(
        "Sum by", "agent"
    )
    agent_id: AgentId | None = seldom("Only this agent's")
    project: ProjectName | None = seldom("Only this project's")
    task_id: Id | None = seldom("Only this task's")


@action(
    "usage_record",
    "worklogs_write",
    "usage record [TASK_ID]",
    "usage record --task 7 --input-tokens 12000 --output-tokens 800 --cost-usd 0.05",
    aliases=("usage log|add",),
    environment={"task_id": "TASKCTL_TASK", "run_id": "TASKCTL_RUN"},
)
def record(tx: Tx, args: Used) -> Json:
    """Add tokens and cost to a task, unless a worker reads them."""
    return add_usage(tx, args)


@action(
    "usage_report",
    "worklogs_read",
    "usage report",
    "usage report --by task --from yesterday",
    aliases=("usage list|summary|get", "usage today date_from=today"),
)
def report(tx: Tx, args: Report) -> Json:
    """Add up tokens and cost."""
    chosen = args.model_dump(include={"agent_id", "project", "task_id"})
    if args.group_by == "task":
        answer, totals = page(tx, args, ledger.by_task(args, **chosen)), ledger.totals(tx, args, **chosen)
    else:
        column = ledger.GROUPINGS[args.group_by]
        rows = [{args.group_by: row.pop(column)} | row for row in ledger.grouped(tx, column, args, **chosen)]
        rows.sort(key=lambda row: row[args.group_by] or "")
        if args.group_by != "date":
            rows.sort(key=lambda row: (row["cost_usd"] or 0, row["input_tokens"] + row["output_tokens"]), reverse=True)
        answer, totals = page_of(args, rows), ledger.added_up(rows)
    return answer | {f"total_{name}": amount for name, amount in totals.items()}
