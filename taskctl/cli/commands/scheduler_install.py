from typing import Annotated, Literal

import typer

from taskctl.cli.invocation import current
from taskctl.cli.text_output import show_text
from taskctl.errors import Invalid
from taskctl.programs.own_process import require_own_process


def command(
    manager: Annotated[Literal["systemd", "cron"], typer.Argument(case_sensitive=False, help="What will start it.")],
    system: Annotated[bool, typer.Option("--system", help="A system unit that runs as you, not a user unit.")] = False,
) -> None:
    """Print a systemd unit or a crontab line that keeps the scheduler running. Writes nothing.

    Example: taskctl scheduler install systemd > ~/.config/systemd/user/taskctl-scheduler.service
    """
    require_own_process()
    from taskctl.scheduler.install import installation

    if system and manager == "cron":
        raise Invalid("--system is for systemd only")
    show_text(installation(current().operator_board("scheduler install"), manager, system))
