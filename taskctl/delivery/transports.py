"""The ways in which a batch leaves this host. Text travels on stdin or in a file, and never through a shell."""

import os
import subprocess
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from taskctl.config.host import HostConfig, TransportConfig
from taskctl.config.secrets import secrets_of
from taskctl.delivery import turn
from taskctl.delivery.receipts import Receipt
from taskctl.delivery.routing import Batch, fallbacks_of, unstored_batch
from taskctl.formats.jsonio import Json, dumps, loads
from taskctl.formats.limits import storable
from taskctl.formats.values import HUMAN
from taskctl.outbox import DeliveryFailure, subject_of
from taskctl.programs.openclaw import openclaw_argv, options
from taskctl.store.board import Board

# Who the scheduler is, and what it may be working on, are nothing to the agent that it wakes.
_NOT_INHERITED = ("TASKCTL_AGENT", "TASKCTL_TASK", "TASKCTL_RUN", "TASKCTL_TOKEN")
_CHAT_MESSAGE_BYTES = 100_000
_TITLE = "taskctl"


def send_batch(board: Board, batch: Batch) -> Generator[Receipt, None, None]:
    """One receipt, or two for a turn that is still running after the wait. Store each before taking the next."""
    earlier_error = None
    for position, transport in enumerate([batch.transport, *batch.fallbacks]):
        is_settled, digest = False, batch.digest
        if digest and any(transport is it for it in batch.agents_transports):
            digest = replace(digest, links={}, overview=None)
        for receipt in _send_once(board, replace(batch, transport=transport, digest=digest)):
            if receipt.error and not is_settled and position < len(batch.fallbacks):
                earlier_error = earlier_error or receipt.error
            else:
                is_settled = True
                yield replace(receipt, earlier_error=earlier_error)
        if is_settled:
            return


def tell_person_directly(board: Board, text: str) -> bool:
    """Without the outbox, for when the board cannot be used. Returns whether it arrived."""
    transports = board.config.file.transports
    if HUMAN not in transports:
        return False
    batch = unstored_batch(HUMAN, None, transports[HUMAN], text, 0)
    return not list(send_batch(board, replace(batch, fallbacks=fallbacks_of(transports, transports[HUMAN]))))[-1].error


def _send_once(board: Board, batch: Batch) -> Iterator[Receipt]:
    attempts = [(message["id"], message["attempts"]) for message in batch.messages if message["id"]]
    try:
        if batch.transport is None:
            from taskctl.webhooks.forwarding import forward

            forward(board, batch.messages[0])
        elif batch.transport.kind == "apprise":
            _notify(batch.transport, batch)
        else:
            yield from _run_command(board.config, _job(board.config, batch, batch.transport) | {"attempts": attempts})
            return
    except DeliveryFailure as failure:
        yield Receipt(attempts, str(failure), failure.permanent)
    except Exception as error:
        # Only the kind of error: a library's own words can quote a URL with its secret.
        yield Receipt(attempts, f"Sending failed with {type(error).__name__}")
    else:
        yield Receipt(attempts)


def _notify(transport: TransportConfig, batch: Batch) -> None:
    import apprise

    services = [apprise.Apprise(url) for url in transport.urls]
    results = [_notify_service(plugin, batch) for service in services for plugin in service]
    # One service that took it is enough: a retry for the others would tell the person twice.
    if not any(results):
        unreadable = [str(position) for position, service in enumerate(services, 1) if not len(service)]
        cause = f"; it cannot read URL {', '.join(unreadable)}" if unreadable else ""
        raise DeliveryFailure(f"No Apprise service accepted the message{cause}")


def _notify_service(plugin: Any, batch: Batch) -> bool:
    """By default Apprise sends text uncut, and the service refuses it. A URL's own `overflow` is left to Apprise."""
    import apprise

    # Where a service has no titles, one would only push the question down.
    title = _TITLE if plugin.title_maxlen > 0 else ""
    texts = [batch.text]
    if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # For agents' messages, and for text that grows when it is escaped.
        plugin.overflow_mode = apprise.OverflowMode.SPLIT
        if batch.digest:
            reserved = len(title) + plugin.overflow_max_display_count_width if title else 0
            texts = batch.digest.texts_within(plugin.body_maxlen - reserved - plugin.overflow_buffer)
    return all(apprise.Apprise(plugin).notify(text, title, body_format=apprise.NotifyFormat.TEXT) for text in texts)


def _job(config: HostConfig, batch: Batch, transport: TransportConfig) -> Json:
    subjects = [subject_of(message) for message in batch.messages]
    # A cron job may set a shorter limit, which must not cut short other work that the same turn was given.
    max_seconds = min(transport.max_minutes * 60, max(it.get("timeout_seconds") or float("inf") for it in subjects))
    isolated = all(subject.get("session_target") == "isolated" for subject in subjects)
    links = batch.digest.links if batch.digest else {}
    is_openclaw = transport.kind == "openclaw"
    return {
        "argv": _openclaw(config, batch, transport, max_seconds, isolated)
        if is_openclaw
        else config.argv(transport.command),
        "cwd": str(config.path.parent),
        "text": batch.text,
        # A command that fails may print what it was given, and its words are stored.
        "secrets": [*secrets_of(config), *(link.rpartition("/")[2] for link in links.values())],
        "variables": {
            "TASKCTL_AGENT": batch.recipient,
            "TASKCTL_CHANNEL": batch.channel or "",
            "TASKCTL_MESSAGE_ID": str(batch.messages[0]["id"]),
        },
        "wait_seconds": batch.wait_seconds,
        "max_seconds": max_seconds,
        "waiting_delivers": batch.is_turn,
    }


def _openclaw(
    config: HostConfig, batch: Batch, transport: TransportConfig, seconds: float, isolated: bool
) -> list[str]:
    program = openclaw_argv(transport, config)
    if transport.target:
        # `message send` takes its text only as an argument.
        text, target = storable(batch.text, _CHAT_MESSAGE_BYTES), batch.channel or transport.target
        flags = options(target=target, channel=transport.channel, account=transport.account, message=text)
        return [*program, "message", "send", *flags]
    if batch.recipient == HUMAN:
        raise DeliveryFailure("An openclaw transport needs a `target` in order to reach a person")
    session = ["--session-key", f"agent:{batch.recipient}:taskctl:{uuid4()}"] if isolated else []
    wake = ["agent", "--agent", batch.recipient, "--message-file", turn.MESSAGE_FILE]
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
