import shutil
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.scheduler.report_text import report_text

ALIASES = ("morning|digest|standup",)


def command(
    since: Annotated[str | None, typer.Option("--since", "--from", help="Such as 12h or friday. Default: 24h.")] = None,
    project: Annotated[str | None, typer.Option(help="Only this project's tasks.")] = None,
) -> None:
    """Say what needs you, what finished, failed, runs and waits, and what it cost.

    Example: taskctl report --since 12h
    """
    report = current().call("report", {"since": since, "project": project})
    if current().format == "table" and not current().fields:
        print(report_text(report, shutil.get_terminal_size((120, 40)).columns))
    else:
        show(report, already_done=False)
