"""Verified completion: work that is reported done goes on only once this host's checks for it have passed."""

from pathlib import Path

from taskctl.config.secrets import redactor_for
from taskctl.errors import Conflict
from taskctl.formats.chunks import Chunk
from taskctl.formats.jsonio import Json
from taskctl.programs.checks import Log, failure_of
from taskctl.runs.activity import note_activity
from taskctl.runs.leases import live_run, release_lapsed, renew_claims
from taskctl.runs.logs import append_check_output
from taskctl.runs.reports import StatusReport, report_status
from taskctl.runs.reviews import OVERRIDDEN, Inspection
from taskctl.store.board import Board
from taskctl.store.calls import result_of
from taskctl.store.rows import Run, Task
from taskctl.store.transaction import Row
from taskctl.tasks.fields import get_task


def finish_after_check(board: Board, task: Task, report: StatusReport) -> Row:
    file = board.config.file
    project = file.projects.get(task["project"] or "")
    due = (project.check if project else None, task["check"])
    names = [name for name in dict.fromkeys(due) if name and not report.override]
    with board.write() as tx:
        # So that a claim does not lapse while its holder waits. A project's check may run again, without the work.
        seconds = sum(file.checks[name].timeout_seconds for name in names if name in file.checks)
        renew_claims(tx, [run := live_run(tx, task)], seconds * (2 if project else 1))
    failure = None
    found: Json = {"check_result": OVERRIDDEN} if report.override else {}
    try:
        if task["branch"] or (project and project.worktrees):
            found |= _inspect_worktree(board, task, run, bool(names)) if project else {}
        else:
            folder = board.config.folder(project.path) if project else board.config.path.parent
            found |= _check_in(board, folder, names, task, report.run_id)
    except Conflict as refusal:
        failure = refusal
    with board.write() as tx:
        release_lapsed(tx)
        actor = tx.actor(report.agent_id)
        if verdict := failure.message if failure else names and found.get("check_result"):
            tx.log(task["id"], "check", actor, verdict, details={"passed": failure is None, "run_id": report.run_id})
        if failure:
            note_activity(tx, get_task(tx, task["id"]), actor)
        inspected = Inspection(task["check"], task["project"], **found)
        # The task may have changed hands, or checks, while the command ran.
        finished = failure or report_status(tx, report, inspected)
        if callable(finished):
            raise Conflict(f"The check of task {task['id']} was changed while it ran", "Report it done again.")
    return result_of(finished)


def _inspect_worktree(board: Board, task: Task, run: Run | None, check: bool) -> Json:
    from taskctl.projects.hand_in import inspect_work
    from taskctl.runs.landings import direct

    located = direct(board)("task", task_id=task["id"])
    # A worker's program may go on after it has reported.
    commit = not (run and run["worker_id"])
    run_id = run["id"] if run else None
    return inspect_work(board.config, located, board.stop, run_id, _log_of(board, task), check=check, commit=commit)


def _check_in(board: Board, folder: Path, names: list[str], task: Task, run_id: int | None) -> Json:
    config = board.config
    variables = {"TASKCTL_TASK": str(task["id"]), "TASKCTL_RUN": str(run_id or "")}
    for name in names:
        failure: str | None = f"is not defined on this host: {config.path} has no [checks.{name}]"
        if check := config.file.checks.get(name):
            place = folder / Path(check.cwd).expanduser()
            command = config.argv(check.command, place if task["project"] in config.file.projects else None)
            failure = failure_of(
                command, place, check.timeout_seconds, variables, board.stop, redactor_for(config), _log_of(board, task)
            )
        if failure:
            raise Conflict(f"The check {name} {failure}", "Fix the cause, then report it done again.")
    return {"check_result": f"The check {' and '.join(names)} passed"} if names else {}


def _log_of(board: Board, task: Task) -> Log:
    def store(chunks: list[Chunk], already_stored: int) -> None:
        with board.write() as tx:
            append_check_output(tx, task["id"], chunks, already_stored)

    return store
