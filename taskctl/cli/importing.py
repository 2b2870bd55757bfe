"""What the import commands share: their options, the progress bar, and the report."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from taskctl.cli.invocation import current
from taskctl.cli.output import show
from taskctl.errors import Invalid
from taskctl.formats.text import printable
from taskctl.programs import own_process

if TYPE_CHECKING:
    from taskctl.store.board import Board
    from taskctl.transfer.records import Record
    from taskctl.transfer.report import Report
    from taskctl.transfer.spool import Progress, Spool

File = Annotated[str, typer.Argument(metavar="FILE", help="A path, or - for stdin.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report what would happen, and change nothing.")]
Ready = Annotated[bool, typer.Option("--ready", help="Let agents take unassigned open tasks; default: triage.")]
Project = Annotated[str | None, typer.Option(metavar="NAME", help="The project that the tasks are work on.")]
_PLACES_ON_SCREEN = 5


def import_file(
    source: str,
    path: str,
    read: Callable[["Spool", "Report"], Iterable["Record"]],
    dry_run: bool,
    ready: bool,
    project: str | None,
) -> None:
    from taskctl.transfer.loader import import_records
    from taskctl.transfer.spool import spooled

    with _reporting(f"import {source}", source, dry_run) as (board, report, progress), spooled(path, progress) as spool:
        import_records(
            board, report, ready, project and _known_project(board, project, report), partial(read, spool, report)
        )


def _known_project(board: "Board", typed: str, report: "Report") -> str:
    from taskctl.formats.values import parse_project_name

    try:
        name = parse_project_name(typed)
    except ValueError as error:
        raise Invalid(f"--project: {error}") from None
    if name not in board.config.file.projects:
        report.afterwards.append(f"This host has no project {name}. To add it: taskctl project add {name} PATH")
    return name


def reporting(command: str, source: str, dry_run: bool) -> AbstractContextManager[tuple["Board", "Report", "Progress"]]:
    own_process.require_own_process()
    return _reporting(command, source, dry_run)


@contextmanager
def _reporting(command: str, source: str, dry_run: bool) -> Iterator[tuple["Board", "Report", "Progress"]]:
    from taskctl.transfer.report import Report

    board, report = current().operator_board(command), Report(source, dry_run)
    with _progress_bar() as progress, _seldom_collecting():
        yield board, report, progress
    if current().format == "table":
        print(printable("\n".join(_in_words(report))))
    else:
        show(report.to_json())


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some takes a tenth of an import's time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _progress_bar() -> Iterator["Progress"]:
    from taskctl.transfer.spool import no_progress

    # The warm helper takes only small files.
    if own_process.serving_others or not sys.stderr.isatty():
        yield no_progress
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        job = bar.add_task("Reading", total=None)
        yield lambda stage, done, total: bar.update(job, description=stage, completed=done, total=total)


def _in_words(report: "Report") -> Iterator[str]:
    result = report.to_json()
    if report.tracker:
        yield f"Read as an export of {report.tracker}"
    for heading, name in (
        ("Would import" if report.dry_run else "Imported", "imported"),
        ("Already here", "already_here"),
    ):
        counts = [f"{what.replace('_', ' ')} {number:,}" for what, number in result[name].items() if number]
        if counts or name == "imported":
            yield f"{heading}: {', '.join(counts) or 'nothing'}"
    for note in result["notes"]:
        yield f"\n{note['what'].capitalize()} {note['count']:,}: {note['reason']}"
        yield from (f"  {place}" for place in note["where"][:_PLACES_ON_SCREEN])
        if note["count"] > _PLACES_ON_SCREEN:
            yield f"  and {note['count'] - _PLACES_ON_SCREEN:,} more"
    yield from (f"\n{line}" for line in report.afterwards)
    if report.dry_run:
        yield "\nThis was a dry run, and nothing was changed."
