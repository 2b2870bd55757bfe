import threading
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import EXIT_PROBLEM_FOUND

ALIASES = ("land", "project merge")


def command(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: every project of this host.")] = None,
) -> None:
    """Land the finished work now. A running worker or scheduler does this by itself.

    Example: taskctl project land shop
    """
    from taskctl.cli.projects import chosen_projects, operator_config
    from taskctl.projects.calls import through
    from taskctl.projects.lander import Lander

    config, call = operator_config("project land"), through(current().call)
    rounds = [
        Lander(config, project, call, threading.Event()).run_round(wait=True)
        for project in chosen_projects(config, name)
    ]
    show({"items": [vars(one) for one in rounds]}, ("project", "landed", "returned", "obstacle"))
    if any(one.obstacle for one in rounds):
        raise typer.Exit(EXIT_PROBLEM_FOUND)
