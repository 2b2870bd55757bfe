"""What each column of a sheet means."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from taskctl.errors import Invalid, did_you_mean
from taskctl.transfer.report import Report
from taskctl.transfer.trackers import SPREADSHEET, Tracker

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
# Fields that no heading means unless a tracker's description or `--map` says so.
_UNHEADED = (
    *("second_id", "blocks", "related", "assignees", "timezone", "skip", "row_type", "indent"),
    *("status_category", "resolution", "section", "done", "archived", "started_at", "cancelled_at"),
    *("estimated_seconds", "actual_seconds", "duration_unit"),
)
# Every column that feeds one of these counts.
LISTS = ("tags", "requires", "comments", "depends_on", "follows", "blocks", "related")
# Maps a column to the metadata, as if its heading were unknown.
NO_FIELD = "extra"
# Ranks, of which the lowest wins. The usual headings count from 0.
_CHOSEN, _TRACKERS_OWN = -200, -100


@dataclass(frozen=True)
class Column:
    position: int
    heading: str
    # None where we have none.
    field: str | None
    rank: int = 0


class Sheet(Protocol):
    """Rows of text under headings, from CSV or JSON."""

    tracker: Tracker
    columns: list[Column]
    # What a place in it is called: `row` or `item`.
    unit: str

    def rows(self, stage: str, report: Report) -> Iterator[tuple[int, list[str]]]:
        """From the start, each with its number and a cell for every column."""


def letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading[:200].casefold()) or heading.strip()


def _meanings(headings: Mapping[str, str], first_rank: int) -> dict[str, tuple[str, int]]:
    return {
        letters(heading): (field, rank)
        for field, listed in headings.items()
        for rank, heading in enumerate(listed.split(", "), first_rank)
    }


_USUAL = _meanings(HEADINGS, 0)
_FIELD_NAMED = {word: field for word, (field, _) in _USUAL.items()}
_FIELD_NAMED |= {letters(field): field for field in (*HEADINGS, *_UNHEADED, NO_FIELD)}


def recognise(headings: Iterable[str], trackers: Iterable[Tracker]) -> Tracker:
    present = set(map(letters, headings))
    for tracker in trackers:
        if any(present.issuperset(map(letters, sign.split(", "))) for sign in tracker.signs):
            return tracker
    return SPREADSHEET


def columns_of(headings: Sequence[str], tracker: Tracker, chosen: Mapping[str, str]) -> list[Column]:
    """`chosen` maps headings to the fields that the user says they mean."""
    meanings = _USUAL | _meanings(tracker.headings, _TRACKERS_OWN)
    for heading, field in chosen.items():
        if letters(field) not in _FIELD_NAMED:
            raise Invalid(f"--map: there is no field {field!r}", did_you_mean(field, [*HEADINGS, NO_FIELD]))
        meanings[letters(heading)] = _FIELD_NAMED[letters(field)], _CHOSEN
    columns = [Column(position, heading, None) for position, heading in enumerate(headings)]
    meant = [(*meanings[key], position) for position, key in enumerate(map(letters, headings)) if key in meanings]
    best_ranks: dict[str, int] = {}
    for field, rank, position in sorted(meant):
        stands_in = _TRACKERS_OWN <= best_ranks.get(field, 0) < rank < 0
        if field != NO_FIELD and (field not in best_ranks or field in LISTS or stands_in):
            best_ranks.setdefault(field, rank)
            columns[position] = Column(position, headings[position], field, rank)
    return columns


def require_chosen(columns: Sequence[Column], chosen: Iterable[str]) -> None:
    headings = [column.heading for column in columns]
    for heading in chosen:
        if letters(heading) not in map(letters, headings):
            raise Invalid(f"--map: there is no column {heading!r}", did_you_mean(heading, headings))
