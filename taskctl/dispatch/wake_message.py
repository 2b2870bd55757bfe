"""The message that tells an agent what to start and what to pause."""

from collections.abc import Sequence

import sqlalchemy as sa

from taskctl.agents.liveness import pulling_agents
from taskctl.outbox import subject_of
from taskctl.store.constructs import among
from taskctl.store.rows import Message, Task
from taskctl.store.tables.messages import offers
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import IS_READY
from taskctl.tasks.queue import IS_RUNNING, IS_TODO, NOW, QUEUE_ORDER
from taskctl.tasks.wording import command_for, task_line

KIND = "dispatch"
_AGENT = sa.bindparam("agent", type_=tasks.c.assigned_to_agent.type)
_ITS_TASKS = sa.select(tasks.c.id, tasks.c.title, tasks.c.untrusted, tasks.c.parent_task_id, tasks.c.project).where(
    tasks.c.assigned_to_agent == _AGENT
)
_ITS_OFFERS = sa.select(offers.c.task_id).where(offers.c.agent_id == _AGENT, offers.c.exhausted_at.is_(None))
_NOT_IN_ANOTHER_MESSAGE = offers.c.message_id.is_(None) | (offers.c.message_id == sa.bindparam("message"))
_TO_START = _ITS_TASKS.where(
    among(tasks.c.id, "ids"), IS_READY, tasks.c.id.in_(_ITS_OFFERS.where(_NOT_IN_ANOTHER_MESSAGE))
)
_TO_START = _TO_START.order_by(*QUEUE_ORDER)
_TO_PAUSE = _ITS_TASKS.where(among(tasks.c.id, "ids"), IS_TODO, tasks.c.id.not_in(_ITS_OFFERS)).order_by(tasks.c.id)
_ACTIVE = _ITS_TASKS.where(IS_RUNNING).order_by(tasks.c.id + 0)
_LINK = offers.update().where(offers.c.agent_id == _AGENT, among(offers.c.task_id, "ids"))


def compose(agent: str, start: Sequence[Task], pause: Sequence[Task], active: Sequence[Task]) -> str:
    lines = [f"taskctl has work for you, {agent}."]
    for heading, listed in (("PAUSE", pause), ("START", start), ("ACTIVE", active)):
        lines += [f"{heading} {task_line(task)}" for task in listed]
    for task in pause:
        note = command_for(agent, f'task comment {task["id"]} "where you stopped"')
        lines += ["", f"Stop working on task {task['id']}; it will come back to you.", f"  {note}"]
    for task_id, parent, project in ((task["id"], task["parent_task_id"], task["project"]) for task in start):
        steps = (
            f"task get {task_id}",
            f"task status {task_id} in_progress",
            *([f"task worktree {task_id}"] if project else []),
            f'task status {task_id} done --note "what you did"',
            f'task status {task_id} blocked --note "what you need"',
        )
        whole = f" (a part of task {parent}, whose purpose it shows)" if parent else ""
        where = " work only in the folder that `task worktree` gives," if project else ""
        lines += ["", f"Read task {task_id}{whole}, start it,{where} then report it done or blocked:"]
        lines += [f"  {command_for(agent, step)}" for step in steps]
    return "\n".join(lines)


def current_text(tx: Tx, message: Message) -> str | None:
    """The message for those of its offers that still stand, if any. Those offers then count on its delivery."""
    agent, subject = message["recipient"], subject_of(message)
    held_back = tx.settings.paused or agent in pulling_agents(tx)
    asked = {"agent": agent, NOW.key: tx.now}
    start = [] if held_back else tx.rows_as(Task, _TO_START, ids=subject["start"], message=message["id"], **asked)
    pause = tx.rows_as(Task, _TO_PAUSE, ids=subject["pause"], agent=agent) if subject["pause"] else []
    standing = [task["id"] for task in start]
    if len(standing) < len(subject["start"]):
        tx.execute(offers.update().where(offers.c.message_id == message["id"]).values(message_id=None))
    # An offer that waited for a dead message would never be made again.
    if message["status"] != "dead":
        tx.execute(_LINK, agent=agent, ids=standing, message_id=message["id"])
    return compose(agent, start, pause, tx.rows_as(Task, _ACTIVE, agent=agent)) if start or pause else None
