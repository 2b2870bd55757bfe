"""Several callers' calls in one transaction, with the same results as if each had had its own, in order."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from taskctl.errors import TaskctlError, as_taskctl_error
from taskctl.formats.inputs import Input
from taskctl.formats.jsonio import Json
from taskctl.store.board import Board
from taskctl.store.calls import Call, Outcome
from taskctl.store.transaction import Tx
from taskctl.tools.catch_up import catch_up
from taskctl.tools.declaration import Action, BatchHandler
from taskctl.tools.session import require_group


class ToolCall(NamedTuple):
    # As its caller sees it.
    board: Board
    action: Action
    given: Json


def may_share_a_transaction(action: Action) -> bool:
    """The agents' own writes. The others may change the settings or permissions, which a transaction reads once."""
    return action.writes and action.group.endswith("_write")


def perform_all(tx: Tx, calls: Sequence[ToolCall]) -> list[Outcome]:
    """A call that is refused leaves the others alone. If this raises, the caller must try them one by one."""
    catch_up(tx, list({call.board.caller for call in calls}))
    outcomes: list[Outcome] = []
    for rule, alike in groupby(calls, lambda call: call.action.batch):
        group = list(alike)
        outcomes += _as_a_set(tx, rule, group) if rule else [_by_itself(tx, call) for call in group]
    return outcomes


def _checked(tx: Tx, call: ToolCall) -> Call[Input] | TaskctlError:
    own = tx.seen_from(call.board)
    try:
        require_group(own, call.action)
        return Call(own, call.action.parse(call.given, own))
    except TaskctlError as refusal:
        return refusal


def _as_a_set(tx: Tx, rule: BatchHandler, calls: list[ToolCall]) -> list[Outcome]:
    checked = [_checked(tx, call) for call in calls]
    answers = iter(rule([call for call in checked if isinstance(call, Call)]))
    return [next(answers) if isinstance(call, Call) else call for call in checked]


def _by_itself(tx: Tx, call: ToolCall) -> Outcome:
    if not isinstance(checked := _checked(tx, call), Call):
        return checked
    outcome = tx.attempt(partial(call.action.function, *checked))
    return as_taskctl_error(outcome) if isinstance(outcome, Exception) else outcome
