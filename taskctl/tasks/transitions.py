"""The one function that changes a task's status or assignee, and all that follows in the same transaction.

Runs begin and end, offers go, alerts clear, creators hear, and tasks that waited go on. Callers have checked who may.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, cast

import sqlalchemy as sa

from taskctl import expiry
from taskctl.errors import Conflict
from taskctl.formats.values import CLOSED_STATUSES, HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.store.columns import constant
from taskctl.store.constructs import among, each_of
from taskctl.store.rows import Task
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import offers
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import EDGE_TABLES, WAITS_FOR_AN_ANSWER, WAITS_FOR_TASKS
from taskctl.tasks.queue import IS_BLOCKED, is_pressing
from taskctl.tasks.wording import command_for, task_line

TRANSITIONS = {
    "todo": ("in_progress", "blocked", "review", "done", "cancelled"),
    "in_progress": ("todo", "blocked", "review", "done", "cancelled"),
    "blocked": ("todo", "in_progress", "review", "done", "cancelled"),
    "review": ("todo", "blocked", "done", "cancelled"),
    "done": ("todo",),
    "cancelled": ("todo",),
}
FAILED_OUTCOMES = ("failed", "timed_out")
# Through no fault of the task, so they do not count toward its caps.
UNCOUNTED_OUTCOMES = ("preempted", "rate_limited", "interrupted", "over_budget", "no_workspace")


class FlaggedTask(Task):
    """As selected with `FLAGS`, which spare most moves most of the statements below."""

    live_run_id: int | None
    has_offer: bool
    has_handoff: bool
    has_waiters: bool


class MovedTask(Task):
    # Of the run that the move began.
    run_id: NotRequired[int]


_IS_PENDING = handoffs.c.status == constant("pending")
_live = runs.alias("live")
FLAGS = (
    sa.select(_live.c.id).where(_live.c.task_id == tasks.c.id, _live.c.ended_at.is_(None)).label("live_run_id"),
    sa.exists().where(offers.c.task_id == tasks.c.id).correlate(tasks).label("has_offer"),
    sa.exists().where(handoffs.c.task_id == tasks.c.id, _IS_PENDING).correlate(tasks).label("has_handoff"),
    sa.or_(*(sa.exists().where(it.c.depends_on_task_id == tasks.c.id) for it in EDGE_TABLES)).label("has_waiters"),
)
MOVE_COLUMNS = (*(column for column in tasks.c if column.name not in ("description", "metadata")), *FLAGS)
_COLUMN_NAMES = frozenset(tasks.c.keys())
_FLAGS_OF = sa.select(tasks.c.id, *FLAGS).where(among(tasks.c.id, "ids"))
_WAITING_FOR_TASKS = sa.select(tasks.c.id).where(among(tasks.c.id, "ids"), WAITS_FOR_TASKS)
_FREED = (
    sa.select(*MOVE_COLUMNS)
    .where(tasks.c.id.in_(sa.select(tasks.c.id).where(sa.text("unblocks_itself")).correlate(None)))
    .where(sa.case((IS_BLOCKED, ~WAITS_FOR_TASKS & ~WAITS_FOR_AN_ANSWER)))
)
_FORGIVE_RUNS = runs.update().where(among(runs.c.task_id, "ids")).values(counted=False)
_WITHDRAW_REVIEW = (
    reviews.update()
    .where(reviews.c.task_id == sa.bindparam("_task"), reviews.c.ended_at.is_(None))
    .values(status="withdrawn", waiting=None)
)
_WITHDRAW_OFFERS = offers.delete().where(among(offers.c.task_id, "ids"))
_PENDING_HANDOFFS = handoffs.select().where(among(handoffs.c.task_id, "ids"), _IS_PENDING).order_by(handoffs.c.id)
_FAILURE_ALERTS = sa.select(escalations.c.id).where(
    among(escalations.c.task_id, "ids"), escalations.c.trigger_condition == constant("run_failed")
)


def last_ordinal(agent_id: sa.ColumnElement[str]) -> sa.ScalarSelect[int]:
    earlier = runs.alias()
    highest = sa.select(sa.func.coalesce(sa.func.max(earlier.c.ordinal), constant(0)))
    return highest.where(earlier.c.agent_id == agent_id).correlate_except(earlier).scalar_subquery()


_names = each_of("agents")
_LAST_ORDINALS = sa.select(_names.c.value, last_ordinal(_names.c.value).label("ordinal"))


@dataclass(frozen=True)
class Move:
    # With at least the task's own of `MOVE_COLUMNS`. Without `FLAGS`, the move takes one more statement.
    task: Task
    status: str
    assignee: str | None
    actor: str
    note: str | None = None
    minutes: int | None = None
    # The scheduler's own moves are no activity on the task, and leave its offers to the dispatcher.
    housekeeping: bool = False
    # How a live run is recorded as ending, where the move itself does not say.
    run_outcome: str | None = None
    # More columns of the run that the move begins, such as its lease.
    run: Row = field(default_factory=dict)
    # In a set of several callers' moves, whose this is.
    caller: str | None = None

    @property
    def changes_status(self) -> bool:
        return self.status != self.task["status"]

    @property
    def changes_assignee(self) -> bool:
        return self.assignee != self.task["assigned_to_agent"]


def require_transition(tx: Tx, task: Task, status: str) -> None:
    was = task["status"]
    if status != was and status not in TRANSITIONS[was]:
        rule = (
            "a closed task reopens only to todo" if was in CLOSED_STATUSES else f"it cannot go to {status} from there"
        )
        look = command_for(tx.caller, f"task get {task['id']}")
        raise Conflict(f"Task {task['id']} is {was}, and {rule}", f"See: {look}")


def move_task(tx: Tx, move: Move) -> MovedTask:
    return move_tasks(tx, [move])[0]


def move_tasks(tx: Tx, moves: Sequence[Move]) -> list[MovedTask]:
    """Takes the same number of statements for any number of moves, each of another task."""
    for move in moves:
        require_transition(tx, move.task, move.status)
    flags = _flags(tx, moves)
    blocking = [move.task["id"] for move in moves if _is_blocked_by_its_agent(move)]
    waiting = set(tx.values(_WAITING_FOR_TASKS, ids=blocking)) if blocking else set()
    changes = {move.task["id"]: _changes(tx, move, move.task["id"] in waiting) for move in moves}
    tx.update_many(tasks, changes)
    for move in moves:
        _log(tx, move)

    real = [move for move in moves if move.changes_status or move.changes_assignee]
    # A reviewer's run outlasts a change of the task's assignee.
    ending = [move for move in real if move.changes_status or move.status != "review"]
    _end_runs(tx, [(run_id, move) for move in ending if (run_id := flags[move.task["id"]]["live_run_id"])])
    for move in real:
        if move.task["status"] == "review" and move.changes_status:
            tx.execute(_WITHDRAW_REVIEW, _task=move.task["id"], ended_at=tx.now, reason=move.note)
            expiry.expire_where(tx, escalations.c.cause == f"review:{move.task['id']}")
    if afresh := [move.task["id"] for move in real if _gives_a_fresh_start(move)]:
        tx.execute(_FORGIVE_RUNS, ids=afresh)
    run_ids = open_runs(tx, [move for move in real if move.status == "in_progress"])
    deliberate = [move for move in moves if not move.housekeeping]
    if offered := [move.task["id"] for move in deliberate if flags[move.task["id"]]["has_offer"]]:
        tx.execute(_WITHDRAW_OFFERS, ids=offered)
    _settle_handoffs(tx, [move for move in deliberate if flags[move.task["id"]]["has_handoff"]], run_ids)
    _expire_alerts(tx, real)
    send(tx, [_closing_notice(move) for move in real if _creator_should_hear(move)])

    closes_a_prerequisite = any(it.status in CLOSED_STATUSES and flags[it.task["id"]]["has_waiters"] for it in real)
    if closes_a_prerequisite or any(changes[task_id]["unblocks_itself"] for task_id in blocking):
        for freed in unblock_freed(tx):
            changes[freed["id"]] = dict(freed)
    for task_id, run_id in run_ids.items():
        changes[task_id]["run_id"] = run_id
    return [_moved(move.task, changes[move.task["id"]]) for move in moves]


def unblock_freed(tx: Tx) -> list[MovedTask]:
    """Tasks that were blocked for other tasks return to todo once those no longer hold them."""
    freed = sorted(tx.rows_as(FlaggedTask, _FREED), key=lambda task: task["id"])
    note = "What it waited for is finished"
    return move_tasks(tx, [Move(task, "todo", task["assigned_to_agent"], SYSTEM, note) for task in freed])


def open_runs(tx: Tx, starts: Sequence[Move]) -> dict[int, int]:
    """Every start is a run. Gives each task's."""
    unknown = list({move.assignee for move in starts if "ordinal" not in move.run})
    last = {row["value"]: row["ordinal"] for row in tx.rows(_LAST_ORDINALS, agents=unknown)} if unknown else {}
    unset = dict.fromkeys(name for move in starts for name in move.run)
    rows = []
    for move in starts:
        last[move.assignee] = last.get(move.assignee, 0) + 1
        own = {"task_id": move.task["id"], "agent_id": move.assignee, "ordinal": last[move.assignee]}
        rows.append(
            unset | own | {"previous_assignee": move.task["assigned_to_agent"], "started_at": tx.now} | move.run
        )
    return dict(zip((move.task["id"] for move in starts), tx.insert_for_ids(runs, rows), strict=True))


def _flags(tx: Tx, moves: Sequence[Move]) -> dict[int, FlaggedTask]:
    flags = {move.task["id"]: cast(FlaggedTask, move.task) for move in moves}
    if missing := [task_id for task_id, task in flags.items() if "has_offer" not in task]:
        flags |= {task["id"]: task for task in tx.rows_as(FlaggedTask, _FLAGS_OF, ids=missing)}
    return flags


def _moved(task: Task, changes: Row) -> MovedTask:
    """Without its flags, which no longer hold."""
    return cast(MovedTask, {name: value for name, value in task.items() if name in _COLUMN_NAMES} | changes)


def _is_blocked_by_its_agent(move: Move) -> bool:
    its_own_word = move.actor == move.assignee != HUMAN and move.run_outcome is None
    return move.status == "blocked" and move.changes_status and its_own_word


def _changes(tx: Tx, move: Move, waits_for_tasks: bool) -> Row:
    task = move.task
    closed_at = tx.now if move.status in CLOSED_STATUSES else None
    # A prerequisite that its agent added may be finished before the agent reports that it is waiting.
    keeps_the_mark = task["unblocks_itself"] and (_is_blocked_by_its_agent(move) or not move.changes_status)
    return {
        "status": move.status,
        "status_changed_at": tx.now if move.changes_status else task["status_changed_at"],
        "status_note": move.note if move.changes_status else task["status_note"],
        "closed_at": closed_at if move.changes_status else task["closed_at"],
        "assigned_to_agent": move.assignee,
        "assigned_at": (move.assignee and tx.now) if move.changes_assignee else task["assigned_at"],
        "triage": task["triage"] and move.assignee is None,
        "unblocks_itself": waits_for_tasks or keeps_the_mark,
        "actual_minutes": task["actual_minutes"] + (move.minutes or 0),
        "updated_at": tx.now,
        "last_activity_at": task["last_activity_at"] if move.housekeeping else tx.now,
        "waiting_since": task["waiting_since"] if move.housekeeping else tx.now,
    }


def _log(tx: Tx, move: Move) -> None:
    task = move.task
    if move.changes_assignee:
        note = f"Assigned to {move.assignee}" if move.assignee else "Unassigned"
        details = {"from": task["assigned_to_agent"], "to": move.assignee}
        tx.log(task["id"], "assignment", move.actor, f"{note}: {move.note}" if move.note else note, details=details)
    if move.changes_status:
        status = (task["status"], move.status)
        tx.log(task["id"], "status_change", move.actor, move.note, status=status, minutes=move.minutes)


def _end_runs(tx: Tx, ending: list[tuple[int, Move]]) -> None:
    changes = {}
    for run_id, move in ending:
        by_itself = "reassigned" if move.changes_assignee else "released" if move.status == "todo" else move.status
        outcome = move.run_outcome or by_itself
        # Who really called: the operator may record a change under the run's own agent.
        ender = SYSTEM if move.actor == SYSTEM else move.caller or tx.caller
        counted = outcome not in UNCOUNTED_OUTCOMES
        changes[run_id] = {"ended_at": tx.now, "ended_by": ender, "outcome": outcome, "counted": counted}
    tx.update_many(runs, changes)


def _gives_a_fresh_start(move: Move) -> bool:
    """Earlier runs stop counting toward the caps once it is reopened, unblocked by a person, or stopped by a cap."""
    was = move.task["status"]
    by_a_person = was == "blocked" and move.actor == HUMAN
    by_a_cap = move.status == "blocked" and move.actor == SYSTEM
    return move.changes_status and (was in CLOSED_STATUSES or by_a_person or by_a_cap)


def _settle_handoffs(tx: Tx, moves: list[Move], run_ids: dict[int, int]) -> None:
    """Taking up the task accepts its handoff. If it goes elsewhere, the handoff no longer waits for an answer."""
    by_task = {move.task["id"]: move for move in moves}
    for handoff in tx.rows(_PENDING_HANDOFFS, ids=list(by_task)) if moves else ():
        move = by_task[handoff["task_id"]]
        moved_on = move.assignee != handoff["to_agent"] or move.status == "cancelled"
        if moved_on or (move.changes_status and move.status != "todo"):
            status = "superseded" if moved_on else "accepted"
            answer = {"status": status, "answered_at": tx.now, "run_id": run_ids.get(handoff["task_id"])}
            tx.update(handoffs, handoff["id"], answer)
            tx.log(handoff["task_id"], "handoff", move.actor, f"Handoff {handoff['id']} {status}")


def _expire_alerts(tx: Tx, moves: list[Move]) -> None:
    escalated = [it for it in moves if it.task["escalation_level"] and (it.changes_status or not it.housekeeping)]
    if escalated:
        expiry.expire_after_moves(tx, {move.task["id"]: move.status for move in escalated})
    # Unblocking the task answers its alert, which would otherwise go on repeating and stand in for the next.
    if unblocked := [it.task["id"] for it in escalated if it.task["status"] == "blocked" and it.changes_status]:
        expiry.expire(tx, tx.values(_FAILURE_ALERTS, ids=unblocked), "its task was unblocked")


def _creator_should_hear(move: Move) -> bool:
    closes = move.changes_status and move.status in CLOSED_STATUSES
    return closes and move.task["created_by_agent"] not in (move.actor, move.assignee, HUMAN, SYSTEM)


def _closing_notice(move: Move) -> Outgoing:
    text = f"A task that you created was closed as {move.status} by {move.actor}: {task_line(move.task)}"
    return Outgoing(
        recipient=move.task["created_by_agent"],
        kind="closed",
        text=f"{text}\nClosing note: {move.note}" if move.note else text,
        subject={"task_id": move.task["id"]},
        urgent=is_pressing(move.task),
        sender=move.caller,
    )
