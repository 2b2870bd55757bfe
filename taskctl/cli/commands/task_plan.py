import os
from typing import Annotated

import typer

from taskctl.cli.generated import with_environment
from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats.documents import STDIN, read_document
from taskctl.formats.jsonio import Json
from taskctl.tools.catalog import resolve

ALIASES = ("apply", "task apply|import", "plan apply|import|load|create|submit|run")
_COLUMNS = ("id", "key", "title", "assigned_to_agent")
_DRY_RUN_COLUMNS = ("key", "title", "assigned_to_agent", "project", "reviewer", "parent", "depends_on", "created")


def command(
    file: Annotated[str, typer.Argument(help="YAML or JSON, or - for stdin.")],
    project: Annotated[str | None, typer.Option(metavar="NAME", help="For tasks that name no project.")] = None,
    reviewer: Annotated[str | None, typer.Option(metavar="WHO", help="For tasks that name no reviewer.")] = None,
    assignee: Annotated[
        str | None, typer.Option("--assignee", "--assign", metavar="AGENT", help="For tasks that name no assignee.")
    ] = None,
    check: Annotated[str | None, typer.Option(metavar="NAME", help="For tasks that name no check.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the plan and show its tasks; create nothing.")
    ] = False,
    task_list: Annotated[
        str | None, typer.Option("--list", metavar="TAG", help="Which list of a claude-task-master file to read.")
    ] = None,
) -> None:
    """Create a whole graph of tasks in one transaction.

    The file is a list of tasks, alone or under `tasks`. Each takes the parameters of task_create, and a `key`
    by which others name it in `depends_on`, `follows` and `parent`. What is under `defaults` applies to each task
    that does not give its own. The tasks.json of claude-task-master is read too.

    Example: taskctl task plan plan.yaml --dry-run
    """
    plan, warnings = _read_plan(file, task_list)
    plan |= {name: value for name, value in (("project", project), ("reviewer", reviewer)) if value is not None}
    options = {name: value for name, value in (("assigned_to_agent", assignee), ("check", check)) if value is not None}
    if options and isinstance(own := plan.get("defaults") or {}, dict):
        plan["defaults"] = _overridden(own, options)
    result = current().call(
        "task_plan", with_environment(*resolve("task_plan", plan | {"dry_run": True} if dry_run else plan))
    )
    warnings += result.get("warnings", [])
    show(result | ({"warnings": warnings} if warnings else {}), _DRY_RUN_COLUMNS if result.get("dry_run") else _COLUMNS)


def _read_plan(file: str, task_list: str | None) -> tuple[Json, list[str]]:
    """With what was changed in reading it."""
    from taskctl.transfer.task_master import Conversion, task_lists

    document = read_document(file)
    if not isinstance(document, dict | list):
        raise Invalid(f"{file} should hold a list of tasks")
    if lists := task_lists(document):
        conversion = Conversion(None if file == STDIN else os.path.realpath(os.path.expanduser(file)))
        return {"tasks": conversion.plan(lists, task_list)}, conversion.warnings
    if task_list:
        raise Invalid(f"--list is for the tasks.json of claude-task-master, and {file} is not one")
    return {"tasks": document} if isinstance(document, list) else {key.lower(): it for key, it in document.items()}, []


def _overridden(defaults: Json, options: Json) -> Json:
    from taskctl.tasks.plans import with_usual_keys

    return {
        key: value for key, value in defaults.items() if with_usual_keys({key: value}).keys().isdisjoint(options)
    } | options
