import os
import shlex
from typing import Annotated

import typer

from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json

ALIASES = ("project create|new|init",)


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What tasks call it.")],
    path: Annotated[str | None, typer.Argument(metavar="PATH", help="A Git checkout. Default: here.")] = None,
    check: Annotated[str | None, typer.Option(metavar="NAME", help="A [checks.*] table that work must pass.")] = None,
    reviewer: Annotated[str | None, typer.Option(metavar="WHO", help="human, or an agent. Default: none.")] = None,
    land_on: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: taskctl/landed.")] = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help="Run once in each new worktree.")] = None,
    remote: Annotated[str | None, typer.Option(metavar="NAME", help="Share branches through this remote.")] = None,
    worktrees: Annotated[
        bool | None, typer.Option("--worktrees/--no-worktrees", help="Without, programs run in PATH, one at a time.")
    ] = None,
) -> None:
    """Write [projects.NAME] to this host's config.toml, and start its landing branch.

    Example: taskctl project add shop ~/code/shop --check tests --reviewer human
    """
    from taskctl.cli.projects import operator_config
    from taskctl.projects.registry import add_project

    config = operator_config("project add")
    try:
        words = shlex.split(setup) if setup is not None else None
    except ValueError as error:
        raise Invalid(f"setup: {error}") from None
    given: Json = {"check": check, "reviewer": reviewer, "land_on": land_on, "setup": words, "remote": remote}
    given |= {"worktrees": worktrees, "path": path and os.path.abspath(os.path.expanduser(path))}
    show(add_project(config, name, {key: value for key, value in given.items() if value is not None}))
