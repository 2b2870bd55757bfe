import threading
from typing import Annotated

import typer

from taskctl.cli.completion import complete_task
from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.cli.projects import has_own_files


def command(
    task_id: Annotated[str, typer.Argument(metavar="TASK_ID", help="The task.", autocompletion=complete_task)],
) -> None:
    """Give the path of a task's worktree on this host, creating it if need be. A worker does this by itself.

    Example: taskctl task worktree 7 --as coder
    """
    if not has_own_files():
        return show(current().call("task_worktree", {"task_id": task_id}))
    from taskctl.config.host import load_config
    from taskctl.projects.calls import through
    from taskctl.projects.workspaces import open_workspace

    return show(open_workspace(load_config(), through(current().call), task_id, threading.Event()).shown())
