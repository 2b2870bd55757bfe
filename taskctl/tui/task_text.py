"""A task and its history, as text."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt

_FACTS = """status_note deadline not_before category tags requires check estimated_minutes actual_minutes
external_ref_type external_ref_id after_hours_auth triage created_by_agent created_at closed_at metadata"""
_HANDOFF = ("done", "not_done", "decisions", "constraints", "next_action", "reason")
_OUTPUT_LINES = 6
# When, which kind, who, what, and any longer text.
Entry = tuple[str, str, str | None, Text, str | None]


def brief(task: Json, task_id: int | None = None) -> Text:
    number = Text(f"#{task_id or task['id']}", fmt.MUTED)
    return fmt.joined(number, fmt.status(task["status"]), task["title"], between=" ")


def headline(clock: Clock, task: Json) -> Text:
    state = fmt.joined(
        fmt.status(task["status"]),
        fmt.cell(clock, task, "priority"),
        fmt.line(task["assigned_to_agent"], "cyan") or Text("unassigned", fmt.MUTED),
        fmt.deadline(clock, task),
        Text("text from outside", "yellow") if task["untrusted"] else None,
    )
    return fmt.lines([Text.assemble((f"#{task['id']} ", fmt.MUTED), fmt.line(task["title"], "bold")), state])


def facts(clock: Clock, task: Json) -> Table:
    return fmt.details(clock, task, [name for name in _FACTS.split() if task[name]])


def description(task: Json) -> RenderableType | None:
    from taskctl.tui.markdown import markdown

    return markdown(task["description"]) if task["description"] else None


def what_happened(clock: Clock, entry: Json) -> Text:
    """Takes a work log entry, or an event's data."""
    minutes = entry.get("time_spent_minutes")
    time = Text(fmt.duration(minutes), "magenta") if minutes else None
    return fmt.joined(fmt.status(entry.get("status_to")), time, entry.get("notes"))


def timeline(clock: Clock, task: Json, most: int | None = None) -> Table | None:
    """Logs, comments, runs, handoffs and escalations together, the newest first."""
    entries = sorted(_entries(clock, task), key=lambda entry: entry[0])[::-1][:most]
    table = Table.grid(padding=(0, 1))
    table.add_column(style=fmt.MUTED, no_wrap=True, justify="right")
    table.add_column(overflow="fold")
    for moment, kind, who, what, body in entries:
        head = fmt.joined(fmt.line(who, "cyan"), fmt.line(kind.replace("_", " "), "bold"), what, between=" ")
        table.add_row(fmt.when(clock, moment), fmt.lines([head, fmt.block(body)] if body else [head]))
    return table if entries else None


def _entries(clock: Clock, task: Json) -> Iterator[Entry]:
    # Only the escalation tools give the time, and the caller may lack them.
    escalations = [it for it in task["escalations"] if "created_at" in it]
    raised = tuple(f"Escalation {it['id']} to " for it in escalations)
    for log in task["history"]:
        if log["action"] != "comment" and not (
            log["action"] == "escalation" and (log["notes"] or "").startswith(raised)
        ):
            yield (
                log["created_at"],
                log["action"],
                log["agent_id"],
                what_happened(clock, log | {"notes": None}),
                log["notes"],
            )
    for comment in task["comments"]:
        marks = ["internal"] * comment["is_internal"] + ["from outside"] * comment["untrusted"]
        yield comment["created_at"], "comment", comment["author"], fmt.line(marks, "yellow"), comment["content"]
    for run in task["runs"]:
        code = None if run["exit_code"] is None else f"exit {run['exit_code']}"
        tail = "\n".join((run["output"] or "").strip().splitlines()[-_OUTPUT_LINES:])
        yield (
            run["started_at"],
            f"run {run['id']}",
            run["agent_id"],
            fmt.joined(run["outcome"] or "running", code),
            tail,
        )
    for handoff in task["handoffs"]:
        notes = "\n".join(f"{fmt.label(it)}: {fmt.plain_text(handoff[it])}" for it in _HANDOFF if handoff.get(it))
        what = fmt.joined(f"to {handoff['to_agent']}", fmt.status(handoff["status"]))
        yield handoff["created_at"], "handoff", handoff["from_agent"], what, notes
    for it in escalations:
        what = fmt.joined(f"to {it['to_agent']}", fmt.status(it["status"]))
        yield it["created_at"], f"escalation {it['id']}", it["from_agent"], what, it["reason"]
