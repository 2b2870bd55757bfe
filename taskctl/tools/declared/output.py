"""Agents' outputs, and checking that they agree."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, JsonValue, Name, split_commas
from taskctl.outputs.record import check_consistency, record_output
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.rows import Task
from taskctl.store.tables.coordination import outputs
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import get_task
from taskctl.tools.declaration import action


class Scope(Input):
    task_id: Id | None = optional("Default: board-wide")

    def task(self, tx: Tx) -> Task | None:
        return get_task(tx, self.task_id) if self.task_id else None


class NewOutput(Scope):
    key: Name = required("What the value is for")
    value: JsonValue = required("Text or JSON")
    agent_id: AgentId | None = optional("Default: the caller")


class Check(Scope):
    task_id: Id | None = optional("Default: board-wide and each open task")
    key: Annotated[Name | None, Flags("--key")] = optional("Default: every key")
    agents: Annotated[list[AgentId], BeforeValidator(split_commas), Field(max_length=1000)] = optional(
        "Default: all that recorded one", []
    )


class Outputs(Listing):
    task_id: Id | None = optional("Only this task's")
    key: Name | None = optional("Only this key")
    agent_id: AgentId | None = optional("Only this agent's")


@action(
    "output_record",
    "tasks_write",
    "output record KEY VALUE",
    'output record api "POST /users" --task 7 --as coder',
    aliases=("output add|set|put",),
    fallbacks=("output record|add|set|put TASK_ID KEY VALUE",),
)
def record(tx: Tx, args: NewOutput) -> Json:
    """Record the caller's latest value for a key."""
    return record_output(tx, args.task(tx), args.key, tx.actor(args.agent_id), args.value)


@action(
    "consistency_check",
    "tasks_write",
    "output check KEY",
    "output check api --task 7 --agents coder,reviewer",
    problem=lambda report: not report["consistent"],
    aliases=("output compare|verify",),
)
def check(tx: Tx, args: Check) -> Json:
    """Compare agents' values. A contradiction escalates, and keeps its task from becoming done."""
    return check_consistency(tx, args.task(tx), args.key, list(dict.fromkeys(args.agents)))


@action(
    "output_query",
    "tasks_read",
    "output list",
    "output list --task 7",
    listed=False,
    columns="task_id key agent_id updated_at value",
)
def list_all(tx: Tx, args: Outputs) -> Json:
    """List outputs, the latest first."""
    found = outputs.select().where(*equal_to(outputs, **args.given(*Listing.model_fields)))
    return page(tx, args, found.order_by(outputs.c.updated_at.desc(), outputs.c.id.desc()))
