"""The one way through: permission check, validation, one transaction."""

from typing import Any, Protocol

from taskctl.config.permissions import OPERATOR
from taskctl.errors import Forbidden, Invalid, TaskctlError, Unavailable
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, plain
from taskctl.programs.own_process import require_own_process
from taskctl.store.board import Board
from taskctl.store.calls import result_of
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
        action, given = find_action(tool, arguments)
        result: Json = plain(result_of((self._write if action.writes else self._read)(action, given, sink)))
        return result

    def _read(self, action: Action, given: Json, sink: RowSink | None) -> Outcome:
        with self.board.read() as tx:
            if not is_behind(tx):
                return _perform(tx, action, given, sink)
        self._catch_up()
        with self.board.read() as tx:
            return _perform(tx, action, given, sink)

    def _write(self, action: Action, given: Json, sink: RowSink | None) -> Outcome:
        was_behind = False
        try:
            with self.board.write() as tx:
                was_behind = is_behind(tx)
                catch_up(tx)
                return _perform(tx, action, given, sink)
        except TaskctlError as error:
            # Catching up has to last even when the call fails.
            if was_behind and not isinstance(error, Unavailable):
                self._catch_up()
            raise

    def _catch_up(self) -> None:
        with self.board.write() as tx:
            catch_up(tx)


def find_action(tool: str, arguments: Any) -> tuple[Action, Json]:
    if not isinstance(arguments, dict | None):
        raise Invalid("A tool's arguments must be a JSON object")
    limits.check_values(arguments or {})
    return resolve(tool, arguments or {})


def _perform(tx: Tx, action: Action, given: Json, sink: RowSink | None) -> Outcome:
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
