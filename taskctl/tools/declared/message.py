"""The outbox."""

from typing import Annotated

from taskctl.errors import Invalid
from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id, Name, one_of
from taskctl.outbox import UNDELIVERED
from taskctl.store.paging import Listing, equal_to, page
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import action

# A message's subject is for delivery alone, and a forward's can hold the sender's headers.
_COLUMNS = [column for column in messages.c if column.name != "subject"]


class Messages(Listing):
    status: (
        Annotated[str, one_of(*UNDELIVERED, "sent", "read", "dropped", "undelivered", synonyms={"failed": "dead"})]
        | None
    ) = optional("Only these")
    recipient: Annotated[Name | None, Flags("--to")] = optional("Only this recipient's")


class MessageRef(Input):
    id: Id = required("The message")


class Retry(Input):
    id: Id | None = optional("The message")
    all_dead: bool = optional("Every dead message", False)


@action(
    "message_query.list",
    "scheduler_read",
    "message list",
    "message list --status dead",
    listed=False,
    columns="id recipient kind status attempts last_error",
)
def list_all(tx: Tx, args: Messages) -> Json:
    """List messages, the newest first."""
    found = messages.select().with_only_columns(*_COLUMNS).where(*equal_to(messages, recipient=args.recipient))
    if args.status:
        found = found.where(messages.c.status.in_(UNDELIVERED if args.status == "undelivered" else [args.status]))
    return page(tx, args, found.order_by(messages.c.id.desc()), long=("text",))


@action("message_query.get", "scheduler_read", "message get ID", "message get 12", listed=False)
def get(tx: Tx, args: MessageRef) -> Json:
    """Show a message."""
    message = tx.get(messages, args.id, "message")
    return {name: value for name, value in message.items() if name != "subject"}


@action(
    "message_retry",
    "scheduler_admin",
    "message retry ID",
    "message retry 12",
    "message retry --all-dead",
    listed=False,
    aliases=("message resend",),
)
def retry(tx: Tx, args: Retry) -> Json:
    """Queue a failed message again, for the next cycle."""
    from taskctl.delivery.inbox import send_again

    if (args.id is None) != args.all_dead:
        raise Invalid("Give either a message's id or all_dead")
    return send_again(tx, args.id)
