from typing import Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import print_bytes
from taskctl.errors import Invalid, Unavailable
from taskctl.programs.own_process import require_own_process

ALIASES = ("dump", "db export|dump")


def command(
    with_secrets: Annotated[
        bool, typer.Option("--with-secrets", help="Include webhook secrets, token hashes and private URLs.")
    ] = False,
) -> None:
    """Write the whole board to stdout as JSON lines, from one snapshot. `import board` restores it.

    Example: taskctl export --with-secrets > board.jsonl
    """
    from taskctl.formats.backlog import Backlog
    from taskctl.transfer.export import export_board

    require_own_process()
    if current().forced_format in ("csv", "table"):
        raise Invalid("An export is always JSON lines", "For a spreadsheet, use: taskctl task list --csv")
    with Backlog(_write) as backlog:
        export_board(current().operator_board("export"), backlog.put, with_secrets)


def _write(lines: bytes) -> None:
    try:
        print_bytes(lines)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Unavailable(f"Cannot write the export, which is incomplete: {error.strerror}") from None
