"""Verified completion: a task with a check becomes done only once this host's command for it has passed."""

import os
import subprocess
import tempfile

from taskctl.config.host import HostConfig
from taskctl.errors import Conflict
from taskctl.programs.guarded import Ending, Guarded
from taskctl.programs.processes import tail_of
from taskctl.runs.activity import note_activity
from taskctl.runs.leases import live_run, release_lapsed, renew_claims
from taskctl.runs.reports import StatusReport, report_status
from taskctl.store.board import Board
from taskctl.store.calls import result_of
from taskctl.store.rows import Task
from taskctl.store.transaction import Row
from taskctl.tasks.fields import get_task

_BOARD_CREDENTIALS = ("TASKCTL_", "PG")


def finish_after_check(board: Board, task: Task, report: StatusReport) -> Row:
    name = task["check"] or ""
    if report.run_id and (check := board.config.file.checks.get(name)):
        with board.write() as tx:
            # So that the claim does not lapse while its holder waits.
            renew_claims(tx, [live_run(tx, task)], check.timeout_seconds)
    failure = _run_check(board.config, name, task["id"], report.run_id)
    with board.write() as tx:
        release_lapsed(tx)
        actor = tx.actor(report.agent_id)
        verdict = f"The check {name} {failure or 'passed'}"
        tx.log(task["id"], "check", actor, verdict, details={"passed": failure is None, "run_id": report.run_id})
        if failure is None:
            # The task may have changed hands, or checks, while the command ran.
            finished = report_status(tx, report, passed_check=name)
            if callable(finished):
                raise Conflict(f"The check of task {task['id']} was changed while it ran", "Report it done again.")
        else:
            note_activity(tx, get_task(tx, task["id"]), actor)
            finished = Conflict(verdict, "Fix the cause, then report it done again.")
    return result_of(finished)


def _run_check(config: HostConfig, name: str, task_id: int, run_id: int | None) -> str | None:
    """How it failed, or None."""
    if (check := config.file.checks.get(name)) is None:
        return f"is not defined on this host: {config.path} has no [checks.{name}]"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_BOARD_CREDENTIALS)}
    environment |= {"TASKCTL_TASK": str(task_id), "TASKCTL_RUN": str(run_id or "")}
    with tempfile.TemporaryFile() as output:
        try:
            ending = Guarded(
                config.argv(check.command),
                check.timeout_seconds,
                cwd=config.path.parent / os.path.expanduser(check.cwd),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).wait()
        except OSError as error:
            return f"could not start: {error}"
        if ending == Ending("exited", 0):
            return None
        if ending.how == "timed_out":
            return f"ran past its time limit of {check.timeout_seconds:g} s:\n{tail_of(output)}"
        return f"failed with exit code {ending.exit_code}:\n{tail_of(output)}"
