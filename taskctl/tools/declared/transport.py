"""This host's transports."""

from taskctl.agents.liveness import transport_name
from taskctl.agents.registry import all_agents
from taskctl.config.permissions import OPERATOR
from taskctl.errors import NotFound, did_you_mean
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, AgentId, Name
from taskctl.store.paging import Listing, page_of
from taskctl.store.tables.agents import agents
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import Outcome, action

# As long as a real alert, so that a channel which would refuse one fails here too.
_TRIAL_TEXT = (
    "This is a test message from taskctl. Nothing needs doing.\n"
    "A real alert starts with what is asked, names its task, and ends with a link or a command to answer it. "
    "It is about as long as this one, and is shortened for a service that is known to take less."
)


class Trial(Input):
    name: Name = required("A transport in config.toml")
    agent_id: AgentId | None = optional("Whom to address; default: its first agent, or human")


def _users(tx: Tx, name: str) -> list[str]:
    return [HUMAN] if name == HUMAN else [it["agent_id"] for it in all_agents(tx) if transport_name(it) == name]


@action("transport_query", "scheduler_read", "transport list", "transport list", listed=False)
def list_all(tx: Tx, args: Listing) -> Json:
    """List this host's transports, and who is reached through each."""
    rows = [
        {"name": name, "kind": transport.kind, "max_minutes": transport.max_minutes, "recipients": _users(tx, name)}
        for name, transport in tx.board.config.file.transports.items()
    ]
    return page_of(args, rows)


@action(
    "transport_test",
    OPERATOR,
    "transport test NAME",
    "transport test human",
    writes=False,
    aliases=("notify|notification|escalation test name=human",),
    fallbacks=("transport test name=human",),
    problem=lambda result: not result["delivered"],
)
def test(tx: Tx, args: Trial) -> Outcome:
    """Send a trial message, and wait for the result."""
    from taskctl.delivery.routing import unstored_batch
    from taskctl.delivery.transports import send_batch

    transports = tx.board.config.file.transports
    if args.name not in transports:
        hint = did_you_mean(args.name, transports) if transports else None
        raise NotFound(f"{tx.board.config.path} has no [transports.{args.name}]", hint)
    recipient = args.agent_id or next(iter(_users(tx, args.name)), HUMAN)
    channel = agent["channel"] if (agent := tx.find(agents, recipient)) else None
    wait = tx.settings.scheduler.wake_timeout_seconds
    batch = unstored_batch(recipient, channel, transports[args.name], _TRIAL_TEXT, wait)

    def send() -> Json:
        error = list(send_batch(tx.board, batch))[-1].error
        return {"name": args.name, "recipient": recipient, "delivered": error is None, "failure": error}

    return send
