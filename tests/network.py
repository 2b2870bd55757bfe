"""What may stand between taskctl and a server on loopback: a link that can go silent, and PgBouncer."""

import select
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

from tests.harness import eventually
from tests.postgres import free_port


class Link:
    """Relays connections to a port. Those that are silenced stay open, and pass nothing on in either direction."""

    def __init__(self, port, round_trip_seconds=0):
        self._delay = round_trip_seconds
        self.connections = 0
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open, self._silent, self._ignored = set(), set(), set()
        self._trigger = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def silence(self, after=None):
        """Every open connection now, or else the next one whose client sends those bytes, once they have passed."""
        if after:
            self._trigger = after
        else:
            self._silent |= self._open

    @property
    def has_silenced(self):
        return bool(self._silent)

    def unanswered(self):
        """The silent connections that are still open, although what was sent on them has gone nowhere."""
        return self._ignored & self._open

    def cut(self):
        for pair in list(self._open):
            for end in pair:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            pair = (client, server)
            for end in pair:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open.add(pair)
            try:
                self._pass_on(pair)
            finally:
                self._open.discard(pair)

    def _pass_on(self, pair):
        while True:
            for end in select.select(pair, [], [])[0]:
                if not (data := end.recv(1 << 16)):
                    return
                if pair not in self._silent:
                    if end is pair[0] and self._trigger and self._trigger in data:
                        self._trigger = None
                        self._silent.add(pair)
                    if end is pair[0]:
                        time.sleep(self._delay)
                    pair[end is pair[0]].sendall(data)
                else:
                    self._ignored.add(pair)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(postgres, sessions):
    """In transaction mode, with that many server sessions for all its clients. Gives its port."""
    port, settings = free_port(), postgres.folder / "pgbouncer.ini"
    (postgres.folder / "users").write_text('"taskctl" ""\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {postgres.folder / 'users'}\n"
        f"pool_mode = transaction\ndefault_pool_size = {sessions}\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([find_pgbouncer(), "-q", settings], **postgres.as_its_user) as process:
        try:
            eventually(lambda: is_listening(port))
            yield port
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
