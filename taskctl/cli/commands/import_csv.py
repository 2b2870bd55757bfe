from functools import partial
from typing import Annotated

import typer

from taskctl.cli.importing import DryRun, File, Project, Ready, import_file
from taskctl.cli.invocation import current
from taskctl.errors import Invalid, did_you_mean


def command(
    file: File,
    dry_run: DryRun = False,
    ready: Ready = False,
    project: Project = None,
    columns: Annotated[
        list[str] | None, typer.Option("--map", metavar="HEADING=FIELD", help="Say what a column holds.")
    ] = None,
    statuses: Annotated[
        list[str] | None, typer.Option("--status", metavar="WORD=STATUS", help="Say what a status of yours means.")
    ] = None,
    date_order: Annotated[
        str | None, typer.Option(metavar="dmy|mdy", help="How to read 03/04/2027 where no other date shows it.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
) -> None:
    """Import a spreadsheet, or an export of Jira, Linear, Todoist, Trello, Asana or GitHub.

    A spreadsheet needs only a title column. An export is recognised as the tracker saved it, in CSV or JSON.

    Example: taskctl import csv backlog.csv --map "Target day=deadline" --dry-run
    """
    from taskctl.transfer.sheet_tasks import SheetOptions, read_sheet

    if date_order and date_order.lower() not in ("dmy", "mdy"):
        raise Invalid("--date-order should be dmy or mdy")
    fields = _pairs(columns, "--map should be HEADING=FIELD, such as 'Target day=deadline'")
    words = _pairs(statuses, "--status should be WORD=STATUS, such as 'In QA=in_progress'")
    meanings = {word.lower(): _status(name) for word, name in words.items()}
    with current().operator_board("import csv").read() as tx:
        options = SheetOptions(tx.now, tx.zone, encoding, date_order and date_order.lower(), fields, meanings)
    import_file("csv", file, partial(read_sheet, options), dry_run, ready, project)


def _pairs(typed: list[str] | None, fault: str) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in typed or ()]
    if not all(left.strip() for left, _, _ in pairs):
        raise Invalid(fault)
    return {left.strip(): right.strip().lower() for left, _, right in pairs}


def _status(name: str) -> str:
    from taskctl.transfer import cells

    if (status := cells.status(name)) is None:
        raise Invalid(f"--status: {name[:60]!r} is not known", did_you_mean(name, cells.STATUS_WORDS))
    return status
