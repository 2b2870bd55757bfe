from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_lines
from taskctl.errors import Conflict
from taskctl.programs.own_process import require_own_process

_POLL_SECONDS = 25


def command(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing changes as they happen.")] = False,
    since: Annotated[
        int, typer.Option(metavar="CURSOR", min=0, help="Start after the event with this id. Default: the first.")
    ] = 0,
) -> None:
    """Print every change as a line of JSON, in the order of their commits.

    Example: taskctl events --follow
    """
    if follow:
        require_own_process()
    while True:
        batch = current().call("event_query", {"since": since, "wait_seconds": _POLL_SECONDS if follow else 0})
        if batch["missed"]:
            raise Conflict(
                f"Some events after {since} have been pruned", "Leave out --since to read all that are kept."
            )
        print_lines(batch["items"])
        since = batch["cursor"]
        if not follow and not batch["more"]:
            return
