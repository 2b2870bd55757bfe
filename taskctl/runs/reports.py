"""Callers' reports of a task's status: ownership, the run, holds, and the gates before done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, cast

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden, Invalid, NotFound, TaskctlError
from taskctl.formats.inputs import Flags, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import CLOSED_STATUSES, HUMAN, Id, Minutes, Status, Text
from taskctl.formats.versions import Guarded
from taskctl.runs import caps
from taskctl.runs.activity import note_activity
from taskctl.runs.admission import Claimable, require_within_caps
from taskctl.runs.claims import LEASE_MINUTES, Request, claimant, give_tasks
from taskctl.runs.leases import require_live_review_run, require_run
from taskctl.runs.reviews import Inspection, approve, ask_the_person, hand_in, reject
from taskctl.runs.updates import refusal_for_unseen
from taskctl.store.calls import Call, Outcome
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Run, Task
from taskctl.store.statements import keeping_plans
from taskctl.store.tables.coordination import contradictions
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import ActingOnTask, changed, public
from taskctl.tasks.holds import HOLD, holds_on
from taskctl.tasks.ownership import require_assignee, require_owner
from taskctl.tasks.projects import project_of
from taskctl.tasks.review_state import latest_review
from taskctl.tasks.subtasks import warn_of_open_subtasks
from taskctl.tasks.transitions import FLAGS, Move, move_tasks, require_transition
from taskctl.tasks.versions import require_unchanged
from taskctl.tasks.wording import command_for


class StatusReport(Guarded, ActingOnTask):
    status: Status = required("The new status")
    note: Text | None = optional("Why; required for blocked")
    time_spent_minutes: Minutes | None = optional("Time to add to the task")
    run_id: Id | None = optional("The claim's run, for a claimed task")
    override: bool = optional("Operator only: finish without the check", False)
    claim_next: Annotated[bool, Flags("--next")] = optional("Also claim the caller's next task", False)


class _Reported(Claimable):
    has_contradiction: bool


_IS_OPEN_CONTRADICTION = contradictions.c.status == constant("open")
_OPEN_CONTRADICTION = (
    sa.select(contradictions.c.id, contradictions.c.key)
    .where(contradictions.c.task_id == sa.bindparam("task_id"), _IS_OPEN_CONTRADICTION)
    .limit(1)
)
_RUN_COLUMNS = (
    "id",
    "task_id",
    "agent_id",
    "worker_id",
    "lease_seconds",
    "ended_at",
    "ended_by",
    "outcome",
    "unseen_updates",
)
_last, _every = runs.alias("last_run"), runs.alias("every_run")
_LAST_RUN_ID = sa.select(sa.func.max(_every.c.id)).where(_every.c.task_id == tasks.c.id).correlate(tasks)
_REPORTED = keeping_plans(
    sa.select(tasks, *FLAGS, HOLD, caps.IS_RUNAWAY, *(_last.c[it].label(f"last_{it}") for it in _RUN_COLUMNS))
    .add_columns(
        sa.exists().where(contradictions.c.task_id == tasks.c.id, _IS_OPEN_CONTRADICTION).label("has_contradiction")
    )
    .outerjoin_from(tasks, _last, _last.c.id == _LAST_RUN_ID.scalar_subquery())
    .where(among(tasks.c.id, "ids"))
)


@dataclass(frozen=True)
class _Report:
    tx: Tx
    args: StatusReport
    task: _Reported
    last_run: Run | None

    @property
    def is_plain(self) -> bool:
        """Its agent ends its own run, in a way that neither depends on other tasks nor changes the queue."""
        task, run = self.task, self.last_run
        is_own = task["status"] == "in_progress" and task["assigned_to_agent"] == self.tx.caller != HUMAN
        has_no_ties = not (task["hold"] or task["unblocks_itself"] or (run and run["unseen_updates"]))
        return (
            is_own
            and has_no_ties
            and not (task["reviewer"] or task["project"])
            and self.args.status in ("done", "blocked", "cancelled")
        )


def report_status(tx: Tx, report: StatusReport, inspected: Inspection | None = None) -> Outcome:
    return report_statuses([Call(tx, report)], inspected)[0]


def report_statuses(calls: Sequence[Call[StatusReport]], inspected: Inspection | None = None) -> list[Outcome]:
    """Reports that cannot affect each other share their statements."""
    outcomes: list[Outcome] = []
    while rest := calls[len(outcomes) :]:
        reports = _independent(rest)
        outcomes += _apply(reports, inspected) if reports else [NotFound(f"There is no task {rest[0].args.task_id}")]
    return outcomes


def _independent(calls: Sequence[Call[StatusReport]]) -> list[_Report]:
    """The first few, for which making all their moves, and then all their claims, is the same as taking turns."""
    tx = calls[0].tx
    found = tx.rows(_REPORTED, ids=[call.args.task_id for call in calls], now=tx.now, **caps.limits(tx))
    unread = {row["id"]: row for row in found}
    reports: list[_Report] = []
    claiming: set[str] = set()
    for call in calls:
        if (row := unread.pop(call.args.task_id, None)) is None:
            break
        run = {name: row.pop(f"last_{name}") for name in _RUN_COLUMNS}
        report = _Report(*call, cast(_Reported, row), cast(Run, run) if run["id"] else None)
        frees_room_or_work = call.tx.caller in claiming or (claiming and row["has_waiters"])
        if reports and (frees_room_or_work or not report.is_plain):
            break
        reports.append(report)
        claiming |= {call.tx.caller} if call.args.claim_next else set()
        if not report.is_plain:
            break
    return reports


def _apply(reports: list[_Report], inspected: Inspection | None) -> list[Outcome]:
    decisions: list[Move | Outcome] = []
    for report in reports:
        try:
            decisions.append(_decide(report, inspected))
        except TaskctlError as refusal:
            decisions.append(refusal)
    moved = iter(move_tasks(reports[0].tx, [decision for decision in decisions if isinstance(decision, Move)]))
    outcomes = [public(next(moved)) if isinstance(decision, Move) else decision for decision in decisions]
    if any(isinstance(decision, Move) and decision.status == "review" for decision in decisions):
        ask_the_person(reports[0].tx)
    succeeded = [(it, result) for it, result in zip(reports, outcomes, strict=True) if isinstance(result, dict)]
    for report, result in succeeded:
        if report.args.status == "cancelled":
            result |= warn_of_open_subtasks(report.tx, [report.args.task_id])
    _claim_next(succeeded)
    return outcomes


def _decide(report: _Report, inspected: Inspection | None) -> Move | Outcome:
    """It writes nothing before it raises."""
    tx, task = report.tx, report.task
    actor = tx.actor(report.args.agent_id)
    require_unchanged(task, report.args.if_version)
    if task["status"] == "review" and (verdict := _as_a_verdict(report)):
        return public(verdict)
    report = _with_meant_status(report)
    args = report.args
    _authorise(report)
    if args.status == task["status"]:
        run = {"run_id": task["live_run_id"]} if task["live_run_id"] else {}
        return public(_repeat(tx, task, args, actor)) | run
    takes_it_up = args.status not in ("todo", "cancelled") and (actor != HUMAN or args.status == "in_progress")
    assignee = task["assigned_to_agent"] or (actor if takes_it_up else None)
    run_columns = {}
    if not tx.is_operator:
        _obey_holds(report)
        if assignee and args.status == "in_progress":
            run_columns["ordinal"] = require_within_caps(tx, assignee)["last_ordinal"] + 1
            if task["is_runaway"]:
                return Conflict(caps.block_runaway(tx, task))
    if args.status == "done" and (instead := _gates_before_done(report, actor, inspected)):
        return instead
    status = args.status
    if status == "done" and hand_in(tx, task, assignee or actor, args.note, inspected or Inspection()):
        status = "review"
    return Move(task, status, assignee, actor, args.note, args.time_spent_minutes, run=run_columns, caller=tx.caller)


def _as_a_verdict(report: _Report) -> Task | None:
    """From its reviewer or the operator, done approves a task in review, and reopening rejects it."""
    tx, args, task = report.tx, report.args, report.task
    review = latest_review(tx, task["id"])
    if review is None or not (tx.is_operator or tx.caller == review["reviewer"]):
        return None
    require_live_review_run(tx, task, args.run_id)
    if args.status == "done" and review["reviewer"]:
        return approve(tx, task, args.note, None)
    return reject(tx, task, (args.note or "").strip() or "It was reopened") if args.status == "todo" else None


def _with_meant_status(report: _Report) -> _Report:
    """To an author, done and review are the same report."""
    task, status = report.task, report.args.status
    if status not in ("done", "review") or (status == "review") == (task["status"] == "review"):
        return report
    if status == "review" and not (task["reviewer"] or task["project"]):
        advice = f"Give it one first: taskctl task update {task['id']} --reviewer WHO"
        raise Conflict(f"Task {task['id']} has no reviewer, so it cannot go to review", advice)
    return replace(report, args=report.args.model_copy(update={"status": "review" if status == "done" else "done"}))


def _authorise(report: _Report) -> None:
    tx, args, task = report.tx, report.args, report.task
    if args.override and not tx.is_operator:
        raise Forbidden("Only the operator may override a check")
    if args.status == "blocked" and not (args.note or "").strip():
        raise Invalid("note: a blocked task needs a note that says what it is waiting for", fields={"note": "required"})
    if args.claim_next:
        claimant(tx, args.agent_id)
    require_run(tx, task, report.last_run, args.run_id, args.status)
    if args.status in ("todo", "cancelled"):
        require_owner(tx, task, f"set it to {args.status}")
    else:
        require_assignee(tx, task, may_take_back=args.status == "in_progress")
    require_transition(tx, task, args.status)


def _obey_holds(report: _Report) -> None:
    """Work that has begun may be finished on a paused board, but not before the tasks that it waits for."""
    tx, task, status = report.tx, report.task, report.args.status
    if task["status"] == "in_progress":
        binds = status == "done" and task["hold"] == "tasks"
    else:
        binds = status in ("in_progress", "done") or (status == "todo" and task["hold"] == "question")
    if binds and (wait := holds_on(tx, [task]).get(task["id"])):
        refusal = wait.refusal(tx, task["id"])
        if task["status"] == "in_progress":
            run = f" --run {report.args.run_id}" if report.args.run_id else ""
            command = command_for(tx.caller, f'task status {task["id"]} blocked --note "WHAT IT WAITS FOR"{run}')
            refusal.hint = f"Report it blocked, and it returns to todo when they are finished: {command}"
        raise refusal


def _gates_before_done(report: _Report, actor: str, inspected: Inspection | None) -> Outcome | None:
    """A check comes back as a callable, because no transaction stays open while a command runs."""
    tx, task, run = report.tx, report.task, report.last_run
    if task["has_contradiction"] and (found := tx.row(_OPEN_CONTRADICTION, task_id=task["id"])):
        raise Conflict(
            f"Task {task['id']} cannot be done while agents disagree on {found['key']!r} (contradiction {found['id']})",
            "Record outputs that agree, or wait for a person to resolve it.",
        )
    if run and run["unseen_updates"] and run["ended_at"] is None and run["agent_id"] == tx.caller:
        return refusal_for_unseen(tx, run)
    is_inspected = inspected and (inspected.check, inspected.project) == (task["check"], task["project"])
    if _needs_its_host(report) and not is_inspected:
        from taskctl.runs.checks import finish_after_check

        return partial(finish_after_check, tx.board, task, report.args)
    if task["check"] and report.args.override:
        tx.log(task["id"], "check", actor, f"The operator overrode the check {task['check']}")
    return None


def _needs_its_host(report: _Report) -> bool:
    """To run a check, or to look at a worktree."""
    task, project = report.task, project_of(report.tx, report.task)
    has_check = task["check"] or (project and project.check and not project.worktrees)
    return bool(task["branch"] or (has_check and not report.args.override))


def _repeat(tx: Tx, task: Task, args: StatusReport, actor: str) -> Task:
    """A retry changes nothing and counts no time twice. A new note, or more time on open work, is kept."""
    is_closed = task["status"] in CLOSED_STATUSES
    is_retry = args.note == task["status_note"] if args.note else is_closed or not args.time_spent_minutes
    if is_retry:
        return task if is_closed else note_activity(tx, task, actor)
    tx.log(task["id"], "note", actor, args.note, minutes=args.time_spent_minutes)
    if args.note and not (is_closed and task["status_note"]):
        task = changed(task, {"status_note": args.note})
        tx.update(tasks, task["id"], {"status_note": args.note})
    return note_activity(tx, task, actor, args.time_spent_minutes)


def _claim_next(reported: list[tuple[_Report, Json]]) -> None:
    results, requests = [], []
    for report, result in reported:
        if not report.args.claim_next:
            continue
        result["next"], run = None, report.last_run
        # A worker starts a new program for the next task.
        if not (run and run["worker_id"] and run["id"] == report.args.run_id):
            minutes = run["lease_seconds"] / 60 if run and run["lease_seconds"] and not run["worker_id"] else None
            requests.append(Request(report.tx, report.tx.actor(report.args.agent_id), minutes or LEASE_MINUTES))
            results.append(result)
    for result, answer in zip(results, give_tasks(requests), strict=True):
        result["next"] = answer if isinstance(answer, dict) else None
