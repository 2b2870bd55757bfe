"""Running a command that cannot outlive this process, its time limit or its deadline. See `guard.py`.

Standard library only: `delivery/turn.py` loads it too.
"""

import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

GRACE_SECONDS = 5
_GUARD = (sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py")))


@dataclass(frozen=True)
class Ending:
    # exited, timed_out, stopped, or abandoned when its deadline passed.
    how: str
    # Negative for a signal.
    exit_code: int


class Guarded:
    """One thread waits, and any other may call `extend` and `stop`."""

    def __init__(
        self,
        command: Sequence[str],
        time_limit_seconds: float,
        *,
        deadline: float = math.inf,
        grace_seconds: float = GRACE_SECONDS,
        keep_leftovers: bool = False,
        capture_gap: float = 0,
        **options: Any,
    ) -> None:
        """The deadline is a `time.time()`. The options are those of `subprocess.Popen`.

        With `keep_leftovers`, a command that exits by itself may leave children running. With a `capture_gap` in
        seconds, `capture.printed_by` must read its output before `wait` is called.
        """
        self._program = command[0]
        options |= {"stdout": subprocess.PIPE} if capture_gap else {}
        self._link, theirs = socket.socketpair()
        with theirs:
            numbers = (theirs.fileno(), time_limit_seconds, deadline, grace_seconds)
            try:
                self._guard = subprocess.Popen(
                    [*_GUARD, *map(str, numbers), "keep" if keep_leftovers else "end", str(capture_gap), *command],
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                    **options,
                )
            except BaseException:
                self._link.close()
                raise
        self.output = self._guard.stdout

    def extend(self, deadline: float) -> None:
        with suppress(OSError):
            self._link.sendall(f"{deadline}\n".encode())

    def stop(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def has_started(self) -> bool:
        """Waits for the guard to try. If it could not, `wait` says why."""
        return self._link.recv(1, socket.MSG_PEEK) not in (b"0", b"")

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._guard.wait(seconds)
        return self._guard.returncode is not None

    def wait(self) -> Ending:
        """Returns once the command and its process group are gone. Raises OSError if it could not start."""
        with self._link, self._link.makefile() as report:
            pid = ending = ""
            with suppress(ConnectionResetError):
                pid = report.readline()
                ending = report.readline()
        self._guard.wait()
        if not ending:
            # The guard itself was killed.
            if group := int(pid or 0):
                with suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
            return Ending("exited", -signal.SIGKILL)
        how, number = ending.split()
        if how == "unstartable":
            raise OSError(int(number), os.strerror(int(number)), self._program)
        return Ending(how, int(number))
