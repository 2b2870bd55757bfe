"""Handoffs."""

from typing import Annotated, Self

from pydantic import model_validator

from taskctl.errors import NotFound
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, Text, one_of
from taskctl.handoffs.create import NewHandoff, create_handoff
from taskctl.handoffs.respond import accept_handoff, reject_handoff
from taskctl.runs.spawning import park_excess
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.coordination import handoffs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import get_task
from taskctl.tools.declaration import action


class OneHandoff(Input):
    id: Id | None = optional("The handoff")
    task_id: Id | None = optional("Or the task whose latest it is")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.id is None and self.task_id is None:
            raise ValueError("give id or task_id")
        return self

    def fetch(self, tx: Tx) -> Row:
        named = handoffs.select().where(*equal_to(handoffs, id=self.id, task_id=self.task_id))
        if handoff := tx.row(named.order_by(handoffs.c.id.desc()).limit(1)):
            return handoff
        words = ("There is no handoff", self.id, self.task_id and f"of task {self.task_id}")
        raise NotFound(" ".join(str(word) for word in words if word))


class Rejection(OneHandoff):
    reason: Annotated[Text | None, Flags("--note -m")] = optional("Why it goes back")


class Handoffs(Listing):
    task_id: Id | None = optional("Only this task's")
    from_agent: AgentId | None = optional("The sender")
    to_agent: AgentId | None = optional("The receiver")
    status: Annotated[str, one_of("pending", "accepted", "rejected", "superseded")] | None = optional("Its state")


@action(
    "handoff.create",
    "tasks_write",
    "handoff create [TASK_ID] [TO_AGENT]",
    "handoff create --from coder --to reviewer --task-file handoff.yaml",
    'handoff create --task 7 --to reviewer --done "API written" --next-action "Review it" --as coder',
    aliases=("task pass|transfer|hand-off",),
    fallbacks=("handoff",),
    document_option="--task-file",
    environment={"run_id": "TASKCTL_RUN"},
)
def create(tx: Tx, args: NewHandoff) -> Json:
    """Pass a task, or a new one, to another agent with what it needs to know."""
    handoff = create_handoff(tx, args)
    if args.parent_task_id and (parked := park_excess(tx, [get_task(tx, handoff["task_id"])])):
        return tx.get(handoffs, handoff["id"], "handoff") | {"warnings": parked[handoff["task_id"]]["warnings"]}
    return handoff


@action("handoff.accept", "tasks_write", "handoff accept ID", "handoff accept 3 --as reviewer")
def accept(tx: Tx, args: OneHandoff) -> Json:
    """Accept a handoff. Starting its task does the same."""
    return accept_handoff(tx, args.fetch(tx))


@action("handoff.reject", "tasks_write", "handoff reject ID", 'handoff reject 3 --reason "No tests" --as reviewer')
def reject(tx: Tx, args: Rejection) -> Json:
    """Send the task back to the sender."""
    return reject_handoff(tx, args.fetch(tx), args.reason)


@action(
    "handoff.list",
    "tasks_write",
    "handoff list",
    "handoff list --to reviewer --status pending",
    writes=False,
    columns="id task_id from_agent to_agent status created_at next_action",
)
def list_all(tx: Tx, args: Handoffs) -> Json:
    """List handoffs, the newest first."""
    wanted = equal_to(handoffs, **args.given(*Listing.model_fields))
    found = handoffs.select().where(*wanted).order_by(handoffs.c.id.desc())
    return page(tx, args, found, long=("done", "not_done", "decisions", "constraints"))


@action("handoff.get", "tasks_write", "handoff get ID", "handoff get 3", writes=False)
def get(tx: Tx, args: OneHandoff) -> Json:
    """Show a handoff."""
    return args.fetch(tx)
