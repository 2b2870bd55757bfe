"""What a rule takes and gives. A rule that takes a set of calls answers as if it had taken them one by one."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.store.transaction import Tx

Arguments = TypeVar("Arguments")
# An error that is raised undoes the call. One that is returned reaches the caller after the commit.
# A rule that must wait, run a command or use the network returns the rest of its work as a callable.
# That runs after the commit, in the caller's own process, and opens its own transactions on `tx.board`.
Outcome = Json | TaskctlError | Callable[[], Json]


class Call(NamedTuple, Generic[Arguments]):
    # The calls of a set share one transaction, which each sees as its own caller.
    tx: Tx
    args: Arguments


def result_of(outcome: Outcome) -> Json:
    """For after the commit."""
    if isinstance(outcome, TaskctlError):
        raise outcome
    return outcome() if callable(outcome) else outcome
