"""What a worker's program reads on stdin."""

import orjson

from taskctl.formats.jsonio import Json
from taskctl.tasks.wording import task_line

_USES = {
    "done": "When it is finished",
    "blocked": "If it must wait for something",
    "escalate": "To ask a person, and then exit",
    "handoff": "To pass it to another agent",
}
# The board's own bookkeeping would only cost the agent tokens.
_LEFT_OUT = (
    *("commands", "uuid", "assigned_at", "updated_at", "status_changed_at", "last_activity_at", "lease_expires_at"),
    *("original_priority", "idempotency_key", "escalation_level", "not_before", "notice"),
)


def briefing(task: Json) -> str:
    """Users' text stays inside JSON strings, where it cannot pose as a part of these instructions."""
    lines = [f"You are {task['assigned_to_agent']}, and this task is yours: {task_line(task, 1000)}", ""]
    if notice := task.get("notice"):
        lines += [notice, ""]
    lines += ["Do it, then report with one of these commands. Exiting is not a report."]
    lines += [f"{use}: {task['commands'][name]}" for name, use in _USES.items()]
    if task["check"]:
        lines += ["Reporting it done runs its check. If that fails, mend the cause and report again."]
    if task["runs"]:
        last = task["runs"][-1]
        lines += ["", f'The last attempt ended as {last["outcome"]}. Read "runs" and "history" below before you start.']
    context = _filled({name: value for name, value in task.items() if name not in _LEFT_OUT})
    return "\n".join([*lines, "", "The task:", orjson.dumps(context, option=orjson.OPT_INDENT_2).decode(), ""])


def _filled(fields: Json) -> Json:
    """Without empty fields, here and in the rows of its parts."""
    return {
        name: [_filled(row) if isinstance(row, dict) else row for row in value] if isinstance(value, list) else value
        for name, value in fields.items()
        if value or (name, value) == ("exit_code", 0)
    }
