"""Carries out a plan, and keeps each offer in step with the message that carries it."""

from collections.abc import Iterable

import sqlalchemy as sa

from taskctl.dispatch import wake_message
from taskctl.dispatch.plan import Allocation, make_plan
from taskctl.dispatch.reviews import wake_reviewers
from taskctl.dispatch.snapshot import Candidate, take_snapshot
from taskctl.formats.jsonio import Json
from taskctl.formats.values import SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.runs.caps import block_runaways
from taskctl.runs.reviews import ask_the_person
from taskctl.store.constructs import among
from taskctl.store.tables.messages import messages, offers
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.transitions import MOVE_COLUMNS, Move, move_tasks

_LIVE = offers.c.exhausted_at.is_(None)
_TO_MOVE = sa.select(*MOVE_COLUMNS).where(among(tasks.c.id, "ids")).order_by(tasks.c.id)
_LINK = offers.update().where(offers.c.task_id == sa.bindparam("_task"), _LIVE)
# Messages that wait in an inbox would otherwise pile up for an agent that never reads it.
_DROP_EMPTIED = (
    messages.update()
    .where(messages.c.status == "pending", messages.c.kind == wake_message.KIND, ~messages.c.interrupts)
    .where(messages.c.id.not_in(sa.select(offers.c.message_id).where(offers.c.message_id.is_not(None))))
    .values(status="dropped")
    .returning(messages.c.id)
)


def dispatch(tx: Tx, urgent_only: bool) -> Json:
    # About reviews whose program ended without a word, as when its worker was killed.
    ask_the_person(tx)
    if tx.settings.paused:
        return {"paused": True, "agents": []}
    snapshot = take_snapshot(tx)
    plan = list(make_plan(snapshot, urgent_only).values())
    if block_runaways(tx, [task["id"] for allocation in plan for task in allocation.new]):
        return dispatch(tx, urgent_only)
    _move_tasks(tx, plan)
    _write_offers(tx, plan)
    _announce(tx, [allocation for allocation in plan if allocation.announced])
    for message_id in tx.values(_DROP_EMPTIED, finished_at=tx.now):
        tx.emit("message.dropped", {"id": message_id}, actor=SYSTEM)
    reports = [_report(allocation) for allocation in plan]
    reviews = {"reviews": woken} if not urgent_only and (woken := wake_reviewers(tx, snapshot.agents)) else {}
    return {"agents": [report for report in reports if len(report) > 1], "errors": snapshot.errors} | reviews


def note_delivered(tx: Tx, message_ids: list[int]) -> None:
    """Only now does an offer count, and its cooldown begin."""
    counted = {"attempts": offers.c.attempts + 1, "settled_at": tx.now, "message_id": None, "undeliverable_at": None}
    tx.execute(offers.update().where(among(offers.c.message_id, message_ids)).values(counted))


def note_undeliverable(tx: Tx, message_ids: list[int], dead: bool) -> None:
    """A dead message's tasks are offered again after the cooldown, in case the transport has recovered."""
    changes: Row = {
        "undeliverable_at": sa.func.coalesce(offers.c.undeliverable_at, sa.literal(tx.now, offers.c.settled_at.type))
    }
    changes |= {"settled_at": tx.now, "message_id": None} if dead else {}
    tx.execute(offers.update().where(among(offers.c.message_id, message_ids)).values(changes))


def _ids(listed: Iterable[Candidate]) -> list[int]:
    return [task["id"] for task in listed]


def _given_up(allocation: Allocation) -> list[Candidate]:
    return allocation.withdrawn + [task for task, _ in allocation.displaced]


def _move_tasks(tx: Tx, plan: list[Allocation]) -> None:
    wanted: dict[int, tuple[str | None, str]] = {}
    for allocation in plan:
        agent = allocation.state.agent_id
        wanted |= {task["id"]: (agent, f"Preempted by #{by['id']}") for task, by in allocation.preempted}
        wanted |= {
            task["id"]: (agent, "the least loaded agent") for task in allocation.new if not task["assigned_to_agent"]
        }
        taken_back = [task for task in _given_up(allocation) + allocation.exhausted if task["automatic"]]
        wanted |= {task["id"]: (None, f"{agent} did not start it") for task in taken_back}
    if wanted:
        rows = tx.rows_as(Candidate, _TO_MOVE, ids=list(wanted))
        moves = [
            Move(task, "todo", assignee, SYSTEM, note, housekeeping=True, run_outcome="preempted")
            for task in rows
            for assignee, note in [wanted[task["id"]]]
        ]
        move_tasks(tx, moves)


def _write_offers(tx: Tx, plan: list[Allocation]) -> None:
    given_up, exhausted, new = [], [], []
    for allocation in plan:
        agent = allocation.state.agent_id
        for task in _given_up(allocation):
            given_up.append(task["id"])
            tx.log(task["id"], "dispatch", SYSTEM, f"The offer to {agent} was withdrawn")
        for task in allocation.exhausted:
            exhausted.append(task["id"])
            tx.log(task["id"], "dispatch", SYSTEM, f"{agent} did not start it after {task['attempts']} offers")
        new += [
            {"task_id": task["id"], "agent_id": agent, "automatic": not task["assigned_to_agent"], "created_at": tx.now}
            for task in allocation.new
        ]
    if given_up:
        tx.execute(offers.delete().where(among(offers.c.task_id, given_up), _LIVE))
    if exhausted:
        ended = {"exhausted_at": tx.now, "undeliverable_at": None}
        tx.execute(offers.update().where(among(offers.c.task_id, exhausted), _LIVE).values(ended))
    tx.insert_many(offers, new)


def _announce(tx: Tx, plan: list[Allocation]) -> None:
    links = []
    for allocation, message_id in zip(plan, send(tx, [_message(allocation) for allocation in plan]), strict=True):
        for task in allocation.announced:
            links.append({"_task": task["id"], "message_id": message_id})
            tx.log(task["id"], "dispatch", SYSTEM, f"Offered to {allocation.state.agent_id}")
    if links:
        tx.connection.execute(_LINK, links)


def _message(allocation: Allocation) -> Outgoing:
    # An agent that never heard of a displaced task need not be told to drop it.
    heard_of = [task for task, _ in allocation.displaced if task["attempts"] or allocation.state.in_turn]
    pause = [task for task, _ in allocation.preempted] + heard_of
    agent = allocation.state.agent_id
    return Outgoing(
        recipient=agent,
        kind=wake_message.KIND,
        text=wake_message.compose(agent, allocation.announced, pause, allocation.running),
        subject={"start": _ids(allocation.announced), "pause": _ids(pause)},
        # The plan has already weighed the agent's hours.
        urgent=True,
        interrupts=bool(pause),
    )


def _report(allocation: Allocation) -> Json:
    parts = {
        "start": _ids(allocation.announced or allocation.new),
        "assigned": _ids(task for task in allocation.new if not task["assigned_to_agent"]),
        "preempted": _ids(task for task, _ in allocation.preempted),
        "withdrawn": _ids(_given_up(allocation)),
        "exhausted": _ids(allocation.exhausted),
    }
    return {"agent_id": allocation.state.agent_id} | {name: ids for name, ids in parts.items() if ids}
