"""The processes that the soak started, directly or not. It signals no others."""

import ctypes
import os
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.warm_harness import is_alive

_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def adopting_orphans():
    """Turns, guards, the helper and PostgreSQL all leave their parents. They stay ours, and end with the block."""
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("The kernel does not let this process adopt orphans")
    try:
        yield
    finally:
        end_all()


def end_all(spared=set):
    """`spared` gives the processes to leave running."""
    # Parents go first, so that none lives to report its child's death as a fault.
    while living := [pid for pid in descendants() if is_alive(pid) and pid not in spared()]:
        for pid in living:
            kill(pid)
    reap_orphans()


def children(parent):
    found = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{parent}/task/{thread}/children").read_text().split())
    return found


def descendants(parent="self"):
    """Parents come before their children."""
    return [pid for child in children(parent) for pid in (child, *descendants(child))]


def arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    except OSError:
        return []


def open_files(pid):
    names = []
    with suppress(OSError):
        for descriptor in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                names.append(os.readlink(descriptor))
    return names


def kill(pid):
    """Whether there was such a process of ours."""
    with suppress(ProcessLookupError):
        if pid in descendants():
            os.kill(pid, signal.SIGKILL)
            return True
    return False


def reap_orphans():
    """A child in our own session belongs to a `Popen`, which waits for it."""
    for pid in children("self"):
        with suppress(OSError):
            if os.getsid(pid) != os.getsid(0):
                os.waitpid(pid, os.WNOHANG)
