"""Each sender's proof. Where the vendor publishes a package, that package signs."""

import base64
import hashlib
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


def by_twilio(secret, body, sent):
    return {
        "x-twilio-signature": base64.b64encode(hmac.digest(secret.encode(), url_for(body).encode(), "sha1")).decode()
    }


def url_for(body):
    return "https://example.com/webhooks/s?bodySHA256=" + hashlib.sha256(body.strip().encode()).hexdigest()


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
    ("twilio", by_twilio),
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


def arrive(scheme, headers, body, secret=SECRET, url=None):
    source = {"name": "S", "slug": "s", "scheme": scheme, "secret": secret, "enabled": True, "headers_to_extract": []}
    return admit(Request("s", headers, body.encode(), urls=(url or url_for(body),)), source, [], START)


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


def test_twilios_published_example():
    url, headers = "https://mycompany.com/myapp.php?foo=1&bar=2", {"x-twilio-signature": "RSOYDt4T1cUTdK1PDd93/VVr8B8="}
    form = "To=%2B18005551212&CallSid=CA1234567890ABCDE&Digits=1234&From=%2B14158675309&Caller=%2B14158675309"
    arrival = arrive("twilio", headers | {"i-twilio-idempotency-token": "t1"}, form, "12345", url)
    assert (arrival.rejection, arrival.delivery_id) == (None, "t1")
    assert arrive("twilio", headers, form + "&Body=x", "12345", url).rejection
    assert arrive("twilio", headers, form, "12345", url + "3").rejection


def test_a_shopify_duplicate_has_the_same_event_and_topic(sqlite_fleet):
    add_source(sqlite_fleet, scheme="shopify", secret=SECRET, headers_to_extract=["x-shop"])
    sent = [("w1", "e1", "orders/paid"), ("w2", "e1", "orders/paid"), ("w3", "e1", "orders/updated")]
    sent += [("w4", "", "orders/paid"), ("w5", "", "orders/paid"), ("w5", "", "orders/paid")]
    names = ("x-shopify-webhook-id", "x-shopify-event-id", "x-shopify-topic")
    requests = [
        Request("ci", by_shopify(SECRET, "{}", NOW) | dict(zip(names, one, strict=True)), b"{}") for one in sent
    ]
    duplicates = [answer["duplicate"] for answer in receive(sqlite_fleet.board(), requests)]
    assert duplicates == [False, True, False, False, False, True]


def test_slacks_ssl_check_is_answered_signed_or_not_and_makes_no_task(sqlite_fleet):
    add_source(sqlite_fleet, scheme="slack", secret=SECRET)
    add_template(sqlite_fleet)
    check = "token=abc&ssl_check=1"
    requests = [Request("ci", headers, check.encode()) for headers in (by_slack(SECRET, check, NOW), {})]
    signed, unsigned, other = receive(sqlite_fleet.board(), [*requests, Request("ci", {}, b"text=ssl_check=1")])
    assert (signed["created_tasks"], unsigned, other.http_status) == ([], {"processing_status": "rejected"}, 401)
