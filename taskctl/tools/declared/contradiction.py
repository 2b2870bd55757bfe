"""Reviewing and settling contradictions."""

from typing import Annotated, Any, Self

import sqlalchemy as sa
from pydantic import model_validator

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, Id, JsonValue, Text, one_of
from taskctl.formats.versions import Guarded, versioned
from taskctl.outputs.contradictions import described, resolve
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.coordination import contradictions
from taskctl.store.tables.escalations import escalations
from taskctl.store.transaction import Row, Tx
from taskctl.tools.declaration import action


class OneContradiction(Input):
    id: Id = required("The contradiction")

    def fetch(self, tx: Tx) -> Row:
        return tx.get(contradictions, self.id, "contradiction")


class Resolution(Guarded, OneContradiction):
    accept_agent: Annotated[AgentId | None, Flags("--accept")] = optional("Whose value stands")
    value: JsonValue = optional("Or the value that stands")
    note: Text | None = optional("Why")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.accept_agent is None) == (self.value is None):
            raise ValueError("name the agent whose value stands, or give another value, but not both")
        return self

    def chosen(self, values: dict[str, Any]) -> Any:
        if self.accept_agent is None:
            return self.value
        if self.accept_agent not in values:
            raise Invalid(
                f"accept_agent: {self.accept_agent} has no part in it", did_you_mean(self.accept_agent, values)
            )
        return values[self.accept_agent]


class Contradictions(Listing):
    task_id: Id | None = optional("Only this task's")
    status: Annotated[str, one_of("open", "resolved", "agreed")] | None = optional("Its state")
    escalation_id: Annotated[Id | None, Flags("--escalation")] = optional("Only the one that this alert is about")


def _with_those_it_repeats(tx: Tx, escalation_id: int) -> list[int]:
    chain = [escalation_id]
    for later in chain:
        chain += tx.values(sa.select(escalations.c.id).where(escalations.c.superseded_by == later))
    return chain


@action(
    "contradiction_query.list",
    "tasks_read",
    "contradiction list",
    "contradiction list --status open",
    listed=False,
    columns="id task_id key status created_at outputs",
)
def list_all(tx: Tx, args: Contradictions) -> Json:
    """List contradictions, the newest first."""
    found = contradictions.select().where(*equal_to(contradictions, task_id=args.task_id, status=args.status))
    if args.escalation_id:
        found = found.where(contradictions.c.escalation_id.in_(_with_those_it_repeats(tx, args.escalation_id)))
    return page(tx, args, found.order_by(contradictions.c.id.desc()))


@action("contradiction_query.get", "tasks_read", "contradiction get ID", "contradiction get 2", listed=False)
def get(tx: Tx, args: OneContradiction) -> Json:
    """Show each agent's value, and where they differ."""
    return described(versioned(args.fetch(tx), ["outputs"]))


@action(
    "contradiction_resolve",
    "escalation_admin",
    "contradiction resolve ID",
    "contradiction resolve 2 --accept coder",
    'contradiction resolve 2 --value "PATCH /users/{id}" --note "Neither is right"',
    aliases=("contradiction settle|close",),
)
def resolve_one(tx: Tx, args: Resolution) -> Json:
    """Settle a contradiction, so that its task can finish."""
    contradiction = args.unchanged(args.fetch(tx), f"Contradiction {args.id}", ["outputs"])
    return resolve(tx, contradiction, args.chosen(contradiction["outputs"]), args.note)
