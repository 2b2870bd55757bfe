"""Translates the plugin's templates, and checks each against the tasks that it made there. Needs no board."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

from taskctl.cron.schedules import VARIABLES as TICK_VARIABLES
from taskctl.cron.schedules import variables_at
from taskctl.errors import Invalid
from taskctl.escalation.rules import VARIABLES as ALERT_VARIABLES
from taskctl.formats.paths import as_text
from taskctl.formats.templates import render, spelled
from taskctl.formats.text import count, one_line
from taskctl.store.transaction import Row
from taskctl.transfer.plugin_source import PluginData
from taskctl.transfer.plugin_syntax import Translator, of_known_variables
from taskctl.transfer.report import Report
from taskctl.webhooks.drafts import rendered_fields
from taskctl.webhooks.payloads import headers_to_keep, parse_body, variables_of
from taskctl.webhooks.rules import Rule, holds
from taskctl.webhooks.schemes import UNSIGNED

EVENTS_CHECKED = 500
_TEXTS = ("task_title_template", "task_description_template", "external_ref_id_expr")
_AGENT = ["agent", '"unassigned"']
_ALERT_OPERANDS = {name: [name] for name in ALERT_VARIABLES} | {
    # The plugin's form suggests this name.
    "assigned_to_agent": _AGENT,
    "agent": _AGENT,
    "priority": ["priority_name"],
    "deadline": ["deadline", '"none"'],
}
_DIFFERS = "This template will not make the task that the plugin made, unless that task was edited since"
_GAP = "Where a value was missing, the plugin left {{…}} in the task. taskctl leaves it empty"
_UNCHECKED = "No logged event made a task with this template as it stands, so try it with: taskctl webhook test"


@dataclass
class _Event:
    row: Row
    payload: Any
    # What the plugin made of it, by template.
    tasks: dict[int, Row]


def translate_templates(data: PluginData, report: Report) -> None:
    sources = {source["id"]: source for _, source in data.rows("webhook_sources")}
    events, scheduled = _history(data)
    templates, checked = [], 0
    for where, theirs in data.rows("webhook_templates"):
        source, logged = sources[theirs["source_id"]], events[theirs["source_id"]]
        templates.append(ours := _webhook_template(theirs, source, logged, report, _named(where, theirs)))
        checked += ours["enabled"] and _check(ours, source, logged, report, _named(where, theirs))
    data.replace("webhook_templates", templates)
    if checked:
        report.afterwards.append(
            f"{count(checked, 'webhook template')} gave the same tasks as the plugin for its logged events "
            f"(the latest {EVENTS_CHECKED} of each source)."
        )
    schedules = [_schedule(row, scheduled, report, _named(where, row)) for where, row in data.rows("task_templates")]
    data.replace("task_templates", schedules)
    rules = [
        _translated(row, ("sms_template",), of_known_variables(_ALERT_OPERANDS), report, _named(where, row))
        for where, row in data.rows("escalation_rules")
    ]
    data.replace("escalation_rules", rules)


def _named(where: str, row: Row) -> str:
    return f"{where} ({one_line(row['name'], 30)})"


def _translated(theirs: Row, names: tuple[str, ...], translator: Translator, report: Report, where: str) -> Row:
    ours = theirs | {name: translator.text(theirs[name]) for name in names if name in theirs}
    if any("".join(ours[name].split()) != "".join(theirs[name].split()) for name in names if name in theirs):
        report.changed("Its text was rewritten in taskctl's syntax", where)
    for difference in translator.differences:
        report.changed(difference, where)
    return ours


def _webhook_template(theirs: Row, source: Row, events: list[_Event], report: Report, where: str) -> Row:
    extracted = {f"headers.{name}" for name in source.get("headers_to_extract", ())}

    def path_of(name: str) -> str:
        """The plugin sees only the headers that its source names. Any other such path leads into the body."""
        return f"payload.{name}" if name.startswith("headers.") and name not in extracted else name

    translator = Translator(lambda name: [spelled(path_of(name))], [event.payload for event in events])
    changes: Row = {"task_priority_expr": translator.priority(theirs.get("task_priority_expr", ""))}
    try:
        changes["match_rules"] = translator.rules(theirs.get("match_rules", []), path_of)
    except ValueError as error:
        changes["enabled"] = False
        report.changed("Imported disabled, because a glob has no translation", f"{where}: {error}")
    return _translated(theirs, _TEXTS, translator, report, where) | changes


def _history(data: PluginData) -> tuple[dict[int, list[_Event]], dict[int, Row]]:
    """Each source's latest events, and each schedule's latest task."""
    latest: dict[int, deque[Row]] = defaultdict(lambda: deque(maxlen=EVENTS_CHECKED))
    for _, row in data.rows("webhook_log"):
        if row["processing_status"] == "unmatched" or "created_task_id" in row:
            latest[row.get("source_id", 0)].append(row)
    events: dict[int, list[_Event]] = defaultdict(list)
    for source_id, rows in latest.items():
        for row in rows:
            with suppress(Invalid):
                events[source_id].append(_Event(row, parse_body(row["body"].encode()), {}))
    by_first_task = {one.row.get("created_task_id"): one for some in events.values() for one in some}
    event, scheduled = None, {}
    for _, task in data.rows("tasks"):
        marks = task["metadata"] if isinstance(task.get("metadata"), dict) else {}
        if task["id"] in by_first_task:
            event = by_first_task[task["id"]]
            event.tasks[event.row.get("matched_template_id", 0)] = task
        elif event and _comes_of(event, task, marks):
            event.tasks[marks["webhook_template_id"]] = task
        elif isinstance(marks.get("task_template_id"), int):
            scheduled[marks["task_template_id"]] = task
    return events, scheduled


def _comes_of(event: _Event, task: Row, marks: Row) -> bool:
    """The log names only an event's first task. The others follow it at once, in the order of their templates."""
    template_id = marks.get("webhook_template_id")
    is_next = isinstance(template_id, int) and template_id > max(event.tasks)
    is_prompt = task["created_at"] - event.row["created_at"] < timedelta(seconds=5)
    return is_next and is_prompt and marks.get("webhook_source_id") == event.row["source_id"]


def _check(template: Row, source: Row, events: list[_Event], report: Report, where: str) -> bool:
    """Whether it made a task for some event, and did as the plugin did for all."""
    since = template.get("updated_at", template["created_at"])
    usable = [event for event in events if event.row["created_at"] >= since]
    try:
        rules = [Rule.parse(rule).model_dump() for rule in template["match_rules"]]
        found = [one for event in usable for one in _differences(template, rules, source, event)]
    except (Invalid, ValueError, TypeError):
        # It cannot be saved, which the import reports.
        return False
    for reason, detail in dict(reversed(found)).items():
        report.changed(reason, f"{where}: {detail}")
    made_a_task = any(template["id"] in event.tasks for event in usable)
    if not made_a_task:
        report.changed(_UNCHECKED, where)
    return made_a_task and not found


def _differences(template: Row, rules: list[Row], source: Row, event: _Event) -> Iterator[tuple[str, str]]:
    row, place = event.row, f"event {event.row['id']}"
    keeping = {
        "scheme": UNSIGNED,
        "secret": source.get("secret"),
        "headers_to_extract": source.get("headers_to_extract"),
    }
    variables = variables_of(source, headers_of(keeping, row), event.payload, row["created_at"])
    variables["now"] = row.get("plugin_now", variables["now"])
    theirs, matches = event.tasks.get(template["id"]), all(holds(rule, variables) for rule in rules)
    if theirs is None:
        # An event whose first task has been deleted shows nothing.
        if matches and (event.tasks or "created_task_id" not in row):
            yield "This template matches an event that it did not match in the plugin", place
    elif not matches:
        yield "This template does not match an event that it matched in the plugin", place
    else:
        ours = rendered_fields(source, template, variables, [], [])
        if "priority_set_by" in theirs or theirs.get("escalation_level"):
            del ours["priority"]
        yield from ((reason, f"{place}, {detail}") for reason, detail in _compared(ours, theirs))


def headers_of(source: Row, event: Row) -> dict[str, str]:
    logged = event["headers"] if isinstance(event.get("headers"), dict) else {}
    return headers_to_keep(source, {name.lower(): str(value) for name, value in logged.items()})


def _compared(ours: Row, theirs: Row) -> Iterator[tuple[str, str]]:
    for name, value in ours.items():
        here, there = (" ".join(as_text(one).split()) for one in (value, theirs.get(name)))
        if here != there:
            filled = " ".join(re.sub(r"\{\{.+?\}\}", "", there).split())
            is_gap = "{{" in there and (here == filled or (name == "external_ref_id" and not here))
            shared = sum(1 for _ in takewhile(bool, map(str.__eq__, here, there)))
            start = max(shared - 15, 0)
            yield _GAP if is_gap else _DIFFERS, f"{name}: {there[start:][:45]!r} there, {here[start:][:45]!r} here"


def _schedule(theirs: Row, latest_tasks: dict[int, Row], report: Report, where: str) -> Row:
    ours = _translated(theirs, _TEXTS, of_known_variables({name: [name] for name in TICK_VARIABLES}), report, where)
    task = latest_tasks.get(theirs["id"])
    # The plugin's clock was read a moment before the task's, so a timestamp cannot be compared.
    if task and "timestamp" not in str(theirs.values()):
        with suppress(KeyError, ValueError):
            variables = variables_at(task["created_at"], ZoneInfo(ours["schedule_tz"]))
            texts = {
                name: render(ours.get(f"task_{name}_template", ""), variables) for name in ("title", "description")
            }
            # Each firing moves updated_at too, so only a later time means an edit.
            if theirs.get("updated_at", task["created_at"]) - task["created_at"] < timedelta(seconds=5):
                for reason, detail in _compared(texts, task):
                    report.changed(reason, f"{where}: task {task['id']}, {detail}")
    return ours
