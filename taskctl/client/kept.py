"""Connections to a server that are kept between calls. They carry no identity: each request brings its own token."""

import http.client
import os
import select
import threading
import time
from collections import defaultdict

# Under the five seconds after which some proxies hang up. A call that crossed with that would have no known outcome.
KEPT_SECONDS = 4
_MOST_KEPT = 16

# By server, each with the time at which it fell idle.
_idle: defaultdict[str, list[tuple[float, http.client.HTTPConnection]]] = defaultdict(list)
_lock = threading.Lock()
os.register_at_fork(after_in_child=_idle.clear)


def take(server: str) -> http.client.HTTPConnection | None:
    with _lock:
        while _idle[server]:
            since, connection = _idle[server].pop()
            # An idle connection has something to read only when the server has ended it.
            ended = select.poll()
            ended.register(connection.sock, select.POLLIN)
            if 0 <= time.time() - since < KEPT_SECONDS and not ended.poll(0):
                return connection
            connection.close()
    return None


def keep(server: str, connection: http.client.HTTPConnection) -> None:
    with _lock:
        # The wall clock runs on while the machine sleeps, as the server's does.
        _idle[server].append((time.time(), connection))
        if len(_idle[server]) > _MOST_KEPT:
            _idle[server].pop(0)[1].close()
