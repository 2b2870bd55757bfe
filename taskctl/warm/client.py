"""The caller's side. It imports only what Python has loaded before `site`, and `_socket`: `os` would cost 1 ms.

A worker greets, and the caller sends its request. Until then nothing can have run, so the caller is free to leave.
The worker then asks for each read and write. Last comes an exit code, or None to hand the call back.
"""

import _socket
import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A sound helper greets in a millisecond. This is a fraction of what a cold start costs.
GREETING_SECONDS = 0.05
# After this long, the caller asks the kernel whether the helper can greet at all.
_GLANCE_SECONDS = 0.003
BOARD_GONE = "board gone"
_MOST_FILE_BYTES = 8 << 20
_PRIME = 2**64 - 59


def identity(environment: dict[bytes, bytes]) -> str:
    """All that decides which code runs, on which board, and with which credentials. Each call brings its own token."""
    home = environment.get(b"TASKCTL_HOME")
    names = [b"HOME", b"PYTHONPATH", b"TASKCTL_DATABASE_URL", b"TASKCTL_SERVER"]
    names += () if home else (b"XDG_CONFIG_HOME", b"XDG_DATA_HOME")
    names += sorted(name for name in environment if name.startswith((b"PG", b"SSL_CERT_")))
    variables = [(name, environment.get(name) or None) for name in names]
    # The folder of this code, by whichever path it was found.
    code = posix.stat(__file__.rpartition("/")[0])[1:3]
    python = (sys.executable.rpartition("/")[0], sys.version, sys.getfilesystemencoding())
    return ascii((python, code, home and _absolute(home), variables))


def socket_path(identity: str, environment: dict[bytes, bytes]) -> bytes:
    """Two identities with one path would be harmless, since a worker compares the whole identity."""
    parent = _absolute(environment.get(b"XDG_RUNTIME_DIR") or environment.get(b"TMPDIR") or b"/tmp")
    return b"%s/taskctl-%d/%016x" % (parent, posix.geteuid(), int.from_bytes(identity.encode()) % _PRIME)


def _absolute(path: bytes) -> bytes:
    if path.startswith(b"/") and not {b"", b".", b".."} & set(path.split(b"/")[1:]):
        return path
    import os

    return os.path.abspath(os.path.expanduser(path))


def finish_starting() -> None:
    """Does what the launcher left out, for a call that needs more than this module."""
    if "site" not in sys.modules:
        import site

        site.main()


def is_private(folder: bytes) -> bool:
    status = posix.lstat(folder)
    return status.st_uid == posix.geteuid() and status.st_mode & 0o170077 == 0o040000


def peer_of(connection: _socket.socket) -> tuple[int, int]:
    """The process and user at the other end, as the kernel knows them."""
    pid, user, _group = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, user


def send(connection: _socket.socket, message: "Any") -> None:
    data = marshal.dumps(message)
    connection.sendall(len(data).to_bytes(8) + data)


def receive(connection: _socket.socket) -> "Any":
    return marshal.loads(_exactly(connection, int.from_bytes(_exactly(connection, 8))))


def _exactly(connection: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := connection.recv(size - len(data))):
            raise ConnectionResetError
        data += part
    return data


def _await_greeting(connection: _socket.socket, helper: int) -> None:
    for patience in (_GLANCE_SECONDS, GREETING_SECONDS):
        connection.settimeout(patience)
        try:
            receive(connection)
            return
        except TimeoutError:
            if is_stopped(helper):
                raise
    # A crowded machine slows a cold start as much as it slows the helper, and each cold start crowds it more.
    with open("/proc/loadavg", "rb") as load:
        runnable = int(load.read().split()[3].partition(b"/")[0])
    connection.settimeout(min(1.0, GREETING_SECONDS * runnable / (posix.cpu_count() or 1)))
    receive(connection)


def is_stopped(pid: int) -> bool:
    """By a signal or a debugger."""
    with open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b") ")[2].startswith((b"T", b"t"))


def _small_file(path: str) -> bytes:
    """Not a pipe or a device, which could not be read again if the call were handed back."""
    status = posix.stat(path)
    if status.st_mode & 0o170000 != 0o100000 or status.st_size > _MOST_FILE_BYTES:
        raise OSError
    with open(path, "rb") as file:
        return file.read()


class Call:
    def __init__(self, args: list[str]) -> None:
        self.args = args
        # What a worker read from stdin, to be read again if it hands the call back.
        self.stdin_read: list[bytes] = []
        self.needs_helper = False

    def through_helper(self) -> int | None:
        """The exit code, or None if the call has not run."""
        if not self._suits_a_helper():
            return None
        try:
            connection = self._hand_over()
        except OSError:
            self.needs_helper = True
            return None
        try:
            return self._attend(connection)
        except OSError:
            finish_starting()
            from taskctl.warm.cold import report_unknown_outcome

            return report_unknown_outcome(self.args)
        finally:
            connection.close()

    def _suits_a_helper(self) -> bool:
        return (
            sys.platform == "linux"
            and posix.environ.get(b"TASKCTL_WARM", b"").lower() not in (b"0", b"false", b"no", b"off")
            # `warm stop` must not start what it stops.
            and not ("warm" in self.args and ("stop" in self.args or "status" in self.args))
            and None not in (sys.stdin, sys.stdout, sys.stderr)
        )

    def _hand_over(self) -> _socket.socket:
        """If this fails, no worker has the whole request."""
        own_identity = identity(posix.environ)
        path = socket_path(own_identity, posix.environ)
        streams: Any = (sys.stdin, sys.stdout, sys.stderr)
        described = [(one.isatty(), one.encoding, one.errors, one.line_buffering) for one in streams]
        request = (own_identity, self.args, posix.environ, posix.getcwdb(), described)
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(GREETING_SECONDS)
            connection.connect(path)
            helper, user = peer_of(connection)
            if not is_private(path.rpartition(b"/")[0]) or user != posix.geteuid():
                raise PermissionError
            _await_greeting(connection, helper)
            connection.settimeout(None)
            send(connection, request)
        except OSError:
            connection.close()
            raise
        return connection

    def _attend(self, connection: _socket.socket) -> int | None:
        services: Any = {
            "read": self._read,
            "write": posix.write,
            "file": _small_file,
            "size": lambda fd: tuple(posix.get_terminal_size(fd)),
        }
        while isinstance(message := receive(connection), tuple):
            try:
                answer = (0, services[message[0]](*message[1:]))
            except OSError as error:
                answer = (error.errno or 0, None)
            send(connection, answer)
        exit_code: int | None = message
        return exit_code

    def _read(self, size: int) -> bytes:
        self.stdin_read.append(posix.read(0, size))
        return self.stdin_read[-1]
