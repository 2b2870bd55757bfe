"""What the end of a worker's program means for its task."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated

import sqlalchemy as sa
from pydantic import Field

from taskctl.agents.liveness import TROUBLES
from taskctl.errors import Conflict, TaskctlError, Unavailable
from taskctl.escalation.raising import raise_alert, raise_escalation
from taskctl.expiry import OPEN_STATUSES, expire_where
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.values import Id, Seconds, Text, one_of
from taskctl.runs.allowances import review_allowance
from taskctl.runs.reports import StatusReport, report_status
from taskctl.runs.reviews import ask_the_person, release_review
from taskctl.runs.streaks import add_to_streak, causes_outages, forgive_streak, note_success
from taskctl.runs.trouble import Trouble, pause_agent
from taskctl.runs.workers import RELEASES, give_back, own_run
from taskctl.store.board import Board
from taskctl.store.rows import Agent, Run, Task
from taskctl.store.tables.agents import agents
from taskctl.store.tables.coordination import contradictions
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import get_task
from taskctl.tasks.holds import blockers
from taskctl.tasks.transitions import FAILED_OUTCOMES, Move, move_task

ATTEMPTS = 3

_ESCALATED = (
    sa.select(escalations.c.id, escalations.c.reason, escalations.c.status)
    .where(escalations.c.task_id == sa.bindparam("task_id"), escalations.c.from_agent == sa.bindparam("agent_id"))
    .where(escalations.c.created_at >= sa.bindparam("since"))
    .where(escalations.c.trigger_condition == "permission_required")
    .order_by(escalations.c.id)
)
_OPEN_CONTRADICTION = sa.select(sa.func.min(contradictions.c.id)).where(
    contradictions.c.task_id == sa.bindparam("task_id"), contradictions.c.status == "open"
)
_FAILURES = sa.select(sa.func.count()).where(
    runs.c.task_id == sa.bindparam("task_id"),
    runs.c.role == "work",
    runs.c.counted,
    runs.c.outcome.in_(FAILED_OUTCOMES),
)


class ProgramEnding(Input):
    run_id: Id = required("The run")
    how: Annotated[str, one_of("exited", "timed_out", "no_workspace", *RELEASES)] = required("What ended the program")
    exit_code: Annotated[int, Field(ge=-255, le=255)] | None = optional("Negative for a signal")
    stdout: Text = optional("The end of its output", "")
    stderr: Text = optional("The end of its errors", "")
    trouble: Trouble | None = optional("The provider's error with which it ended")
    done_on_exit: bool = optional("Exit 0 finishes a task that has no check", False)
    backoff_seconds: Seconds = optional("The wait before the first retry", 10)

    @property
    def output(self) -> str:
        """Agent programs print their answer on stdout, so that comes last."""
        return f"{self.stderr}\n{self.stdout}".strip()


def record_ending(tx: Tx, ending: ProgramEnding) -> Row | Callable[[], Row]:
    """Safe to repeat."""
    run = own_run(tx, ending.run_id)
    if run["slot"] is None:
        return _summary(tx, run)
    if run["stopped_by_budget"] and not (ending.trouble or _finished_first(tx, run, ending)):
        ending = ending.model_copy(update={"how": "over_budget"})
    agent = tx.find(agents, tx.caller)
    if trouble := agent and _pause_for_trouble(tx, agent, run, ending):
        ending = ending.model_copy(update={"trouble": trouble})
    if run["ended_at"] is not None:
        # The status that the program or anyone else has set stands.
        return _close(tx, run, ending)
    task = get_task(tx, run["task_id"])
    # A reviewer's program can only give a verdict, or fail to.
    is_work = run["role"] == "work"
    since = {"task_id": run["task_id"], "agent_id": run["agent_id"], "since": run["started_at"]}
    asked = tx.rows(_ESCALATED, **since) if is_work else []
    ended_well = is_work and (ending.how, ending.exit_code) == ("exited", 0)
    if ending.how == "no_workspace":
        give_back(tx, run, ending.stderr, ending.how)
        # The project's other tasks get their turn, in case the fault is this one's alone.
        tx.update(tasks, task["id"], {"not_before": tx.now + timedelta(seconds=12 * ending.backoff_seconds)})
        problem = f"No program can start on {task['project']}: {ending.stderr}"
        raise_alert(tx, "landing", f"{task['project']}/workspace", problem, task=task)
    elif is_work and (waiting_for := _awaited_answer(tx, run, asked)):
        move_task(tx, Move(task, "blocked", tx.caller, tx.caller, waiting_for, run_outcome="blocked"))
    elif asked:
        # The program stopped to wait, and has not seen the answer.
        give_back(tx, run, f"Escalation {asked[-1]['id']} was answered before the program ended")
    elif trouble:
        outcome = "rate_limited" if trouble.kind.endswith("limit") else "interrupted"
        give_back(tx, run, f"{tx.caller} {TROUBLES[trouble.kind]}", outcome)
        if trouble.kind == "outage" and run["output_tokens"]:
            # It got somewhere and cost something, so the cap on a task's runs still holds.
            tx.update(runs, run["id"], {"counted": True})
    elif ending.how in RELEASES:
        give_back(tx, run, RELEASES[ending.how], "over_budget" if ending.how == "over_budget" else "released")
    elif ended_well and (reason := _why_unfinished(tx, task, run)):
        give_back(tx, run, reason)
    elif ended_well and (task["check"] or ending.done_on_exit):
        result = ending.stdout or ending.stderr or None
        finished = report_status(tx, StatusReport(task_id=task["id"], status="done", note=result, run_id=run["id"]))
        if callable(finished):
            return lambda: _after_check(tx.board, ending, finished)
        if isinstance(finished, TaskctlError):
            _fail(tx, run, ending, finished.message)
    else:
        _fail(tx, run, ending, _failure(ending))
    return _close(tx, run, ending)


def _finished_first(tx: Tx, run: Run, ending: ProgramEnding) -> bool:
    """Before its worker could stop it."""
    exit_may_finish = ending.done_on_exit or get_task(tx, run["task_id"])["check"]
    return (ending.how, ending.exit_code) == ("exited", 0) and bool(exit_may_finish)


def _after_check(board: Board, ending: ProgramEnding, check_and_finish: Callable[[], Row]) -> Row:
    try:
        check_and_finish()
    except Conflict as refusal:
        ending = ending.model_copy(update={"stdout": f"{ending.stdout}\n{refusal.message}".strip()})
        failure = refusal.message.partition("\n")[0].rstrip(":")
    with board.write() as tx:
        run = own_run(tx, ending.run_id)
        if run["ended_at"] is None:
            _fail(tx, run, ending, failure)
        return _close(tx, run, ending)


def _awaited_answer(tx: Tx, run: Run, asked: list[Row]) -> str | None:
    for question in asked:
        if question["status"] in OPEN_STATUSES:
            return f"Waiting for an answer to escalation {question['id']}: {question['reason'][:1000]}"
    if found := tx.value(_OPEN_CONTRADICTION, task_id=run["task_id"]):
        return f"Waiting for contradiction {found} to be settled: taskctl contradiction get {found}"
    return None


def _why_unfinished(tx: Tx, task: Task, run: Run) -> str | None:
    """Reasons that are no fault of the program's."""
    if run["unseen_updates"]:
        return "It was commented on or rewritten, and its program did not see that"
    return "It now waits for other tasks" if blockers(tx, [task["id"]]) else None


def _failure(ending: ProgramEnding) -> str:
    if ending.how == "timed_out":
        return "The program ran past its time limit"
    if not ending.exit_code:
        return "The program exited 0 without reporting a status (--done-on-exit would count that as done)"
    if ending.exit_code < 0:
        return f"The program was killed by signal {-ending.exit_code}"
    return f"The program exited with code {ending.exit_code}"


def _fail(tx: Tx, run: Run, ending: ProgramEnding, failure: str) -> None:
    outcome = "timed_out" if ending.how == "timed_out" else "failed"
    if run["role"] == "review" and ending.exit_code == 0:
        failure = "The program exited 0 without a verdict"
    if (agent := tx.find(agents, tx.caller)) and add_to_streak(tx, agent, run):
        give_back(tx, run, f"{failure}. That costs no attempt, because {tx.caller} {TROUBLES['failing']}", outcome)
        forgive_streak(tx, tx.caller, ending.backoff_seconds)
        words = f"{ending.output[-300:]} ({failure})".strip()
        pause_agent(tx, agent, Trouble(kind="failing", words=words), ending.backoff_seconds)
        return
    if run["role"] == "review":
        release_review(tx, run["task_id"], outcome, failure, ending.backoff_seconds)
        return
    task = get_task(tx, run["task_id"])
    # Each answer to the escalation brings a new set of attempts.
    attempt = tx.value(_FAILURES, task_id=task["id"]) % ATTEMPTS + 1
    note = f"Attempt {attempt} of {ATTEMPTS} failed. {failure}"
    if attempt < ATTEMPTS:
        give_back(tx, run, note, outcome)
        retry_at = tx.now + timedelta(seconds=ending.backoff_seconds * 2 ** (attempt - 1))
        tx.update(tasks, task["id"], {"not_before": retry_at})
        return
    blocked = move_task(tx, Move(task, "blocked", tx.caller, tx.caller, note, run_outcome=outcome))
    reason = f"{note}. See its output: taskctl task logs {task['id']}"
    raise_escalation(tx, task=blocked, trigger="run_failed", reason=reason, from_agent=tx.caller)


def _pause_for_trouble(tx: Tx, agent: Agent, run: Run, ending: ProgramEnding) -> Trouble | None:
    trouble = ending.trouble
    if not trouble and (ending.how, ending.exit_code) == ("exited", Unavailable.exit_code):
        trouble = Trouble(kind="rate_limit", words=ending.output)
    if trouble and trouble.kind == "outage":
        if causes_outages(agent, run):
            return None
        if agent["pauses"]:
            # So that the next retry is with another task.
            add_to_streak(tx, agent, run)
    if trouble:
        pause_agent(tx, agent, trouble, ending.backoff_seconds)
    return trouble


def _close(tx: Tx, run: Run, ending: ProgramEnding) -> Row:
    tx.update(runs, run["id"], {"slot": None, "exit_code": ending.exit_code, "output": ending.output or None})
    tx.emit("run.recorded", {"id": run["id"], "exit_code": ending.exit_code}, task_id=run["task_id"])
    review_allowance(tx, run)
    summary = _summary(tx, run)
    if summary["status"] == "review":
        ask_the_person(tx)
    if summary["project"] and ending.how != "no_workspace":
        cause = f"landing:{summary['project']}/workspace"
        expire_where(tx, escalations.c.cause == cause, escalations.c.task_id == run["task_id"])
    has_worked = (ending.how, ending.exit_code) == ("exited", 0) or run["ended_by"] == tx.caller
    has_failed = ending.trouble or summary["outcome"] in FAILED_OUTCOMES
    if has_worked and not has_failed and (agent := tx.find(agents, tx.caller)):
        note_success(tx, agent, run)
    return summary


_SUMMARY = (
    sa.select(runs.c.task_id, runs.c.outcome, runs.c.exit_code, tasks.c.status, tasks.c.status_note.label("note"))
    .add_columns(tasks.c.project)
    .join(tasks, tasks.c.id == runs.c.task_id)
    .where(runs.c.id == sa.bindparam("run_id"))
)


def _summary(tx: Tx, run: Run) -> Row:
    return {"run_id": run["id"]} | tx.rows(_SUMMARY, run_id=run["id"])[0]
