"""How a program that inherits nothing from this shell starts taskctl on the same board."""

import os
import re
import shlex
from dataclasses import dataclass

from taskctl.errors import Invalid
from taskctl.programs.own_process import own_command
from taskctl.store.board import Board

_FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")


@dataclass(frozen=True)
class Launch:
    program: list[str]
    variables: dict[str, str]
    # The names of the variables that are needed too, but whose values must not be printed.
    secrets: list[str]

    def shell_line(self, *arguments: str, **more_variables: str) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in (self.variables | more_variables).items()]
        return " ".join([*settings, shlex.join([*self.program, *arguments])])


def launch_for(board: Board) -> Launch:
    variables = {name: value for name, value in board.config.variables().items() if name != "TASKCTL_NOW"}
    if "TASKCTL_HOME" not in variables:
        variables |= {name: os.environ[name] for name in _FOLDER_VARIABLES if os.environ.get(name)}
    if board.config.url_override == board.config.file.database.url:
        variables.pop("TASKCTL_DATABASE_URL", None)
    if board.engine.name == "postgresql":
        variables |= {name: value for name, value in sorted(os.environ.items()) if re.fullmatch("PG[A-Z]+", name)}
    secrets = [
        name for name, value in variables.items() if name.endswith(("PASSWORD", "SECRET")) or has_password(value)
    ]
    program = own_command()
    public = {name: value for name, value in variables.items() if name not in secrets}
    if any("\n" in text for text in (*program, *public.values())):
        raise Invalid("The path of taskctl or of its home holds a line break, which no configuration file can")
    return Launch(program, public, secrets)


def has_password(database_url: str) -> bool:
    return bool(re.search(r"://[^/:]*:.*@|password\s*=", database_url, re.IGNORECASE))
