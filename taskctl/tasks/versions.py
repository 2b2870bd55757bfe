"""A task's version: what it says, whose it is, and which start or finish it is at. Comments and ageing leave it."""

from collections.abc import Mapping
from typing import Any

from taskctl.formats.versions import require_version, version_of
from taskctl.tasks.fields import TaskFields

VERSIONED = (
    *(name for name in TaskFields.model_fields if name != "priority"),
    *("original_priority", "assigned_to_agent", "status", "status_changed_at"),
)


def task_version(task: Mapping[str, Any]) -> str:
    return version_of(task, VERSIONED)


def require_unchanged(task: Mapping[str, Any], seen: str | None) -> None:
    if seen is not None:
        require_version(seen, task_version(task), f"Task {task['id']}")
