"""Running a command that passes or fails, such as a check."""

import os
import subprocess
import tempfile
import threading
from pathlib import Path

from taskctl.errors import Unavailable
from taskctl.programs.guarded import Ending, Guarded
from taskctl.programs.processes import tail_of

_BOARD_CREDENTIALS = ("TASKCTL_", "PG")


def failure_of(
    command: list[str], folder: Path, seconds: float, variables: dict[str, str], stop: threading.Event
) -> str | None:
    """How it failed, with the end of its output, or None. Raises Unavailable if `stop` cuts it short."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_BOARD_CREDENTIALS)}
    is_over = threading.Event()
    with tempfile.TemporaryFile() as output:
        try:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            program = Guarded(command, seconds, cwd=folder, env=environment | variables, **streams)  # type: ignore[arg-type]
            threading.Thread(target=_stop_when_asked, args=(program, stop, is_over), daemon=True).start()
            ending = program.wait()
        except OSError as error:
            return f"could not start: {error}"
        finally:
            is_over.set()
        if ending == Ending("exited", 0):
            return None
        if ending.how == "stopped":
            raise Unavailable(f"{command[0]} was stopped before it had finished", "Try again.")
        if ending.how == "timed_out":
            return f"ran past its time limit of {seconds:g} s:\n{tail_of(output)}"
        return f"failed with exit code {ending.exit_code}:\n{tail_of(output)}"


def _stop_when_asked(program: Guarded, stop: threading.Event, is_over: threading.Event) -> None:
    while not is_over.wait(0.1):
        if stop.is_set():
            program.stop()
            return
