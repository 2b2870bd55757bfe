"""Where a face's calls go: to the server that TASKCTL_SERVER names, or else to the database."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from taskctl.config.host import load_config
from taskctl.config.identity import local_caller, named_caller
from taskctl.errors import Invalid, TaskctlError

if TYPE_CHECKING:
    from taskctl.store.board import Board
    from taskctl.tools.session import Client


def is_remote() -> bool:
    return bool(os.environ.get("TASKCTL_SERVER"))


def require_local() -> None:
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
    if is_remote():
        from taskctl.client.remote import RemoteClient

        remote = RemoteClient.from_environment(named_caller(agent))
        return remote, remote.hang_up
    from taskctl.tools.session import Session

    board = local_board(agent)
    return Session(board), board.stop.set
