"""The board at a glance, put together from the lists that the caller may read."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from taskctl.cli.invocation import current
from taskctl.errors import Forbidden
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.formats.times import span_text

_ROWS = 5
_NONE: Json = {"items": [], "total": 0}
_TASK_FIELDS = ["id", "title", "status_note", "assigned_to_agent", "status_changed_at", "untrusted"]
_GETTING_STARTED = """The board is empty. To begin:
  taskctl task create "Fix the login page"    add a task
  taskctl task plan plan.yaml                 add many, with their order
  taskctl work --as coder --runner claude     let an agent work through them
  taskctl demo                                watch an example first"""


def overview() -> Json:
    """Each part is the start of a list, with its `total`."""
    board = current().call("board_info")
    me = board["caller"]
    mine = {} if me == "human" else {"assigned_to": me}
    question_fields = ["id", "task_id", "from_agent", "trigger_condition", "reason", "options"]
    counts = _if_allowed("task_summary").get("by_status", {})
    return {
        "caller": me,
        "now": board["now"],
        "counts": counts,
        "escalations": _first("escalation_query", status="open", to_agent=me, fields=question_fields),
        "to_review": _tasks(status="review", to_review_by=me) if counts.get("review") else _NONE,
        "to_triage": _tasks(triage=True) if me == "human" else _NONE,
        "blocked": _needing_someone(_tasks(status="blocked", **mine)),
        "overdue": _tasks(overdue=True, **mine),
        "running": _tasks(status="in_progress", **mine),
        "ready": _tasks(ready=True, **mine),
        "warnings": _if_allowed("scheduler_status").get("warnings", []),
    }


def _if_allowed(tool: str, **arguments: Any) -> Json:
    try:
        return current().call(tool, arguments)
    except Forbidden:
        return {}


def _first(tool: str, **arguments: Any) -> Json:
    found = _if_allowed(tool, limit=_ROWS, total=True, **arguments) or _NONE
    return {"items": found["items"], "total": found["total"]}


def _tasks(**filters: Any) -> Json:
    return _first("task_query", action="list", fields=_TASK_FIELDS, **filters)


def _needing_someone(blocked: Json) -> Json:
    """Without those that go on by themselves once other tasks are finished."""
    waits = [current().call("task_query", {"action": "why", "id": task["id"]}) for task in blocked["items"]]
    kept = [task for task, wait in zip(blocked["items"], waits, strict=True) if wait["moved_by"] != "task"]
    return {"items": kept, "total": blocked["total"] - len(waits) + len(kept)}


def as_text(seen: Json) -> str:
    if seen["counts"] and not any(seen["counts"].values()) and not seen["escalations"]["total"]:
        return _GETTING_STARTED
    now = datetime.fromisoformat(seen["now"])
    running = [
        f"{_named(task)}  ({task['assigned_to_agent']}, "
        f"{span_text(now - datetime.fromisoformat(task['status_changed_at']))})"
        for task in seen["running"]["items"]
    ]
    ready = [_named(task) + _for_whom(task) for task in seen["ready"]["items"]]
    sections = {
        "Needs you": list(_needs(seen)) or ["Nothing."],
        "Running": [*running, *_rest(seen["running"], "task list --status in_progress")] or ["Nothing."],
        "Ready to start": [*ready, *_rest(seen["ready"], "task ready")],
        "Next": list(_advice(seen)),
    }
    counts = ", ".join(f"{number:,} {status.replace('_', ' ')}" for status, number in seen["counts"].items() if number)
    parts = ["\n  ".join([name, *lines]) for name, lines in sections.items() if lines]
    return "\n\n".join([*parts, f"Tasks: {counts or 'none'}. All commands: taskctl --help"])


def _named(task: Json) -> str:
    return f"#{task['id']} {one_line(task['title'], 70)}"


def _for_whom(task: Json) -> str:
    return f"  ({task['assigned_to_agent']})" if task["assigned_to_agent"] else ""


def _rest(part: Json, command: str) -> list[str]:
    more = part["total"] - len(part["items"])
    return [f"… and {more:,} more: taskctl {command}"] if more else []


def _needs(seen: Json) -> Iterator[str]:
    for one in [one for one in seen["escalations"]["items"] if one["trigger_condition"] != "review"]:
        who = f"{one['from_agent']} asks: " if one["trigger_condition"] == "permission_required" else ""
        yield (f"#{one['task_id']} " if one["task_id"] else "") + who + one_line(one["reason"], 500)
        if one["options"]:
            yield f"    Options: {one_line(' | '.join(one['options']), 500)}"
        # The others end with their own remedy.
        if who or one["trigger_condition"] == "run_failed" or "taskctl " not in one["reason"]:
            yield f'    taskctl escalation resolve {one["id"]} -m "ANSWER"'
    yield from _rest(seen["escalations"], "escalation list --status open")
    asked_about = {one["task_id"] for one in seen["escalations"]["items"]}
    for part, state, command, listing in (
        (
            "to_review",
            "waits for your review",
            "task diff {0}    # then `task approve {0}` or `task reject {0}`",
            "--status review",
        ),
        ("to_triage", "waits for triage", "task assign {0} AGENT", "--triage"),
        ("blocked", "is blocked: {0}", 'task reopen {0} -m "WHAT CHANGED"', "--status blocked"),
        ("overdue", "is overdue", "task why {0}", "--overdue"),
    ):
        for task in seen[part]["items"]:
            if part != "blocked" or task["id"] not in asked_about:
                yield f"{_named(task)} {state.format(one_line(task['status_note'] or 'no reason was given', 100))}"
                yield f"    taskctl {command.format(task['id'])}"
        yield from _rest(seen[part], f"task list {listing}")


def _advice(seen: Json) -> Iterator[str]:
    if seen["ready"]["total"] and not seen["running"]["total"]:
        first = seen["ready"]["items"][0]
        yield f"Start an agent: taskctl work --as {first['assigned_to_agent'] or 'coder'} --runner claude"
        yield f"Or ask why nothing runs: taskctl task why {first['id']}"
    elif seen["running"]["total"]:
        yield "Watch the work: taskctl tui"
    elif not any(seen["counts"].get(status) for status in ("todo", "blocked", "review")):
        yield 'See what was done: taskctl report. Add more: taskctl task create "TITLE"'
    yield from (one_line(warning, 1000) for warning in seen["warnings"])
