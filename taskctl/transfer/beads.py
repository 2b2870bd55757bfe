"""Reads beads' `issues.jsonl`."""

from collections.abc import Iterator
from functools import partial

from taskctl.formats.jsonio import Json
from taskctl.transfer.json_objects import converted, take, take_list, take_time
from taskctl.transfer.records import Record, stable_uuid
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Spool

_STATUSES = {
    "open": "todo",
    "in_progress": "in_progress",
    "hooked": "in_progress",
    "blocked": "blocked",
    "closed": "done",
}
_PRIORITIES = {None: 3, 0: 1, 1: 2, 2: 3, 3: 4, 4: 4}
_HOLDING = ("blocks", "conditional-blocks", "waits-for")
# beads keeps its own records among the issues, and offers none of them as work.
_HOUSEKEEPING = ("agent", "event", "message", "rig", "role")
# These are no work either, but real issues wait for them or are part of them.
_STRUCTURE = ("gate", "molecule", "merge-request", "convoy")
# Counts of what is imported anyway.
_DERIVED = ("dependency_count", "dependent_count", "comment_count")


def read_beads(spool: Spool, report: Report) -> Iterator[Record]:
    return converted(spool, partial(_record, report))


def _record(report: Report, where: str, issue: Json) -> Record | None:
    kind, status = issue.pop("_type", "issue"), (take(issue, "status", str) or "open").lower()
    if kind != "issue" or status == "tombstone":
        report.skipped("A deleted issue" if kind == "issue" else "Not an issue, but a memory or the like", where)
        return None
    issue_id, title, priority = take(issue, "id", str), take(issue, "title", str), take(issue, "priority", int)
    if not issue_id or title is None:
        raise ValueError("a beads issue needs an id and a title")
    issue_type = take(issue, "issue_type", str)
    if issue_type in _HOUSEKEEPING or (issue.get("ephemeral") and issue_type != "gate"):
        report.skipped("Housekeeping that beads itself offers to no agent", f"{where} ({issue_id}): {title}")
        return None
    if priority not in _PRIORITIES:
        raise ValueError("priority should be 0 to 4")
    fields = {
        "title": title,
        "description": take(issue, "description", str),
        "status": _STATUSES.get(status, "todo"),
        "status_note": take(issue, "close_reason", str) if status == "closed" else None,
        "priority": _PRIORITIES[priority],
        "category": issue_type,
        "assigned_to_agent": take(issue, "assignee", str),
        "created_by_agent": take(issue, "created_by", str),
        "estimated_minutes": take(issue, "estimated_minutes", int),
        "tags": take_list(issue, "labels", str),
        "metadata": issue.pop("metadata") if isinstance(issue.get("metadata"), dict) else None,
        "external_ref_type": "beads",
        "external_ref_id": issue_id,
        "created_at": take_time(issue, "created_at"),
        "updated_at": take_time(issue, "updated_at"),
        "closed_at": take_time(issue, "closed_at"),
        "deadline": take_time(issue, "due_at"),
        "not_before": take_time(issue, "defer_until"),
    }
    record = Record(f"{where} ({issue_id[:60]})", stable_uuid("beads", issue_id), (issue_id,), fields, issue)
    for edge in take_list(issue, "dependencies", dict):
        _add_edge(record, edge, report)
    for comment in take_list(issue, "comments", dict):
        if (text := take(comment, "text", str)) and text.strip():
            written = {"author": take(comment, "author", str), "created_at": take_time(comment, "created_at")}
            record.comments.append(written | {"content": text})
    for name in _DERIVED:
        issue.pop(name, None)
    if status not in _STATUSES:
        issue["status"] = status
        record.parked = not (status == "deferred" and fields["not_before"])
        if record.parked:
            report.changed("We lack its status, so it waits in triage; the original is in the metadata", record.where)
    if status != "closed" and (issue_type in _STRUCTURE or issue.get("pinned") or issue.get("is_template")):
        record.parked, fields["status"] = True, "todo"
        report.changed("beads does not offer it as work, so it waits in triage", record.where)
    if priority == 4:
        issue["priority"] = priority
        report.changed("Priority 4 (backlog) became low; the original is in the metadata", record.where)
    return record


def _add_edge(record: Record, edge: Json, report: Report) -> None:
    target, kind = take(edge, "depends_on_id", str), (take(edge, "type", str) or "blocks").replace("_", "-")
    if target is None:
        raise ValueError("a dependency needs depends_on_id")
    if kind == "parent-child" and record.parent in (None, target):
        record.parent = target
        return
    ours = "blocks" if kind in _HOLDING else "related"
    record.links.append((target, ours))
    if ours != kind:
        record.extra.setdefault("dependency_types", {})[target] = kind
        report.changed(f"We lack this type of dependency, so it became `{ours}`", f"{record.where}: {kind} {target}")
