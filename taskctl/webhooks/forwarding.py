"""Passing an event's original bytes on to its source's `forward_url`."""

import hmac
import http.client
import ipaddress
import re
import socket
import ssl
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit

from taskctl import __version__
from taskctl.errors import Conflict, NotFound
from taskctl.formats.values import SYSTEM
from taskctl.outbox import DeliveryFailure, subject_of
from taskctl.store.board import Board
from taskctl.store.rows import Message
from taskctl.store.tables.webhooks import webhook_log
from taskctl.store.transaction import Row
from taskctl.webhooks.replay import stored_event

_CONNECT_SECONDS = 10
_EXCHANGE_SECONDS = 30
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
# The rest describe the hop to us, not the event.
_PASSED_ON = re.compile(r"content-(type|encoding)|(x-(?!forwarded|real-ip)|sentry-|linear-)[a-z0-9-]+")


def forward(board: Board, message: Message) -> None:
    with board.read() as tx:
        try:
            event, source = stored_event(tx, subject_of(message)["webhook_log_id"])
        except (Conflict, NotFound) as error:
            raise DeliveryFailure(error.message, permanent=True) from None
    if not source["forward_url"]:
        raise DeliveryFailure(f"The source {source['slug']} no longer has a forward_url", permanent=True)
    allow_private = board.config.file.webhooks.allow_private_forwarding
    status = _post(source["forward_url"], _headers(source, event), event["body"], allow_private)
    if status >= 300:
        note = ", and redirects are not followed" if status < 400 else ""
        passing = status >= 500 or status in (408, 425, 429)
        raise DeliveryFailure(f"The receiver answered with HTTP {status}{note}", permanent=not passing)
    with board.write() as tx:
        unmatched = tx.get(webhook_log, event["id"], "webhook event")["processing_status"] == "unmatched"
        changes = {"awaits_forwarding": False} | ({"processing_status": "forwarded"} if unmatched else {})
        tx.update(webhook_log, event["id"], changes)
        tx.emit("webhook.forwarded", {"id": event["id"], "source": source["slug"]}, actor=SYSTEM)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried:
            return is_public(str(carried))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def permitted_addresses(host: str, port: int, allow_private: bool) -> list[str]:
    """The connection goes to these very addresses, so a second look-up cannot give another answer."""
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise DeliveryFailure(f"Cannot find the host {host}: {error}") from None
    if not allow_private and not all(map(is_public, addresses)):
        raise DeliveryFailure(
            f"{host} is not a public address, and this host's config.toml lacks "
            "[webhooks] allow_private_forwarding = true",
            permanent=True,
        )
    return addresses


def _headers(source: Row, event: Row) -> dict[str, str]:
    headers = {
        name: value
        for name, value in event["headers"].items()
        if _PASSED_ON.fullmatch(name) and re.fullmatch("[ -~]*", str(value))
    }
    # The same at every try and every hop, so that a receiver can drop a repeat and a loop of forwards ends.
    key = event["delivery_id"] or event["headers"].get("idempotency-key", "")
    own_key = f"taskctl-{event['id']}-{event['created_at'].timestamp()}"
    headers |= {"idempotency-key": key if re.fullmatch("[ -~]+", key) else own_key}
    if source["secret"]:
        headers["x-webhook-signature"] = (
            "sha256=" + hmac.digest(source["secret"].encode(), event["body"], "sha256").hex()
        )
    return {"content-type": "application/json", "user-agent": f"taskctl/{__version__}"} | headers


def _post(address: str, headers: dict[str, str], body: bytes, allow_private: bool) -> int:
    """Failures name the host alone, because the rest of a URL is often a secret."""
    url = urlsplit(address)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    addresses = permitted_addresses(host, port, allow_private)
    try:
        with closing(http.client.HTTPConnection(host, port)) as connection:
            connection.sock = _connect(addresses, port)
            if url.scheme == "https":
                connection.sock = ssl.create_default_context().wrap_socket(connection.sock, server_hostname=host)
            connection.sock.settimeout(_EXCHANGE_SECONDS)
            # A socket's own limit starts again with every byte that trickles in.
            deadline = threading.Timer(_EXCHANGE_SECONDS, _cut_off, [connection.sock])
            deadline.daemon = True
            deadline.start()
            try:
                target = (url.path or "/") + (f"?{url.query}" if url.query else "")
                connection.request("POST", target, body, headers | {"host": url.netloc.rpartition("@")[2]})
                with connection.getresponse() as response:
                    return response.status
            finally:
                deadline.cancel()
    except (OSError, http.client.HTTPException) as error:
        raise DeliveryFailure(
            f"Cannot reach {host}: {getattr(error, 'strerror', None) or type(error).__name__}"
        ) from None


def _connect(addresses: list[str], port: int) -> socket.socket:
    *others, last = addresses[:4]
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, port), _CONNECT_SECONDS)
    return socket.create_connection((last, port), _CONNECT_SECONDS)


def _cut_off(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
