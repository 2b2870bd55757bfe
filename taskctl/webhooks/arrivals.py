"""Reading one request: whether to believe it, and what its templates make of it. No database work."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from taskctl.errors import Conflict, Invalid, NotFound
from taskctl.formats import limits
from taskctl.formats.jsonio import Json
from taskctl.formats.templates import MISSING, as_text, lookup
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
    # What a handshake must find in the reply.
    echo: Json = field(default_factory=dict)


def admit(request: Request, source: Row | None, templates: list[Row], now: datetime) -> Arrival:
    if source is None:
        raise NotFound(f"There is no webhook source {one_line(request.slug, 100)}")
    if not source["enabled"]:
        raise Disabled(f"The webhook source {source['slug']} is disabled")
    if request.vouched_for:
        return examine(source, templates, headers_to_keep(source, request.headers), request.body, now)[0]
    scheme = SCHEMES[source["scheme"]]
    if fault := scheme.signature_fault(source["secret"], request.headers, request.body, now):
        return Arrival(source, fault)
    arrival, payload = examine(source, templates, headers_to_keep(source, request.headers), request.body, now)
    return Arrival(source, fault) if (fault := scheme.time_fault(payload, now)) else arrival


def examine(source: Row, templates: list[Row], headers: Headers, body: bytes, now: datetime) -> tuple[Arrival, Any]:
    """Sees only what is stored, so a replay reaches the same verdict. Also gives the parsed body."""
    scheme = SCHEMES[source["scheme"]]
    arrival = Arrival(source, body=body, headers=headers)
    payload = MISSING
    try:
        payload = parse_body(source, body)
    except Invalid as error:
        arrival.verdict.faults.append(error.message)
    arrival.event_name = _first_of(scheme.event, headers, payload)
    arrival.delivery_id = _first_of(scheme.delivery, headers, payload)
    if scheme.handshake and arrival.event_name == scheme.handshake:
        arrival.echo = {scheme.echo: _first_of((scheme.echo,), {}, payload)} if scheme.echo else {}
    elif payload is not MISSING:
        arrival.verdict = judge(source, templates, variables_of(source, headers, payload, now), now)
    return arrival, payload


def _first_of(places: tuple[str, ...], headers: Headers, payload: Any) -> str | None:
    for place in places:
        found = headers.get(place) if "-" in place else lookup(payload, place)
        if isinstance(found, str | int) and (text := limits.storable(as_text(found)).strip()):
            return text if len(text) <= limits.NAME_CHARACTERS else shortened(text)
    return None
