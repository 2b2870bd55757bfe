"""One of the processes that `up` keeps running: starting it, relaying what it prints, and when to start it again."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable

from taskctl.programs.guard import on_parents_death
from taskctl.programs.own_process import own_command

FIRST_GAP_SECONDS = 1
_LONGEST_GAP_SECONDS = 60
# One that has run for this long was sound, and its next end starts a new count.
SOUND_SECONDS = 60


class Child:
    def __init__(self, name: str, arguments: list[str], on_line: Callable[[str], None]) -> None:
        self.name, self._arguments, self._on_line = name, arguments, on_line
        self.process: subprocess.Popen[bytes] | None = None
        self.due_at = self._started_at = 0.0
        self.stopped_at: float | None = None
        self.ends_in_a_row = 0
        self.last_lines: list[str] = []
        self.was_told = False

    def start(self) -> int:
        """In a session of its own, so that a terminal's signals reach it only once, through `up`."""
        reading, writing = os.pipe()
        try:
            self.process = subprocess.Popen(
                [*own_command(), *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                # Should `up` be killed, a broken pipe must not cut short the child's own clean stop.
                pass_fds=[reading],
                start_new_session=True,
                preexec_fn=on_parents_death(signal.SIGTERM),
            )
        except OSError:
            os.close(reading)
            raise
        finally:
            os.close(writing)
        self._started_at, self.stopped_at, self.last_lines = time.monotonic(), None, []
        self._relay = threading.Thread(target=self._read, args=[reading], daemon=True)
        self._relay.start()
        return self.process.pid

    def stop(self) -> None:
        if self.process and self.stopped_at is None:
            self.stopped_at = time.monotonic()
            self.process.terminate()
            self.process.send_signal(signal.SIGCONT)

    def reap(self) -> int | None:
        """Its exit code, once, after it has ended."""
        if self.process is None:
            return None
        if time.monotonic() - self._started_at > SOUND_SECONDS:
            self.ends_in_a_row, self.was_told = 0, False
        if (exit_code := self.process.poll()) is not None:
            self.process = None
            # A program that it left behind may keep the pipe open.
            self._relay.join(1)
        return exit_code

    def put_off(self) -> float:
        """Counts an end that was not asked for, and returns the seconds until the next start."""
        gap: float = min(FIRST_GAP_SECONDS * 2 ** min(self.ends_in_a_row, 16), _LONGEST_GAP_SECONDS)
        self.ends_in_a_row += 1
        self.due_at = time.monotonic() + gap
        return gap

    def _read(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as lines:
            for line in filter(None, map(str.rstrip, lines)):
                self.last_lines = [*self.last_lines[-1:], line]
                self._on_line(line)
