from functools import partial
from typing import Annotated

import typer

from taskctl.cli.importing import DryRun, File, Ready, import_file
from taskctl.cli.invocation import current
from taskctl.errors import Invalid


def command(
    file: File,
    dry_run: DryRun = False,
    ready: Ready = False,
    columns: Annotated[
        list[str] | None, typer.Option("--map", metavar="HEADING=FIELD", help="Say what a column holds.")
    ] = None,
    date_order: Annotated[
        str | None, typer.Option(metavar="dmy|mdy", help="How to read 03/04/2027 where no other date shows it.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
) -> None:
    """Import tasks from a spreadsheet saved as CSV. Only a title column is required.

    Example: taskctl import csv backlog.csv --map "Target day=deadline" --dry-run
    """
    from taskctl.transfer.csv_tasks import CsvOptions, read_csv

    if date_order and date_order.lower() not in ("dmy", "mdy"):
        raise Invalid("--date-order should be dmy or mdy")
    pairs = [pair.rpartition("=") for pair in columns or ()]
    if not all(heading for heading, _, _ in pairs):
        raise Invalid("--map should be HEADING=FIELD, such as 'Target day=deadline'")
    chosen = {heading: name.strip().lower() for heading, _, name in pairs}
    with current().operator_board("import csv").read() as tx:
        options = CsvOptions(tx.now, tx.zone, encoding, date_order and date_order.lower(), chosen)
    import_file("csv", file, partial(read_csv, options), dry_run, ready)
