"""What a person is shown of a result: plain headings, and no field that only a program wants."""

from collections.abc import Collection
from typing import Any

from taskctl.formats.jsonio import Json
from taskctl.formats.text import listed, one_line
from taskctl.formats.values import PRIORITY_NAMES

_HEADINGS = {
    "actual_minutes": "minutes spent",
    "agent_id": "agent",
    "assigned_to_agent": "assignee",
    "created_by_agent": "created by",
    "current_status": "status",
    "current_task_id": "task",
    "dependencies": "prerequisites",
    "dependency_type": "type",
    "depends_on_task_id": "prerequisite",
    "from_agent": "from",
    "is_internal": "internal",
    "max_concurrent_tasks": "slots",
    "parent_task_id": "parent",
    "response_received": "answer",
    "run_id": "run",
    "schedule_expr": "schedule",
    "schedule_tz": "zone",
    "source_id": "source",
    "status_from": "from",
    "status_note": "note",
    "status_to": "to",
    "task_id": "task",
    "task_ids": "tasks",
    "time_spent_minutes": "minutes",
    "to_agent": "to",
    "trigger_condition": "trigger",
    "usd": "limit",
}
_FOR_PROGRAMS = {"uuid", "original_priority", "assigned_at", "status_changed_at", "last_activity_at", "author_type"}
_FOR_PROGRAMS |= {"escalation_level", "message_sent", "notice"}
# These are worth a line only when they differ.
_USUAL: Json = {"category": "general", "task_category": "general", "actual_minutes": 0, "times_sent": 1, "role": "work"}
_USUAL |= dict.fromkeys(("untrusted", "triage", "after_hours_auth", "after_hours_capable", "is_internal"), False)
_USUAL |= dict.fromkeys(("urgent", "run_once", "duplicate", "over_budget"), False)
_USUAL |= dict.fromkeys(("runs_without_cost", "total_runs_without_cost", "cached_tokens", "total_cached_tokens"), 0)
# Objects whose keys are ours. Those of any other, such as `metadata`, are the user's and are shown as they are.
OWN_OBJECTS = ("review", "usage", "with_subtasks", "database", "pool", "scheduler", "next")


def heading(name: str) -> str:
    return one_line(_HEADINGS.get(name, name).removesuffix("_at").removesuffix("_usd").replace("_", " "))


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def is_worth_showing(name: str, value: Any, asked_for: Collection[str] = ()) -> bool:
    if name in asked_for or "*" in asked_for:
        return not is_empty(value)
    return not (is_empty(value) or name in _FOR_PROGRAMS or (name in _USUAL and value == _USUAL[name]))


def reworded(result: Json) -> Json:
    """Fields whose names or keys would mislead a person."""
    shown = dict(result)
    if "status" in shown and shown.pop("is_blocked", None):
        # Beside `status`, "blocked" would mean two things.
        holding = [edge for edge in shown.get("dependencies", ()) if edge["holds"]]
        shown["waits_for"] = listed([f"#{edge['depends_on_task_id']}" for edge in holding])
    if by_priority := shown.get("by_priority"):
        shown["by_priority"] = {PRIORITY_NAMES[int(number)]: count for number, count in by_priority.items()}
    if isinstance(parent := shown.get("parent"), dict) and "parent_task_id" in shown:
        shown |= {"parent_task_id": f"#{parent['id']} {one_line(parent['title'])}", "parent": None}
    if isinstance(following := shown.get("next"), dict) and "run_id" in following:
        shown["next"] = {name: following[name] for name in ("id", "title", "run_id")}
    if isinstance(review := shown.get("review"), dict):
        shown["review"] = {name: value for name, value in review.items() if name not in ("id", "task_id")}
    if "created_at" in shown and shown.get("updated_at") == shown["created_at"]:
        del shown["updated_at"]
    return shown
