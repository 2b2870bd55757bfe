"""Running a command that passes or fails, such as a check."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskctl.errors import Unavailable
from taskctl.formats.chunks import BATCH_CHARACTERS, GAP_SECONDS, Chunk, ChunkQueue
from taskctl.formats.redaction import Redactor
from taskctl.programs.capture import Tail, printed_by
from taskctl.programs.guarded import Ending, Guarded

# It is given some chunks, and the offset at which those of its last call ended.
Log = Callable[[list[Chunk], int], object]

_BOARD_CREDENTIALS = ("TASKCTL_", "PG")
_TICK_SECONDS = 0.1


def failure_of(
    command: list[str],
    folder: Path,
    seconds: float,
    variables: dict[str, str],
    stop: threading.Event,
    redactor: Redactor,
    log: Log | None = None,
) -> str | None:
    """How it failed, with the end of its output, or None. Raises Unavailable if `stop` cuts it short."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_BOARD_CREDENTIALS)}
    tail, sender = Tail(), _Sender(log)
    try:
        settings: dict[str, Any] = {"cwd": folder, "env": environment | variables, "stdin": subprocess.DEVNULL}
        program = Guarded(command, seconds, capture_gap=_TICK_SECONDS, **settings)
        for printed in printed_by(program, redactor, _TICK_SECONDS):
            if printed:
                tail.add(printed[1])
                sender.chunks.add(printed[1])
            elif stop.is_set():
                program.stop()
            else:
                sender.send_if_due()
        ending = program.wait()
    except OSError as error:
        return f"could not start: {error}"
    while sender.send(BATCH_CHARACTERS):
        pass
    if ending == Ending("exited", 0):
        return None
    if ending.how == "stopped":
        raise Unavailable(f"{command[0]} was stopped before it had finished", "Try again.")
    if ending.how == "timed_out":
        return f"ran past its time limit of {seconds:g} s:\n{tail}"
    return f"failed with exit code {ending.exit_code}:\n{tail}"


class _Sender:
    def __init__(self, log: Log | None) -> None:
        self.chunks, self._log, self._stored = ChunkQueue(), log, 0
        self._due_at = time.monotonic() + GAP_SECONDS

    def send_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.send(self.chunks.share(1))
            self._due_at = time.monotonic() + GAP_SECONDS

    def send(self, size: int) -> bool:
        """A board that is out of reach does not fail a check."""
        if self._log and (chunks := self.chunks.waiting(size)):
            with suppress(Unavailable):
                self._log(chunks, self._stored)
                self.chunks.confirm(chunks[-1].offset)
                self._stored = chunks[-1].offset + len(chunks[-1].text.encode())
                return True
        return False
