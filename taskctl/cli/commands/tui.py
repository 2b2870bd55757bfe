import sys
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.errors import Invalid
from taskctl.programs.own_process import require_own_process

ALIASES = ("ui|board|dashboard|top|watch",)


def command(
    light: Annotated[
        bool, typer.Option("--light/--dark", envvar="TASKCTL_LIGHT", help="The colours to start in. T switches.")
    ] = False,
) -> None:
    """Open the live board.

    Example: taskctl tui --light
    """
    require_own_process()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("The TUI needs a terminal", "In a script, use `taskctl task list` or `taskctl events --follow`.")
    from taskctl.tui.app import run_tui

    run_tui(current().client, light=light)
