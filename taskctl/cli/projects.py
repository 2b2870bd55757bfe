"""What the commands about projects share. They act on this host, wherever the board is."""

import os
from typing import TYPE_CHECKING

from taskctl.cli.invocation import current
from taskctl.errors import Forbidden
from taskctl.formats.values import HUMAN
from taskctl.programs.own_process import require_own_process

if TYPE_CHECKING:
    from taskctl.config.host import HostConfig


def operator_config(command: str) -> "HostConfig":
    from taskctl.config.host import load_config
    from taskctl.config.identity import local_caller

    require_own_process()
    if (caller := local_caller(current().agent)) != HUMAN:
        raise Forbidden(f"Only the operator may use `{command}`, not {caller}")
    return load_config()


def has_own_files() -> bool:
    """Not so in a runner's sandbox, whose worker does such work for it."""
    from taskctl.client.connect import RELAY_VARIABLE

    require_own_process()
    return not os.environ.get(RELAY_VARIABLE)


def chosen_projects(config: "HostConfig", name: str | None) -> list[str]:
    """Those that have worktrees."""
    from taskctl.projects.lander import landed_projects
    from taskctl.projects.repository import project_settings

    if name := name and name.strip().lower():
        project_settings(config, name)
    return landed_projects(config, name)
