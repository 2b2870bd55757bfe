"""Webhook templates: saving them, and trying one out."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from taskctl.errors import Invalid
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.paths import as_text
from taskctl.formats.templates import Template
from taskctl.formats.text import one_line
from taskctl.formats.values import AgentId, Minutes, Name, one_of, parse_priority
from taskctl.store.paging import equal_to
from taskctl.store.row_sets import default_of
from taskctl.store.tables.webhooks import webhook_sources, webhook_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.templates import TaskSettings, as_stored, require_may_save
from taskctl.webhooks.drafts import draft, shown
from taskctl.webhooks.payloads import headers_to_keep, variables_of
from taskctl.webhooks.rules import Rule, holds, value_at
from taskctl.webhooks.schemes import Headers
from taskctl.webhooks.sources import SourceRef, get_source

_NOT_FROM_A_TEMPLATE = ("status", "created_by_agent", "idempotency_key")


def _priority_expression(text: str) -> str:
    if "{{" not in text:
        parse_priority(text)
    return text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("cannot be empty")
    return text


TitleTemplate = Annotated[Template, AfterValidator(_filled)]
_Priority = Annotated[Template, AfterValidator(_priority_expression), WithJsonSchema({"type": ["string", "integer"]})]
_Rules = Annotated[
    list[Rule], Field(max_length=100), BeforeValidator(lambda rules: [rules] if isinstance(rules, dict) else rules)
]


class _Own(Input):
    source_id: SourceRef = optional("The source, by id or slug")
    name: Name = optional("What to call it")
    enabled: bool = optional("Whether it acts", True)
    match_rules: Annotated[_Rules, Flags("--rules")] = optional("[{path, op, value}], all of which must hold", [])
    effect: Annotated[str, one_of("create", "comment", "raise", "close")] = optional(
        "Make a task, or act on the open one with its reference", "create"
    )
    task_title_template: Annotated[TitleTemplate, Flags("--title")] = optional("The title, with {{path}} values")
    task_description_template: Annotated[Template | None, Flags("--description -d")] = optional("The description")
    task_priority_expr: Annotated[_Priority | None, Flags("--priority -p")] = optional("A priority, or a template")
    task_category: Annotated[Name, Flags("--category -c")] = optional("The category", "general")
    deadline_offset_minutes: Annotated[Minutes | None, Flags("--due-in")] = optional("Minutes until the deadline")
    external_ref_id_expr: Annotated[Template | None, Flags("--ref")] = optional(
        "A template; later events with the same result act on the same task"
    )


class TemplateFields(TaskSettings, _Own):
    assigned_to_agent: AgentId | None = optional("Who does it; with nobody, it waits for triage")
    external_ref_type: Annotated[Name | None, Flags("--ref-type")] = optional("The system it came from")
    triage: bool | None = optional("Held until someone assigns it; by default, if it has no assignee")


_BLANK = {
    str(column.name): default_of(column) for column in webhook_templates.c if column.name in TemplateFields.model_fields
}
_BLANK["task_fields"] = {}


def templates_of(source_id: int | None) -> sa.Select[*tuple[Any, ...]]:
    return (
        webhook_templates.select()
        .where(*equal_to(webhook_templates, source_id=source_id))
        .order_by(webhook_templates.c.id)
    )


def get_template(tx: Tx, template_id: int) -> Row:
    return tx.get(webhook_templates, template_id, "webhook template")


def create_template(tx: Tx, wanted: Row) -> Row:
    """One that the source already has, alike in every way, would make each task twice."""
    row = _checked(tx, _BLANK, wanted)
    whole = shown(_BLANK | row)
    for other in map(shown, tx.rows(templates_of(row["source_id"]))):
        if all(other[name] == value for name, value in whole.items()):
            return other | {"duplicate": True}
    template = tx.insert(webhook_templates, row | {"created_at": tx.now, "updated_at": tx.now})
    tx.emit("webhook.template_created", {"id": template["id"], "source_id": template["source_id"]})
    return shown(template)


def update_template(tx: Tx, template: Row, wanted: Row) -> Row:
    checked = _checked(tx, template, wanted)
    if changes := {name: value for name, value in checked.items() if dumps(value) != dumps(template[name])}:
        tx.emit("webhook.template_updated", {"id": template["id"], "fields": list(changes)})
        changes["updated_at"] = tx.now
        tx.update(webhook_templates, template["id"], changes)
    return shown(template | changes)


def delete_template(tx: Tx, template: Row) -> Row:
    tx.delete(webhook_templates, template["id"])
    tx.emit("webhook.template_deleted", {"id": template["id"]})
    return shown(template) | {"deleted": True}


def _checked(tx: Tx, template: Row, wanted: Row) -> Row:
    """The changes, by column."""
    require_may_save(tx, shown(template), wanted)
    after = template | wanted
    source = get_source(tx, str(after["source_id"]))
    if after["effect"] != "create" and not after["external_ref_id_expr"]:
        fault = f"required, to find the task that the effect {after['effect']} acts on"
        raise Invalid(f"external_ref_id_expr: {fault}", "Add --ref.", {"external_ref_id_expr": fault})
    if after["effect"] == "raise" and not after["task_priority_expr"]:
        fault = "required for the effect raise"
        raise Invalid(f"task_priority_expr: {fault}", "Add --priority.", {"task_priority_expr": fault})
    for rule in wanted.get("match_rules", ()):
        area, _, name = rule["path"].lower().partition(".")
        if area == "headers" and name not in ("", "*") and not headers_to_keep(source, {name: ""}):
            fault = f"the source {source['slug']} does not keep the header {name}"
            raise Invalid(f"match_rules: {fault}", "Add it to the source's --header list.", {"match_rules": fault})
    return as_stored(webhook_templates, template, wanted) | {"source_id": source["id"]}


def try_template(tx: Tx, template: Row, headers: Headers, payload: Any) -> Json:
    """`task` is what a match would create, or would comment with; null without a match."""
    source = tx.get(webhook_sources, template["source_id"], "webhook source")
    variables = variables_of(source, headers_to_keep(source, headers), payload, tx.now)
    rules = [
        rule | {"actual": _brief(value_at(variables, rule["path"])), "matched": holds(rule, variables)}
        for rule in template["match_rules"]
    ]
    matched = all(rule["matched"] for rule in rules)
    made = draft(source, template, variables, tx.now)
    disabled = [
        f"The {noun} is disabled" for noun, it in (("source", source), ("template", template)) if not it["enabled"]
    ]
    task = {name: value for name, value in vars(made.task).items() if name not in _NOT_FROM_A_TEMPLATE}
    return {
        "matched": matched,
        "effect": template["effect"],
        "rules": rules,
        "task": task if matched else None,
        "missing": made.missing,
        "warnings": made.warnings + disabled,
    }


def _brief(value: Any) -> Any:
    return one_line(as_text(value)) if isinstance(value, str | dict | list) else value
