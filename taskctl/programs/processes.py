"""Ending a command together with all that it started. Standard library only: `delivery/turn.py` loads it too."""

import os
import signal
import subprocess
from contextlib import suppress
from typing import IO, Any

GRACE_SECONDS = 5
OUTPUT_TAIL_BYTES = 4000


def end_group(process: subprocess.Popen[Any]) -> None:
    """For a process started with `start_new_session`. Asks first, then insists."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, ending)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)


def tail_of(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_TAIL_BYTES))
    return output.read(OUTPUT_TAIL_BYTES).decode(errors="replace").replace("\x00", "\ufffd").strip()
