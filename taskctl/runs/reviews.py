"""Finished work on its way to done: handing it in, the reviewer's verdict, and its landing or return."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden
from taskctl.escalation.raising import clear_alert, raise_alert, raise_escalation
from taskctl.formats.limits import storable
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.store.columns import constant
from taskctl.store.rows import Task
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.comments import store_comment
from taskctl.tasks.fields import get_task
from taskctl.tasks.holds import blockers
from taskctl.tasks.projects import project_of
from taskctl.tasks.review_state import AWAITS_A_VERDICT, HAS_PROGRAM, authors_of, latest_review
from taskctl.tasks.transitions import FAILED_OUTCOMES, UNCOUNTED_OUTCOMES, Move, move_task, move_tasks
from taskctl.tasks.wording import command_for, task_numbers

ROUNDS = 3
OVERRIDDEN = "The operator overrode the check"

_OF_TASK = sa.bindparam("task_id", type_=tasks.c.id.type)
_REJECTIONS = sa.select(sa.func.count()).where(
    reviews.c.task_id == _OF_TASK, reviews.c.status == constant("rejected"), reviews.c.decided_by != constant(HUMAN)
)
_LAST_WORK = sa.select(sa.func.max(runs.c.id)).where(runs.c.task_id == _OF_TASK, runs.c.role == constant("work"))
_REVIEW_OUTCOMES = sa.select(runs.c.outcome).where(
    runs.c.task_id == _OF_TASK,
    runs.c.role == constant("review"),
    runs.c.counted,
    runs.c.id > sa.func.coalesce(_LAST_WORK.correlate(None).scalar_subquery(), constant(0)),
)
_END_RUN = runs.update().where(runs.c.task_id == sa.bindparam("_task"), runs.c.ended_at.is_(None))
_SPENT = sa.select(
    sa.func.sum(runs.c.cost_usd).label("usd"),
    sa.func.sum(runs.c.input_tokens + runs.c.output_tokens).label("tokens"),
).where(runs.c.task_id == _OF_TASK)
_FOR_A_PERSON = (
    sa.select(reviews)
    .join(tasks, tasks.c.id == reviews.c.task_id)
    .where(AWAITS_A_VERDICT, reviews.c.reviewer == constant(HUMAN))
    # Until its program has ended, its cost is not known.
    .where(reviews.c.asked_at.is_(None), ~HAS_PROGRAM)
    .order_by(reviews.c.id)
)


@dataclass(frozen=True)
class Inspection:
    """What a host found when it looked at work that was reported done."""

    # The task's check and project at the time.
    check: str | None = None
    project: str | None = None
    check_result: str | None = None
    # The commit and its size, if the work could be committed there and then.
    change: Row | None = None


def hand_in(tx: Tx, task: Task, author: str, summary: str | None, found: Inspection) -> bool:
    """Opens a review unless the task can simply be done, and says whether it did. The caller moves the task."""
    project = project_of(tx, task)
    reviewer = None if tx.is_operator else task["reviewer"] or (project.reviewer if project else None)
    has_work = task["branch"] and (found.change is None or found.change["files"])
    if not (reviewer or has_work):
        return False
    if reviewer and not task["reviewer"]:
        tx.update(tasks, task["id"], {"reviewer": reviewer})
    if reviewer and reviewer in (author, *authors_of(tx, task["id"])):
        # Nobody approves their own work.
        reviewer = HUMAN
    is_committed = found.change or not task["branch"]
    review = {"task_id": task["id"], "author": author, "reviewer": reviewer, "summary": summary, "created_at": tx.now}
    review |= {"status": _first_status(reviewer) if is_committed else "submitted", "check_result": found.check_result}
    tx.insert(reviews, review | (found.change or {}))
    if found.change:
        _note_on_run(tx, task["id"], found.change["commit"])
    return True


def _first_status(reviewer: str | None) -> str:
    return "pending" if reviewer else "approved"


def record_commit(tx: Tx, review: Row, change: Row) -> None:
    """An approval holds for one commit, so another commit is reviewed afresh."""
    fresh = change | {"status": _first_status(review["reviewer"])}
    if review["commit"]:
        note = f"The work has changed since commit {review['commit'][:12]}"
        _end(tx, review, "withdrawn", review["decided_by"], note)
        kept = {name: review[name] for name in ("task_id", "author", "reviewer", "summary")}
        tx.insert(reviews, kept | fresh | {"created_at": tx.now})
        tx.log(review["task_id"], "review", SYSTEM, note, details={"commit": change["commit"]})
    else:
        tx.update(reviews, review["id"], fresh | {"waiting": None})
        tx.emit("task.committed", {"commit": change["commit"]}, task_id=review["task_id"])
    _note_on_run(tx, review["task_id"], change["commit"])
    ask_the_person(tx)


def _note_on_run(tx: Tx, task_id: int, commit: str) -> None:
    if run_id := tx.value(_LAST_WORK, task_id=task_id):
        tx.update(runs, run_id, {"commit": commit})


def ask_the_person(tx: Tx) -> list[int]:
    """Once about each review that waits for one. Returns their tasks."""
    due = tx.rows(_FOR_A_PERSON, now=tx.now)
    for review in due:
        task_id = review["task_id"]
        verdict = f'taskctl task approve {task_id}, or: taskctl task reject {task_id} --reason "…"'
        text = f"{review['author']} asks for review. {overview(tx, review)} To answer: {verdict}"
        raise_alert(tx, "review", task_id, text, task=get_task(tx, task_id))
    tx.update_many(reviews, {review["id"]: {"asked_at": tx.now} for review in due})
    return [review["task_id"] for review in due]


def overview(tx: Tx, review: Row) -> str:
    """The figures come first, so that a small channel cuts the summary."""
    [spent] = tx.rows(_SPENT, task_id=review["task_id"])
    tokens = f"{int(spent['tokens']):,} tokens" if spent["tokens"] else "unknown"
    lines = f"+{review['insertions']} -{review['deletions']}"
    parts = [
        review["commit"] and f"{count(review['files'], 'file')} changed, {lines}",
        review["check_result"] or "No check",
        f"Cost: {tokens}" if spent["usd"] is None else f"Cost: ${spent['usd']:.2f}",
        review["reason"],
        review["summary"] and f"Summary: {one_line(review['summary'], 500).rstrip('.')}",
    ]
    return ". ".join(filter(None, parts)) + "."


def approve(tx: Tx, task: Task, note: str | None, commit: str | None) -> Task:
    review = latest_review(tx, task["id"])
    if review and commit and task["status"] == "review" and not (review["commit"] or commit).startswith(commit):
        raise Conflict(
            f"The work of task {task['id']} is no longer commit {commit[:12]}",
            "Look again: " + command_for(tx.caller, f"task diff {task['id']}"),
        )
    if review and task["status"] == "done" and review["decided_by"] == tx.caller and review["status"] != "rejected":
        return task
    review = _for_verdict(tx, task, review)
    if review["status"] == "submitted":
        raise Conflict(
            f"The work of task {task['id']} has yet to be committed, and an approval is for one commit",
            "A worker or scheduler on its host commits it once its program has ended.",
        )
    if not tx.is_operator and review["status"] != "approved" and (waiting := blockers(tx, [task["id"]])):
        others = task_numbers([edge["depends_on_task_id"] for edge in waiting[task["id"]]])
        raise Conflict(f"Task {task['id']} now waits for {others}, so it cannot be approved yet", "Reject it, or wait.")
    return task if review["status"] == "approved" else _record_approval(tx, task, review, note)


def _record_approval(tx: Tx, task: Task, review: Row, note: str | None) -> Task:
    said = f"Approved by {tx.caller}" + (f": {note}" if note else "")
    tx.log(task["id"], "review", tx.caller, said, details={"verdict": "approved", "commit": review["commit"]})
    end_review_run(tx, task["id"], "approved", tx.caller)
    clear_alert(tx, "review", task["id"])
    tx.update(reviews, review["id"], {"status": "approved", "decided_by": tx.caller, "reason": note})
    tx.update(tasks, task["id"], {"updated_at": tx.now, "last_activity_at": tx.now})
    return task if task["branch"] else _accept(tx, task, review | {"decided_by": tx.caller, "reason": note})


def _accept(tx: Tx, task: Task, review: Row) -> Task:
    _end(tx, review, "accepted", review["decided_by"], review["reason"])
    return move_task(tx, Move(task, "done", task["assigned_to_agent"], tx.caller, review["summary"]))


def reject(tx: Tx, task: Task, reason: str) -> Task:
    review = latest_review(tx, task["id"])
    is_repeat = review and (review["status"], review["decided_by"], review["reason"]) == ("rejected", tx.caller, reason)
    if is_repeat and task["status"] != "review":
        return task
    review = _for_verdict(tx, task, review)
    end_review_run(tx, task["id"], "rejected", tx.caller)
    _end(tx, review, "rejected", tx.caller, reason)
    store_comment(tx, task, tx.caller, "human" if tx.is_operator else "agent", reason, False, False)
    note = storable(f"Rejected by {tx.caller}: {reason}")
    if tx.is_operator or tx.value(_REJECTIONS, task_id=task["id"]) % ROUNDS:
        return move_task(tx, Move(task, "todo", task["assigned_to_agent"], tx.caller, note))
    # Each answer brings a new set of rounds.
    blocked = move_task(tx, Move(task, "blocked", task["assigned_to_agent"], SYSTEM, note))
    question = (
        f"{tx.caller} has rejected the work of {review['author']} {ROUNDS} times, the last because: "
        f"{one_line(reason, 500).rstrip('.')}. Your answer sends it back to {review['author']}; "
        f"to take it as it is: taskctl task done {task['id']}"
    )
    raise_escalation(tx, task=blocked, trigger="run_failed", reason=question, from_agent=None, to_agent=HUMAN)
    return blocked


def _for_verdict(tx: Tx, task: Task, review: Row | None) -> Row:
    if task["status"] != "review" or review is None:
        raise Conflict(f"Task {task['id']} is {task['status']}, not in review")
    if not tx.is_operator:
        if tx.caller in authors_of(tx, task["id"]):
            raise Forbidden(f"{tx.caller} worked on task {task['id']}, and nobody reviews their own work")
        # As with any alert, the agent that is sent to find a person records their answer.
        relays = review["reviewer"] == HUMAN and tx.caller == tx.settings.scheduler.agent_id
        if tx.caller != review["reviewer"] and not relays:
            raise Forbidden(f"Only {review['reviewer'] or 'the operator'} may approve or reject task {task['id']}")
    return review


def send_back(tx: Tx, review: Row, reason: str) -> None:
    """It cannot land as it is."""
    _end(tx, review, "returned", review["decided_by"], reason)
    task = get_task(tx, review["task_id"])
    move_task(tx, Move(task, "todo", task["assigned_to_agent"], SYSTEM, reason))


def record_landed(tx: Tx, landed: list[tuple[Row, str | None]], branch: str) -> None:
    """Git has the last word: a task that was cancelled in the moment that its work landed is done."""
    moves = []
    for review, commit in landed:
        task = get_task(tx, review["task_id"])
        ending = {"status": "landed" if commit else "accepted", "landed_on": commit and branch, "landing_clone": None}
        tx.update(reviews, review["id"], ending | {"ended_at": review["ended_at"] or tx.now, "waiting": None})
        if commit:
            tx.update(tasks, task["id"], {"landed_commit": commit})
            note = f"Landed on {branch} as {commit[:12]}"
            tx.log(task["id"], "landing", SYSTEM, note, details={"commit": commit, "branch": branch})
        if commit and task["status"] == "cancelled":
            task = move_task(tx, Move(task, "todo", task["assigned_to_agent"], SYSTEM, "Its work had already landed"))
            review["ended_at"] = None
        if not review["ended_at"]:
            moves.append(Move(task, "done", task["assigned_to_agent"], SYSTEM, review["summary"]))
    move_tasks(tx, moves)


def follow_edit(tx: Tx, before: Task, after: Task) -> Task:
    if after["status"] != "review" or before["reviewer"] == after["reviewer"]:
        return after
    change_reviewer(tx, after, after["reviewer"])
    return get_task(tx, after["id"])


def change_reviewer(tx: Tx, task: Task, reviewer: str | None, reason: str | None = None) -> None:
    """Of a task that is in review. With none, it needs no approval."""
    review = latest_review(tx, task["id"])
    if review is None or review["ended_at"] or (review["status"] == "approved" and review["reviewer"]):
        return
    reviewer = HUMAN if reviewer in authors_of(tx, task["id"]) else reviewer
    if reviewer is None and review["status"] == "pending":
        _record_approval(tx, task, review, "It needs no review")
    elif reviewer != review["reviewer"]:
        end_review_run(tx, task["id"], "reassigned", tx.caller)
        clear_alert(tx, "review", task["id"])
        afresh = {"reviewer": reviewer, "asked_at": None, "wakes": 0, "reason": reason}
        tx.update(reviews, review["id"], afresh | ({"status": "pending"} if review["status"] == "approved" else {}))
        ask_the_person(tx)


def end_review_run(tx: Tx, task_id: int, outcome: str, ended_by: str) -> None:
    counted = outcome not in UNCOUNTED_OUTCOMES
    if tx.execute(_END_RUN, _task=task_id, ended_at=tx.now, ended_by=ended_by, outcome=outcome, counted=counted):
        tx.emit("run.ended", {"outcome": outcome}, task_id=task_id)


def release_review(tx: Tx, task_id: int, outcome: str, note: str, retry_seconds: float = 0) -> None:
    """Its reviewer's run is over without a verdict. Where that keeps happening, a person reviews it."""
    has_failed = outcome in FAILED_OUTCOMES
    end_review_run(tx, task_id, outcome, tx.caller if has_failed else SYSTEM)
    tx.log(task_id, "review", SYSTEM, note)
    outcomes = tx.values(_REVIEW_OUTCOMES, task_id=task_id)
    failures = sum(it in FAILED_OUTCOMES for it in outcomes)
    if failures >= ROUNDS or len(outcomes) >= tx.settings.scheduler.max_runs_per_task:
        reason = f"Its reviewer gave no verdict in {count(len(outcomes), 'run')}. {note}"
        change_reviewer(tx, get_task(tx, task_id), HUMAN, reason)
    elif has_failed:
        tx.update(tasks, task_id, {"not_before": tx.now + timedelta(seconds=retry_seconds * 2 ** (failures - 1))})


def _end(tx: Tx, review: Row, status: str, decided_by: str | None, reason: str | None) -> None:
    ending = {"status": status, "decided_by": decided_by, "reason": reason, "ended_at": tx.now, "waiting": None}
    tx.update(reviews, review["id"], ending)
    clear_alert(tx, "review", review["task_id"])
