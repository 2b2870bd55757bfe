"""What an agent needs at the start of a conversation. Its size is bounded, whatever the board holds."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from taskctl.formats.limits import storable
from taskctl.formats.text import count, one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import PRIORITY_NAMES
from taskctl.onboarding.guide import how_to_work
from taskctl.outbox import UNDELIVERED
from taskctl.runs.admission import IS_ITS_TO_REVIEW, IS_OWN
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import IS_READY
from taskctl.tasks.queue import IS_RUNNING, QUEUE_ORDER
from taskctl.tasks.wording import command_for, task_line

_TASKS_OF_EACH_KIND = 3
# Bytes, since tokens follow them more closely than characters.
_TITLE_BYTES = 80
_KINDS = {
    "In progress": IS_OWN & IS_RUNNING,
    "Waiting for your review": IS_ITS_TO_REVIEW,
    "Ready": IS_OWN & IS_READY,
    "Blocked": IS_OWN & (tasks.c.status == "blocked"),
}
_LIVE_RUN = sa.select(runs.c.id).where(runs.c.task_id == tasks.c.id, runs.c.ended_at.is_(None)).label("run_id")


def briefing(tx: Tx) -> str:
    if tx.is_operator:
        who = "You are `human`, the operator. An agent must not work under this name: add `--as AGENT`."
    else:
        who = f"You are `{tx.caller}`, an agent on a shared task board."
    state = [*_own_tasks(tx), *_waiting(tx)] or ["- Nothing is waiting for you."]
    state += ["- The board is paused: nothing can be claimed."] if tx.settings.paused else []
    heading = f"## Now ({local_text(tx.now, tx.zone)})"
    return "\n".join(["# taskctl", who, "", heading, *state, "", how_to_work(tx.caller, tx.groups)])


def _own_tasks(tx: Tx) -> Iterator[str]:
    shown: list[Any] = [
        tasks.c[name] for name in ("id", "title", "untrusted", "original_priority", "deadline", "project")
    ]
    shown.append(_LIVE_RUN)
    hints = set()
    for heading, condition in _KINDS.items() if "tasks_read" in tx.groups else ():
        own = sa.select(*shown, sa.func.count().over().label("total")).where(condition).order_by(*QUEUE_ORDER)
        if found := tx.rows(own.limit(_TASKS_OF_EACH_KIND), now=tx.now, agent_id=tx.caller):
            total = found[0]["total"]
            yield f"- {heading}:" if total == len(found) else f"- {heading} ({len(found)} of {total}):"
            yield from (f"  - {_line(tx, task)}" for task in found)
            if condition is IS_ITS_TO_REVIEW:
                hints.add(
                    f"- To review: `{command_for(tx.caller, 'task diff ID')}`, then `task approve` or `task reject`."
                )
            elif any(task["project"] for task in found):
                hints.add(
                    f"- In a project, work only in the folder from `{command_for(tx.caller, 'task worktree ID')}`."
                )
    yield from sorted(hints)


def _line(tx: Tx, task: Row) -> str:
    title = one_line(task["title"], _TITLE_BYTES)
    if len(title.encode()) > _TITLE_BYTES:
        title = storable(title, _TITLE_BYTES - 3) + "…"
    due = f", due {local_text(task['deadline'], tx.zone)}" if task["deadline"] else ""
    run = f", --run {task['run_id']}" if task["run_id"] else ""
    return f"[{PRIORITY_NAMES[task['original_priority']]}{due}{run}] {task_line(task | {'title': title})}"


def _waiting(tx: Tx) -> Iterator[str]:
    me = tx.caller
    for group, noun, addressee, statuses, command in (
        ("agents_write", "unread message", messages.c.recipient, UNDELIVERED, "agent inbox"),
        ("escalation_read", "escalation", escalations.c.to_agent, ["pending"], f"escalation list -s pending --to {me}"),
        ("tasks_write", "handoff", handoffs.c.to_agent, ["pending"], f"handoff list -s pending --to {me}"),
    ):
        waiting = sa.select(sa.func.count()).where(addressee == me, addressee.table.c.status.in_(statuses))
        if group in tx.groups and (number := tx.value(waiting)):
            yield f"- {count(number, noun)}: `{command_for(me, command)}`"
