from typing import Annotated, Literal

import typer

from taskctl.cli.shell_scripts import SCRIPTS

ALIASES = ("completions",)


def command(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(case_sensitive=False, help="Your shell.")],
) -> None:
    """Print a script that completes commands, options, task ids and agent names.

    Example: taskctl completion fish > ~/.config/fish/completions/taskctl.fish
    """
    print(SCRIPTS[shell])
