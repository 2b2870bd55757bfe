"""The one way through: permission check, validation, one transaction."""

from typing import Any, Protocol

from taskctl.config.permissions import OPERATOR
from taskctl.errors import Forbidden, Invalid
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, plain
from taskctl.programs.own_process import require_own_process
from taskctl.store.board import Board
from taskctl.store.transaction import RowSink, Tx
from taskctl.tools.catalog import resolve
from taskctl.tools.catch_up import catch_up, is_behind
from taskctl.tools.declaration import Action, Outcome


class Client(Protocol):
    """A local session or a remote one. Results are plain JSON, and failures are `TaskctlError`s."""

    def call(self, tool: str, arguments: Any = None, *, sink: RowSink | None = None) -> Json:
        """With `all`, a list's rows may go to `sink` in batches instead of into `items`."""


class Session:
    """Safe to use from several threads."""

    def __init__(self, board: Board) -> None:
        self.board = board

    def call(self, tool: str, arguments: Any = None, *, sink: RowSink | None = None) -> Json:
        if not isinstance(arguments, dict | None):
            raise Invalid("A tool's arguments must be a JSON object")
        limits.check_values(arguments or {})
        action, given = resolve(tool, arguments or {})
        outcome = self._attempt(action, given, sink, caught_up=False)
        if outcome is None:
            with self.board.write() as tx:
                catch_up(tx)
            outcome = self._attempt(action, given, sink, caught_up=True)
        result: Json = plain(outcome() if callable(outcome) else outcome)
        return result

    def _attempt(self, action: Action, given: Json, sink: RowSink | None, caught_up: bool) -> Outcome | None:
        """None if the board must first catch up, which has to last even when the call then fails."""
        with self.board.write() if action.writes else self.board.read() as tx:
            if not caught_up and is_behind(tx):
                return None
            require_group(tx, action)
            tx.sink = sink
            outcome = action.function(tx, action.parse(given, tx))
            if callable(outcome):
                require_own_process()
            return outcome


def require_group(tx: Tx, action: Action) -> None:
    if action.group in tx.groups:
        return
    if action.group == OPERATOR:
        raise Forbidden(f"Only the operator may use `{' '.join(action.command) or action.tool}`, not {tx.caller}")
    raise Forbidden(
        f"{tx.caller} lacks the permission group {action.group}, which {action.tool} needs",
        "Ask the operator for it.",
    )
