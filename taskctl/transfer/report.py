"""What an import did, what it skipped or changed, and why."""

from collections import Counter
from dataclasses import dataclass, field

from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line

PLACES_SHOWN = 50


@dataclass
class Report:
    source: str
    dry_run: bool = False
    # Whose export a sheet turned out to be.
    tracker: str | None = None
    imported: Counter[str] = field(default_factory=Counter)
    already_here: Counter[str] = field(default_factory=Counter)
    # What the scheduler will do with the new rows, and what is left for the operator.
    afterwards: list[str] = field(default_factory=list)
    _notes: dict[tuple[str, str], Json] = field(default_factory=dict)

    def clear(self) -> None:
        for kept in (self.imported, self.already_here, self.afterwards, self._notes):
            kept.clear()

    def skipped(self, reason: str, where: str) -> None:
        self._note("skipped", reason, where)

    def changed(self, reason: str, where: str) -> None:
        self._note("changed", reason, where)

    def _note(self, what: str, reason: str, where: str) -> None:
        note = self._notes.setdefault((what, reason), {"what": what, "reason": reason, "count": 0, "where": []})
        note["count"] += 1
        if note["count"] <= PLACES_SHOWN:
            note["where"].append(one_line(where))

    def to_json(self) -> Json:
        return {
            "source": self.source,
            "tracker": self.tracker,
            "dry_run": self.dry_run,
            "imported": dict(self.imported),
            "already_here": dict(+self.already_here),
            "notes": list(self._notes.values()),
            "afterwards": self.afterwards,
        }
