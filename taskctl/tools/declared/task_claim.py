"""Claiming tasks, and the runs that result."""

from taskctl.formats.inputs import optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id
from taskctl.runs.claims import Claim, claim
from taskctl.runs.leases import IS_LIVE
from taskctl.store.calls import Call
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import get_task
from taskctl.tools.declaration import Outcome, action


class Runs(Listing):
    task_id: Id | None = optional("Default: every task")
    agent_id: AgentId | None = optional("Only this agent's")
    live: bool = optional("Only those still running", False)


@action(
    "task_claim",
    "tasks_write",
    "task claim TASK_ID",
    "task claim --as coder",
    "task claim --as coder --wait 600",
    aliases=("task take|grab|pick|pull|pop",),
    fallbacks=("task next",),
    batch=claim,
)
def claim_one(tx: Tx, args: Claim) -> Outcome:
    """Start the best ready task. Returns its context, and the run_id needed to report on it."""
    return claim([Call(tx, args)])[0]


@action(
    "run_query",
    "tasks_read",
    "task runs TASK_ID",
    "task runs 7",
    "task runs --live",
    listed=False,
    aliases=("task attempts", "run list"),
    columns="id task_id agent_id started_at ended_at outcome exit_code input_tokens output_tokens cost_usd "
    "refused_calls output",
)
def list_runs(tx: Tx, args: Runs) -> Json:
    """List a task's attempts in order, or every task's, the newest first."""
    task_id = args.task_id and get_task(tx, args.task_id)["id"]
    found = runs.select().where(*equal_to(runs, task_id=task_id, agent_id=args.agent_id), *[IS_LIVE] * args.live)
    # Adding 0 keeps SQLite from reading every run, in order, to find the few that are live.
    number = runs.c.id + 0 if args.live else runs.c.id
    ordered = found.order_by(number if task_id else number.desc())
    return page(tx, args, ordered, long=("ordinal", "slot", "worker_id", "previous_assignee", "unseen_updates"))
