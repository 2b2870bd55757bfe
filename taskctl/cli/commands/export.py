import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import call_and_show, print_bytes
from taskctl.errors import Conflict, Invalid, Unavailable
from taskctl.programs.own_process import require_own_process

ALIASES = ("dump", "db export|dump", "task export")


def command(
    output: Annotated[str | None, typer.Argument(metavar="[PATH]", help="A new file. Default: stdout.")] = None,
    with_secrets: Annotated[
        bool, typer.Option("--with-secrets", help="Include webhook secrets, token hashes and private URLs.")
    ] = False,
) -> None:
    """Write the whole board as JSON lines, from one snapshot. `import board` restores it.

    With --csv it writes only the tasks, for a spreadsheet.

    Example: taskctl export --with-secrets > board.jsonl
    """
    from taskctl.formats.backlog import Backlog
    from taskctl.tools.catalog import resolve
    from taskctl.transfer.export import export_board

    require_own_process()
    invocation = current()
    if invocation.forced_format == "table":
        raise Invalid("An export is JSON lines or CSV", "To read the tasks, use: taskctl task list")
    if output in ("csv", "json", "jsonl"):
        raise Invalid(f"{output} is a format, not a file", f"Use --{output}, or name the file ./{output}.")
    if output and output.lower().endswith(".csv"):
        invocation.forced_format = invocation.forced_format or "csv"
    with nullcontext() if output in (None, "-") else _printing_to(Path(str(output)).expanduser()):
        if invocation.forced_format == "csv":
            call_and_show(*resolve("task_query", {"action": "list", "sort": "id"}))
            return
        with Backlog(_write) as backlog:
            export_board(invocation.operator_board("export"), backlog.put, with_secrets)


@contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    from taskctl.formats.files import replacing

    if os.path.lexists(path):
        raise Conflict(f"{path} exists", "Choose another name, or remove it first.")
    try:
        with replacing(path) as draft, draft.open("w") as file, redirect_stdout(file):
            yield
    except OSError as error:
        raise Unavailable(f"Cannot write {path}: {error.strerror}", "Nothing was saved.") from None


def _write(lines: bytes) -> None:
    try:
        print_bytes(lines)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Unavailable(f"Cannot write the export, which is incomplete: {error.strerror}") from None
