from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Conflict


def command(name: Annotated[str, typer.Argument(metavar="NAME", help="The project.")]) -> None:
    """Take a project out of this host's config.toml. Its repository and branches are not touched.

    Example: taskctl project remove shop
    """
    from taskctl.cli.projects import operator_config
    from taskctl.projects.registry import remove_project

    config, name = operator_config("project remove"), name.strip().lower()
    if current().call("task_query", {"action": "list", "project": name, "status": "open", "limit": 1})["items"]:
        raise Conflict(f"Project {name} has open tasks", f"See: taskctl task list --project {name} --status open")
    remove_project(config, name)
    show({"name": name, "removed": True})
