from typing import Annotated

import typer

from taskctl.cli.generated import with_environment
from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats.documents import read_document
from taskctl.tools.catalog import resolve

ALIASES = ("apply", "task apply|import", "plan apply|import|load|create|submit|run")


def command(
    file: Annotated[str, typer.Argument(help="YAML or JSON, or - for stdin.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="For tasks that name no project.")] = None,
    reviewer: Annotated[str | None, typer.Option(metavar="WHO", help="For tasks that name no reviewer.")] = None,
) -> None:
    """Create a whole graph of tasks in one transaction.

    The file is a list of tasks, alone or under `tasks`. Each takes the parameters of task_create, and a `key`
    by which others name it in `depends_on`, `follows` and `parent`.

    Example: taskctl task plan plan.yaml
    """
    document = read_document(file)
    if not isinstance(document, dict | list):
        raise Invalid(f"{file} should hold a list of tasks")
    plan = {"tasks": document} if isinstance(document, list) else {key.lower(): it for key, it in document.items()}
    plan |= {name: value for name, value in (("project", project), ("reviewer", reviewer)) if value is not None}
    show(
        current().call("task_plan", with_environment(*resolve("task_plan", plan))),
        ("id", "key", "title", "assigned_to_agent"),
    )
