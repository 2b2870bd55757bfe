"""The senders of webhooks."""

from typing import Annotated

from taskctl.errors import Invalid
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import AgentId, one_of
from taskctl.formats.versions import Guarded, versioned
from taskctl.store.paging import Listing, page
from taskctl.store.transaction import Tx
from taskctl.tasks.projects import with_warnings
from taskctl.tasks.templates import TaskSettings
from taskctl.tools.declaration import action
from taskctl.webhooks import sources
from taskctl.webhooks.presets import PRESETS, install_preset
from taskctl.webhooks.sources import Secret, Slug, SourceFields, SourceRef, get_source


class OneSource(Input):
    id: SourceRef = required("The source, by id or slug")


class SourceChanges(Guarded, SourceFields, OneSource):
    rotate_secret: bool = optional("Generate a new secret", False)


class _Sender(Input):
    preset: Annotated[str, one_of(*PRESETS)] = required("The sender")
    slug: Slug = optional("It receives at /webhooks/SLUG; by default, the preset's name")
    secret: Secret = optional("The shared secret, if not a generated one")
    update: bool = optional("Reset an existing source's templates to the preset's, and add those it lacks", False)


class Preset(TaskSettings, _Sender):
    assigned_to_agent: AgentId | None = optional("Who gets its tasks; with nobody, they wait for triage")
    triage: bool | None = optional("Hold its tasks until someone assigns them; by default, if they have no assignee")


@action(
    "webhook_source_manage.list",
    "webhook_admin",
    "webhook-source list",
    "webhook-source list",
    writes=False,
    columns="id slug name scheme enabled",
)
def list_all(tx: Tx, args: Listing) -> Json:
    """List sources."""
    return page(tx, args, sources.SOURCES, long=("metadata",))


@action("webhook_source_manage.get", "webhook_admin", "webhook-source get ID", "webhook-source get ci", writes=False)
def get(tx: Tx, args: OneSource) -> Json:
    """Show a source."""
    return versioned(sources.public(get_source(tx, args.id)))


@action(
    "webhook_source_manage.create",
    "webhook_admin",
    "webhook-source create NAME",
    'webhook-source create "Our CI" --slug ci',
    "webhook-source create Stripe --scheme stripe --secret-file stripe-secret.txt",
    aliases=("webhook create",),
)
def create(tx: Tx, args: SourceFields) -> Json:
    """Add a source. A generated secret is shown this once."""
    return sources.create_source(tx, args.given())


@action(
    "webhook_source_manage.update",
    "webhook_admin",
    "webhook-source update ID",
    "webhook-source update ci --no-enabled",
    "webhook-source update ci --rotate-secret",
    edits=True,
    aliases=(
        "webhook-source enable enabled=true",
        "webhook-source disable enabled=false",
        "webhook-source rotate|rotate-secret rotate_secret=true",
    ),
)
def update(tx: Tx, args: SourceChanges) -> Json:
    """Change a source."""
    source = get_source(tx, args.id)
    args.unchanged(sources.public(source), f"Source {source['slug']}")
    return sources.update_source(tx, source, args.given("id", "rotate_secret"), args.rotate_secret)


@action(
    "webhook_source_manage.delete",
    "webhook_admin",
    "webhook-source delete ID",
    "webhook-source delete ci",
    aliases=("webhook delete",),
)
def delete(tx: Tx, args: OneSource) -> Json:
    """Delete a source and its templates."""
    return sources.delete_source(tx, get_source(tx, args.id))


@action(
    "webhook_preset",
    "webhook_admin",
    "webhook preset PRESET",
    "webhook preset github",
    "webhook preset alertmanager --slug alerts --assign oncall",
    listed=False,
)
def preset(tx: Tx, args: Preset) -> Json:
    """Set up a source and its templates for a well-known sender."""
    given = args.given("preset", "update")
    if "external_ref_type" in given:
        raise Invalid("external_ref_type: a preset sets its own, by which later events find their task")
    source_fields: Json = {name: given.pop(name) for name in ("slug", "secret") if name in given}
    return with_warnings(tx, install_preset(tx, args.preset, source_fields, given, args.update), [given])
