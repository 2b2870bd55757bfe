"""Senders that stall, against a real server."""

import base64
import hmac
import select
import socket
from contextlib import ExitStack, closing

import pytest

from taskctl.formats.limits import WEBHOOK_BODY_BYTES
from taskctl.server.exchange import MOST_UPLOADS
from tests.serving import SECRET, add_source, add_template, serving


@pytest.fixture
def server(sqlite_fleet):
    add_source(sqlite_fleet)
    add_template(sqlite_fleet)
    with serving(sqlite_fleet) as served, ExitStack() as served.stalled:
        yield served


def stall(server, slug, sent=0, header="X-Webhook-Signature: 00"):
    """Announces the largest body, and sends only some of it."""
    connection = server.stalled.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
    head = f"POST /webhooks/{slug} HTTP/1.1\r\nHost: x\r\n{header}\r\nContent-Length: {WEBHOOK_BODY_BYTES}\r\n\r\n"
    connection.sendall(head.encode() + b" " * sent)
    return connection


def status_on(connection):
    return int(connection.recv(100).split()[1])


def test_stalled_uploads_are_refused_early_or_make_way(server):
    add_source(server.fleet, "off", enabled=False)
    add_source(server.fleet, "alerts", scheme="bearer")
    refused = [stall(server, "nowhere"), stall(server, "off"), stall(server, "ci", header="X-Other: 1")]
    refused.append(stall(server, "alerts", header="Authorization: Bearer wrong"))
    assert [status_on(one) for one in refused] == [404, 410, 401, 401]
    assert len(server.fleet.items("webhook_query", processing_status="rejected")) == 2

    large = [stall(server, "ci", WEBHOOK_BODY_BYTES - 1) for _ in range(10)]
    assert server.hook("ci", b'{"title": "Heard"}'.ljust(20_000_000))[1]["created_tasks"] == [1]
    assert status_on(select.select(large, [], [], 60)[0][0]) == 503

    many = [stall(server, "ci") for _ in range(MOST_UPLOADS + 1)]
    assert status_on(select.select(many, [], [], 60)[0][0]) == 503
    assert server.hook("ci", b'{"title": "Still"}'.ljust(1_000_000))[1]["created_tasks"] == [2]


def test_twilio_signs_the_public_address_and_gets_twiml(server):
    add_source(server.fleet, "sms", scheme="twilio")
    add_template(server.fleet, "sms", "{{From}}: {{Body}}")
    signed = "https://tasks.example.com/webhooks/sms?a=%2FBodyHi thereFrom+15551234"
    headers = {"X-Twilio-Signature": base64.b64encode(hmac.digest(SECRET.encode(), signed.encode(), "sha1"))}
    replies = []
    for config in ("", '[server]\npublic_url = "https://tasks.example.com"'):
        server.fleet.configure(config)
        with closing(server.connect()) as connection:
            connection.request("POST", "/webhooks/sms?a=%2F", "From=%2B15551234&Body=Hi+there", headers)
            response = connection.getresponse()
            replies.append((response.status, response.read()))
    assert (replies[0][0], replies[1]) == (401, (200, b"<Response/>"))
    assert server.fleet.get(1)["title"] == "+15551234: Hi there"
