"""The task that a template makes of an event. Nothing here touches the database."""

import hashlib
import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import islice

from taskctl.errors import as_taskctl_error
from taskctl.formats import limits
from taskctl.formats.jsonio import Json
from taskctl.formats.templates import render
from taskctl.formats.text import one_line
from taskctl.formats.values import parse_priority
from taskctl.store.transaction import Row
from taskctl.tasks.fields import NewTask
from taskctl.tasks.templates import as_shown, task_settings
from taskctl.webhooks.rules import holds

_NORMAL, _LOW = 3, 4


@dataclass
class Draft:
    template_id: int
    source_id: int
    effect: str
    task: NewTask
    # The priority to which it would raise a task that is open already.
    priority: int | None
    # The paths that had no value, and anything else that the template's author should know.
    missing: list[str]
    warnings: list[str]


@dataclass
class Verdict:
    drafts: list[Draft] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def judge(source: Row, templates: list[Row], variables: Json, now: datetime) -> Verdict:
    """A template that fails does not stop the others."""
    verdict = Verdict()
    for template in templates:
        try:
            if all(holds(rule, variables) for rule in template["match_rules"]):
                verdict.drafts.append(draft(source, template, variables, now))
        except Exception as error:
            verdict.faults.append(f"Template {template['id']}: {as_taskctl_error(error).message}")
    return verdict


def draft(source: Row, template: Row, variables: Json, now: datetime) -> Draft:
    """Whatever the event holds, the result is a valid task."""
    missing: list[str] = []
    warnings: list[str] = []
    fields = task_settings(shown(template), now) | rendered_fields(source, template, variables, missing, warnings)
    fields["metadata"] = template["metadata"] | {
        "webhook_source": source["slug"],
        "webhook_template_id": template["id"],
    }
    task = _blank_task().model_copy(update=fields)
    # A fixed priority says nothing new about a task that the same template made.
    varies = template["effect"] == "create" and "{{" in (template["task_priority_expr"] or "")
    asked = task.priority if varies or template["effect"] == "raise" else None
    return Draft(template["id"], source["id"], template["effect"], task, asked, missing, warnings)


def shown(template: Row) -> Row:
    return as_shown(template, triage=template["assigned_to_agent"] is None)


def rendered_fields(source: Row, template: Row, variables: Json, missing: list[str], warnings: list[str]) -> Row:
    """The task's fields that come from the event."""

    def rendered(name: str) -> str:
        return render(template.get(name) or "", variables, missing=missing).strip()

    title = " ".join(rendered("task_title_template")[: limits.TITLE_CHARACTERS * 4].split())
    return {
        "title": title[: limits.TITLE_CHARACTERS].rstrip() or f"Event from {source['name']}",
        "description": rendered("task_description_template") or None,
        "priority": _priority(rendered("task_priority_expr"), warnings),
        "external_ref_id": _reference(template.get("external_ref_id_expr") or "", variables, missing),
    }


@cache
def _blank_task() -> NewTask:
    return NewTask.model_construct(title="")


def _priority(text: str, warnings: list[str]) -> int:
    """Of several between commas, the most urgent."""
    words = dict.fromkeys(word.strip() for word in text.split(",") if word.strip())
    return min((_level(word, warnings) for word in islice(words, 100)), default=_NORMAL)


def _level(word: str, warnings: list[str]) -> int:
    try:
        return _LOW if re.fullmatch(r"[5-9]|[1-9][0-9]+", word) else parse_priority(word)
    except ValueError:
        warnings.append(f"{one_line(word, 60)!r} is not a priority, so it counts as normal")
        return _NORMAL


def _reference(expression: str, variables: Json, missing: list[str]) -> str | None:
    """None if any part is missing: `{{repo}}#{{number}}` must not merge unrelated events under `#`."""
    gaps: list[str] = []
    text = render(expression, variables, missing=gaps).strip()
    missing += [path for path in gaps if path not in missing]
    if len(text) > limits.NAME_CHARACTERS:
        text = shortened(text)
    return None if gaps else text or None


def shortened(key: str) -> str:
    """A long key cut to fit an index, and still distinct."""
    digest = hashlib.sha256(key.encode()).hexdigest()
    return key[: limits.NAME_CHARACTERS - len(digest)] + digest
