"""A caller's report of a task's status: ownership, the run, and the gates before done."""

from collections.abc import Callable

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden, Invalid
from taskctl.formats.inputs import optional, required
from taskctl.formats.values import CLOSED_STATUSES, HUMAN, Id, Minutes, Status, Text
from taskctl.runs.leases import require_run
from taskctl.store.columns import constant
from taskctl.store.tables.coordination import contradictions
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.activity import note_activity
from taskctl.tasks.fields import ActingOnTask, get_task, public
from taskctl.tasks.ownership import require_assignee, require_owner
from taskctl.tasks.transitions import Move, move_task
from taskctl.tasks.wording import command_for

_OPEN_CONTRADICTION = (
    sa.select(contradictions.c.id, contradictions.c.key)
    .where(contradictions.c.task_id == sa.bindparam("task_id"), contradictions.c.status == constant("open"))
    .limit(1)
)


class StatusReport(ActingOnTask):
    status: Status = required("The new status")
    note: Text | None = optional("Why; required for blocked")
    time_spent_minutes: Minutes | None = optional("Time to add to the task")
    run_id: Id | None = optional("The claim's run, for a claimed task")
    override: bool = optional("Operator only: finish without the check", False)


def report_status(tx: Tx, report: StatusReport, passed_check: str | None = None) -> Row | Callable[[], Row]:
    """Returns a callable where a check must run first, because no transaction stays open while a command runs."""
    task, actor = get_task(tx, report.task_id), tx.actor(report.agent_id)
    _authorise(tx, task, report)
    if report.status == task["status"]:
        return public(_repeat(tx, task, report, actor))
    if report.status == "done":
        _refuse_open_contradiction(tx, task)
        if task["check"] and report.override:
            tx.log(task["id"], "check", actor, f"The operator overrode the check {task['check']}")
        elif task["check"] not in (None, passed_check):
            from taskctl.runs.checks import finish_after_check

            return lambda: finish_after_check(tx.board, task, report)
    takes_it_up = report.status not in ("todo", "cancelled") and (actor != HUMAN or report.status == "in_progress")
    assignee = task["assigned_to_agent"] or (actor if takes_it_up else None)
    return public(move_task(tx, Move(task, report.status, assignee, actor, report.note, report.time_spent_minutes)))


def _authorise(tx: Tx, task: Row, report: StatusReport) -> None:
    if report.override and not tx.is_operator:
        raise Forbidden("Only the operator may override a check")
    if report.status == "blocked" and not (report.note or "").strip():
        raise Invalid("note: a blocked task needs a note that says what it is waiting for", fields={"note": "required"})
    require_run(tx, task, report.run_id, report.status)
    if report.status in ("todo", "cancelled"):
        require_owner(tx, task, f"set it to {report.status}")
    else:
        require_assignee(tx, task, may_take_back=report.status == "in_progress")
    if task["status"] in CLOSED_STATUSES and report.status not in ("todo", task["status"]):
        reopen = command_for(tx.caller, f"task get {task['id']}")
        raise Conflict(
            f"Task {task['id']} is {task['status']}, and a closed task reopens only to todo", f"See: {reopen}"
        )


def _repeat(tx: Tx, task: Row, report: StatusReport, actor: str) -> Row:
    """A retry changes nothing and counts no time twice. A new note, or more time on open work, is kept."""
    is_closed = task["status"] in CLOSED_STATUSES
    is_retry = report.note == task["status_note"] if report.note else is_closed or not report.time_spent_minutes
    if is_retry:
        return task if is_closed else note_activity(tx, task, actor)
    tx.log(task["id"], "note", actor, report.note, minutes=report.time_spent_minutes)
    if report.note and not (is_closed and task["status_note"]):
        task = task | {"status_note": report.note}
        tx.update(tasks, task["id"], {"status_note": report.note})
    return note_activity(tx, task, actor, report.time_spent_minutes)


def _refuse_open_contradiction(tx: Tx, task: Row) -> None:
    if found := tx.row(_OPEN_CONTRADICTION, task_id=task["id"]):
        raise Conflict(
            f"Task {task['id']} cannot be done while agents disagree on {found['key']!r} (contradiction {found['id']})",
            "Record outputs that agree, or wait for a person to resolve it.",
        )
