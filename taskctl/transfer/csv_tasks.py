"""Reads tasks from CSV. A first pass learns what only the whole sheet can say: its ids and its order of dates."""

import codecs
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from taskctl.errors import Invalid
from taskctl.store.search import fold
from taskctl.store.transaction import Row
from taskctl.transfer import csv_cells as cells
from taskctl.transfer.csv_layout import LISTS, NO_FIELD, find_layout, rows_of
from taskctl.transfer.records import Record, own_uuid, stable_uuid
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Spool

_TIMES = ("deadline", "not_before", "created_at", "updated_at", "closed_at")
_REFERENCES = ("parent", "depends_on", "follows")
_PROSE = ("title", "description", "status_note", "comments")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "id": cells.key,
    "status": cells.status,
    "priority": cells.priority,
    "estimated_minutes": cells.minutes,
    "estimated_hours": partial(cells.minutes, unit=60),
    "actual_minutes": cells.minutes,
    "tags": cells.parts,
    "requires": lambda cell: sorted(cells.parts(cell.casefold())),
    "metadata": cells.json_object,
    "check": cells.check_name,
    **dict.fromkeys(("comments", "depends_on", "follows"), lambda cell: [cells.text(cell)]),
    **dict.fromkeys(("after_hours_auth", "triage", "untrusted"), cells.switch),
}
# Columns of `task list --csv` that the board works out for itself.
_DERIVED = ("priority", "assigned_at", "escalation_level", "status_changed_at", "last_activity_at", "is_blocked")
# Left at the end of a sheet that was pasted from a chat.
_CODE_FENCE = "```"
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_ENCODING_ADVICE = "Save it as CSV UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16."


@dataclass(frozen=True)
class CsvOptions:
    now: datetime
    zone: ZoneInfo
    encoding: str = "utf-8"
    date_order: str | None = None
    # Headings, and the fields that the user says they mean.
    columns: Mapping[str, str] = field(default_factory=dict)


def read_csv(options: CsvOptions, spool: Spool, report: Report) -> Iterator[Record]:
    return _Sheet(options, spool, report).records()


class _Sheet:
    def __init__(self, options: CsvOptions, spool: Spool, report: Report) -> None:
        self.options, self.report = options, report
        try:
            encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
            "".encode(encoding)
        except LookupError:
            raise Invalid(f"--encoding: {options.encoding!r} is not known", _ENCODING_ADVICE) from None
        self.open = partial(spool.text, encoding=encoding, advice=_ENCODING_ADVICE)
        with self.open("Checking") as file:
            self.layout = find_layout(file, options.columns)
        self.columns = {name: column for column, name in enumerate(self.layout.fields) if name}
        self.has_references = any(name in self.columns for name in _REFERENCES)
        self.is_ours = "original_priority" in self.layout.headings
        self.placeholders = frozenset() if self.is_ours else cells.NOTHING
        # Jira names an issue by its key, and its parent by its number.
        spelt = [heading.casefold() for heading in self.layout.headings]
        self.second_id = spelt.index("issue id") if {"issue id", "issue key"} <= set(spelt) else None
        self.row_of_id: dict[str, int] = {}
        self.titles: Counter[int] = Counter()
        self.seen: Counter[str] = Counter()
        self.parsers = self._parsers(self._survey())
        self.extra_keys = self._extra_keys()

    def records(self) -> Iterator[Record]:
        for number, row in self._rows("Importing", self.report):
            yield self._record(number, row)

    def _rows(self, stage: str, report: Report) -> Iterator[tuple[int, list[str]]]:
        layout, width = self.layout, len(self.layout.headings)
        with self.open(stage) as file:
            for number, row in rows_of(file, layout.separator):
                if number == layout.header_row or not any(row) or row == [_CODE_FENCE]:
                    continue
                if number < layout.header_row or row == layout.headings:
                    report.skipped("Above the header, or the header again", f"row {number}: {' '.join(row)}")
                elif _is_total(row):
                    report.skipped("A row of totals", f"row {number}")
                elif any(row[width:]):
                    raise Invalid(
                        f"row {number}, column {width + 1}: the row has more cells than the header",
                        f"Put quotes round any cell that holds {layout.separator!r}.",
                    )
                else:
                    yield number, row[:width] + [""] * (width - len(row))

    def _survey(self) -> dict[int, dict[str, int]]:
        """For each column of times, the orders of day and month that it shows, and the first row to show each."""
        orders: dict[int, dict[str, int]] = {self.columns[name]: {} for name in _TIMES if name in self.columns}
        id_column = self.columns.get("id")
        for number, row in self._rows("Checking", Report("csv")):
            for column, shown in orders.items():
                if order := cells.date_order(row[column]):
                    shown.setdefault(order, number)
            if id_column is not None and row[id_column].lower() not in cells.NOTHING:
                first = self.row_of_id.setdefault(cells.key(row[id_column]), number)
                if first != number:
                    raise Invalid(f"{self.layout.place(number, id_column)}: row {first} has the same id")
            if self.second_id is not None and row[self.second_id]:
                self.row_of_id.setdefault(cells.key(row[self.second_id]), number)
            if self.has_references:
                self.titles[_title_key(row[self.columns["title"]])] += 1
        return orders

    def _parsers(self, orders: dict[int, dict[str, int]]) -> list[Callable[[str], Any]]:
        parsers = [_PARSERS.get(name or "", cells.text) for name in self.layout.fields]
        in_sheet = {order for shown in orders.values() for order in shown}
        for column, shown in orders.items():
            if len(shown) > 1 and not self.options.date_order:
                raise Invalid(
                    f"{self.layout.place(max(shown.values()), column)}: the column mixes day/month (row "
                    f"{shown['dmy']}) with month/day (row {shown['mdy']})",
                    "Write the dates as YYYY-MM-DD.",
                )
            evidence = set(shown) or in_sheet
            order = self.options.date_order or (min(evidence) if len(evidence) == 1 else None)
            day_end = self.layout.fields[column] == "deadline"
            parse = partial(cells.moment, order=order, now=self.options.now, zone=self.options.zone, day_end=day_end)
            parsers[column] = lru_cache(maxsize=4096)(parse)
        return parsers

    def _extra_keys(self) -> dict[int, str]:
        """The metadata key of each column that we have no field for."""
        keys: dict[int, str] = {}
        for column, (heading, name) in enumerate(zip(self.layout.headings, self.layout.fields, strict=True)):
            if name is None and not (self.is_ours and heading in _DERIVED):
                is_free = heading and heading not in keys.values()
                keys[column] = heading if is_free else f"{heading} (column {column + 1})".strip()
        return keys

    def _values(self, number: int, row: list[str]) -> Row:
        values: Row = {}
        for column, (cell, name, parse) in enumerate(zip(row, self.layout.fields, self.parsers, strict=True)):
            if not (cell and name) or (name not in _PROSE and cell.lower() in self.placeholders):
                continue
            try:
                values[name] = values.get(name, []) + parse(cell) if name in LISTS else parse(cell)
            except ValueError as error:
                as_text = shlex.quote(f"{self.layout.headings[column]}={NO_FIELD}")
                advice = f"Mend the cell, or keep the whole column as metadata with: --map {as_text}"
                raise Invalid(f"{self.layout.place(number, column)}: {error}", advice) from None
        if "title" not in values:
            raise Invalid(f"{self.layout.place(number, self.columns['title'])}: the title is empty")
        return values

    def _record(self, number: int, row: list[str]) -> Record:
        values = self._values(number, row)
        key, uuid = values.pop("id", None), values.pop("uuid", None)
        names = tuple(filter(None, [key, None if self.second_id is None else cells.key(row[self.second_id])]))
        record = Record(f"row {number}", own_uuid("csv", uuid) if uuid else self._identity(key, values), names, values)
        record.extra = {name: cells.text(row[column]) for column, name in self.extra_keys.items() if row[column]}
        for name in [name for name in record.extra if not self.seen[f"column {name}"]]:
            self.seen[f"column {name}"] = 1
            self.report.changed("We have no field for this column, so it went into the metadata", name)
        if key and not uuid and not self.is_ours:
            record.extra[self.layout.headings[self.columns["id"]]] = row[self.columns["id"]]
        if "estimated_hours" in values:
            values.setdefault("estimated_minutes", values.pop("estimated_hours"))
        if "closed_at" in values:
            values.setdefault("status", "done")
        record.comments = [{"content": comment} for comment in values.pop("comments", ())]
        if self.has_references:
            self._add_references(number, record)
        return record

    def _identity(self, key: str | None, values: Row) -> str:
        """An id alone will not do, since two sheets both count from 1. Rows that are alike are still two tasks."""
        described = () if key else (str(values.get(name)) for name in ("description", "category", "deadline", "parent"))
        uuid = stable_uuid("csv", key or "", values["title"], *described)
        if key:
            return uuid
        self.seen[uuid] += 1
        return uuid if self.seen[uuid] == 1 else stable_uuid(uuid, str(self.seen[uuid]))

    def _add_references(self, number: int, record: Record) -> None:
        title = record.fields["title"]
        record.names += (_title_name(title),)
        if parent := record.fields.pop("parent", None):
            record.parent = self._name(parent, number, "parent") or parent
        for name, kind in (("depends_on", "blocks"), ("follows", "follows")):
            for cell in record.fields.pop(name, ()):
                whole = self._name(cell, number, name)
                listed = re.split(r"[\s,;|]+", cell) if re.fullmatch(r"[#\d\s,;|]+", cell) else cells.parts(cell)
                targets = [whole] if whole else [self._name(part, number, name) or part for part in listed if part]
                record.links += [(target, kind) for target in targets]

    def _name(self, reference: str, number: int, name: str) -> str | None:
        """The record that an id or a title names."""
        if cells.key(reference) in self.row_of_id:
            return cells.key(reference)
        if (holders := self.titles[_title_key(reference)]) > 1:
            place = self.layout.place(number, self.columns[name])
            raise Invalid(f"{place}: {holders} rows have the title {reference[:60]!r}", "Add an ID column, and use it.")
        return _title_name(reference) if holders else None


def _title_key(title: str) -> int:
    return hash(title and fold(cells.text(title)))


def _title_name(title: str) -> str:
    return f"{fold(title)[:30]} [{_title_key(title) % 16**12:x}]"


def _is_total(row: list[str]) -> bool:
    first, *rest = filter(None, row)
    return bool(len(first) < 14 and _TOTAL.fullmatch(first)) and all(re.fullmatch(r"[\d.,: ]+", cell) for cell in rest)
