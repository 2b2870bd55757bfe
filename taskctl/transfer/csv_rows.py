"""CSV as a sheet: finds its separator and header row, and leaves out the rows that are not tasks."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.transfer.columns import Column, columns_of, letters, recognise, require_chosen
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Spool
from taskctl.transfer.trackers import CSV_TRACKERS, Tracker

_NAME_THE_TITLE = "Head that column Title, or name it with: --map 'HEADING=title'"
_ENCODING_ADVICE = "Save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
_SEPARATORS = (",", ";", "\t", "|")
_ROWS_SEARCHED = 50
_SAMPLE_CHARACTERS = 1 << 17
# Left at the end of a sheet that was pasted from a chat.
_CODE_FENCE = "```"
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    separator: str
    number: int
    tracker: Tracker
    columns: list[Column]

    @property
    def fields(self) -> set[str]:
        return {column.field for column in self.columns if column.field}

    @property
    def has_title(self) -> bool:
        return not self.fields.isdisjoint(("title", "description"))

    @property
    def width(self) -> int:
        return sum(bool(column.heading) for column in self.columns)

    @property
    def is_unmistakable(self) -> bool:
        known = sum(bool(column.field) for column in self.columns)
        could_be_a_task = any(letters(column.heading) in ("done", "completed", "complete") for column in self.columns)
        return known > 3 or (known == self.width and not could_be_a_task)


class CsvSheet:
    unit = "row"

    def __init__(self, spool: Spool, encoding: str, chosen: Mapping[str, str], report: Report) -> None:
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            "".encode(codec)
        except LookupError:
            raise Invalid(f"--encoding: {encoding!r} is not known", _ENCODING_ADVICE) from None
        self.open = partial(spool.text, encoding=codec, advice=_ENCODING_ADVICE)
        with self.open("Checking") as file:
            self.header = _find_header(file.read(_SAMPLE_CHARACTERS), chosen)
        self.tracker, self.columns = self.header.tracker, self.header.columns
        require_chosen(self.columns, chosen)
        if "title" not in self.header.fields:
            column = next(column for column in self.columns if column.field == "description")
            self.columns[column.position] = replace(column, field="title")
            reason = "No column is headed as the title, so this one gave the titles. To choose: --map 'HEADING=title'"
            report.changed(reason, column.heading)

    def rows(self, stage: str, report: Report) -> Iterator[tuple[int, list[str]]]:
        header, headings = self.header, [column.heading for column in self.columns]
        width = len(headings)
        with self.open(stage) as file:
            for number, row in _rows_of(file, header.separator):
                if number == header.number or not any(row) or row == [_CODE_FENCE]:
                    continue
                if number < header.number or row == headings:
                    report.skipped("Above the header, or the header again", f"row {number}: {' '.join(row)}")
                elif _is_total(row):
                    report.skipped("A row of totals", f"row {number}")
                elif len(row) == width:
                    yield number, row
                elif any(row[width:]):
                    raise Invalid(
                        f"row {number}, column {width + 1}: the row has more cells than the header",
                        f"Put quotes round any cell that holds {header.separator!r}.",
                    )
                else:
                    yield number, row[:width] + [""] * (width - len(row))


def _rows_of(file: IO[str], separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Numbered as a spreadsheet shows them."""
    csv.field_size_limit(limits.TEXT_BYTES)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict), 1):
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        if "field limit" in str(error):
            raise Invalid(f"row {number + 1}: a cell is larger than the limit of 1 MiB") from None
        advice = 'Put the whole cell in quotes, and double each quote inside it: "Say ""hi""".'
        raise Invalid(f"row {number + 1}: a quote is unclosed or misplaced ({error})", advice) from None


def _find_header(sample: str, chosen: Mapping[str, str]) -> _Header:
    """The row that has a title column and names the most fields."""
    rows = []
    for separator in _SEPARATORS:
        for number, cells in islice(_rows_of(io.StringIO(sample, newline=""), separator, strict=False), _ROWS_SEARCHED):
            tracker = recognise(cells, CSV_TRACKERS)
            rows.append(_Header(separator, number, tracker, columns_of(cells, tracker, chosen)))
    candidates = [row for row in rows if row.has_title]
    if not candidates:
        raise Invalid(f"None of the first {_ROWS_SEARCHED} rows is a header with a title column", _NAME_THE_TITLE)
    best = max(candidates, key=lambda row: (len(row.fields), -row.number))
    if not best.is_unmistakable:
        # A task's own cells, such as Done and Task, can read as headings. The first full row is then the header.
        best = next(row for row in rows if row.separator == best.separator and row.width >= best.width)
        if not best.has_title:
            raise Invalid(f"The header in row {best.number} has no title column", _NAME_THE_TITLE)
    return best


def _is_total(row: list[str]) -> bool:
    first = next(filter(None, row))
    if len(first) > 13 or not _TOTAL.fullmatch(first):
        return False
    return all(re.fullmatch(r"[\d.,: ]*", cell) for cell in row[row.index(first) + 1 :])
