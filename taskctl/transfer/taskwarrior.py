"""Reads the output of Taskwarrior's `task export`."""

from collections.abc import Iterator
from functools import partial

from taskctl.formats.jsonio import Json
from taskctl.transfer.json_objects import converted, take, take_list, take_time
from taskctl.transfer.records import Record, own_uuid
from taskctl.transfer.report import Report
from taskctl.transfer.spool import Spool

_STATUSES = {"pending": "todo", "waiting": "todo", "completed": "done", "deleted": "cancelled"}
_WAITS = {"wait", "scheduled"}
_PRIORITIES = {"H": 2, "M": 3, "L": 4}


def read_taskwarrior(spool: Spool, report: Report) -> Iterator[Record]:
    return converted(spool, partial(_record, report))


def _record(report: Report, where: str, task: Json) -> Record | None:
    uuid, title = take(task, "uuid", str), take(task, "description", str)
    status = (take(task, "status", str) or "pending").lower()
    if not uuid or title is None:
        raise ValueError("a Taskwarrior task needs a uuid and a description")
    if status == "recurring":
        reason = "The template of a recurring task. Its instances are imported; for more, use: taskctl template create"
        report.skipped(reason, f"{where}: {title}")
        return None
    if status not in _STATUSES:
        raise ValueError(f"the status {status[:60]!r} is not one of Taskwarrior's")
    started = take_time(task, "start") if status == "pending" else None
    waits = [take_time(dict(task), name) for name in task.keys() & _WAITS]
    # Taskwarrior lets users define other priorities, and those stay in the metadata.
    priority = _PRIORITIES.get(str(task.get("priority")).upper())
    if priority:
        del task["priority"]
    fields = {
        "title": title,
        "status": "in_progress" if started else _STATUSES[status],
        "status_changed_at": started,
        "priority": priority,
        "category": take(task, "project", str),
        "tags": take_list(task, "tags", str),
        "created_at": take_time(task, "entry"),
        "updated_at": take_time(task, "modified"),
        "closed_at": take_time(task, "end"),
        "deadline": take_time(task, "due"),
        "not_before": max(filter(None, waits), default=None) if waits else None,
    }
    record = Record(where, own_uuid("taskwarrior", uuid), (uuid.lower(),), fields, task)
    record.links = [(prerequisite.lower(), "blocks") for prerequisite in take_list(task, "depends", str)]
    for annotation in take_list(task, "annotations", dict):
        if (text := take(annotation, "description", str)) and text.strip():
            record.comments.append({"content": text, "created_at": take_time(annotation, "entry")})
    # Taskwarrior computes these two afresh for each report.
    task.pop("id", None)
    task.pop("urgency", None)
    return record
