from typing import Annotated

import typer

from taskctl.cli.completion import complete_task
from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid

ALIASES = ("task tree", "dep tree|graph")


def command(
    task_id: Annotated[
        str | None,
        typer.Argument(metavar="TASK_ID", help="Only what leads to and from this task.", autocompletion=complete_task),
    ] = None,
    tree: Annotated[bool, typer.Option("--tree", help="Print a tree, in a pipe too.")] = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False,
    with_closed: Annotated[bool, typer.Option("--all", help="Include closed tasks' dependencies.")] = False,
) -> None:
    """Draw the dependencies as a tree, with each task above those that it waits for, or as Mermaid.

    Example: taskctl task graph 7 --mermaid
    """
    from taskctl.cli import graph_drawing

    if tree and mermaid:
        raise Invalid("Give either --tree or --mermaid")
    graph = current().call("task_graph", {"task_id": task_id, "all": with_closed})
    if mermaid:
        print("\n".join(graph_drawing.mermaid(graph)))
    elif tree or current().format == "table":
        print("\n".join(graph_drawing.tree(graph)) or "No dependencies.")
    elif current().format == "json":
        show(graph, already_done=False)
    else:
        show({"items": graph["dependencies"]}, ("task_id", "depends_on_task_id", "dependency_type", "holds"))
