from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process

System = Annotated[bool, typer.Option("--system", help="A system unit, not a user unit. Needs root.")]
Name = Annotated[str, typer.Option(help="The unit's name. Each board needs its own.")]


def command(system: System = False, name: Name = "taskctl") -> None:
    """Write, enable and start a systemd unit that runs `taskctl up` in this folder.

    Example: taskctl service install
    """
    require_own_process()
    from taskctl.service.systemd import Unit, install

    board = current().operator_board("service install")
    show(install(board, Unit(board.config, name, system)))
