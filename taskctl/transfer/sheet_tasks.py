"""Reads tasks from a sheet. A first pass learns what only the whole sheet can say: its ids and its order of dates."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from taskctl.errors import Invalid
from taskctl.formats import times
from taskctl.formats.values import parse_agent_id, parse_project_name
from taskctl.store.transaction import Row
from taskctl.transfer import cells, sheet_links
from taskctl.transfer.columns import LISTS, NO_FIELD, Column, Sheet
from taskctl.transfer.csv_rows import CsvSheet
from taskctl.transfer.json_rows import JsonSheet
from taskctl.transfer.records import Record, own_uuid, stable_uuid
from taskctl.transfer.report import Report
from taskctl.transfer.sheet_links import SheetLinks
from taskctl.transfer.sheet_statuses import settle_status
from taskctl.transfer.spool import Spool
from taskctl.transfer.trackers import SPREADSHEET

_TIMES = ("deadline", "not_before", "created_at", "updated_at", "closed_at", "started_at", "cancelled_at")
_PROSE = ("title", "description", "status_note", "comments")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "id": str,
    "project": parse_project_name,
    "reviewer": parse_agent_id,
    "priority": cells.priority,
    "estimated_minutes": cells.minutes,
    "estimated_hours": partial(cells.minutes, unit=60),
    "estimated_seconds": cells.seconds_as_minutes,
    "actual_minutes": cells.minutes,
    "actual_seconds": cells.seconds_as_minutes,
    "indent": cells.minutes,
    "tags": cells.parts,
    "assignees": cells.parts,
    "requires": lambda cell: sorted(cells.parts(cell.casefold())),
    "metadata": cells.json_object,
    "check": cells.check_name,
    "comments": cells.plain_comment,
    **dict.fromkeys(("depends_on", "follows", "blocks", "related"), lambda cell: [cells.text(cell)]),
    **dict.fromkeys(("after_hours_auth", "triage", "untrusted", "done", "archived"), cells.switch),
}
# Once parsed, these are minutes too.
_STAND_INS = {
    "estimated_hours": "estimated_minutes",
    "estimated_seconds": "estimated_minutes",
    "actual_seconds": "actual_minutes",
}
# Columns of `task list --csv` that the board works out for itself.
_DERIVED = ("priority", "assigned_at", "escalation_level", "status_changed_at", "last_activity_at", "is_blocked")
# Elsewhere these headings mean something else, such as a category.
_OURS_ALONE = ("project", "reviewer")
_STARTS_AS_JSON = re.compile(rb'(\xef\xbb\xbf)?(\s*(```|//|/\*).*\n)*\s*(\[\s*[{\]]|\{\s*")')
_LABEL = re.compile(r"\s@(\S+)")
_DAY_AND_MONTH = re.compile(r"(\d\d? [a-z]{3,9}|[a-z]{3,9} \d\d?)(?= at | \d\d?(:|am|pm)|$)", re.IGNORECASE)


@dataclass(frozen=True)
class SheetOptions:
    now: datetime
    zone: ZoneInfo
    encoding: str = "utf-8"
    date_order: str | None = None
    # Headings, and the fields that the user says they mean.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Words in lower case, and the statuses that the user says they mean.
    statuses: Mapping[str, str] = field(default_factory=dict)


def read_sheet(options: SheetOptions, spool: Spool, report: Report) -> Iterator[Record]:
    if _STARTS_AS_JSON.match(spool.read("Checking").read(1000)):
        return _Reader(JsonSheet(spool, options.columns), options, report).records()
    return _Reader(CsvSheet(spool, options.encoding, options.columns, report), options, report).records()


class _Reader:
    """A person can fix a cell of their own sheet, so a bad one is refused. A tracker's is kept and reported."""

    def __init__(self, sheet: Sheet, options: SheetOptions, report: Report) -> None:
        self.sheet, self.tracker, self.options, self.report = sheet, sheet.tracker, options, report
        self.is_export = self.tracker is not SPREADSHEET
        report.tracker = self.tracker.name if self.is_export else None
        self.is_ours = any(column.heading == "original_priority" for column in sheet.columns)
        if self.is_ours:
            sheet.columns = [replace(it, field=it.heading) if it.heading in _OURS_ALONE else it for it in sheet.columns]
        self.placeholders = frozenset() if self.is_ours else cells.NOTHING
        self.known = sorted((one for one in sheet.columns if one.field), key=lambda one: (one.rank, one.position))
        self.first = {column.field: column for column in reversed(self.known)}
        self.has_links = not self.first.keys().isdisjoint(sheet_links.FIELDS)
        self.links = SheetLinks(sheet.unit, report, may_guess=self.is_export)
        self.stand_ins = [name for name in _STAND_INS if name in self.first]
        self.seen: Counter[str] = Counter()
        self.orders = self._date_orders(self._survey())
        self.parsers = [(one, one.position, str(one.field), self._parser(one)) for one in self.known]
        self.extra_keys = self._extra_keys()
        self.unreported = dict(self.extra_keys)

    def records(self) -> Iterator[Record]:
        """Todoist has rows of other types: a note is on the task above it, and a section heads the tasks below."""
        task: Record | None = None
        section = None
        for number, row in self.sheet.rows("Importing", self.report):
            record = self._parsed(number, row)
            row_type = record.fields.pop("row_type", "task").lower()
            if record.fields.pop("skip", None):
                self.report.skipped(f"It has {self.first['skip'].heading}, so it is no task", record.where)
            elif self.is_export and record.fields.keys().isdisjoint(("title", "id", "description")):
                self.report.skipped("It has no title and no id", f"{record.where}: {' '.join(row)}")
            elif row_type == "task":
                if task:
                    yield task
                record.fields.setdefault("section", section or "")
                task = self._finished(record, number, row)
            elif row_type == "section":
                if task:
                    yield task
                task, section = None, record.fields.get("title")
            elif row_type == "note" and task and (given := record.fields.get)("title"):
                written = {"author": given("created_by_agent"), "created_at": given("deadline")}
                task.comments.append(written | {"content": given("title")})
            else:
                self.report.skipped("Neither a task nor a note on one", f"{record.where}: {' '.join(row)}")
        if task:
            yield task

    def _place(self, number: int, column: Column) -> str:
        position = f"column {column.position + 1} " if self.sheet.unit == "row" else ""
        return f"{self.sheet.unit} {number}, {position}({column.heading[:60] or 'no heading'})"

    def _positions(self, *fields: str) -> list[int]:
        return [column.position for column in self.known if column.field in fields]

    def _survey(self) -> dict[int, dict[str, int]]:
        """For each column of times, the orders of day and month that it shows, and the first row to show each."""
        orders: dict[int, dict[str, int]] = {position: {} for position in self._positions(*_TIMES)}
        ids, second_ids, blocks = self._positions("id"), self._positions("second_id"), self._positions("blocks")
        row_of_id, title = self.links.row_of_id, self.first["title"].position
        for number, row in self.sheet.rows("Checking", Report("csv")):
            for position, shown in orders.items():
                if order := cells.date_order(row[position]):
                    shown.setdefault(order, number)
            for position in ids + second_ids:
                if row[position].lower() in cells.NOTHING:
                    continue
                if cells.is_rounded(row[position]):
                    raise Invalid(
                        f"{self._place(number, self.sheet.columns[position])}: a spreadsheet has rounded this id",
                        "Import the file as the tracker saved it.",
                    )
                first = row_of_id.setdefault(cells.key(row[position]), number)
                # A tracker lists a task again where it is in two places, and the loader takes it once.
                if first != number and position in ids and not self.is_export:
                    raise Invalid(f"{self._place(number, self.first['id'])}: row {first} has the same id")
            if self.has_links:
                self.links.note_row(number, row[title], [row[position] for position in blocks])
        self.links.turn_round()
        return orders

    def _date_orders(self, orders: dict[int, dict[str, int]]) -> dict[int | None, str | None]:
        """For each column of times, and under None for the sheet as a whole."""
        for position, shown in orders.items():
            if len(shown) > 1 and not self.options.date_order:
                raise Invalid(
                    f"{self._place(max(shown.values()), self.sheet.columns[position])}: the column mixes day/month "
                    f"(row {shown['dmy']}) with month/day (row {shown['mdy']})",
                    "Write the dates as YYYY-MM-DD.",
                )
        in_sheet = {order for shown in orders.values() for order in shown}
        evidence = {position: set(shown) or in_sheet for position, shown in [*orders.items(), (None, {})]}
        return {key: self.options.date_order or (min(one) if len(one) == 1 else None) for key, one in evidence.items()}

    def _parser(self, column: Column) -> Callable[..., Any]:
        if column.field not in _TIMES:
            return self.tracker.parsers.get(str(column.field)) or _PARSERS.get(str(column.field), cells.text)
        parse = partial(cells.due, by_day=self.tracker.due_by_day) if column.field == "deadline" else cells.moment
        known: Row = {"order": self.orders[column.position], "now": self.options.now, "zone": self.options.zone}
        return lru_cache(maxsize=4096)(partial(parse, **known))

    def _extra_keys(self) -> dict[int, str]:
        """The metadata key of each column that we have no field for."""
        keys: dict[int, str] = {}
        for column in self.sheet.columns:
            if column.field is None and not (self.is_ours and column.heading in _DERIVED):
                is_free = column.heading and column.heading not in keys.values()
                numbered = f"{column.heading} (column {column.position + 1})".strip()
                keys[column.position] = column.heading if is_free else numbered
        return keys

    def _parsed(self, number: int, row: list[str]) -> Record:
        record = Record(f"{self.sheet.unit} {number}", "", (), {})
        values = record.fields
        for column, position, name, parse in self.parsers:
            cell = row[position]
            if not cell or (name not in _PROSE and len(cell) < 11 and cell.lower() in self.placeholders):
                continue
            try:
                if name in LISTS:
                    values[name] = values.get(name, []) + parse(cell)
                elif name in values:
                    record.extra[column.heading] = cell
                elif name == "deadline" and "timezone" in self.first:
                    values[name] = self._due_in_words(record, cell, row, parse)
                else:
                    values[name] = parse(cell)
            except ValueError as error:
                if not self.is_export or isinstance(error, cells.AmbiguousDate):
                    as_text = shlex.quote(f"{column.heading}={NO_FIELD}")
                    advice = f"Fix the cell, or keep the whole column as metadata with: --map {as_text}"
                    raise Invalid(f"{self._place(number, column)}: {error}", advice) from None
                record.extra[column.heading] = cell
                reason = f"This {column.heading} has no meaning here, so it went into the metadata"
                self.report.changed(reason, f"{record.where}: {cell}")
        return record

    def _due_in_words(self, record: Record, cell: str, row: list[str], parse: Callable[..., datetime]) -> datetime:
        """Todoist saves a date as it shows it: in the task's own zone, and without the year if that is this one."""
        zone = self.options.zone
        with suppress(ValueError):
            zone = ZoneInfo(times.zone_name(row[self.first["timezone"].position]))
        if not (found := _DAY_AND_MONTH.match(cell)):
            return parse(cell, zone=zone)
        due = parse(f"{found[0]} {self.options.now.year}{cell[found.end() :]}", zone=zone)
        self.report.changed("The date has no year, so it was taken as this year's", f"{record.where}: {cell}")
        return due

    def _finished(self, record: Record, number: int, row: list[str]) -> Record:
        values = record.fields
        if "title" not in values and not self.is_export:
            raise Invalid(f"{self._place(number, self.first['title'])}: the title is empty")
        values.setdefault("title", "")
        self._identify(record)
        self._keep_extras(record, row)
        self._fold_fields(record)
        settle_status(record, self.options.statuses, self.report)
        if "comments" in values:
            record.comments = [self._comment(*comment) for comment in values.pop("comments") if comment[2].strip()]
        if self.has_links:
            try:
                self.links.add_to(record, number)
            except sheet_links.AmbiguousTitle as error:
                raise Invalid(f"{self._place(number, self.first[error.field])}: {error.message}", error.hint) from None
        return record

    def _identify(self, record: Record) -> None:
        """An id alone will not do, since two sheets both count from 1. Rows that are alike are still two tasks."""
        values = record.fields
        own_id, uuid = values.pop("id", None), values.pop("uuid", None)
        if uuid:
            record.uuid = own_uuid("csv", uuid)
        elif own_id:
            record.uuid = stable_uuid("csv", cells.key(own_id), values["title"])
        else:
            described = (str(values.get(name)) for name in ("description", "category", "deadline", "parent"))
            alike = stable_uuid("csv", "", values["title"], *described)
            self.seen[alike] += 1
            record.uuid = alike if self.seen[alike] == 1 else stable_uuid(alike, str(self.seen[alike]))
        if own_id and self.is_export:
            values |= {"external_ref_type": self.tracker.name.lower(), "external_ref_id": own_id}
            record.has_lasting_ref = not (own_id.isdecimal() and len(own_id) < 10)
        elif own_id and not uuid and not self.is_ours:
            record.extra[self.first["id"].heading] = own_id

    def _keep_extras(self, record: Record, row: list[str]) -> None:
        if not self.extra_keys:
            return
        record.extra = {key: cells.text(row[at]) for at, key in self.extra_keys.items() if row[at]} | record.extra
        for position in [position for position in self.unreported if row[position]]:
            reason = "We have no field for this column, so it went into the metadata"
            self.report.changed(reason, self.unreported.pop(position))

    def _fold_fields(self, record: Record) -> None:
        """Turns the fields that a task does not have into those that it has."""
        values = record.fields
        for name in self.stand_ins:
            if name in values:
                values.setdefault(_STAND_INS[name], values.pop(name))
        if not self.tracker.headings and not self.options.columns:
            return
        values.pop("second_id", None)
        values.pop("timezone", None)
        values["untrusted"] = self.tracker.untrusted or values.get("untrusted")
        if values.pop("duration_unit", None) == "day" and "estimated_minutes" in values:
            values["estimated_minutes"] *= 24 * 60
        if people := values.pop("assignees", None):
            values["assigned_to_agent"] = people[0]
            if len(people) > 1:
                record.extra["assignees"] = people
                self.report.changed("A task has one assignee here, the first; the metadata has all", record.where)
        if "row_type" in self.first:
            values["tags"] = values.get("tags", []) + _LABEL.findall(values["title"])
            values["title"] = _LABEL.sub("", values["title"])

    def _comment(self, written: str, author: str, content: str) -> Row:
        try:
            when = cells.moment(written, self.orders[None], self.options.now, self.options.zone) if written else None
        except ValueError:
            return {"author": author, "content": f"{written}: {content}"}
        return {"author": author, "content": content, "created_at": when}
