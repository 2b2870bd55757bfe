"""The board as reached through `taskctl serve`."""

import http.client
import os
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

import orjson

from taskctl.client import kept
from taskctl.errors import Forbidden, Invalid, Unavailable, error_from_json
from taskctl.formats import limits
from taskctl.formats.jsonio import Json, dumps
from taskctl.programs.own_process import require_own_process

# Says whom the caller believes itself to be. It grants nothing: the server refuses a token for anyone else.
AGENT_HEADER = "X-Taskctl-Agent"
_CONNECT_SECONDS = 10
_UPLOAD_SECONDS = 120
# After this long without an answer, the server has as long again to show that it is alive.
_QUIET_SECONDS = 30
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 35_000}
# Reading them takes longer than a call does.
_trusted_authorities = cache(ssl.create_default_context)


class RemoteClient:
    """Each call has a connection to itself and is sent once, so threads may share a client and nothing runs twice."""

    def __init__(self, server: str, token: str, agent: str | None = None) -> None:
        try:
            url = urlsplit(server if "://" in server else f"http://{server}")
            self._port = url.port or (443 if url.scheme == "https" else 80)
            if url.scheme not in ("http", "https") or not url.hostname or url.username or url.query or " " in server:
                raise ValueError
        except ValueError:
            raise Invalid(
                "TASKCTL_SERVER is not a server's address",
                "Write it as http://HOST:18790, with the token in TASKCTL_TOKEN.",
            ) from None
        if not re.fullmatch(r"[!-~]+", token):
            fault = "holds characters that no token has" if token else "is not set, and TASKCTL_SERVER needs it"
            raise Forbidden(f"TASKCTL_TOKEN {fault}", "The operator makes one with: taskctl token create")
        self._url, self._host, self._root = url, url.hostname, quote(url.path.rstrip("/"), safe="/%")
        self._origin = f"{url.scheme}://{url.netloc}"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._headers |= {AGENT_HEADER: quote(agent)} if agent else {}
        self._sockets: set[socket.socket] = set()
        self._hung_up = False
        self._lock = threading.RLock()

    @classmethod
    def from_environment(cls, agent: str | None) -> "RemoteClient":
        return cls(os.environ["TASKCTL_SERVER"].strip(), os.environ.get("TASKCTL_TOKEN", "").strip(), agent)

    def call(self, tool: str, arguments: Any = None, *, sink: Callable[[list[Json]], None] | None = None) -> Json:
        if not isinstance(arguments, dict | None):
            raise Invalid("A tool's arguments must be a JSON object")
        limits.check_values(arguments or {})
        if tool == "task_wait" or (arguments or {}).get("wait_seconds"):
            require_own_process()
        path = f"{self._root}/api/tools/" + quote(tool, safe="", errors="replace")
        return self._result(*self._post(path, dumps(arguments or {})))

    def hang_up(self) -> None:
        """Ends this client's calls, now and from now on. The server then ends their waits."""
        with self._lock:
            self._hung_up = True
            for open_socket in self._sockets:
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)

    def _post(self, path: str, body: bytes) -> tuple[int, bytes]:
        connection = kept.take(self._origin) or self._connect()
        open_socket, is_answered = connection.sock, False
        open_socket.settimeout(_UPLOAD_SECONDS)
        with self._lock:
            self._sockets.add(open_socket)
        try:
            if self._hung_up:
                raise Unavailable("The call was cancelled before it was sent")
            connection.request("POST", path, body, self._headers)
            with self._await_answer(connection) as response:
                answer, is_answered = response.read(), True
                return response.status, answer
        except (OSError, http.client.HTTPException):
            raise Unavailable(
                f"The connection to {self._url.netloc} was lost during the call, so the outcome is unknown",
                "Look before you repeat the call.",
            ) from None
        finally:
            with self._lock:
                self._sockets.discard(open_socket)
            if is_answered and connection.sock and not self._hung_up:
                kept.keep(self._origin, connection)
            else:
                connection.close()

    def _await_answer(self, connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
        """A wait or a check may rightly take hours, so what is limited is the server's silence, not the call."""
        connection.sock.settimeout(_QUIET_SECONDS)
        while True:
            with suppress(TimeoutError):
                return connection.getresponse()
            if self._is_frozen():
                raise Unavailable(
                    f"The server at {self._url.netloc} has stopped answering, so the outcome is unknown",
                    "Look before you repeat the call.",
                )

    def _is_frozen(self) -> bool:
        """Only silence counts: a server that is stopping refuses the probe, and still finishes the call."""
        try:
            with closing(self._unconnected(_QUIET_SECONDS)) as probe:
                probe.request("GET", f"{self._root}/healthz")
                probe.getresponse().close()
        except (OSError, http.client.HTTPException) as error:
            return isinstance(error, TimeoutError)
        return False

    def _unconnected(self, timeout: float) -> http.client.HTTPConnection:
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=_trusted_authorities())
        return http.client.HTTPConnection(self._host, self._port, timeout=timeout)

    def _connect(self) -> http.client.HTTPConnection:
        connection = self._unconnected(_CONNECT_SECONDS)
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            raise Unavailable(
                f"Cannot reach the server at {self._url.netloc}: {error}", "Check that `taskctl serve` runs there."
            ) from None
        # For a connection that the network has dropped, though the server lives.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _KEEPALIVE.keys() & vars(socket).keys():
            connection.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        return connection

    def _result(self, status: int, body: bytes) -> Json:
        answer = None
        with suppress(orjson.JSONDecodeError):
            answer = orjson.loads(body)
        match answer:
            case dict() if status == 200:
                return answer
            case {"error": {"code": str(), "message": str()} as error}:
                raise error_from_json(error)
        raise Unavailable(
            f"{self._url.netloc} answered with HTTP {status}, and not as taskctl does",
            "Check TASKCTL_SERVER and any proxy, and look before you repeat the call.",
        )
