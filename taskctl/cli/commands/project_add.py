import os
import re
import shlex
import shutil
from typing import Annotated

import typer

from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json

ALIASES = ("project create|new|init|set|update",)


def command(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="What tasks call it; or a path, to use its folder's name.")
    ],
    path: Annotated[str | None, typer.Argument(metavar="PATH", help="A Git checkout. Default: here.")] = None,
    check: Annotated[str | None, typer.Option(metavar="NAME", help="A [checks.*] table that work must pass.")] = None,
    test: Annotated[str | None, typer.Option(metavar="COMMAND", help="Write such a check, with this command.")] = None,
    reviewer: Annotated[str | None, typer.Option(metavar="WHO", help="human, or an agent. Default: none.")] = None,
    land_on: Annotated[str | None, typer.Option(metavar="BRANCH", help="Default: taskctl/landed.")] = None,
    setup: Annotated[str | None, typer.Option(metavar="COMMAND", help="Run once in each new worktree.")] = None,
    remote: Annotated[str | None, typer.Option(metavar="NAME", help="Share branches through this remote.")] = None,
    worktrees: Annotated[
        bool | None, typer.Option("--worktrees/--no-worktrees", help="Without, programs run in PATH, one at a time.")
    ] = None,
) -> None:
    """Write [projects.NAME] to this host's config.toml, and start its landing branch.

    Example: taskctl project add shop ~/code/shop --test "pytest -q" --reviewer human
    """
    from taskctl.cli.projects import operator_config
    from taskctl.projects.registry import add_project

    config = operator_config("project add")
    if path is None and (os.sep in name or name == "."):
        name, path = os.path.basename(os.path.abspath(os.path.expanduser(name))), name
    if check and not test and check not in config.file.checks and _is_a_command(check):
        check, test = None, check
    given: Json = {"check": check, "reviewer": reviewer, "land_on": land_on, "remote": remote}
    given |= {"setup": _words("setup", setup)}
    given |= {"worktrees": worktrees, "path": path and os.path.abspath(os.path.expanduser(path))}
    show(
        add_project(
            config, name, {key: value for key, value in given.items() if value is not None}, _words("test", test)
        )
    )


def _is_a_command(text: str) -> bool:
    return " " in text or os.sep in text or bool(shutil.which(text) and text != "test")


def _words(option: str, typed: str | None) -> list[str] | None:
    """Commands run without a shell, so one that needs a shell is given one."""
    if typed is None:
        return None
    try:
        return ["sh", "-c", typed] if re.search(r"[&|;<>$*]|^\w+=", typed) else shlex.split(typed)
    except ValueError as error:
        raise Invalid(f"{option}: {error}") from None
