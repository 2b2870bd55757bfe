"""What tracing a stall needs besides the waits. Each is one statement, run only if it is asked for."""

from collections import defaultdict
from datetime import datetime, timedelta
from functools import cached_property

import sqlalchemy as sa

from taskctl.cron.wakes import KIND as WAKE_JOB
from taskctl.escalation.triggers import AGENT_TIMEOUT, TRIGGER_NAMES
from taskctl.expiry import CAUSE_LASTS, NAMED_CAUSE_LASTS, OPEN_STATUSES, WATCHDOG_TRIGGERS
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.outbox import ATTEMPTS_BEFORE_ALERT, UNDELIVERED
from taskctl.store.columns import TIME, constant
from taskctl.store.rows import Agent, Escalation, Run
from taskctl.store.tables.agents import agents
from taskctl.store.tables.coordination import handoffs
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.messages import messages, offers
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import tasks, work_logs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.holds import IS_OPEN_QUESTION
from taskctl.tasks.queue import IS_TODO

_CUTOFF = sa.bindparam("cutoff", type_=TIME)
_READ = "id task_id trigger_condition from_agent to_agent status created_at responded_by response_at cause"
_ALERTS = sa.select(*(escalations.c[name] for name in _READ.split()))
_LASTING = sa.union_all(*(_ALERTS.where(lasts) for lasts in (CAUSE_LASTS, NAMED_CAUSE_LASTS, IS_OPEN_QUESTION)))
_HANDED_OFF = sa.select(handoffs.c.task_id).where(handoffs.c.status == constant("pending"))
_IGNORED = (
    sa.select(offers.c.task_id, offers.c.agent_id)
    .join(tasks)
    .where(offers.c.exhausted_at.is_not(None), IS_TODO, offers.c.task_id.not_in(_HANDED_OFF))
    .order_by(offers.c.exhausted_at, offers.c.task_id, offers.c.agent_id)
)
_later = messages.alias("later")
_HAS_SINCE_ARRIVED = sa.exists().where(
    _later.c.status.in_([constant("sent"), constant("read")]),
    _later.c.recipient == messages.c.recipient,
    _later.c.finished_at > messages.c.finished_at,
)
_FAILING = (
    sa.select(messages.c.recipient, sa.func.min(messages.c.created_at, type_=TIME).label("since"))
    .where(messages.c.status.in_(list(map(constant, UNDELIVERED))), messages.c.kind == constant(WAKE_JOB))
    .where(messages.c.last_error.is_not(None), messages.c.finished_at.is_(None) | ~_HAS_SINCE_ARRIVED)
    # A scheduler that runs seldom makes few attempts.
    .where((messages.c.attempts >= ATTEMPTS_BEFORE_ALERT) | (messages.c.created_at <= _CUTOFF))
    .group_by(messages.c.recipient)
    .order_by(messages.c.recipient)
)
_ASSIGNER = (
    sa.select(work_logs.c.agent_id)
    .where(work_logs.c.task_id == tasks.c.id, work_logs.c.action == constant("assignment"))
    .order_by(work_logs.c.id.desc())
    .limit(1)
)
_ASSIGNERS = sa.select(
    tasks.c.id, sa.func.coalesce(_ASSIGNER.scalar_subquery(), tasks.c.created_by_agent).label("assigner")
).where(IS_TODO, tasks.c.assigned_to_agent == HUMAN)
_AGENT_MADE_TRIAGE = sa.select(tasks.c.id).where(
    IS_TODO, tasks.c.assigned_to_agent.is_(None), tasks.c.triage, tasks.c.created_by_agent.not_in((HUMAN, SYSTEM))
)
_its = runs.alias("its")
_LAST_RUN = sa.select(_its.c.id).where(_its.c.agent_id == agents.c.agent_id).order_by(_its.c.ordinal.desc()).limit(1)
_LAST_RUNS = sa.select(runs.c.agent_id, runs.c.worker_id, runs.c.started_at, runs.c.ended_at).join_from(
    agents, runs, runs.c.id == _LAST_RUN.correlate(agents).scalar_subquery()
)
_OFTEN_ABSENT = (
    sa.select(escalations.c.from_agent)
    .where(escalations.c.status == constant("expired"), escalations.c.trigger_condition == constant("stranded"))
    .where(escalations.c.created_at > _CUTOFF, escalations.c.superseded_by.is_(None))
    .group_by(escalations.c.from_agent)
    .having(sa.func.count() > 1)
)


def reaches_the_person(alert: Escalation) -> bool:
    """One that is still pending with an agent climbs until it does."""
    return alert["to_agent"] == HUMAN or alert["status"] == "pending"


class Facts:
    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        # The alerts whose causes last: the watchdog's own, those about a silent agent, and the rest by task.
        self.own_alerts: list[Escalation] = []
        self.timeouts_of: dict[str | None, list[Escalation]] = defaultdict(list)
        self.alerts_on: dict[int | None, list[Escalation]] = defaultdict(list)
        self.open_with_the_person: set[int] = set()
        self.named: dict[str, int] = {}
        for alert in sorted(tx.rows_as(Escalation, _LASTING), key=lambda alert: alert["id"]):
            if alert["to_agent"] == HUMAN and alert["status"] in OPEN_STATUSES:
                self.open_with_the_person.add(alert["id"])
            if alert["trigger_condition"] in WATCHDOG_TRIGGERS:
                self.own_alerts.append(alert)
            elif alert["trigger_condition"] == AGENT_TIMEOUT:
                self.timeouts_of[alert["from_agent"]].append(alert)
            else:
                self.alerts_on[alert["task_id"]].append(alert)
                if alert["cause"] and reaches_the_person(alert):
                    self.named[alert["cause"]] = alert["id"]

    def alert_named(self, prefix: str) -> int | None:
        return max((number for cause, number in self.named.items() if cause.startswith(prefix)), default=None)

    def alert_on(self, task_id: int, triggers: tuple[str, ...] = TRIGGER_NAMES) -> int | None:
        alerts = (alert for alert in self.alerts_on.get(task_id, ()) if alert["trigger_condition"] in triggers)
        return next((alert["id"] for alert in alerts if reaches_the_person(alert)), None)

    def is_still_missed(self, agent: Agent) -> bool:
        """Whether it has not been heard from since an alert about its absence."""
        return any(
            (alert["cause"] or "").startswith(f"absent:{agent['agent_id']}/")
            and (agent["last_seen_at"] or agent["created_at"]) < alert["created_at"]
            for alert in self.own_alerts
        )

    @cached_property
    def ignored_offers(self) -> list[Row]:
        return self._tx.rows(_IGNORED)

    @cached_property
    def handed_off(self) -> set[int]:
        return set(self._tx.values(_HANDED_OFF))

    @cached_property
    def failing_wake_jobs(self) -> dict[str, datetime]:
        cutoff = self._tx.minutes_ago(self._tx.settings.scheduler.stuck_threshold_minutes / 2)
        return {row["recipient"]: row["since"] for row in self._tx.rows(_FAILING, cutoff=cutoff)}

    @cached_property
    def assigners(self) -> dict[int, str]:
        """Who gave each of the person's tasks to them."""
        return {row["id"]: row["assigner"] for row in self._tx.rows(_ASSIGNERS)}

    @cached_property
    def agent_made_triage(self) -> set[int]:
        return set(self._tx.values(_AGENT_MADE_TRIAGE))

    @cached_property
    def often_absent(self) -> set[str]:
        """Agents that came back twice in a day after an alert. Coming and going is their way."""
        return set(self._tx.values(_OFTEN_ABSENT, cutoff=self._tx.now - timedelta(days=1)))

    @cached_property
    def _last_runs(self) -> dict[str, Run]:
        return {run["agent_id"]: run for run in self._tx.rows_as(Run, _LAST_RUNS)}

    def has_worker(self, agent: str) -> bool:
        return agent in self._last_runs and self._last_runs[agent]["worker_id"] is not None

    def last_worked(self, agent: str) -> datetime | None:
        run = self._last_runs.get(agent)
        return run and (run["ended_at"] or run["started_at"])
