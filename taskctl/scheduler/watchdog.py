"""Keeps one alert for each stall that has lasted: raises it, keeps its count current, and closes it."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import sqlalchemy as sa

from taskctl.escalation.create import TASK_COLUMNS, Cause, record
from taskctl.escalation.rules import enabled_rules
from taskctl.events import LAST_EVENT_ID
from taskctl.expiry import expire
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN
from taskctl.scheduler.probes import probe_silent_agents
from taskctl.scheduler.stall_kinds import KINDS, Stall, minutes_of
from taskctl.scheduler.stalls import Survey
from taskctl.store.columns import constant
from taskctl.store.constructs import among
from taskctl.store.rows import Escalation, Task
from taskctl.store.tables.board import board, events
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx

# Hours, leases and a worker's presence end with no event.
_LONGEST_TRUST = timedelta(minutes=1)
# On a busy board a loop spends at most one part in this many on surveys.
_REST_FACTOR = 50
_MOST_TASKS_LOGGED = 10
# The stalls that a pause or a budget is itself found as.
_HIDING = ("paused", "held")
_NO_NEWS = list(map(constant, ("message.queued", "escalation.raised", "task.escalation")))
_ORDER = {name: position for position, name in enumerate(KINDS)}
_MEMORY = sa.select(board.c.stalls)
_NEWS = sa.select(events.c.id).where(events.c.id > sa.bindparam("after"), events.c.kind.not_in(_NO_NEWS))
_NEWS = _NEWS.order_by(events.c.id).limit(1)
_TASKS = sa.select(*TASK_COLUMNS).where(among(tasks.c.id, "ids")).order_by(tasks.c.original_priority, tasks.c.id)
_IN_CATEGORY = sa.select(tasks.c.id).where(among(tasks.c.id, "ids"), tasks.c.category == sa.bindparam("category"))
_WORDS = sa.select(escalations.c.id, escalations.c.reason, escalations.c.message_sent).where(
    among(escalations.c.id, "ids")
)


@dataclass
class Memory:
    """What the last survey left in `board.stalls`. Times are seconds since the epoch."""

    at: float = 0
    last_event: int = 0
    # When the next stall is due to be told, and until when a loop leaves the board alone.
    next_due: float | None = None
    rest_until: float = 0
    reworded_at: float = 0
    # For each stall, the time of the last survey that did not find it.
    absent_at: dict[str, float] = field(default_factory=dict)
    # For each stall, its first few tasks.
    roots: dict[str, list[int]] = field(default_factory=dict)
    # Urgent tasks whose stall's alert speaks for them.
    explained: list[int] = field(default_factory=list)


def recall(tx: Tx) -> Memory:
    memory = Memory(**tx.notes.get("stalls") or tx.value(_MEMORY) or {})
    # Times from a clock that ran fast would put every alert off.
    return memory if memory.at <= tx.now.timestamp() else Memory()


def next_survey_at(tx: Tx) -> datetime | None:
    """When a loop has to look again, even if nothing more happens."""
    memory = recall(tx)
    put_off = memory.rest_until if tx.value(_NEWS, after=memory.last_event) else None
    moment = min(filter(None, (memory.next_due, put_off)), default=None)
    return datetime.fromtimestamp(moment, tx.now.tzinfo) if moment else None


class Stalls:
    """The board's stalls, each with its alerts and the time when it is told."""

    def __init__(self, tx: Tx) -> None:
        self._tx, self.memory, self.survey = tx, recall(tx), Survey(tx)
        self.all = sorted(self.survey.stalls.values(), key=lambda stall: (_ORDER[stall.name], stall.roots[:1]))
        self.alerts = {alert["cause"]: alert for alert in self.survey.facts.own_alerts}

    @cached_property
    def _rules(self) -> list[Row]:
        return enabled_rules(self._tx)

    def rules_for(self, stall: Stall) -> dict[str, Row]:
        """By the name that the stall's alert has under each."""
        return {
            f"{stall.key}/{rule['id']}": rule
            for rule in self._rules
            if rule["trigger_condition"] == stall.kind.trigger and rule["from_agent"] in (None, stall.agent)
            if not rule["task_category"]
            or self._tx.value(_IN_CATEGORY, ids=stall.roots, category=rule["task_category"])
        }

    def absent_at(self, stall: Stall) -> float:
        return self.memory.absent_at.get(stall.key, self.memory.at)

    def minutes(self, stall: Stall, rule: Row | None) -> int:
        own = minutes_of(self._tx, stall.patience)
        is_replaced = stall.kind.trigger != "stranded" or stall.patience != "none"
        return int(rule["timeout_minutes"]) if rule and rule["timeout_minutes"] is not None and is_replaced else own

    def due_at(self, stall: Stall, rule: Row | None = None) -> float:
        began = max(stall.since.timestamp(), 0 if stall.is_dated else self.absent_at(stall))
        return began + 60 * self.minutes(stall, rule)

    def alert_of(self, stall: Stall) -> int | None:
        return next((self.alerts[name]["id"] for name in self.rules_for(stall) if name in self.alerts), stall.told_by)

    def confirmed(self) -> list[Stall]:
        """Those that `system health`, `doctor` and the report name. They wait for no alert."""
        now = self._tx.now.timestamp()
        return [it for it in self.all if not it.kind.must_last or self.due_at(it) <= now or self.alert_of(it)]

    def described(self) -> list[Json]:
        return [
            {"cause": stall.name, "level": stall.kind.level, "finding": stall.finding, "remedy": stall.remedy}
            | {"agent_id": stall.agent, "task_count": len(waiting), "task_ids": waiting[:100], "since": stall.since}
            | {"escalation_id": self.alert_of(stall)}
            for stall in self.confirmed()
            for waiting in [stall.roots + stall.behind]
        ]


def watch_stalls(tx: Tx, may_rest: bool = False) -> Json:
    """Costs two look-ups while nothing has happened. With `may_rest`, news soon after a survey waits its turn."""
    memory, now = recall(tx), tx.now.timestamp()
    is_due = now >= min(memory.next_due or float("inf"), memory.at + _LONGEST_TRUST.total_seconds())
    if not is_due and ((may_rest and now < memory.rest_until) or not tx.value(_NEWS, after=memory.last_event)):
        return {"escalated": 0, "expired": 0, "probed": []}
    started, stalls = time.perf_counter(), Stalls(tx)
    kept = Memory(now, absent_at={stall.key: stalls.absent_at(stall) for stall in stalls.all})
    new, lasting = [], {}
    for stall in stalls.all:
        if stall.told_by in stalls.survey.facts.named.values():
            kept.explained += stall.urgent
        for name, rule in stalls.rules_for(stall).items():
            if alert := stalls.alerts.get(name):
                lasting[alert["id"]] = (alert, stall)
            elif stall.told_by or _is_left_to_the_triggers(stalls.survey, stall):
                continue
            elif (due := stalls.due_at(stall, rule)) <= now:
                new.append(_cause(tx, stall, name, rule, stalls.minutes(stall, rule)))
            else:
                kept.next_due = min(due, kept.next_due or due)
            if stall.patience != "choice":
                # Urgent work that comes after the alert is news.
                told_at = alert["created_at"] if alert else tx.now
                kept.explained += [it for it in stall.urgent if stalls.survey.start_of(it) <= told_at]
    unfound = [alert for alert in stalls.survey.facts.own_alerts if alert["id"] not in lasting]
    kept.roots = {stall.key: stall.roots[:_MOST_TASKS_LOGGED] for stall in stalls.all if stall.name not in _HIDING}
    hidden = {key: roots for key, roots in memory.roots.items() if key not in kept.roots and _is_hidden(stalls, roots)}
    kept.roots |= hidden
    over = [alert["id"] for alert in unfound if (alert["cause"] or "").rpartition("/")[0] not in hidden]
    expired = expire(tx, over + stalls.survey.spent_timeouts)
    # Under a stream of new tasks, a loop would otherwise take the lock after every survey just to count them.
    kept.reworded_at = memory.reworded_at
    if not may_rest or now >= memory.reworded_at + _LONGEST_TRUST.total_seconds():
        kept.reworded_at = now if _reword(tx, lasting) else memory.reworded_at
    record(tx, new)
    probed = probe_silent_agents(tx, stalls.survey)
    tx.flush()
    kept.last_event = tx.value(LAST_EVENT_ID)
    kept.rest_until = 0 if tx.board.config.fixed_now else now + _REST_FACTOR * (time.perf_counter() - started)
    tx.notes["stalls"] = vars(kept)
    return {"escalated": len(new), "expired": expired, "probed": probed}


def _is_hidden(stalls: Stalls, roots: list[int]) -> bool:
    """A pause or a spent budget is named before any other wait, so nothing shows that such a stall has cleared."""
    return any(wait.code in ("paused", "budget") for wait in filter(None, map(stalls.survey.waits.get, roots)))


def _is_left_to_the_triggers(survey: Survey, stall: Stall) -> bool:
    """A silent agent with only running tasks is for its `agent_timeout` rule to tell of."""
    only_running = not stall.behind and all(survey.tasks[it]["status"] == "in_progress" for it in stall.roots)
    return stall.name == "silent" and only_running and stall.patience != "choice"


def _cause(tx: Tx, stall: Stall, name: str, rule: Row, minutes: int) -> Cause:
    named = stall.roots if rule["priority_override"] else stall.roots[:_MOST_TASKS_LOGGED]
    return Cause(
        rule,
        stall.kind.trigger,
        tx.rows_as(Task, _TASKS, ids=named),
        stall.reason,
        stall.agent,
        # The agent that is at fault is no one to tell.
        HUMAN if rule["to_agent"] == stall.agent else rule["to_agent"],
        threshold_minutes=minutes,
        about_agent=len(stall.roots) != 1,
        name=name,
        urgent=bool(stall.urgent),
    )


def _reword(tx: Tx, lasting: dict[int, tuple[Escalation, Stall]]) -> bool:
    """Tasks join and leave an alert without a message."""
    changes = {}
    for words in tx.rows(_WORDS, ids=list(lasting)) if lasting else ():
        alert, stall = lasting[words["id"]]
        if (reason := stall.reason) != words["reason"]:
            task_id = alert["task_id"] if stall.roots == [alert["task_id"]] else None
            sent = words["message_sent"].replace(words["reason"], reason)
            is_plain = words["message_sent"].startswith(words["reason"]) and not task_id
            changes[alert["id"]] = {"task_id": task_id, "reason": reason, "message_sent": reason if is_plain else sent}
    tx.update_many(escalations, changes)
    return bool(changes)
