"""The report in words, from its JSON form. It fits one screen however much happened."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.formats.times import local_text, span_text
from taskctl.formats.usage import dollars


def report_text(report: Json, width: int = 120, for_message: bool = False) -> str:
    """A message leads with the figures, since a small channel keeps only its start."""
    since = local_text(datetime.fromisoformat(report["since"]), ZoneInfo(report["timezone"]))
    needs, finished, failed, running, waiting = (
        report[name] for name in ("needs_you", "finished", "failed", "running", "waiting")
    )
    landed = f", {finished['landed']:,} landed" if finished["landed"] else ""
    spent = f", {dollars(report['cost']['cost_usd'])}" if report["cost"]["cost_usd"] else ""
    figures = f"{needs['total']:,} for you, {finished['total']:,} finished{landed}, {failed['total']:,} failed{spent}"
    now, of = datetime.fromisoformat(report["now"]), f" on {report['project']}" if report["project"] else ""
    sections = {
        f"Needs you ({needs['total']:,})": _some(
            needs, [_need(one) for one in needs["items"]], 5, "escalation list -s open"
        )
        or ["Nothing."],
        f"Finished ({finished['total']:,}{landed})": _some(
            finished,
            [f"{_named(it)}  ({', '.join(finished_facts(it))})" for it in finished["items"]],
            3,
            "task list -s done",
        ),
        "Yours to merge": list(_merges(report["projects"])),
        f"Failed ({failed['total']:,})": _some(
            failed, [f"{_named(task, 35)}: {failure(task)}" for task in failed["items"]], 3, "report --json"
        ),
        f"Running ({running['total']:,})": _some(
            running, [_at_work(task, now) for task in running["items"]], 3, "task list -s in_progress"
        ),
        f"Waiting ({waiting['total']:,})": _first(
            [f"{group['tasks']:,} {group['reason']}: {_numbers(group)}" for group in waiting["items"]], 4
        ),
        "Cost": [spending(report["cost"]), *_first([budget_line(budget) for budget in report["budgets"]], 3)],
        "Warnings": _first(report["warnings"], 3),
    }
    lines = [f"Report{of}: {figures}." if for_message else f"Report{of} since {since}"]
    for heading, entries in sections.items():
        # A command that was cut could not be run.
        room = 2000 if heading in ("Yours to merge", "Warnings") else width - 2
        lines += [heading, *(f"  {one_line(entry, room)}" for entry in entries)] if entries else []
    return "\n".join(lines)


def finished_facts(task: Json) -> list[str]:
    landed = task["landed_commit"] and f"landed {task['landed_commit'][:7]}"
    return [fact for fact in (task["assigned_to_agent"] or "unassigned", landed, dollars(task["cost_usd"])) if fact]


def failure(task: Json) -> str:
    now = {"todo": "will be retried", "in_progress": "being retried"}.get(task["status"], task["status"])
    return f"{now} after {count(task['failures'], 'failure')}; {task['reason']}"


def spending(cost: Json) -> str:
    used, runs = cost["input_tokens"] + cost["output_tokens"], count(cost["runs"], "run")
    tokens = f", {used:,} tokens" if used else ""
    if cost["cost_usd"] is None:
        return f"{runs}{tokens}; no cost was reported." if cost["runs"] else "No runs."
    unknown = f"; {cost['runs_without_cost']:,} reported no cost" if cost["runs_without_cost"] else ""
    return f"{dollars(cost['cost_usd'])} in {runs}{tokens}{unknown}."


def budget_line(budget: Json) -> str:
    return str(budget["summary"])


def _named(task: Json, width: int = 60) -> str:
    return f"#{task['id']} {one_line(task['title'], width)}" + (" (outside text)" if task["untrusted"] else "")


def _numbers(group: Json) -> str:
    more = " …" if group["tasks"] > len(group["task_ids"]) else ""
    return " ".join(f"#{task_id}" for task_id in group["task_ids"]) + more


def _need(one: Json) -> str:
    number = f"[{one['id']}] " if one["id"] else ""
    task = f"#{one['task_id']} " if one["task_id"] else ""
    asker = f"{one['from_agent']} asks: " if one["trigger_condition"] == "permission_required" else ""
    options = f" ({' | '.join(one['options'])})" if one["options"] else ""
    return f"{number}{task}{asker}{one['reason']}{options}"


def _at_work(task: Json, now: datetime) -> str:
    span = span_text(now - datetime.fromisoformat(task["status_changed_at"]))
    return f"{_named(task)}  ({task['assigned_to_agent']}, {span})"


def _merges(projects: list[Json]) -> Iterator[str]:
    for project in projects:
        if project["merge_command"]:
            yield f"{project['name']}, {count(project['unmerged_commits'], 'commit')}: {project['merge_command']}"
        elif project["problem"]:
            yield f"{project['name']}: {project['problem']}"


def _some(part: Json, lines: list[str], most: int, command: str) -> list[str]:
    if part["total"] <= most + 1:
        return lines
    return [*lines[:most], f"and {part['total'] - most:,} more: taskctl {command}"]


def _first(lines: list[str], most: int) -> list[str]:
    return _some({"total": len(lines)}, lines, most, "report --json")
