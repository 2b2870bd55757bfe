"""Sources: the senders of webhooks, and their secrets."""

import re
from typing import Annotated
from urllib.parse import urlsplit

import sqlalchemy as sa
from pydantic import AfterValidator, WithJsonSchema

from taskctl.errors import Conflict, Invalid, NotFound
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.values import Name, Names, Text, one_of
from taskctl.store.constructs import among
from taskctl.store.tables.webhooks import webhook_log, webhook_sources, webhook_templates
from taskctl.store.transaction import Row, Tx
from taskctl.webhooks.schemes import DEFAULT_SCHEME, SCHEMES, UNSIGNED, new_secret, standard_key

_BY_SLUG = webhook_sources.select().where(among(webhook_sources.c.slug, "slugs"))
_TEMPLATES = (
    webhook_templates.select()
    .where(among(webhook_templates.c.source_id, "sources"), webhook_templates.c.enabled)
    .order_by(webhook_templates.c.id)
)
SOURCES = sa.select(
    *(column for column in webhook_sources.c if column.name != "secret"),
    webhook_sources.c.secret.is_not(None).label("has_secret"),
).order_by(webhook_sources.c.id)


def _slug(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", text) or text.isdigit():
        raise ValueError("use 1 to 100 letters, digits and . _ -, and not digits alone")
    return text


def _secret(text: str) -> str:
    if not text.strip():
        raise ValueError(f"cannot be empty; for no secret, choose the scheme {UNSIGNED}")
    if len(text) > 1000 or not text.strip().isprintable():
        raise ValueError("should be one line of at most 1,000 printable characters")
    return text.strip()


def _forward_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or not re.fullmatch("[!-~]+", text):
        raise ValueError("should be an http:// or https:// URL, with special characters percent-encoded")
    if "@" in url.netloc:
        raise ValueError("cannot hold a user name or password")
    return text


Slug = Annotated[Name, AfterValidator(_slug)]
Secret = Annotated[Text, AfterValidator(_secret)]
SourceRef = Annotated[Name, WithJsonSchema({"type": ["integer", "string"]})]


class SourceFields(Input):
    name: Name = optional("What to call it")
    slug: Slug = optional("It receives at /webhooks/SLUG")
    description: Text | None = optional("Notes")
    scheme: Annotated[str, one_of(*SCHEMES)] = optional("How the sender proves itself", DEFAULT_SCHEME)
    secret: Secret = optional("The shared secret, if not a generated one")
    enabled: bool = optional("Whether it takes requests", True)
    forward_url: Annotated[Name, AfterValidator(_forward_url)] | None = optional("Where to pass each body on")
    headers_to_extract: Annotated[Names, Flags("--header")] = optional("Keep only these headers", [])


def sources_with_templates(tx: Tx, slugs: list[str]) -> dict[str, tuple[Row, list[Row]]]:
    """With the enabled templates only."""
    sources = tx.rows(_BY_SLUG, slugs=slugs)
    templates = tx.rows(_TEMPLATES, sources=[source["id"] for source in sources]) if sources else []
    return {
        source["slug"]: (source, [template for template in templates if template["source_id"] == source["id"]])
        for source in sources
    }


def source_with_slug(tx: Tx, slug: str) -> Row | None:
    return tx.row(_BY_SLUG, slugs=[slug])


def get_source(tx: Tx, reference: str) -> Row:
    """By id or slug."""
    if number := re.fullmatch(r"#?([0-9]{1,18})", reference):
        return tx.get(webhook_sources, int(number[1]), "webhook source")
    if source := source_with_slug(tx, reference):
        return source
    raise NotFound(f"There is no webhook source {reference}", "See: taskctl webhook-source list")


def public(source: Row) -> Row:
    shown = {name: value for name, value in source.items() if name != "secret"}
    return shown | {"has_secret": source["secret"] is not None, "path": f"/webhooks/{source['slug']}"}


def create_source(tx: Tx, wanted: Row) -> Row:
    if not wanted.get("name") and not wanted.get("slug"):
        raise Invalid("name: required", fields={"name": "required"})
    slug = wanted.get("slug") or _slug_from(wanted["name"])
    _require_free(tx, slug)
    scheme = wanted.get("scheme", DEFAULT_SCHEME)
    secret, shown_once = _settle_secret(scheme, wanted.get("secret"), None)
    row = {"name": slug} | wanted | {"slug": slug, "scheme": scheme, "secret": secret}
    source = tx.insert(webhook_sources, row | {"created_at": tx.now, "updated_at": tx.now})
    tx.emit("webhook.source_created", {"id": source["id"], "slug": slug})
    return public(source) | shown_once


def update_source(tx: Tx, source: Row, changes: Row, rotate_secret: bool) -> Row:
    scheme = (source | changes)["scheme"]
    if rotate_secret and ("secret" in changes or scheme == UNSIGNED):
        raise Invalid(f"rotate_secret cannot go with a secret of your own, or with the scheme {UNSIGNED}")
    if changes.get("slug", source["slug"]) != source["slug"]:
        _require_free(tx, changes["slug"])
    secret, shown_once = _settle_secret(scheme, changes.get("secret"), None if rotate_secret else source["secret"])
    changes = {name: value for name, value in (changes | {"secret": secret}).items() if value != source[name]}
    if changes:
        tx.emit("webhook.source_updated", {"id": source["id"], "fields": list(changes)})
        changes["updated_at"] = tx.now
        tx.update(webhook_sources, source["id"], changes)
    return public(source | changes) | shown_once


def delete_source(tx: Tx, source: Row) -> Row:
    """Its templates go with it. Its events and their tasks stay."""
    rejected = webhook_log.c.processing_status == "rejected"
    tx.execute(webhook_log.delete().where(webhook_log.c.source_id == source["id"], rejected))
    tx.delete(webhook_sources, source["id"])
    tx.emit("webhook.source_deleted", {"id": source["id"], "slug": source["slug"]})
    return public(source) | {"deleted": True}


def _settle_secret(scheme: str, given: str | None, current: str | None) -> tuple[str | None, Row]:
    """The secret to store, and what to show of it: only one made just now."""
    if scheme == UNSIGNED:
        if given:
            raise Invalid(f"secret: the scheme {UNSIGNED} checks no secret", "Choose a scheme too, such as hmac.")
        return None, {}
    if (secret := given or current) is None:
        secret = new_secret()
        return secret, {"secret": secret}
    if scheme == "standard" and not _is_standard_key(secret):
        raise Invalid("secret: the scheme standard needs whsec_ and then base64", fields={"secret": "not base64"})
    return secret, {}


def _is_standard_key(secret: str) -> bool:
    try:
        return bool(standard_key(secret))
    except ValueError:
        return False


def _slug_from(name: str) -> str:
    try:
        return _slug(re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-"))
    except ValueError:
        raise Invalid("slug: required, since the name gives none", fields={"slug": "required"}) from None


def _require_free(tx: Tx, slug: str) -> None:
    if source_with_slug(tx, slug):
        raise Conflict(f"A webhook source already has the slug {slug}", fields={"slug": "already in use"})
