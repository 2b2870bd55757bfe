"""Where a face's calls go: to its runner's worker, to the server that TASKCTL_SERVER names, or to the database."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from taskctl.client.redacting import RedactingClient
from taskctl.config.host import load_config
from taskctl.config.identity import local_caller, named_caller
from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.values import HUMAN

if TYPE_CHECKING:
    from taskctl.store.board import Board
    from taskctl.tools.session import Client

RELAY_VARIABLE = "TASKCTL_RELAY"


def is_remote() -> bool:
    return bool(os.environ.get("TASKCTL_SERVER") or os.environ.get(RELAY_VARIABLE))


def require_local() -> None:
    if os.environ.get(RELAY_VARIABLE):
        raise Invalid("This command needs the database itself, and a runner's program reaches only its worker")
    if is_remote():
        raise Invalid(
            "This command needs the database itself, and TASKCTL_SERVER is set",
            "Run it on a host that has the database, without TASKCTL_SERVER.",
        )


def local_board(agent: str | None) -> "Board":
    """For commands that need the database itself."""
    require_local()
    from taskctl.store.board import Board

    board = Board.open(load_config(), local_caller(agent))
    board.engine.on_locked = partial(_note_outage, board)
    return board


def _note_outage(board: "Board", error: TaskctlError) -> None:
    from taskctl.scheduler.monitor import Monitor

    Monitor(board).note_failure(error.message)


def connect(agent: str | None) -> "Client":
    return connect_with_stop(agent)[0]


def connect_with_stop(agent: str | None) -> tuple["Client", Callable[[], None]]:
    """A client, and a function that ends its waits from another thread. The client is then spent."""
    if folder := os.environ.get(RELAY_VARIABLE):
        from taskctl.client.relay import RelayClient

        relay = RelayClient(Path(folder), named_caller(agent))
        return relay, relay.hang_up
    if is_remote():
        from taskctl.client.remote import RemoteClient

        remote = RemoteClient.from_environment(named_caller(agent))
        return RedactingClient(remote), remote.hang_up
    from taskctl.tools.session import Session

    board = local_board(agent)
    return Session(board) if board.caller == HUMAN else RedactingClient(Session(board)), board.stop.set
