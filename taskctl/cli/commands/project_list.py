from typing import Annotated

import typer

from taskctl.cli.output import show
from taskctl.programs.own_process import require_own_process

ALIASES = ("project get|status",)


def command(name: Annotated[str | None, typer.Argument(metavar="NAME", help="Only this one.")] = None) -> None:
    """List this host's projects, with the landed commits that you have yet to merge.

    Example: taskctl project list
    """
    require_own_process()
    from taskctl.config.host import load_config
    from taskctl.projects.registry import describe
    from taskctl.projects.repository import project_settings

    config = load_config()
    if name := name and name.strip().lower():
        project_settings(config, name)
        show(describe(config, name), already_done=False)
        return
    columns = ("name", "path", "land_on", "check", "reviewer", "unmerged_commits", "problem")
    show({"items": [describe(config, name) for name in config.file.projects]}, columns, already_done=False)
