"""Forwarding. The only receiver is one that the test starts; the address guard is judged without connecting."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from taskctl.errors import Invalid
from taskctl.outbox import DeliveryFailure
from taskctl.store.tables.messages import messages
from taskctl.webhooks import forwarding
from taskctl.webhooks.arrivals import Request
from taskctl.webhooks.intake import receive
from tests.serving import add_source, add_template, signed

BODY = b'{ "spaced" :  "as sent \xc3\xa9" }\r\n'
ALLOW = "[webhooks]\nallow_private_forwarding = true\n"


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.seen.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def queue(fleet, receiver):
    add_source(fleet, forward_url=f"http://127.0.0.1:{receiver.server_port}/hidden-path?a=1")
    headers = {"x-webhook-signature": signed(BODY)["X-Webhook-Signature"], "x-kind": "push", "cookie": "private"}
    receive(fleet.board(), [Request("ci", headers, BODY), Request("ci", {}, b"unsigned")])
    with fleet.board().read() as tx:
        [message] = tx.rows(messages.select())
    return message


def test_the_original_bytes_are_passed_on(fleet, receiver):
    fleet.configure(ALLOW)
    forwarding.forward(fleet.board(), queue(fleet, receiver))

    [(path, headers, body)] = receiver.seen
    assert (path, body, headers["X-Kind"], headers["Cookie"]) == ("/hidden-path?a=1", BODY, "push", None)
    assert headers["X-Webhook-Signature"] == "sha256=" + signed(BODY)["X-Webhook-Signature"]
    [event] = fleet.items("webhook_query", processing_status="forwarded")
    assert not event["awaits_forwarding"]


@pytest.mark.parametrize(("status", "permanent"), [(307, True), (404, True), (429, False), (503, False)])
def test_failures_are_told_apart_and_redirects_are_not_followed(sqlite_fleet, receiver, status, permanent):
    sqlite_fleet.configure(ALLOW)
    receiver.status = status
    with pytest.raises(DeliveryFailure, match=str(status)) as failure:
        forwarding.forward(sqlite_fleet.board(), queue(sqlite_fleet, receiver))
    assert (failure.value.permanent, len(receiver.seen)) == (permanent, 1)
    assert "hidden-path" not in str(failure.value)


def test_a_private_receiver_needs_the_hosts_consent(sqlite_fleet, receiver):
    with pytest.raises(DeliveryFailure, match="allow_private_forwarding") as failure:
        forwarding.forward(sqlite_fleet.board(), queue(sqlite_fleet, receiver))
    assert failure.value.permanent
    assert receiver.seen == []


def test_which_addresses_are_public():
    """Arithmetic on the text alone."""
    private = "0.0.0.0 127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255"
    private += " :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [address for address in private.split() if forwarding.is_public(address)] == []
    assert all(map(forwarding.is_public, ("11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1")))


def test_one_private_answer_refuses_the_whole_name(monkeypatch):
    answers = [(0, 0, 0, "", (address, 80)) for address in ("11.0.0.1", "10.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answers)
    with pytest.raises(DeliveryFailure, match="not a public address"):
        forwarding.permitted_addresses("mixed.invalid", 80, allow_private=False)
    assert forwarding.permitted_addresses("mixed.invalid", 80, allow_private=True) == ["11.0.0.1", "10.0.0.1"]


@pytest.mark.parametrize("url", ["file:///x", "a.invalid", "http://u:p@a.invalid", "http://a.invalid:x", "http://a/ b"])
def test_bad_urls_are_refused_when_saved(sqlite_fleet, url):
    with pytest.raises(Invalid, match="forward_url"):
        add_source(sqlite_fleet, forward_url=url)


def test_an_event_that_was_only_forwarded_is_replayed_with_the_unmatched(fleet, receiver):
    fleet.configure(ALLOW)
    forwarding.forward(fleet.board(), queue(fleet, receiver))
    assert fleet.call("webhook_replay", unmatched=True)["unmatched"] == 1
    add_template(fleet)
    assert len(fleet.call("webhook_replay", unmatched=True)["created_tasks"]) == 1
