"""The ways in which a parcel leaves this host. Text travels on stdin or in a file, and never through a shell."""

import os
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from uuid import uuid4

from taskctl.config.host import HostConfig, TransportConfig
from taskctl.config.secrets import secrets_of
from taskctl.delivery import turn
from taskctl.delivery.receipts import Receipt
from taskctl.delivery.routing import Parcel
from taskctl.formats.jsonio import Json, dumps, loads
from taskctl.formats.limits import storable
from taskctl.formats.values import HUMAN
from taskctl.outbox import DeliveryFailure
from taskctl.programs.openclaw import openclaw_argv, options
from taskctl.store.board import Board

# Who the scheduler is, and what it may be working on, are nothing to the agent that it wakes.
_NOT_INHERITED = ("TASKCTL_AGENT", "TASKCTL_TASK", "TASKCTL_RUN", "TASKCTL_TOKEN")
_CHAT_MESSAGE_BYTES = 100_000
# A command that tells a person has no turn to take. If it hangs, nobody has been told.
_SHORTEST_WAIT_FOR_A_PERSON = 60


def carry(board: Board, parcel: Parcel) -> Generator[Receipt, None, None]:
    """One receipt, or two for a turn that is still running after the wait. Store each before taking the next."""
    attempts = [(message["id"], message["attempts"]) for message in parcel.messages if message["id"]]
    try:
        if parcel.transport is None:
            from taskctl.webhooks.forwarding import forward

            forward(board, parcel.messages[0])
        elif parcel.transport.kind == "apprise":
            _notify(parcel.transport, parcel.text)
        else:
            yield from _run_command(board.config, _job(board.config, parcel, parcel.transport) | {"attempts": attempts})
            return
    except DeliveryFailure as failure:
        yield Receipt(attempts, str(failure), failure.permanent)
    except Exception as error:
        # Only the kind of error: a library's own words can quote a URL with its secret.
        yield Receipt(attempts, f"Sending failed with {type(error).__name__}")
    else:
        yield Receipt(attempts)


def _notify(transport: TransportConfig, text: str) -> None:
    import apprise

    services = [apprise.Apprise(url) for url in transport.urls]
    results = [bool(service.notify(text, "taskctl", body_format=apprise.NotifyFormat.TEXT)) for service in services]
    # One service that took it is enough: a retry for the others would tell the person twice.
    if not any(results):
        unreadable = [str(position) for position, service in enumerate(services, 1) if not len(service)]
        cause = f"; it cannot read URL {', '.join(unreadable)}" if unreadable else ""
        raise DeliveryFailure(f"No Apprise service accepted the message{cause}")


def _job(config: HostConfig, parcel: Parcel, transport: TransportConfig) -> Json:
    subjects = [message["subject"] for message in parcel.messages]
    # A cron job may set a shorter limit, which must not cut short other work that the same turn was given.
    max_seconds = min(transport.max_minutes * 60, max(it.get("timeout_seconds") or float("inf") for it in subjects))
    isolated = all(subject.get("session_target") == "isolated" for subject in subjects)
    is_openclaw = transport.kind == "openclaw"
    return {
        "argv": _openclaw(config, parcel, transport, max_seconds, isolated)
        if is_openclaw
        else config.argv(transport.command),
        "cwd": str(config.path.parent),
        "text": parcel.text,
        "secrets": secrets_of(config),
        "variables": {
            "TASKCTL_AGENT": parcel.recipient,
            "TASKCTL_CHANNEL": parcel.channel or "",
            "TASKCTL_MESSAGE_ID": str(parcel.messages[0]["id"]),
        },
        "wait_seconds": parcel.wait_seconds
        if parcel.is_turn
        else max(parcel.wait_seconds, _SHORTEST_WAIT_FOR_A_PERSON),
        "max_seconds": max_seconds,
        "waiting_delivers": parcel.is_turn,
    }


def _openclaw(
    config: HostConfig, parcel: Parcel, transport: TransportConfig, seconds: float, isolated: bool
) -> list[str]:
    program = openclaw_argv(transport, config)
    if transport.target:
        # `message send` takes its text only as an argument.
        text, target = storable(parcel.text, _CHAT_MESSAGE_BYTES), parcel.channel or transport.target
        flags = options(target=target, channel=transport.channel, account=transport.account, message=text)
        return [*program, "message", "send", *flags]
    if parcel.recipient == HUMAN:
        raise DeliveryFailure("An openclaw transport needs a `target` in order to reach a person")
    session = ["--session-key", f"agent:{parcel.recipient}:taskctl:{uuid4()}"] if isolated else []
    wake = ["agent", "--agent", parcel.recipient, "--message-file", turn.MESSAGE_FILE]
    return [*program, *wake, "--timeout", str(max(1, int(seconds))), "--json", *session]


def _run_command(config: HostConfig, job: Json) -> Iterator[Receipt]:
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    waiter = subprocess.Popen(
        [sys.executable, "-I", "-S", turn.__file__],
        env=environment | config.variables(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert waiter.stdin and waiter.stdout
    with suppress(BrokenPipeError), waiter:
        waiter.stdin.write(dumps(job) + b"\n")
        waiter.stdin.flush()
        for line in waiter.stdout:
            receipt = Receipt(**loads(line, "A receipt"))
            yield receipt
            waiter.stdin.write(b"stored\n")
            waiter.stdin.flush()
            if receipt.running_for is None:
                return
    raise DeliveryFailure("The process that ran the command was killed")
