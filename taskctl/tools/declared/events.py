"""The stream of changes, and waiting on it."""

from typing import Annotated

from pydantic import Field

from taskctl import events
from taskctl.config.permissions import ANYONE
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Count, Ids, Seconds
from taskctl.store.transaction import Tx
from taskctl.tasks.wait import closed_tasks, wait_until_closed
from taskctl.tools.declaration import Outcome, action


class Changes(Input):
    since: Annotated[int, Field(ge=0, lt=2**63)] | None = optional("A cursor; without one, the latest events")
    limit: Annotated[Count, Field(le=10_000)] = optional("The most to return", 1000)
    wait_seconds: Seconds = optional("How long to wait when there is none", 0)


class Waiting(Input):
    task_ids: Ids = Field(min_length=1, description="The tasks")
    timeout_seconds: Annotated[Seconds | None, Flags("--timeout")] = optional("Give up after this many seconds")


@action("event_query", ANYONE, "", listed=False)
def query(tx: Tx, args: Changes) -> Outcome:
    """List the changes after a cursor that the caller may see, with the next `cursor`."""
    found = events.read_events(tx, args.since, args.limit)
    if found["items"] or not args.wait_seconds:
        return found
    return lambda: events.wait_for_events(tx.board, found["cursor"], args.limit, args.wait_seconds)


@action(
    "task_wait",
    "tasks_read",
    "task wait TASK_IDS",
    "task wait 7 8 --timeout 600",
    listed=False,
    columns="id title status status_note",
    aliases=("task await",),
)
def wait(tx: Tx, args: Waiting) -> Outcome:
    """Block until the tasks are done or cancelled."""
    closed: Json | None = closed_tasks(tx, args.task_ids)
    return closed or (lambda: wait_until_closed(tx.board, args.task_ids, args.timeout_seconds))
