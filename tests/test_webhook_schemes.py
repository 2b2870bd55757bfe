"""Each sender's proof. Where the vendor publishes a package, that package signs."""

import base64
import hmac
import json
from datetime import UTC, datetime

import pytest
import stripe
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from taskctl.errors import Invalid
from taskctl.webhooks.arrivals import Request, admit
from taskctl.webhooks.intake import receive
from taskctl.webhooks.schemes import SCHEMES, new_secret
from tests.harness import START
from tests.serving import add_source, add_template

SECRET = new_secret()
NOW = int(START.timestamp())


def mac(secret, text):
    return hmac.digest(secret.encode(), text.encode(), "sha256")


def standard(secret, body, sent, brand="webhook"):
    signature = Webhook(secret).sign("d1", datetime.fromtimestamp(sent, UTC), body)
    return {f"{brand}-id": "d1", f"{brand}-timestamp": str(sent), f"{brand}-signature": f"v1,b2xk v1,? {signature}"}


def by_stripe(secret, body, sent):
    signature = stripe.WebhookSignature._compute_signature(f"{sent}.{body}", secret)
    return {"stripe-signature": f"t={sent},v1={'0' * 64},v1={signature},v0=00"}


def by_slack(secret, body, sent):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(sent), body=body)
    return {"x-slack-signature": signature, "x-slack-request-timestamp": str(sent)}


def by_grafana(secret, body, sent):
    signature = mac(secret, f"{sent}:{body}").hex()
    return {"x-grafana-alerting-signature": signature, "x-grafana-alerting-timestamp": str(sent)}


def by_shopify(secret, body, sent):
    return {"x-shopify-hmac-sha256": base64.b64encode(mac(secret, body)).decode()}


def in_hex(header, prefix=""):
    return lambda secret, body, sent: {header: prefix + mac(secret, body).hex()}


TIMED = [
    ("stripe", by_stripe),
    ("slack", by_slack),
    ("standard", standard),
    ("standard", lambda *arguments: standard(*arguments, brand="svix")),
    ("gitlab", standard),
    ("grafana", by_grafana),
    ("linear", in_hex("linear-signature")),
]
SIGNED = [
    *TIMED,
    ("hmac", in_hex("x-webhook-signature")),
    ("hmac", in_hex("x-hub-signature-256", "sha256=")),
    ("hmac", in_hex("x-signature", "sha256=")),
    ("github", in_hex("x-hub-signature-256", "sha256=")),
    ("sentry", in_hex("sentry-hook-signature")),
    ("grafana", in_hex("x-grafana-alerting-signature")),
    ("shopify", by_shopify),
]
EVERY = [
    *SIGNED,
    ("gitlab", lambda secret, *_: {"x-gitlab-token": secret}),
    ("bearer", lambda secret, *_: {"authorization": f"Bearer {secret}"}),
    (
        "alertmanager",
        lambda secret, *_: {"authorization": "Basic " + base64.b64encode(f"a:{secret}".encode()).decode()},
    ),
]


def arrive(scheme, headers, body, secret=SECRET):
    source = {"name": "S", "slug": "s", "scheme": scheme, "secret": secret, "enabled": True, "headers_to_extract": []}
    return admit(Request("s", headers, body.encode()), source, [], START)


def body_at(sent):
    return json.dumps({"webhookTimestamp": sent * 1000, "text": "é"}, ensure_ascii=False)


def test_every_scheme_has_a_case():
    assert {scheme for scheme, _ in EVERY} == SCHEMES.keys() - {"none"}


@pytest.mark.parametrize(("scheme", "sign"), EVERY)
def test_only_the_secret_proves_a_sender(scheme, sign):
    body = body_at(NOW)
    headers = sign(SECRET, body, NOW)
    accepted = arrive(scheme, headers, body)
    assert accepted.rejection is None
    assert not [name for name in accepted.headers if not name.endswith(("-id", "-timestamp"))]
    assert arrive(scheme, sign(new_secret(), body, NOW), body).rejection
    assert arrive(scheme, headers, body, secret=None).rejection
    assert arrive(scheme, {}, body).rejection
    for junk in ("", "é\udcff", "t=1,v1=", "Basic ?", "9" * 5000):
        assert arrive(scheme, dict.fromkeys(headers, junk), body).rejection


@pytest.mark.parametrize(("scheme", "sign"), SIGNED)
def test_a_changed_body_is_rejected(scheme, sign):
    assert arrive(scheme, sign(SECRET, body_at(NOW), NOW), body_at(NOW) + " ").rejection


@pytest.mark.parametrize(("scheme", "sign"), TIMED)
def test_timestamps_have_a_window_on_both_sides(scheme, sign):
    window = 60 if scheme == "linear" else 300
    for offset in (-window - 1, -window, window, window + 1):
        body = body_at(NOW + offset)
        rejection = arrive(scheme, sign(SECRET, body, NOW + offset), body).rejection
        assert ("timestamp is over" in rejection) if abs(offset) > window else rejection is None


def test_githubs_published_example():
    headers = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert arrive("github", headers, "Hello, World!", "It's a Secret to Everybody").rejection is None


def test_handshakes_are_answered_and_make_no_task(sqlite_fleet):
    for scheme in ("slack", "github"):
        add_source(sqlite_fleet, scheme, scheme=scheme, secret=SECRET)
        add_template(sqlite_fleet, scheme, "{{text}}")
    challenge, command = '{"type": "url_verification", "challenge": "abc"}', "command=%2Ftask&text=Do+it"
    ping = {"x-github-event": "ping", "x-hub-signature-256": mac(SECRET, "{}").hex()}
    requests = [Request("slack", by_slack(SECRET, body, NOW), body.encode()) for body in (challenge, command)]

    echoed, commanded, pinged = receive(sqlite_fleet.board(), [*requests, Request("github", ping, b"{}")])

    assert (echoed["challenge"], echoed["created_tasks"], pinged["created_tasks"]) == ("abc", [], [])
    assert sqlite_fleet.get(commanded["created_tasks"][0])["title"] == "Do it"


def test_a_delivery_id_may_come_from_the_body():
    body = '{"id": "evt_1", "type": "invoice.paid"}'
    arrival = arrive("stripe", by_stripe(SECRET, body, NOW), body)
    assert (arrival.delivery_id, arrival.event_name) == ("evt_1", "invoice.paid")


def test_a_standard_secret_must_be_base64(sqlite_fleet):
    with pytest.raises(Invalid, match="base64"):
        add_source(sqlite_fleet, scheme="standard", secret="not base64!")
