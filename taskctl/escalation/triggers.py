"""The causes that the scheduler looks for, each as a condition on `tasks`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taskctl.config.settings import SchedulerSettings
from taskctl.formats.values import HUMAN
from taskctl.store.columns import TIME, constant
from taskctl.store.constructs import among
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks
from taskctl.tasks.holds import HELD_BY_CANCELLED, QUESTIONS
from taskctl.tasks.queue import IS_RUNNING, IS_TODO, NOW

AGENT_TIMEOUT = "agent_timeout"
# The time that a rule's threshold reaches back, or ahead, to.
CUTOFF = sa.bindparam("cutoff", type_=TIME)
# Every trigger, the worst first.
TRIGGER_NAMES = (
    *("permission_required", AGENT_TIMEOUT, "contradiction", "run_failed", "undeliverable", "deadline_missed"),
    *("system", "agent_trouble", "budget", "landing", "review"),
    *("priority_urgent", "blocked", "timeout", "unacknowledged", "handoff_ignored", "stranded"),
    "deadline_approaching",
    "after_hours",
)


@dataclass(frozen=True, eq=False)
class Trigger:
    # The state that must last. It fires when `since` is further back than the threshold.
    holds: Any
    since: Any
    # Formatted with `span` (from `since` to now), `id`, `agent` and `note`.
    reason: str
    default_minutes: Callable[[SchedulerSettings], int] = lambda settings: 0
    # Another alert stands in for this one, or the task is in good hands.
    unless: tuple[Any, ...] = ()
    # `since` is still to come, and the threshold is the warning before it.
    looks_ahead: bool = False


def _stuck_minutes(settings: SchedulerSettings) -> int:
    return settings.stuck_threshold_minutes


def _has(table: sa.Table, *conditions: Any) -> sa.ColumnElement[bool]:
    """Driven from the other table, which is small, so that the tasks are not scanned."""
    return tasks.c.id.in_(sa.select(table.c.task_id).where(*conditions).correlate(None))


def _earliest(column: sa.Column[Any], *conditions: Any) -> Any:
    link = column.table.c.task_id == tasks.c.id
    return sa.select(sa.func.min(column)).where(link, *conditions).correlate(tasks).scalar_subquery()


_other = escalations.alias("other")
_IS_OPEN = tasks.c.closed_at.is_(None)
_HANDOFF_WAITS = handoffs.c.status == constant("pending")
# Not for a task that the agent was given since: that is news.
_ITS_AGENT_TIMED_OUT = (
    sa.exists()
    .where(_other.c.cause_since.is_not(None), _other.c.task_id.is_(None))
    .where(_other.c.from_agent == tasks.c.assigned_to_agent, _other.c.created_at >= tasks.c.last_activity_at)
    .correlate(tasks)
)
_HAS_LIVE_WORKER = _has(runs, runs.c.ended_at.is_(None), runs.c.time_limit_at > NOW)
_WAITS_FOR_SOMEONE = (*QUESTIONS, "contradiction")
_ALREADY_ASKED = (
    sa.exists()
    .where(_other.c.task_id == tasks.c.id, _other.c.trigger_condition.in_(list(map(constant, _WAITS_FOR_SOMEONE))))
    # An answer, or an agent's mere acknowledgement, buys one threshold's time, not silence for good.
    .where(
        (_other.c.status == constant("pending"))
        | (_other.c.status == constant("acknowledged")) & (_other.c.to_agent == HUMAN)
        | (_other.c.response_at > CUTOFF)
    )
    .correlate(tasks)
)
_WILL_UNBLOCK_ITSELF = tasks.c.unblocks_itself & ~IS_RUNNING & tasks.c.id.not_in(HELD_BY_CANCELLED)

TRIGGERS = {
    "timeout": Trigger(
        IS_RUNNING,
        tasks.c.last_activity_at,
        "in progress with {agent}, with no activity for {span}",
        _stuck_minutes,
        unless=(_ITS_AGENT_TIMED_OUT, _HAS_LIVE_WORKER, _ALREADY_ASKED),
    ),
    "blocked": Trigger(
        tasks.c.status == constant("blocked"),
        tasks.c.status_changed_at,
        "blocked for {span}: {note}",
        _stuck_minutes,
        unless=(_ALREADY_ASKED, _WILL_UNBLOCK_ITSELF),
    ),
    "after_hours": Trigger(
        IS_RUNNING & ~tasks.c.after_hours_auth & among(tasks.c.assigned_to_agent, "off_duty"),
        tasks.c.status_changed_at,
        "in progress outside the hours of {agent}, without authorisation",
    ),
    "priority_urgent": Trigger(
        _IS_OPEN & (tasks.c.original_priority == constant(1)),
        tasks.c.last_activity_at,
        "urgent, and idle for {span}",
        _stuck_minutes,
        unless=(
            _ITS_AGENT_TIMED_OUT,
            _HAS_LIVE_WORKER,
            _ALREADY_ASKED,
            _WILL_UNBLOCK_ITSELF,
            among(tasks.c.id, "explained"),
            IS_TODO & tasks.c.not_before.is_not(None) & (tasks.c.not_before > CUTOFF),
        ),
    ),
    "deadline_approaching": Trigger(
        _IS_OPEN & (tasks.c.deadline > NOW),
        tasks.c.deadline,
        "due in {span}",
        lambda settings: settings.deadline_warning_minutes,
        looks_ahead=True,
    ),
    "deadline_missed": Trigger(_IS_OPEN & (tasks.c.deadline <= NOW), tasks.c.deadline, "overdue by {span}"),
    "handoff_ignored": Trigger(
        _has(handoffs, _HANDOFF_WAITS),
        _earliest(handoffs.c.created_at, _HANDOFF_WAITS),
        "handed to {agent} {span} ago, and neither accepted nor rejected",
        _stuck_minutes,
    ),
}
