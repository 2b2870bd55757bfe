from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show

ALIASES = ("project prune|cleanup|gc", "worktree clean|prune", "clean|prune")


def command(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: every project of this host.")] = None,
    discard: Annotated[
        bool, typer.Option("--discard", help="Also delete closed tasks' branches whose work never landed.")
    ] = False,
) -> None:
    """Remove the worktrees of closed tasks. Work that has not landed stays on its branch.

    Example: taskctl project clean shop
    """
    from taskctl.cli.projects import chosen_projects, operator_config
    from taskctl.projects.calls import through
    from taskctl.projects.cleanup import clean
    from taskctl.projects.repository import Repository

    config, removed = operator_config("project clean"), []
    for project in chosen_projects(config, name):
        done = clean(Repository.open(config, project), through(current().call), discard=discard)
        removed += [{"project": project} | one for one in done]
    show({"items": removed}, ("project", "task_id", "branch", "worktree_removed", "branch_deleted"))
