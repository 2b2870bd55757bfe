"""Webhook templates: saving them, and trying one out."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.paths import as_text
from taskctl.formats.templates import Template
from taskctl.formats.text import one_line
from taskctl.formats.values import AgentId, Minutes, Name, Names, parse_priority
from taskctl.store.tables.webhooks import webhook_sources, webhook_templates
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.ownership import require_may_authorise_after_hours
from taskctl.webhooks.drafts import draft
from taskctl.webhooks.payloads import headers_to_keep, variables_of
from taskctl.webhooks.rules import Rule, holds, value_at
from taskctl.webhooks.schemes import Headers
from taskctl.webhooks.sources import SourceRef, get_source

_NOT_FROM_A_TEMPLATE = {"status", "created_by_agent", "depends_on", "idempotency_key", "estimated_minutes"}
_NOT_FROM_A_TEMPLATE |= {"parent_task_id", "requires", "not_before", "check"}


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


class TemplateFields(Input):
    source_id: SourceRef = optional("The source, by id or slug")
    name: Name = optional("What to call it")
    enabled: bool = optional("Whether it acts", True)
    match_rules: Annotated[_Rules, Flags("--rules")] = optional("[{path, op, value}], all of which must hold", [])
    task_title_template: Annotated[TitleTemplate, Flags("--title")] = optional("The title, with {{path}} values")
    task_description_template: Annotated[Template | None, Flags("--description -d")] = optional("The description")
    task_priority_expr: Annotated[_Priority | None, Flags("--priority -p")] = optional("A priority, or a template")
    task_category: Annotated[Name, Flags("--category -c")] = optional("The category", "general")
    assigned_to_agent: AgentId | None = optional("Who does it; with nobody, it waits for triage")
    deadline_offset_minutes: Annotated[Minutes | None, Flags("--due-in")] = optional("Minutes until the deadline")
    external_ref_type: Annotated[Name | None, Flags("--ref-type")] = optional("The system it came from")
    external_ref_id_expr: Annotated[Template | None, Flags("--ref")] = optional(
        "A template; later events with the same result become comments"
    )
    tags: Names = optional("Labels", [])
    after_hours_auth: bool = optional("May run outside working hours", False)


def get_template(tx: Tx, template_id: int) -> Row:
    return tx.get(webhook_templates, template_id, "webhook template")


def create_template(tx: Tx, wanted: Row) -> Row:
    row = _checked(tx, wanted, False) | {"created_at": tx.now, "updated_at": tx.now}
    template = tx.insert(webhook_templates, row)
    tx.emit("webhook.template_created", {"id": template["id"], "source_id": template["source_id"]})
    return template


def update_template(tx: Tx, template: Row, wanted: Row) -> Row:
    checked = _checked(tx, wanted, template["after_hours_auth"])
    if changes := {name: value for name, value in checked.items() if value != template[name] or name == "match_rules"}:
        tx.emit("webhook.template_updated", {"id": template["id"], "fields": list(changes)})
        changes["updated_at"] = tx.now
        tx.update(webhook_templates, template["id"], changes)
    return template | changes


def delete_template(tx: Tx, template: Row) -> Row:
    tx.delete(webhook_templates, template["id"])
    tx.emit("webhook.template_deleted", {"id": template["id"]})
    return template | {"deleted": True}


def _checked(tx: Tx, wanted: Row, already_authorised: bool) -> Row:
    if wanted.get("after_hours_auth") and not already_authorised:
        require_may_authorise_after_hours(tx)
    return wanted | ({"source_id": get_source(tx, wanted["source_id"])["id"]} if "source_id" in wanted else {})


def try_template(tx: Tx, template: Row, headers: Headers, payload: Any) -> Json:
    """`task` is what a match would create, and null without one."""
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
        "rules": rules,
        "task": task if matched else None,
        "missing": made.missing,
        "warnings": made.warnings + disabled,
    }


def _brief(value: Any) -> Any:
    return one_line(as_text(value)) if isinstance(value, str | dict | list) else value
