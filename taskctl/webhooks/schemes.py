"""How each kind of sender proves itself, names its events and marks a redelivery."""

import base64
import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import parse_qs, parse_qsl, urlsplit

from taskctl.errors import Invalid

# Names in lower case.
Headers = Mapping[str, str]
_FORM_FIELDS = 1000
PROBE_BYTES = 1024


def is_form(body: bytes) -> bool:
    return bool(re.match(rb"[\w%\x80-\xff][\w.%+*~\[\]\x80-\xff-]{0,499}=", body))


def form_fields(body: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_FORM_FIELDS)
    except ValueError as error:
        raise Invalid(f"The body is not a valid form: {error}") from None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def standard_key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _basic_password(encoded: str) -> bytes:
    return base64.b64decode(encoded).partition(b":")[2]


@dataclass(frozen=True)
class Proof:
    """One way to show knowledge of the secret."""

    header: str
    # Finds the candidates in that header.
    pattern: str = r"^(?i:sha256=)?(\w+)$"
    decode: Callable[[str], bytes] = bytes.fromhex
    # What comes before the body in the text signed with HMAC-SHA256. None where the secret itself is sent.
    prefix: str | None = ""
    # The header that holds the signed time, and a pattern that finds it there.
    time_header: str | None = None
    time_pattern: str = r"^(\d{1,12})$"
    id_header: str = ""
    key: Callable[[str], bytes] = _bytes

    def fault(
        self, secret: str, headers: Headers, body: bytes | None, urls: Sequence[str], now: datetime
    ) -> str | None:
        stamp = re.search(self.time_pattern, headers.get(self.time_header, "")) if self.time_header else None
        if self.time_header and not stamp:
            return f"no timestamp in {self.time_header}"
        if body is None and self.prefix is not None:
            return None
        prefix = (self.prefix or "").format(time=stamp and stamp[1], id=headers.get(self.id_header, ""))
        with suppress(ValueError, Invalid):
            for expected in self._expected(self.key(secret), _bytes(prefix) + (body or b""), urls):
                if any(self._equals(found, expected) for found in re.findall(self.pattern, headers[self.header])):
                    return _lateness(int(stamp[1]), now, 300) if stamp else None
        return f"{self.header} does not match"

    def _expected(self, key: bytes, signed: bytes, _urls: Sequence[str]) -> Iterator[bytes]:
        yield key if self.prefix is None else hmac.digest(key, signed, "sha256")

    def _equals(self, candidate: str, expected: bytes) -> bool:
        try:
            return hmac.compare_digest(self.decode(candidate), expected)
        except ValueError:
            return False


class _TwilioProof(Proof):
    """HMAC-SHA1 of the URL and the form's sorted fields. With any other body, the URL holds that body's hash."""

    def _expected(self, key: bytes, signed: bytes, urls: Sequence[str]) -> Iterator[bytes]:
        for url in urls:
            if digests := parse_qs(urlsplit(url).query).get("bodySHA256"):
                if digests == [hashlib.sha256(signed).hexdigest()]:
                    yield hmac.digest(key, _bytes(url), "sha1")
            elif is_form(signed) or not signed:
                fields = "".join(name + value for name, value in sorted(set(form_fields(signed))))
                yield hmac.digest(key, _bytes(url + fields), "sha1")


@dataclass(frozen=True)
class Scheme:
    # Any one is enough.
    proofs: tuple[Proof, ...]
    # Where to look, in order: a name with a hyphen is a header, and any other a path in the body.
    # `a+b` is both together.
    delivery: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    # A body field with the time of sending in milliseconds, good for a minute.
    time_field: str | None = None
    # The name of the event that only tests the connection, and the body field to echo in reply.
    handshake: str | None = None
    echo: str | None = None
    # The field of a form that only tests the connection, and may come unsigned.
    probe: bytes | None = None

    def signature_fault(
        self, secret: str | None, headers: Headers, body: bytes | None, now: datetime, urls: Sequence[str] = ()
    ) -> str | None:
        """Why the request is not this sender's, in words that quote none of it. With no body, as its headers show."""
        if not self.proofs:
            return None
        if not secret:
            return "the source has no secret"
        faults = [proof.fault(secret, headers, body, urls, now) for proof in self.proofs if proof.header in headers]
        if not faults:
            return f"no {' or '.join(dict.fromkeys(proof.header for proof in self.proofs))} header"
        return None if None in faults else "; ".join(dict.fromkeys(map(str, faults)))

    def is_probe(self, body: bytes) -> bool:
        return self.probe is not None and len(body) <= PROBE_BYTES and is_form(body) and self.probe in body.split(b"&")

    def time_fault(self, payload: Any, now: datetime) -> str | None:
        if self.time_field is None:
            return None
        sent = payload.get(self.time_field) if isinstance(payload, dict) else None
        return _lateness(sent / 1000, now, 60) if isinstance(sent, int | float) else f"no {self.time_field} in the body"


def _lateness(sent: float, now: datetime, window: int) -> str | None:
    return f"the timestamp is over {window} s from the board's time" if abs(now.timestamp() - sent) > window else None


def new_secret() -> str:
    """In the form that Standard Webhooks requires, which every other scheme takes as plain text."""
    return "whsec_" + secrets.token_hex(24)


_STANDARD = tuple(
    Proof(
        f"{brand}-signature",
        r"(?:^| )v1,(\S+)",
        base64.b64decode,
        prefix="{id}.{time}.",
        time_header=f"{brand}-timestamp",
        id_header=f"{brand}-id",
        key=standard_key,
    )
    for brand in ("webhook", "svix")
)
_STRIPE = Proof(
    "stripe-signature",
    r"(?:^|,) *v1=(\w+)",
    prefix="{time}.",
    time_header="stripe-signature",
    time_pattern=r"(?:^|,) *t=(\d{1,12})\b",
)
_SLACK = Proof("x-slack-signature", r"^v0=(\w+)$", prefix="v0:{time}:", time_header="x-slack-request-timestamp")
_GRAFANA = "x-grafana-alerting-signature"
_AUTHORIZATION = (
    Proof("authorization", r"^(?i:bearer) +(.+)$", _bytes, prefix=None),
    Proof("authorization", r"^(?i:basic) +(.+)$", _basic_password, prefix=None),
)
_ANY_DELIVERY = ("x-github-delivery", "x-delivery-id", "x-webhook-delivery", "idempotency-key", "webhook-id")
_ANY_EVENT = ("x-github-event", "x-gitlab-event", "x-event-type", "x-webhook-event", "event", "type", "action")

DEFAULT_SCHEME = "hmac"
UNSIGNED = "none"
TWILIO_HEADER = "x-twilio-signature"
SCHEMES = {
    DEFAULT_SCHEME: Scheme(
        (Proof("x-webhook-signature"), Proof("x-hub-signature-256"), Proof("x-signature")), _ANY_DELIVERY, _ANY_EVENT
    ),
    "github": Scheme((Proof("x-hub-signature-256"),), ("x-github-delivery",), ("x-github-event",), handshake="ping"),
    "gitlab": Scheme(
        (Proof("x-gitlab-token", "(.+)", _bytes, prefix=None), _STANDARD[0]),
        ("idempotency-key", "webhook-id"),
        ("x-gitlab-event", "object_kind"),
    ),
    "stripe": Scheme((_STRIPE,), ("id",), ("type",)),
    "slack": Scheme(
        (_SLACK,),
        ("event_id", "trigger_id"),
        ("event.type", "type", "command"),
        handshake="url_verification",
        echo="challenge",
        probe=b"ssl_check=1",
    ),
    "standard": Scheme(_STANDARD, ("webhook-id", "svix-id"), ("type",)),
    "sentry": Scheme((Proof("sentry-hook-signature"),), ("request-id",), ("sentry-hook-resource", "action")),
    "linear": Scheme((Proof("linear-signature"),), ("linear-delivery",), ("type",), time_field="webhookTimestamp"),
    "shopify": Scheme(
        (Proof("x-shopify-hmac-sha256", "(.+)", base64.b64decode),),
        ("x-shopify-event-id+x-shopify-topic", "x-shopify-webhook-id"),
        ("x-shopify-topic",),
    ),
    "twilio": Scheme(
        (_TwilioProof(TWILIO_HEADER, "(.+)", base64.b64decode),),
        ("i-twilio-idempotency-token",),
        ("MessageStatus", "SmsStatus", "CallStatus", "EventType"),
    ),
    "grafana": Scheme(
        (
            Proof(_GRAFANA),
            Proof(_GRAFANA, prefix="{time}:", time_header="x-grafana-alerting-timestamp"),
            *_AUTHORIZATION,
        ),
        event=("status",),
    ),
    "alertmanager": Scheme(_AUTHORIZATION, event=("status",)),
    "bearer": Scheme(_AUTHORIZATION, _ANY_DELIVERY, _ANY_EVENT),
    UNSIGNED: Scheme((), _ANY_DELIVERY, _ANY_EVENT),
}
