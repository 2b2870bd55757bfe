"""Where a face's calls go."""

from taskctl.config import load_config
from taskctl.identity import local_caller
from taskctl.store.board import Board
from taskctl.tools.session import Client, Session


def local_board(agent: str | None) -> Board:
    """For commands that need the database itself."""
    return Board.open(load_config(), local_caller(agent))


def connect(agent: str | None) -> Client:
    return Session(local_board(agent))
