"""One run of the command line: its global options, its caller, and its way to the board."""

import os
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from taskctl.errors import Forbidden, Invalid
from taskctl.formats.jsonio import Json

if TYPE_CHECKING:
    from taskctl.store.board import Board
    from taskctl.tools.session import Client


class Misuse(Invalid):
    """A command line that could not be read."""


class MistypedCommand(Misuse):
    """A word that is, or is nearly, a command, and so is not the name of anything."""


@dataclass
class Invocation:
    agent: str | None = None
    # json, jsonl, csv or table, where an option forces one.
    forced_format: str | None = None
    fields: tuple[str, ...] = ()
    only_ids: bool = False
    # The command and its arguments, and the global options that stood within its name.
    words: Sequence[str] = ()
    options: Sequence[str] = ()
    # Click's command, once it is known.
    command: Any = None

    @property
    def format(self) -> str:
        caller = os.environ.get("TASKCTL_AGENT", "human") if self.agent is None else self.agent
        return self.forced_format or ("table" if sys.stdout.isatty() and caller.lower() == "human" else "json")

    @cached_property
    def client(self) -> "Client":
        from taskctl.client.connect import connect

        return connect(self.agent)

    def call(self, tool: str, arguments: Any = None) -> Json:
        return self.client.call(tool, arguments)

    def board(self) -> "Board":
        from taskctl.client.connect import local_board

        return local_board(self.agent)

    def operator_board(self, command: str) -> "Board":
        board = self.board()
        if board.caller != "human":
            raise Forbidden(f"Only the operator may use `{command}`, not {board.caller}")
        return board


CURRENT: ContextVar[Invocation] = ContextVar("invocation")


def current() -> Invocation:
    return CURRENT.get()
