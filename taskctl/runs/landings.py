"""The board's side of worktrees and landing. The hosts that have a project's repository do the Git side.

Each function is an action of the `landing` tool, and is safe to repeat.
"""

import hashlib
from collections.abc import Callable
from typing import Any, get_type_hints

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.escalation.raising import clear_alert, raise_alert
from taskctl.formats.jsonio import Json, dumps, plain
from taskctl.projects.calls import Call
from taskctl.projects.names import branch_name, task_id_in
from taskctl.runs import polling
from taskctl.runs import reviews as rules
from taskctl.runs.landing_inputs import (
    Beginning,
    Branches,
    Finish,
    InClone,
    Opening,
    Queue,
    Report,
    Return,
    RunCommit,
    Submission,
    Watch,
)
from taskctl.store.board import Board
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.tables.reviews import reviews, worktrees
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.fields import TaskRef, get_task
from taskctl.tasks.holds import IS_IN_SLOT
from taskctl.tasks.ownership import require_assignee
from taskctl.tasks.review_state import HAS_PROGRAM, IS_OPEN_REVIEW, latest_review

_OF_PROJECT = tasks.c.project == sa.bindparam("project")
_WITH_WORKTREES = tasks.outerjoin(worktrees, worktrees.c.task_id == tasks.c.id)
_TASK_FIELDS = ("id", "uuid", "title", "status", "project", "branch", "check", "landed_commit")
_TASKS = (
    sa.select(*(tasks.c[name] for name in _TASK_FIELDS), worktrees.c.clone, HAS_PROGRAM.label("program_is_running"))
    .select_from(_WITH_WORKTREES)
    .where(among(tasks.c.id, "ids"))
)
_REVIEW_FIELDS = ("id", "task_id", "status", "commit", "files", "check_result", "tried_on", "landing_clone")
_REVIEWS = (
    sa.select(*(reviews.c[name] for name in _REVIEW_FIELDS), reviews.c.ended_at.is_not(None).label("has_ended"))
    .add_columns(tasks.c.title, tasks.c.branch, tasks.c.check, worktrees.c.clone)
    .select_from(_WITH_WORKTREES.join(reviews, reviews.c.task_id == tasks.c.id))
    .where(_OF_PROJECT)
    .order_by(reviews.c.id)
)
_WAITING = _REVIEWS.where(
    IS_OPEN_REVIEW,
    reviews.c.status != constant("pending"),
    tasks.c.branch.is_not(None),
    # What a program that is still running does next is not yet known.
    (reviews.c.status == constant("approved")) | ~HAS_PROGRAM,
)
_UNSETTLED = _REVIEWS.where(reviews.c.landing_clone.is_not(None), reviews.c.ended_at.is_not(None))
_TO_CLEAR = (
    sa.select(tasks.c.id)
    .where(tasks.c.id.in_(sa.select(worktrees.c.task_id)), _OF_PROJECT, tasks.c.closed_at.is_not(None), ~HAS_PROGRAM)
    .order_by(tasks.c.id)
)
_REVIEWERS_AT_WORK = sa.select(runs.c.id).where(IS_IN_SLOT, runs.c.role == constant("review")).order_by(runs.c.id)
_ANY_HELD_UP = sa.select(
    sa.exists().where(IS_OPEN_REVIEW, reviews.c.waiting.is_not(None), reviews.c.task_id == tasks.c.id, _OF_PROJECT)
)
_NOTE_COMMIT = runs.update().where(runs.c.id == sa.bindparam("_run"), runs.c.agent_id == sa.bindparam("_agent"))


def _describe(tx: Tx, ids: list[int]) -> list[Row]:
    found = tx.rows(_TASKS, ids=ids, now=tx.now)
    return [task | {"branch_name": task["branch"] or branch_name(task["id"], task["uuid"])} for task in found]


def task(tx: Tx, args: TaskRef) -> Json:
    [found] = _describe(tx, [get_task(tx, args.task_id)["id"]])
    review = latest_review(tx, args.task_id)
    reviews_it = review and review["status"] in ("submitted", "pending") and review["reviewer"] == tx.caller
    return found | {"review": review, "caller_reviews": bool(reviews_it)}


def open_task(tx: Tx, args: Opening) -> Json:
    found = get_task(tx, args.task_id)
    if found["closed_at"]:
        raise Conflict(f"Task {found['id']} is {found['status']}", "Reopen it to work on it again.")
    require_assignee(tx, found, may_take_back=True)
    if found["status"] != "review":
        changes = {"reviewer": found["reviewer"] or args.reviewer, "check": found["check"] or args.check}
        if args.clone:
            changes["branch"] = found["branch"] or branch_name(found["id"], found["uuid"])
            _place(tx, found["id"], args.clone)
        if changes := {name: value for name, value in changes.items() if value != found.get(name)}:
            tx.update(tasks, found["id"], changes)
            tx.emit("task.worktree", changes, task_id=found["id"])
    return task(tx, args)


def _place(tx: Tx, task_id: int, clone: str) -> None:
    tx.delete(worktrees, task_id)
    tx.insert_many(worktrees, [{"task_id": task_id, "clone": clone}])


def note_commit(tx: Tx, args: RunCommit) -> Json:
    tx.execute(_NOTE_COMMIT, _run=args.run_id, _agent=tx.caller, commit=args.commit)
    return {}


def tasks_of(tx: Tx, args: Branches) -> Json:
    found, names = _describe(tx, list(filter(None, map(task_id_in, args.branches)))), set(args.branches)
    return {"items": [one for one in found if one["project"] == args.project and one["branch_name"] in names]}


def forget(tx: Tx, args: InClone) -> Json:
    if get_task(tx, args.task_id)["closed_at"]:
        tx.execute(worktrees.delete().where(worktrees.c.task_id == args.task_id, worktrees.c.clone == args.clone))
    return {}


def queue(tx: Tx, args: Queue) -> Json:
    found = tx.rows(_UNSETTLED, project=args.project) + tx.rows(_WAITING, project=args.project, now=tx.now)
    for review in found:
        if review["check_result"] == rules.OVERRIDDEN:
            review["check"] = None
    return {"items": [review for review in found if args.clone is None or _is_for(review, args.clone)]}


def _is_for(review: Row, clone: str) -> bool:
    if review["has_ended"]:
        return bool(review["landing_clone"] == clone)
    return bool(review["status"] == "approved" or review["clone"] in (None, clone))


def wait(tx: Tx, args: Watch) -> Callable[[], Json]:

    def look(later: Tx) -> str | None:
        waiting = [(review["id"], review["status"]) for review in queue(later, Queue(project=args.project))["items"]]
        closed = later.values(_TO_CLEAR, project=args.project, now=later.now)
        state = hashlib.sha256(dumps([waiting, closed, later.values(_REVIEWERS_AT_WORK, now=later.now)])).hexdigest()
        return None if state == args.seen else state

    seconds = min(polling.ROUND_SECONDS if args.wait_seconds is None else args.wait_seconds, polling.ROUND_SECONDS)
    return lambda: {"state": polling.watch(tx.board, seconds, look) or args.seen}


def submit(tx: Tx, args: Submission) -> Json:
    review = tx.get(reviews, args.review_id, "review")
    if not review["ended_at"] and review["commit"] != args.commit:
        _place(tx, review["task_id"], args.clone)
        rules.record_commit(tx, review, args.given("review_id", "clone"))
    return {}


def return_work(tx: Tx, args: Return) -> Json:
    review = tx.get(reviews, args.review_id, "review")
    if is_open := not review["ended_at"] and review["status"] != "pending":
        rules.send_back(tx, review, args.reason)
    return {"returned": is_open}


def begin(tx: Tx, args: Beginning) -> Json:
    found = [tx.get(reviews, review_id, "review") for review_id in args.review_ids]
    gone = [review["id"] for review in found if review["status"] != "approved"]
    if not (gone and args.clone):
        tx.update_many(reviews, {review["id"]: {"landing_clone": args.clone} for review in found})
    return {"gone": gone}


def finish(tx: Tx, args: Finish) -> Json:
    found = [(tx.get(reviews, one.review_id, "review"), one.commit) for one in args.landed]
    due = [(review, commit) for review, commit in found if review["status"] == "approved" or review["landing_clone"]]
    rules.record_landed(tx, due, args.branch)
    return {}


def report(tx: Tx, args: Report) -> Json:
    waiting = tx.rows(reviews.select().where(among(reviews.c.id, args.review_ids), IS_OPEN_REVIEW))
    for review in waiting:
        changes = {"waiting": args.obstacle, "tried_on": args.tried.get(review["id"], review["tried_on"])}
        if not changes.items() <= review.items():
            tx.update(reviews, review["id"], changes)
            tx.emit("task.landing", {"waiting": (args.obstacle or "")[:200]}, task_id=review["task_id"])
    if args.obstacle and waiting:
        # A new kind of obstacle is news.
        if {_headline(review["waiting"]) for review in waiting} - {"", _headline(args.obstacle)}:
            clear_alert(tx, "landing", args.project)
        raise_alert(tx, "landing", args.project, f"Work on {args.project} cannot land: {_sentences(args.obstacle)}")
    elif not tx.value(_ANY_HELD_UP, project=args.project):
        clear_alert(tx, "landing", args.project)
    if args.warning:
        raise_alert(tx, "landing", f"{args.project}/follow", f"In {args.project}, {_sentences(args.warning)}")
    elif args.warning is not None:
        clear_alert(tx, "landing", f"{args.project}/follow")
    return {}


def _headline(text: str | None) -> str:
    return (text or "").partition("\n")[0]


def _sentences(text: str) -> str:
    headline, _, rest = text.partition("\n")
    return f"{headline.rstrip('.')}. {rest}".strip()


READS: dict[str, Callable[[Tx, Any], Any]] = {"task": task, "tasks": tasks_of, "queue": queue, "wait": wait}
WRITES: dict[str, Callable[[Tx, Any], Any]] = {
    "open": open_task,
    "commit": note_commit,
    "forget": forget,
    "submit": submit,
    "return": return_work,
    "begin": begin,
    "finish": finish,
    "report": report,
}


def direct(board: Board) -> Call:
    """For the scheduler and for tools, which have the database itself."""

    def call(action: str, **arguments: Any) -> Json:
        function = (READS | WRITES)[action]
        with board.write() if action in WRITES else board.read() as tx:
            outcome = function(tx, get_type_hints(function)["args"].parse(arguments))
        result: Json = plain(outcome() if callable(outcome) else outcome)
        return result

    return call
