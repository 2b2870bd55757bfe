"""Reading one request: whether to believe it, and what its templates make of it. No database work."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from taskctl.errors import Conflict, Invalid, NotFound
from taskctl.formats import limits
from taskctl.formats.jsonio import Json
from taskctl.formats.paths import MISSING, as_text, lookup
from taskctl.formats.text import one_line
from taskctl.store.transaction import Row
from taskctl.webhooks.drafts import Verdict, judge, shortened
from taskctl.webhooks.payloads import headers_to_keep, parse_body, variables_of
from taskctl.webhooks.schemes import SCHEMES, Headers


class Disabled(Conflict):
    http_status = 410


@dataclass(frozen=True)
class Request:
    slug: str
    headers: Headers
    body: bytes
    # From a caller whom taskctl has already identified, and who needs no signature.
    vouched_for: bool = False
    # Where the sender may have posted it, for a scheme that signs the URL.
    urls: tuple[str, ...] = ()
    # What its headers showed, so that its body was never read.
    rejection: str | None = None


@dataclass
class Arrival:
    source: Row
    # Why it is not believed. Nothing else of it is then kept.
    rejection: str | None = None
    body: bytes | None = None
    headers: Headers = field(default_factory=dict)
    event_name: str | None = None
    delivery_id: str | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # What a handshake must find in the reply. With a rejection, the whole reply.
    echo: Json = field(default_factory=dict)


def open_source(slug: str, source: Row | None) -> Row:
    if source is None:
        raise NotFound(f"There is no webhook source {one_line(slug, 100)}")
    if not source["enabled"]:
        raise Disabled(f"The webhook source {source['slug']} is disabled")
    return source


def header_fault(source: Row, headers: Headers) -> str | None:
    """Why the request will be rejected, whatever its body holds."""
    return SCHEMES[source["scheme"]].signature_fault(source["secret"], headers, None, datetime.now(UTC))


def admit(request: Request, source: Row | None, templates: list[Row], now: datetime) -> Arrival:
    source = open_source(request.slug, source)
    if request.vouched_for:
        return examine(source, templates, headers_to_keep(source, request.headers), request.body, now)[0]
    scheme = SCHEMES[source["scheme"]]
    fault = request.rejection or scheme.signature_fault(
        source["secret"], request.headers, request.body, now, request.urls
    )
    if fault:
        return Arrival(source, fault, echo={"processing_status": "rejected"} if scheme.is_probe(request.body) else {})
    arrival, payload = examine(source, templates, headers_to_keep(source, request.headers), request.body, now)
    return Arrival(source, fault) if (fault := scheme.time_fault(payload, now)) else arrival


def examine(source: Row, templates: list[Row], headers: Headers, body: bytes, now: datetime) -> tuple[Arrival, Any]:
    """Sees only what is stored, so a replay reaches the same verdict. Also gives the parsed body."""
    scheme = SCHEMES[source["scheme"]]
    arrival = Arrival(source, body=body, headers=headers)
    payload = MISSING
    try:
        payload = parse_body(body)
    except Invalid as error:
        arrival.verdict.faults.append(error.message)
    arrival.event_name = _first_of(scheme.event, headers, payload)
    arrival.delivery_id = _first_of(scheme.delivery, headers, payload)
    if scheme.handshake and arrival.event_name == scheme.handshake:
        arrival.echo = {scheme.echo: _first_of((scheme.echo,), {}, payload)} if scheme.echo else {}
    elif payload is not MISSING and not scheme.is_probe(body):
        arrival.verdict = judge(source, templates, variables_of(source, headers, payload, now), now)
    return arrival, payload


def _first_of(places: tuple[str, ...], headers: Headers, payload: Any) -> str | None:
    for place in places:
        found = [headers.get(name) if "-" in name else lookup(payload, name) for name in place.split("+")]
        parts = [limits.storable(as_text(one)).strip() for one in found if isinstance(one, str | int)]
        if len(parts) == len(found) and all(parts):
            text = " ".join(parts)
            return text if len(text) <= limits.NAME_CHARACTERS else shortened(text)
    return None
