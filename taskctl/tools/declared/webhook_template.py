"""The templates that turn events into tasks."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from taskctl.formats.inputs import Flags, Input, Kind, optional, required
from taskctl.formats.jsonio import Json, loads
from taskctl.formats.values import Id, Name
from taskctl.formats.versions import Guarded, versioned
from taskctl.store.paging import Listing, page_of
from taskctl.store.tables.webhooks import webhook_templates
from taskctl.store.transaction import Tx
from taskctl.tasks.projects import with_warnings
from taskctl.tasks.templates import as_stored
from taskctl.tools.declaration import action
from taskctl.webhooks import templates
from taskctl.webhooks.drafts import shown
from taskctl.webhooks.payloads import GivenHeaders
from taskctl.webhooks.sources import SourceRef, get_source
from taskctl.webhooks.templates import TemplateFields, TitleTemplate, get_template


class OneTemplate(Input):
    id: Id = required("The template")


class Templates(Listing):
    source_id: SourceRef | None = optional("The source, by id or slug")


class NewTemplate(TemplateFields):
    source_id: SourceRef = required("The source, by id or slug")
    name: Name = required("What to call it")
    task_title_template: Annotated[TitleTemplate, Flags("--title")] = required("The title, with {{path}} values")


class TemplateChanges(Guarded, TemplateFields, OneTemplate):
    pass


class Trial(Input):
    template_id: Id = required("The template")
    payload: Annotated[
        Any, Kind("json"), BeforeValidator(lambda body: loads(body, "payload") if isinstance(body, str) else body)
    ] = required("A JSON body")
    headers: GivenHeaders = optional("Request headers, as an object", {})
    changes: TemplateFields | None = optional("Unsaved edits to try")


@action(
    "webhook_template_manage.list",
    "webhook_admin",
    "webhook-template list",
    "webhook-template list --source github",
    writes=False,
    columns="id source_id name effect enabled assigned_to_agent",
)
def list_all(tx: Tx, args: Templates) -> Json:
    """List templates."""
    found = tx.rows(templates.templates_of(get_source(tx, args.source_id)["id"] if args.source_id else None))
    return page_of(args, list(map(shown, found)), long=("task_description_template", "metadata"))


@action(
    "webhook_template_manage.get", "webhook_admin", "webhook-template get ID", "webhook-template get 2", writes=False
)
def get(tx: Tx, args: OneTemplate) -> Json:
    """Show a template."""
    return versioned(shown(get_template(tx, args.id)))


@action(
    "webhook_template_manage.create",
    "webhook_admin",
    "webhook-template create NAME",
    """webhook-template create Failures --source ci --title "Fix {{job}}" --rules '[{"path":"ok","value":false}]'""",
    "webhook-template create --file template.yaml",
    document_option="--file",
)
def create(tx: Tx, args: NewTemplate) -> Json:
    """Add a template."""
    return with_warnings(tx, templates.create_template(tx, args.given()), [args.given()])


@action(
    "webhook_template_manage.update",
    "webhook_admin",
    "webhook-template update ID",
    "webhook-template update 2 --assign coder",
    edits=True,
    document_option="--file",
    aliases=("webhook-template enable enabled=true", "webhook-template disable enabled=false"),
)
def update(tx: Tx, args: TemplateChanges) -> Json:
    """Change a template."""
    template = get_template(tx, args.id)
    args.unchanged(shown(template), f"Template {args.id}")
    return with_warnings(tx, templates.update_template(tx, template, args.given("id")), [args.given()])


@action("webhook_template_manage.delete", "webhook_admin", "webhook-template delete ID", "webhook-template delete 2")
def delete(tx: Tx, args: OneTemplate) -> Json:
    """Delete a template."""
    return templates.delete_template(tx, get_template(tx, args.id))


@action(
    "webhook_test",
    "webhook_admin",
    "webhook test TEMPLATE_ID",
    """webhook test 2 --payload-file event.json --headers '{"X-GitHub-Event":"issues"}'""",
    writes=False,
)
def test(tx: Tx, args: Trial) -> Json:
    """Show what a template would make of a payload, changing nothing."""
    template = get_template(tx, args.template_id)
    template |= as_stored(webhook_templates, template, args.changes.given("source_id") if args.changes else {})
    return templates.try_template(tx, template, args.headers, args.payload)
