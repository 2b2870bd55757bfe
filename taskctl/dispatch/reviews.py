"""Telling reviewers of work that awaits them, and saying what a task in review is waiting for."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import sqlalchemy as sa

from taskctl.dispatch.snapshot import AgentState
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import Outgoing, send
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Message
from taskctl.store.tables.messages import messages
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import HOLD, HeldTask, Wait, holds_on
from taskctl.tasks.queue import QUEUE_ORDER
from taskctl.tasks.review_state import AWAITS_A_VERDICT, IS_BEING_REVIEWED, IS_OPEN_REVIEW, LANDING_MINUTES
from taskctl.tasks.wording import command_for, task_line, verdict_commands

KIND = "review"
_MOST_IN_A_MESSAGE = 10


class OpenReview(HeldTask):
    """A task, with its review's columns. `reviewer` is the review's."""

    review_id: int
    review_status: str
    commit: str | None
    wakes: int
    asked_at: datetime | None
    waiting: str | None
    is_being_reviewed: bool


_TASK = ("id", "title", "untrusted", "project", "after_hours_auth", "not_before", "last_activity_at")
_OPEN = (
    sa.select(*(tasks.c[name] for name in _TASK), HOLD, IS_BEING_REVIEWED.label("is_being_reviewed"))
    .add_columns(reviews.c.id.label("review_id"), reviews.c.status.label("review_status"))
    .add_columns(*(reviews.c[name] for name in ("reviewer", "commit", "wakes", "asked_at", "waiting")))
    .join_from(reviews, tasks, tasks.c.id == reviews.c.task_id)
    .where(IS_OPEN_REVIEW)
    .order_by(*QUEUE_ORDER)
)
_FOR_AGENTS = _OPEN.where(AWAITS_A_VERDICT, reviews.c.reviewer != constant(HUMAN), ~IS_BEING_REVIEWED)
_IN_MESSAGE = _FOR_AGENTS.where(among(reviews.c.id, "ids"), reviews.c.reviewer == sa.bindparam("agent_id"))
_OF_TASKS = _OPEN.where(among(tasks.c.id, "ids"))
_YET_TO_READ = sa.select(messages.c.recipient).where(
    messages.c.status.in_([constant("pending"), constant("sending")]), messages.c.kind == constant(KIND)
)


def wake_reviewers(tx: Tx, states: Mapping[str, AgentState]) -> list[int]:
    """As often, and as far apart, as work is offered. A verdict needs no free slot."""
    due = defaultdict(list)
    for review in tx.rows_as(OpenReview, _FOR_AGENTS, now=tx.now):
        state = states.get(review["reviewer"] or "")
        is_due = not review["hold"] and not _is_exhausted(tx, review) and _has_rested(tx, review)
        if is_due and state and state.can_be_woken and state.may_work_on(review):
            due[state.agent_id].append(review)
    unread = set(tx.values(_YET_TO_READ)) if due else set()
    told = {agent: found[:_MOST_IN_A_MESSAGE] for agent, found in due.items() if agent not in unread}
    subjects = {agent: {"review_ids": [it["review_id"] for it in found]} for agent, found in told.items()}
    send(tx, [Outgoing(agent, KIND, _compose(agent, told[agent]), subjects[agent], urgent=True) for agent in told])
    woken = [review for found in told.values() for review in found]
    tx.update_many(reviews, {it["review_id"]: {"wakes": it["wakes"] + 1, "asked_at": tx.now} for it in woken})
    for review in woken:
        tx.log(review["id"], "dispatch", SYSTEM, f"Offered to {review['reviewer']} for review")
    return [review["id"] for review in woken]


def _has_rested(tx: Tx, review: OpenReview) -> bool:
    cooldown = tx.settings.scheduler.dispatch_cooldown_minutes
    return review["asked_at"] is None or review["asked_at"] <= tx.minutes_ago(cooldown)


def _is_exhausted(tx: Tx, review: OpenReview) -> bool:
    return review["wakes"] >= tx.settings.scheduler.max_dispatch_attempts


def _compose(agent: str, found: Sequence[OpenReview]) -> str:
    lines = [f"taskctl has work for you to review, {agent}.", *(f"REVIEW {task_line(task)}" for task in found)]
    for task in found:
        steps = (f"task get {task['id']}", *verdict_commands(task["id"], task["commit"]).values())
        lines += ["", f"Read task {task['id']} and its author's work. Change nothing, and approve or reject it:"]
        lines += [f"  {command_for(agent, step)}" for step in steps]
    return "\n".join(lines)


def current_text(tx: Tx, message: Message) -> str | None:
    agent = message["recipient"]
    found = tx.rows_as(OpenReview, _IN_MESSAGE, ids=message["subject"]["review_ids"], agent_id=agent, now=tx.now)
    return _compose(agent, found) if found and not tx.settings.paused else None


def review_waits(tx: Tx, ids: list[int], for_an_agent: Callable[[str, OpenReview], Wait | None]) -> dict[int, Wait]:
    """`for_an_agent` says what keeps that agent from the task, if anything does."""
    found = tx.rows_as(OpenReview, _OF_TASKS, ids=ids, now=tx.now) if ids else []
    holds = holds_on(tx, [review for review in found if review["reviewer"] != HUMAN])
    return {
        review["id"]: _for_a_verdict(tx, review, holds.get(review["id"]), for_an_agent)
        if review["review_status"] == "pending"
        else _for_landing(tx, review)
        for review in found
    }


def _for_a_verdict(
    tx: Tx, review: OpenReview, hold: Wait | None, for_an_agent: Callable[[str, OpenReview], Wait | None]
) -> Wait:
    reviewer = review["reviewer"] or HUMAN
    if reviewer == HUMAN:
        return Wait("review", "is waiting for review by a person", "person", HUMAN)
    if review["is_being_reviewed"]:
        return Wait("reviewing", f"is being reviewed by {reviewer}", "agent", reviewer)
    if wait := hold or for_an_agent(reviewer, review):
        return wait
    if _is_exhausted(tx, review) and _has_rested(tx, review):
        words = f"was offered to {reviewer} for review {count(review['wakes'], 'time')}, and has no verdict"
        return Wait("exhausted", words, "nobody", reviewer)
    return Wait("review", f"is waiting for review by {reviewer}", "agent", reviewer)


def _for_landing(tx: Tx, review: OpenReview) -> Wait:
    if review["waiting"]:
        headline = review["waiting"].partition("\n")[0]
        return Wait("cannot_land", f"cannot land: {one_line(headline, 300).rstrip('.')}", "person")
    step = "land" if review["review_status"] == "approved" else "commit"
    words = f"is waiting for a worker or scheduler on a host of {review['project']} to {step} its work"
    is_overdue = review["last_activity_at"] <= tx.minutes_ago(LANDING_MINUTES)
    return Wait("landing", words, "nobody" if is_overdue else "scheduler")
