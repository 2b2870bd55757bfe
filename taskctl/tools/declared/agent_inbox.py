"""An agent's inbox."""

from taskctl.formats.inputs import Input, optional, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import action


class Inbox(Input):
    peek: bool = optional("Leave them unread", False)
    again: bool = optional("Give the last ones read once more, if that answer was lost", False)
    run_id: Id | None = seldom("The caller's run")


@action(
    "agent_inbox",
    "agents_write",
    "agent inbox",
    "agent inbox --as coder",
    columns="id kind text",
    environment={"run_id": "TASKCTL_RUN"},
    aliases=("inbox|mail", "agent messages"),
)
def inbox(tx: Tx, args: Inbox) -> Json:
    """Read the caller's messages that no transport has delivered, and mark them read."""
    from taskctl.delivery.inbox import read_again, read_inbox

    return {"items": read_again(tx) if args.again else read_inbox(tx, args.peek, args.run_id), "next_offset": None}
