"""One run of the program, for one claimed task."""

import os
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from taskctl.errors import Invalid, TaskctlError, Unavailable
from taskctl.formats.jsonio import Json, dumps
from taskctl.programs.guarded import Guarded
from taskctl.programs.processes import tail_of
from taskctl.worker.briefing import briefing
from taskctl.worker.options import Options

# How long a program may go on after it has itself given its task up, or on to someone else.
_WIND_DOWN_SECONDS = 60
# A program that is over by then is never watched.
_FIRST_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 0.5


class Attempt:
    def __init__(self, call: Callable[..., Json], options: Options, task: Json, claimed_at: float) -> None:
        self._call, self._options, self._task, self._claimed_at = call, options, task, claimed_at
        self._program: Guarded | None = None
        self._is_stopped = False
        # Set once the ending is on the board. Until then the lease is renewed, also through a check.
        self.is_recorded = threading.Event()

    def run(self) -> Json:
        """Returns how it ended, as `worker.finish` takes it."""
        try:
            return self._run()
        except OSError as error:
            # A full disk is no fault of the task's. As after a rate limit, it goes back and the agent pauses.
            reason = f"The worker cannot use its temporary files: {error.strerror}"
            return {"how": "exited", "exit_code": Unavailable.exit_code, "stderr": reason}

    def _run(self) -> Json:
        task, options = self._task, self._options
        identity = {
            "TASKCTL_AGENT": task["assigned_to_agent"],
            "TASKCTL_TASK": task["id"],
            "TASKCTL_RUN": task["run_id"],
        }
        # Files, because a pipe would stall on a program that does not read, or whose daemon keeps it open.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            stdin.write(dumps(task) + b"\n" if options.json_input else briefing(task).encode())
            stdin.seek(0)
            try:
                self._program = program = Guarded(
                    options.command,
                    options.time_limit * 60,
                    deadline=options.deadline(self._claimed_at),
                    grace_seconds=options.grace_seconds,
                    env=os.environ | {name: str(value) for name, value in identity.items()},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                )
                if self._is_stopped:
                    program.stop()
                threading.Thread(target=self._supervise, args=(program,), daemon=True).start()
                ending = program.wait()
            except OSError as error:
                raise Invalid(f"Cannot run {options.command[0]}: {error.strerror}") from None
            return vars(ending) | {"stdout": tail_of(stdout), "stderr": tail_of(stderr)}

    def stop(self) -> None:
        self._is_stopped = True
        if self._program:
            self._program.stop()

    def _supervise(self, program: Guarded) -> None:
        """If this cannot reach the board or hangs, the guard's deadline ends the program."""
        wind_down_at = None
        pause = _FIRST_LOOK_SECONDS
        while not self.is_recorded.wait(pause):
            try:
                asked_at = time.time()
                run = self._about_run("renew")
                has_ended = run["outcome"] is not None
                if has_ended and run["outcome"] != "done":
                    wind_down_at = wind_down_at or time.monotonic() + _WIND_DOWN_SECONDS
                if run["is_taken_away"] or (wind_down_at and wind_down_at <= time.monotonic()):
                    return program.stop()
                program.extend(self._options.deadline(asked_at))
                pause = self._options.renewal_gap_seconds if has_ended else 0
                if not has_ended:
                    self._about_run("watch", wait_seconds=self._options.renewal_gap_seconds)
            except Unavailable:
                pause = min(_RETRY_SECONDS, self._options.renewal_gap_seconds)
            except TaskctlError:
                # Reporting the ending meets the same refusal, and shows it.
                return program.stop()
        return None

    def _about_run(self, action: str, **more: Any) -> Json:
        return self._call(action, run_id=self._task["run_id"], **more)
