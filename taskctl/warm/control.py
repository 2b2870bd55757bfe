"""Starting, finding and stopping the helper.

A helper holds a lock on its record, a small file beside its socket, for as long as it lives. It leaves when the record
is removed, so no signal is ever sent to a process id that might have been reused.
"""

import fcntl
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from taskctl.warm.client import identity, is_private, is_stopped, receive, send, socket_path

_LONGEST_SOCKET_PATH = 107
_STOP_SECONDS = 5


def places() -> tuple[Path, Path]:
    """The socket and the record of this installation's helper for this board."""
    environment = dict(os.environb)
    path = Path(os.fsdecode(socket_path(identity(environment), environment)))
    return path, path.with_suffix(".lock")


def write_record(descriptor: int, pid: int, calls: int) -> None:
    os.pwrite(descriptor, b"%10d %20d\n" % (pid, calls), 0)


def start() -> None:
    """Does nothing if a helper is there, is on its way, or could not work here."""
    with suppress(OSError):
        path, record_path = places()
        if len(bytes(path)) > _LONGEST_SOCKET_PATH:
            return
        socket.socket(socket.AF_UNIX).close()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not is_private(bytes(path.parent)):
            return
        with open(os.open(record_path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as record:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The lock goes with the descriptor, which is the only one that the helper gets from here.
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", "taskctl.warm.helper"],
                env={name: value for name, value in os.environ.items() if name != "TASKCTL_TOKEN"},
                stdin=record,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            write_record(record.fileno(), helper.pid, 0)
            # It is never waited for: this process is about to end.
            helper.returncode = 0


def status() -> dict[str, Any]:
    path, record_path = places()
    found: dict[str, Any] = {"running": False, "pid": None, "calls": 0}
    with suppress(OSError, ValueError), record_path.open("rb") as record:
        if _is_held(record):
            pid, calls = map(int, record.read().split())
            found = {"running": not is_stopped(pid) and _knock(path), "pid": pid, "calls": calls}
    return found | {"socket": str(path)}


def stop() -> dict[str, Any]:
    """Calls in progress are finished first. Whether or not the helper has gone by then, it takes no more."""
    path, record_path = places()
    pid, gone = status()["pid"], True
    with suppress(OSError), record_path.open("rb") as record:
        record_path.unlink()
        _knock(path)
        path.unlink(missing_ok=True)
        give_up_at = time.monotonic() + _STOP_SECONDS
        while not (gone := not _is_held(record)) and time.monotonic() < give_up_at:
            time.sleep(0.01)
    return {"stopped": pid is not None and gone, "pid": pid}


def _is_held(record: IO[bytes]) -> bool:
    try:
        fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _knock(path: Path) -> bool:
    """Whether a worker answers. It also makes the helper look at its record."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(str(path))
        receive(connection)
        send(connection, None)
        return receive(connection) is None
    return False
