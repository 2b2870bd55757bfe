from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.cli.overview import as_text, overview

ALIASES = ("overview|st",)


def command() -> None:
    """Show what needs you, what is running and what to do next.

    On a terminal, `taskctl` alone does the same.

    Example: taskctl status
    """
    seen = overview()
    if current().format == "table" and not current().fields:
        print(as_text(seen))
    else:
        show(seen, already_done=False)
