"""This process: how to start another like it, and keeping commands, files and long waits out of the warm helper."""

import os
import sys
from collections.abc import Callable

serving_others = False
# In a worker: has the caller read a small regular file, with its own rights. Raises OSError for any other.
read_through_caller: Callable[[str], bytes] | None = None
# Whether this process has done what the helper would not. It then has no reason to start one.
was_required = False


class HandBack(BaseException):
    """The call must start again in the caller's process. Nothing has been written or printed."""


def require_own_process() -> None:
    """Call before running a command, opening a path that the user named, or waiting."""
    global was_required
    if serving_others:
        raise HandBack
    was_required = True


def own_command() -> list[str]:
    """It needs no PATH."""
    script = os.path.join(os.path.dirname(sys.executable), "taskctl")
    return [script] if os.path.exists(script) else [sys.executable, "-m", "taskctl"]


def callers_file(path: str) -> bytes | None:
    """In a worker, a small file that the user named; any other hands the call back. Elsewhere, None."""
    if read_through_caller is None:
        return None
    try:
        return read_through_caller(path)
    except OSError:
        raise HandBack from None
