"""The parents and dependencies of a sheet's rows, which name one another by id or by title."""

import re
from bisect import bisect_left
from collections import defaultdict

from taskctl.errors import Invalid
from taskctl.store.search import fold
from taskctl.transfer import cells
from taskctl.transfer.records import Record
from taskctl.transfer.report import Report

FIELDS = ("parent", "depends_on", "follows", "related", "blocks", "indent")
_KINDS = {"depends_on": "blocks", "follows": "follows", "related": "related"}


class AmbiguousTitle(Invalid):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message, "Add an ID column, and use it.")
        self.field = field


class SheetLinks:
    """Told of every row first, since one may name a later row. A record's name is its place."""

    def __init__(self, unit: str, report: Report, may_guess: bool) -> None:
        self.unit, self.report, self.may_guess = unit, report, may_guess
        self.row_of_id: dict[str, int] = {}
        self._rows_of_title: dict[int, list[int]] = defaultdict(list)
        self._blocking: list[tuple[int, str]] = []
        self._blockers: dict[int, list[int]] = defaultdict(list)
        # The indent and place of each row that a deeper one could be part of.
        self._outline: list[tuple[int, str]] = []

    def note_row(self, number: int, title: str, blocks: list[str]) -> None:
        self._rows_of_title[_title_key(title)].append(number)
        self._blocking += [(number, cell) for cell in blocks if cell]

    def turn_round(self) -> None:
        """`A blocks B` is kept as `B depends on A`."""
        for number, cell in self._blocking:
            for target in self._listed(cell, number, "blocks"):
                if isinstance(target, int):
                    self._blockers[target].append(number)
                else:
                    reason = "The dependency names a task that was not imported"
                    self.report.skipped(reason, f"{self._name(number)}: {target}")

    def add_to(self, record: Record, number: int) -> None:
        fields = record.fields
        record.names = (record.where,)
        fields.pop("blocks", None)
        if parent := fields.pop("parent", None):
            rows = self._rows(parent, number, "parent")
            # A subtask is listed after its parent.
            record.parent = self._name(rows[max(bisect_left(rows, number) - 1, 0)]) if rows else parent
        if indent := fields.pop("indent", None):
            while self._outline and self._outline[-1][0] >= indent:
                self._outline.pop()
            record.parent = self._outline[-1][1] if self._outline else None
        self._outline[0 if not indent else len(self._outline) :] = [(indent or 1, record.where)]
        for field, kind in _KINDS.items():
            for cell in fields.pop(field, ()):
                record.links += [(self._name(target), kind) for target in self._listed(cell, number, field)]
        record.links += [(self._name(blocker), "blocks") for blocker in self._blockers.pop(number, ())]

    def _name(self, target: int | str) -> str:
        return f"{self.unit} {target}" if isinstance(target, int) else target

    def _listed(self, cell: str, number: int, field: str) -> list[int | str]:
        """The rows that a cell names, and its text where that names none."""
        if whole := self._rows(cell, number, field):
            return [*whole]
        parts = re.split(r"[\s,;|]+", cell) if re.fullmatch(r"[#\d\s,;|]+", cell) else cells.parts(cell)
        targets: list[int | str] = []
        for part in filter(None, parts):
            targets += self._rows(part, number, field) or [part]
        return targets

    def _rows(self, reference: str, number: int, field: str) -> list[int]:
        if row := self.row_of_id.get(cells.key(reference)):
            return [row]
        rows = self._rows_of_title.get(_title_key(reference), [])
        if len(rows) > 1 and not self.may_guess:
            raise AmbiguousTitle(field, f"{len(rows)} rows have the title {reference[:60]!r}")
        if len(rows) > 1:
            taken = "the nearest above is the parent" if field == "parent" else "the dependency is on each"
            self.report.changed(f"Several tasks have this title, so {taken}", f"{self._name(number)}: {reference}")
            return [row for row in rows if row != number]
        return rows


def _title_key(title: str) -> int:
    return hash(title and fold(cells.text(title)))
