"""The neutral form in which readers hand over tasks, and how one is fitted to the board's rules."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson

from taskctl.errors import Invalid
from taskctl.formats import limits
from taskctl.formats.values import CLOSED_STATUSES, HUMAN, MAX_MINUTES, parse_agent_id
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.create import new_row
from taskctl.tasks.fields import NewTask
from taskctl.transfer.report import Report

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NAMES = ("category", "external_ref_type", "external_ref_id", "check")


@dataclass(slots=True)
class Record:
    # Its place in the source, such as `line 7`.
    where: str
    # The same on every import of this task, which is how a repeat is known.
    uuid: str
    # What other records call it.
    names: tuple[str, ...]
    # Columns of `tasks`, with times in UTC. None leaves the default.
    fields: Row
    # What we have no field for. It goes into the metadata.
    extra: Row = field(default_factory=dict)
    parent: str | None = None
    # Each prerequisite's name, and the type of the dependency.
    links: list[tuple[str, str]] = field(default_factory=list)
    # Each has `content`, and may have `author` and `created_at`.
    comments: list[Row] = field(default_factory=list)
    # The source had set it aside, so it stays in triage, with nobody, whatever the options.
    parked: bool = False
    # Its external reference names it alone, so it is known again under another title.
    has_lasting_ref: bool = False


def stable_uuid(*identity: str) -> str:
    """A version 8 UUID made from whatever identifies a task in its source."""
    digits = hashlib.sha256("\0".join(identity).encode(errors="replace")).hexdigest()
    return f"{digits[:8]}-{digits[8:12]}-8{digits[12:15]}-8{digits[15:18]}-{digits[18:30]}"


def own_uuid(source: str, text: str) -> str:
    return text.lower() if _UUID.fullmatch(text.lower()) else stable_uuid(source, text)


@lru_cache(maxsize=4096)
def as_agent_id(name: str) -> str | None:
    name = unicodedata.normalize("NFC", name)
    spelled = re.sub(r"[^\w.@:+-]+", "-", name[:200]).lstrip(".@:+-")[:100].rstrip("-")
    try:
        return parse_agent_id(name)
    except ValueError:
        return parse_agent_id(spelled) if spelled else None


def _is_plain(value: Any) -> bool:
    """Whether it is an object of ASCII texts, as most metadata is, which is quicker to see than to check."""
    try:
        text = "".join([*value, *value.values()])
    except (TypeError, AttributeError):
        return False
    return text.isascii() and "\0" not in text


@lru_cache(maxsize=256)
def _fits_as_labels(labels: tuple[str, ...]) -> bool:
    clean = {label for label in labels if label and label == limits.storable(label, limits.NAME_CHARACTERS).strip()}
    return len(clean) == len(labels) <= limits.TAGS


class Fitter:
    """Nothing is lost silently: what does not fit is moved and reported, or the import is refused."""

    def __init__(self, tx: Tx, report: Report, ready: bool, project: str | None = None) -> None:
        self.now, self.report, self.ready = tx.now, report, ready
        self.blank: Row = new_row(tx, NewTask.parse({"title": "blank"}), HUMAN) | {"project": project}

    def task_row(self, record: Record) -> Row:
        row = self.blank.copy()
        for name, value in record.fields.items():
            if value is not None:
                row[name] = value
        row["uuid"], row["original_priority"] = record.uuid, record.fields.get("original_priority", row["priority"])
        self._fit_text(record, row)
        self._fit_labels(record, row)
        self._fit_people(record, row)
        self._fit_times(record, row)
        for name in ("estimated_minutes", "actual_minutes"):
            if row[name] and not 0 <= row[name] <= MAX_MINUTES:
                self._move_to_metadata(record, row, name, self.blank[name], "The minutes are out of range")
        if not row["metadata"] and record.extra:
            row["metadata"] = self.json(record.extra, "metadata", record.where)
        elif row["metadata"]:
            own, source = row["metadata"], self.report.source
            extra = {f"{source}_{key}" if key in own else key: value for key, value in record.extra.items()}
            row["metadata"] = self.json(own | extra, "metadata", record.where)
        return row

    def text(self, text: str, name: str, where: str) -> str:
        if len(text) <= limits.TEXT_BYTES // 4 and text.isascii() and "\0" not in text:
            return text
        if len(text.encode(errors="replace")) > limits.TEXT_BYTES:
            raise Invalid(f"{where}: {name} is larger than the limit of 1 MiB")
        if (clean := limits.storable(text)) != text:
            self.report.changed("NUL characters and broken Unicode cannot be stored, and became U+FFFD", where)
        return clean

    def json(self, value: Any, name: str, where: str) -> Any:
        try:
            if not _is_plain(value):
                limits.check_values({name: value})
        except Invalid as error:
            raise Invalid(f"{where}: {error.message}") from None
        if len(orjson.dumps(value)) > limits.TEXT_BYTES:
            raise Invalid(f"{where}: {name} is larger than the limit of 1 MiB")
        return value

    def agent(self, name: str | None, where: str) -> str | None:
        if not name:
            return None
        if (agent_id := as_agent_id(name)) != name:
            self.report.changed("The name is not an agent id, so it was respelled", f"{where}: {name} -> {agent_id}")
        return agent_id

    def _fit_text(self, record: Record, row: Row) -> None:
        title = (record.fields["title"] or "").strip()
        if not title:
            title = "(untitled)"
            self.report.changed("The title was empty", record.where)
        if len(title) > limits.TITLE_CHARACTERS:
            row["description"] = f"{title}\n\n{row['description']}" if row["description"] else title
            title = title[: limits.TITLE_CHARACTERS - 1] + "…"
            self.report.changed("The title was cut to 1,000 characters; the description has all of it", record.where)
        row["title"] = self.text(title, "the title", record.where)
        for name in ("description", "status_note"):
            if row[name]:
                row[name] = self.text(row[name], name, record.where)

    def _fit_labels(self, record: Record, row: Row) -> None:
        for name in _NAMES:
            if row[name] is self.blank[name]:
                continue
            row[name] = self.text(row[name], name, record.where).strip() or self.blank[name]
            if len(row[name] or "") > limits.NAME_CHARACTERS:
                self._move_to_metadata(record, row, name, row[name][: limits.NAME_CHARACTERS], "A name was too long")
        for name in ("tags", "requires"):
            if not row[name] or _fits_as_labels(tuple(row[name])):
                continue
            labels = dict.fromkeys(self.text(label, name, record.where).strip() for label in row[name])
            row[name] = [label for label in labels if label]
            kept = [label for label in row[name] if len(label) <= limits.NAME_CHARACTERS][: limits.TAGS]
            if kept != row[name]:
                self._move_to_metadata(record, row, name, kept, f"The {name} were too many or too long")

    def _fit_people(self, record: Record, row: Row) -> None:
        if record.parked and row["assigned_to_agent"]:
            self._move_to_metadata(record, row, "assigned_to_agent", None, "A task that is set aside has no assignee")
        row["created_by_agent"] = self.agent(row["created_by_agent"], record.where) or HUMAN
        assignee = self.agent(row["assigned_to_agent"], record.where)
        if assignee is None and row["status"] == "in_progress":
            assignee = HUMAN
            self.report.changed(f"In progress with no assignee, so it was assigned to {HUMAN}", record.where)
        row["assigned_to_agent"] = assignee
        held = record.parked or row["triage"] or not self.ready
        row["triage"] = held and assignee is None and row["status"] not in CLOSED_STATUSES

    def _fit_times(self, record: Record, row: Row) -> None:
        """An open task's activity stays at the time of the import, so that its wait here starts afresh."""
        given = record.fields.get
        changed = given("closed_at") if row["status"] in CLOSED_STATUSES else given("status_changed_at")
        created = given("created_at") or min(filter(None, (changed, given("updated_at"), self.now)))
        updated = given("updated_at") or changed or created
        changed = max(created, changed or updated)
        row["created_at"], row["status_changed_at"], row["updated_at"] = created, changed, max(updated, changed)
        row["assigned_at"] = row["assigned_to_agent"] and (given("assigned_at") or created)
        if row["status"] in CLOSED_STATUSES:
            row["closed_at"] = row["last_activity_at"] = row["waiting_since"] = changed
        else:
            row["closed_at"] = None

    def _move_to_metadata(self, record: Record, row: Row, name: str, kept: Any, reason: str) -> None:
        record.extra[name], row[name] = row[name], kept
        self.report.changed(f"{reason}; the original is in the metadata", record.where)
