import sys
from typing import Annotated

import typer

from taskctl.cli.completion import complete_task
from taskctl.cli.invocation import current
from taskctl.cli.output import print_bytes, show
from taskctl.cli.projects import has_own_files
from taskctl.formats.text import printable


def command(
    task_id: Annotated[str, typer.Argument(metavar="TASK_ID", help="The task.", autocompletion=complete_task)],
    stat: Annotated[bool, typer.Option("--stat", help="Only count the files and lines.")] = False,
) -> None:
    """Print a task's changes as a unified diff, even in a pipe.

    In review, that is the commit under review. Once done, it is what landed.

    Example: taskctl task diff 7
    """
    from taskctl.config.host import load_config
    from taskctl.projects.calls import through
    from taskctl.projects.diffs import patch_of, task_diff

    config, task = load_config(), through(current().call)("task", task_id=task_id) if has_own_files() else {}
    is_here, as_json = task and task["project"] in config.file.projects, current().forced_format in ("json", "jsonl")
    if is_here and not (as_json or stat):
        # Whole and byte for byte, so that `git apply` takes it.
        patch = patch_of(config, task)
    else:
        found = task_diff(config, task) if is_here else current().call("task_diff", {"task_id": task_id})
        if stat:
            return show({name: found[name] for name in ("task_id", "commit", "files", "insertions", "deletions")})
        if as_json:
            return show(found, already_done=False)
        if found["truncated"]:
            print("Warning: the diff is too long, and was cut", file=sys.stderr)
        patch = found["diff"]
    if sys.stdout.isatty():
        patch = printable(patch) or "No changes.\n"
    return print_bytes(patch.encode(errors="surrogateescape"))
