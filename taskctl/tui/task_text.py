"""A task and its history, as text."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.tui import formatting as fmt

ROW_FIELDS = "id,title,status,priority,original_priority,assigned_to_agent,category,tags,project,deadline"
ROW_FIELDS += ",created_at,updated_at,closed_at,version"
_FACTS = """status_note project branch landed_commit reviewer deadline not_before category tags requires check
estimated_minutes actual_minutes external_ref_type external_ref_id after_hours_auth triage
created_by_agent created_at closed_at metadata"""
_HANDOFF = ("done", "not_done", "decisions", "constraints", "next_action", "reason")
_OUTPUT_LINES = 6
_FAULT = re.compile(r"error|fail|fatal|exception|denied|refused|not found|no such|cannot|panic", re.I)
_FAILURES = ("failed", "timed_out", "lapsed")
# When, which kind, who, what, and any longer text.
Entry = tuple[str, str, str | None, Text, Text | str | None]


def brief(task: Json, task_id: int | None = None) -> Text:
    number = Text(f"#{task_id or task['id']}", fmt.MUTED)
    return fmt.joined(number, fmt.status(task["status"]), task["title"], between=" ")


def named(tasks: list[Json]) -> str:
    return f"#{tasks[0]['id']} {one_line(tasks[0]['title'], 40)}" if len(tasks) == 1 else count(len(tasks), "task")


def headline(clock: Clock, task: Json) -> Text:
    state = fmt.joined(
        fmt.status(task["status"]),
        fmt.cell(clock, task, "priority"),
        fmt.line(task["assigned_to_agent"], "cyan") or Text("unassigned", fmt.MUTED),
        fmt.deadline(clock, task),
        fmt.line(fmt.usage(task), "magenta"),
        Text("text from outside", "yellow") if task["untrusted"] else None,
    )
    return fmt.lines([Text.assemble((f"#{task['id']} ", fmt.MUTED), fmt.line(task["title"], "bold")), state])


def run_outcome(run: Json) -> Text:
    code = None if run["exit_code"] is None else f"exit {run['exit_code']}"
    outcome = fmt.line((run["outcome"] or "running").replace("_", " "), "red" if has_failed(run) else "")
    return fmt.joined(outcome, code, fmt.line(fmt.usage(run), "magenta"), run.get("model"))


def has_failed(run: Json) -> bool:
    return run["outcome"] in _FAILURES or (run["outcome"] != "done" and bool(run["exit_code"]))


def run_output(run: Json) -> Text:
    """Its last lines. Of a failed run also the first, and those that name a fault, since the error may be anywhere."""
    lines = (run["output"] or "").strip().splitlines()
    faults = [at for at, line in enumerate(lines) if _FAULT.search(line)][-_OUTPUT_LINES:] if has_failed(run) else []
    numbers = range(len(lines))
    shown = {*numbers[: 2 * has_failed(run)], *faults, *numbers[-_OUTPUT_LINES:]}
    texts = {at: fmt.block(lines[at], "red" if at in faults else "") for at in shown}
    refused = [fmt.line(f"Refused: {call}", "yellow") for call in run.get("refused_calls") or ()]
    return fmt.lines([*fmt.with_gaps(texts, len(lines), "v opens the log"), *refused])


def review(task: Json) -> Text | None:
    if not (it := task.get("review")):
        return None
    size = it["files"] is not None and Text.assemble(
        f"{count(it['files'], 'file')} ", (f"+{it['insertions']} ", "green"), (f"-{it['deletions']}", "red")
    )
    people = f"by {it['author']}" + (f" for {it['reviewer']}" if it["reviewer"] else "")
    state = fmt.joined(fmt.status(it["status"]), people, size or None, (it["commit"] or "")[:8])
    notes = {"summary": "", "check_result": "", "reason": "Reason: ", "waiting": "Waiting: "}
    return fmt.lines([state, *(fmt.block(lead + it[name]) for name, lead in notes.items() if it[name])])


def facts(clock: Clock, task: Json) -> Table:
    family = {"with_subtasks": fmt.usage(task.get("with_subtasks", {})), "budgets": "\n".join(task.get("budgets", ()))}
    shown = task | family
    return fmt.details(clock, shown, [name for name in (*_FACTS.split(), *family) if shown.get(name)])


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
    entries = sorted(_entries(clock, task), key=lambda entry: entry[0])[::-1]
    table = Table.grid(padding=(0, 1))
    table.add_column(style=fmt.MUTED, no_wrap=True, justify="right")
    table.add_column(overflow="fold")
    for moment, kind, who, what, body in entries[:most]:
        head = fmt.joined(fmt.line(who, "cyan"), fmt.line(kind.replace("_", " "), "bold"), what, between=" ")
        texts = [head, body if isinstance(body, Text) else fmt.block(body)] if body else [head]
        table.add_row(fmt.when(clock, moment), fmt.lines(texts))
    if most and len(entries) > most:
        table.add_row("", fmt.styled("… the task's page has the earlier ones", f"italic {fmt.MUTED}"))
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
        yield (
            run["started_at"],
            f"{'review' if run['role'] == 'review' else 'run'} {run['id']}",
            run["agent_id"],
            run_outcome(run),
            run_output(run),
        )
    for handoff in task["handoffs"]:
        notes = "\n".join(f"{fmt.label(it)}: {fmt.plain_text(handoff[it])}" for it in _HANDOFF if handoff.get(it))
        what = fmt.joined(f"to {handoff['to_agent']}", fmt.status(handoff["status"]))
        yield handoff["created_at"], "handoff", handoff["from_agent"], what, notes
    for it in escalations:
        what = fmt.joined(f"to {it['to_agent']}", fmt.status(it["status"]))
        yield it["created_at"], f"escalation {it['id']}", it["from_agent"], what, it["reason"]
