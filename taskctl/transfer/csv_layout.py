"""Finds a sheet's separator and header row, and what each column means."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import IO

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats import limits

# Each field's headings, the best first. Case, spaces and punctuation do not count.
HEADINGS = {
    "id": "id, issue key, key, task id, issue id, ticket id, number, no, nr, ref, #",
    "uuid": "uuid",
    "title": "title, task title, task name, summary, task, subject, name, action item, todo, issue, item",
    "description": "description, task description, details, body, desc, notes, note",
    "status": "status, task status, state, done, completed, complete",
    "priority": "original priority, priority, prio, importance",
    "category": "category, project, project name, type, issue type",
    "assigned_to_agent": "assigned to agent, assignee, assigned to, assigned, assign, agent, owner, responsible",
    "created_by_agent": "created by agent, created by, creator, reporter, author",
    "deadline": "deadline, due, due date, due at, due on, due by, date due, deadline date, target date",
    "not_before": "not before, start date, start, starts, defer until, scheduled",
    "created_at": "created at, created, created on, created date, date created, creation date",
    "updated_at": "updated at, updated, updated on, modified, last modified, last updated",
    "closed_at": "closed at, completed at, completed on, date completed, closed on, resolved at, resolved",
    "estimated_minutes": "estimated minutes, estimate minutes, estimate min, estimate mins, minutes, estimate",
    "estimated_hours": "estimated hours, estimate hours, estimate h, estimate hrs, hours",
    "actual_minutes": "actual minutes",
    "tags": "tags, tag, labels, label",
    "requires": "requires",
    "comments": "comments, comment",
    "parent": "parent task id, parent, parent id, parent task, parent key, subtask of",
    "depends_on": "depends on, depends, dependencies, dependency, blocked by, prerequisites, predecessors, after, "
    "blocked by dependencies",
    "follows": "follows",
    "status_note": "status note",
    "external_ref_type": "external ref type",
    "external_ref_id": "external ref id",
    "check": "check",
    "after_hours_auth": "after hours auth",
    "triage": "triage",
    "untrusted": "untrusted",
    "metadata": "metadata",
}
# Several columns may feed one of these.
LISTS = ("tags", "requires", "comments", "depends_on", "follows")
# Maps a column to the metadata, as if its heading were unknown.
NO_FIELD = "extra"
_NAME_THE_TITLE = "Head that column Title, or name it with: --map 'HEADING=title'"
_SEPARATORS = (",", ";", "\t", "|")
_ROWS_SEARCHED = 50
_SAMPLE_CHARACTERS = 1 << 17


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading[:200].casefold()) or heading.strip()


_MEANINGS = {
    _letters(heading): (field, rank)
    for field, headings in HEADINGS.items()
    for rank, heading in enumerate(headings.split(", "))
}


@dataclass(frozen=True)
class Layout:
    separator: str
    header_row: int
    headings: list[str]
    # Each column's field, or None where we have none.
    fields: list[str | None]

    @property
    def width(self) -> int:
        return sum(map(bool, self.headings))

    @property
    def is_plainly_a_header(self) -> bool:
        known = sum(map(bool, self.fields))
        could_be_a_task = not {"done", "completed", "complete"}.isdisjoint(map(_letters, self.headings))
        return known > 3 or (known == self.width and not could_be_a_task)

    def place(self, row: int, column: int) -> str:
        return f"row {row}, column {column + 1} ({self.headings[column][:60] or 'no heading'})"


def rows_of(file: IO[str], separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Numbered as a spreadsheet shows them."""
    csv.field_size_limit(limits.TEXT_BYTES)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict), 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        if "field limit" in str(error):
            raise Invalid(f"row {number + 1}: a cell is larger than the limit of 1 MiB") from None
        advice = 'Put the whole cell in quotes, and double each quote inside it: "Say ""hi""".'
        raise Invalid(f"row {number + 1}: a quote is unclosed or misplaced ({error})", advice) from None


def find_layout(file: IO[str], chosen: Mapping[str, str]) -> Layout:
    """The header is the row that has a title column and names the most fields. `chosen` maps headings to fields."""
    meanings = dict(_MEANINGS)
    for heading, field in chosen.items():
        if field == NO_FIELD:
            meanings.pop(_letters(heading), None)
        elif _letters(field) in _MEANINGS:
            meanings[_letters(heading)] = _MEANINGS[_letters(field)][0], -1
        else:
            raise Invalid(f"--map: there is no field {field!r}", did_you_mean(field, [*HEADINGS, NO_FIELD]))
    sample = file.read(_SAMPLE_CHARACTERS)
    rows = [
        Layout(separator, number, cells, _fields(cells, meanings))
        for separator in _SEPARATORS
        for number, cells in islice(rows_of(io.StringIO(sample, newline=""), separator, strict=False), _ROWS_SEARCHED)
    ]
    candidates = [row for row in rows if "title" in row.fields]
    if not candidates:
        raise Invalid(f"None of the first {_ROWS_SEARCHED} rows is a header with a title column", _NAME_THE_TITLE)
    best = max(candidates, key=lambda layout: (len(set(layout.fields) - {None}), -layout.header_row))
    if not best.is_plainly_a_header:
        # A task's own cells, such as Done and Task, can read as headings. The first full row is then the header.
        best = next(row for row in rows if row.separator == best.separator and row.width >= best.width)
        if "title" not in best.fields:
            raise Invalid(f"The header in row {best.header_row} has no title column", _NAME_THE_TITLE)
    for heading in chosen:
        if _letters(heading) not in map(_letters, best.headings):
            raise Invalid(f"--map: there is no column {heading!r}", did_you_mean(heading, best.headings))
    return best


def _fields(headings: list[str], meanings: Mapping[str, tuple[str, int]]) -> list[str | None]:
    fields: list[str | None] = [None] * len(headings)
    meant = [(*meanings[key], column) for column, key in enumerate(map(_letters, headings)) if key in meanings]
    for field, _, column in sorted(meant):
        if field in LISTS or field not in fields:
            fields[column] = field
    if "title" not in fields and "description" in fields:
        fields[fields.index("description")] = "title"
    return fields
