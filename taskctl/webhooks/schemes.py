"""How each kind of sender proves itself, names its events and marks a redelivery."""

import base64
import hmac
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

# Names in lower case.
Headers = Mapping[str, str]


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

    def fault(self, secret: str, headers: Headers, body: bytes, now: datetime) -> str | None:
        stamp = re.search(self.time_pattern, headers.get(self.time_header, "")) if self.time_header else None
        if self.time_header and not stamp:
            return f"no timestamp in {self.time_header}"
        with suppress(ValueError):
            expected = self.key(secret)
            if self.prefix is not None:
                prefix = self.prefix.format(time=stamp and stamp[1], id=headers.get(self.id_header, ""))
                expected = hmac.digest(expected, _bytes(prefix) + body, "sha256")
            if any(self._equals(found, expected) for found in re.findall(self.pattern, headers[self.header])):
                return _lateness(int(stamp[1]), now, 300) if stamp else None
        return f"{self.header} does not match"

    def _equals(self, candidate: str, expected: bytes) -> bool:
        try:
            return hmac.compare_digest(self.decode(candidate), expected)
        except ValueError:
            return False


@dataclass(frozen=True)
class Scheme:
    # Any one is enough.
    proofs: tuple[Proof, ...]
    # Where to look, in order: a name with a hyphen is a header, and any other a path in the body.
    delivery: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    # A body field with the time of sending in milliseconds, good for a minute.
    time_field: str | None = None
    # The name of the event that only tests the connection, and the body field to echo in reply.
    handshake: str | None = None
    echo: str | None = None
    # A form without `payload=` is an event too.
    takes_forms: bool = False

    def signature_fault(self, secret: str | None, headers: Headers, body: bytes, now: datetime) -> str | None:
        """Why the request is not this sender's, in words that quote none of it."""
        if not self.proofs:
            return None
        if not secret:
            return "the source has no secret"
        faults = [proof.fault(secret, headers, body, now) for proof in self.proofs if proof.header in headers]
        if not faults:
            return f"no {' or '.join(dict.fromkeys(proof.header for proof in self.proofs))} header"
        return None if None in faults else "; ".join(dict.fromkeys(map(str, faults)))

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
        takes_forms=True,
    ),
    "standard": Scheme(_STANDARD, ("webhook-id", "svix-id"), ("type",)),
    "sentry": Scheme((Proof("sentry-hook-signature"),), ("request-id",), ("sentry-hook-resource", "action")),
    "linear": Scheme((Proof("linear-signature"),), ("linear-delivery",), ("type",), time_field="webhookTimestamp"),
    "shopify": Scheme(
        (Proof("x-shopify-hmac-sha256", "(.+)", base64.b64decode),), ("x-shopify-webhook-id",), ("x-shopify-topic",)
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
