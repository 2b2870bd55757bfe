"""A task's status, from all that its row says of it."""

from collections.abc import Mapping

from taskctl.formats.values import CLOSED_STATUSES
from taskctl.transfer import cells
from taskctl.transfer.cells import PARKED
from taskctl.transfer.records import Record
from taskctl.transfer.report import Report

# The statuses that a Jira category does not overrule, because they only say more.
_WITHIN_CATEGORY = {"todo": ("blocked", PARKED), "in_progress": ("blocked",), "done": ("cancelled",)}
_UNKNOWN = "The status is not known, so the task waits in triage. To say what it means: --status 'WORD=STATUS'"


def settle_status(record: Record, chosen: Mapping[str, str], report: Report) -> None:
    """Replaces the fields that bear on it with `status`. `chosen` has the user's meanings of words, in lower case."""
    fields = record.fields
    word, section = fields.pop("status", ""), fields.pop("section", "")
    category = cells.status(fields.pop("status_category", ""))
    resolution = fields.pop("resolution", "")
    cancelled_at, started_at = fields.pop("cancelled_at", None), fields.pop("started_at", None)
    is_ticked, is_archived = fields.pop("done", False), fields.pop("archived", False)

    status = cells.status(word)
    if word and not status:
        record.extra["status"] = word
    if section:
        record.extra["section"] = section
    if category and status not in _WITHIN_CATEGORY.get(category, ()):
        status = category
    status = chosen.get(word.lower(), status)
    if cancelled_at:
        status, fields["closed_at"] = "cancelled", cancelled_at
    elif (is_ticked and status != "cancelled") or (not status and "closed_at" in fields):
        status = "done"
    elif not status:
        status = "in_progress" if started_at else chosen.get(section.lower()) or cells.status(section)
    if status == "done" and cells.status(resolution) == "cancelled":
        status, fields["status_note"] = "cancelled", resolution
    elif resolution:
        record.extra["resolution"] = resolution
    if is_archived and status not in CLOSED_STATUSES:
        status = "cancelled"
        report.changed("Archived while still open, so it is cancelled", record.where)
    if word and not status:
        status = PARKED
        report.changed(_UNKNOWN, f"{record.where}: {word}")
    record.parked = status == PARKED
    fields["status"] = None if record.parked else status
    fields["status_changed_at"] = started_at
