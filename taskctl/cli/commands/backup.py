from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process

ALIASES = ("db backup",)


def command(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A new file, or a folder to put a dated one in.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Save the whole board, secrets included, to one private file. Safe while others write.

    `import board` restores it on either engine. From SQLite it is also a board that opens as it is.

    Example: taskctl backup ~/backups/
    """
    require_own_process()
    from taskctl.transfer.backup import back_up

    show(back_up(current().operator_board("backup"), path, force))
