"""Follows what each open task waits for down to its root cause. It only reads.

A task that is in no stall is moving, waits for one that is, or is running or blocked, where the triggers watch it.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from taskctl.agents.hours import has_hours, next_shift, within_hours
from taskctl.dispatch.snapshot import AgentState
from taskctl.dispatch.waits import WAITING, Room, waits_of
from taskctl.escalation.agent_timeouts import questions_asked
from taskctl.formats.text import one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import HUMAN, SYSTEM
from taskctl.scheduler.stall_facts import Facts, reaches_the_person
from taskctl.scheduler.stall_kinds import KINDS, Patience, Stall, minutes_of
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Tx
from taskctl.tasks.holds import QUESTIONS, HeldTask, Wait
from taskctl.tasks.queue import IS_OPEN

_OPEN = WAITING.add_columns(tasks.c.original_priority, tasks.c.created_at, tasks.c.assigned_at).where(IS_OPEN)
_HOLDS_A_SLOT = ("in_progress", "offered", "undeliverable", "next_cycle", "reviewing")


class Survey:
    def __init__(self, tx: Tx) -> None:
        self._tx, self._room, self.facts = tx, Room(tx), Facts(tx)
        self.tasks = {task["id"]: task for task in tx.rows_as(HeldTask, _OPEN, now=tx.now)}
        self.waits = waits_of(tx, list(self.tasks.values()), self._room)
        self.stalls: dict[str, Stall] = {}
        self._stall_of: dict[int, Stall] = {}
        # Tasks that move when any one of some others does, or only when all do.
        self._followers: list[tuple[list[int], Sequence[int], int]] = []
        self._find_agent_faults()
        # Most of a long queue shares a few waits.
        alike: dict[int, list[int]] = defaultdict(list)
        for task_id in sorted(self.waits.keys() - self._stall_of.keys()):
            alike[id(self.waits[task_id])].append(task_id)
        for ids in alike.values():
            self._trace(self.waits[ids[0]], ids)
        self._add_followers()
        self.spent_timeouts = self._spent_timeouts()
        for stall in self.stalls.values():
            self._complete(stall)

    def state_of(self, agent: str) -> AgentState:
        return self._room.plan[agent].state

    def agents_in_plan(self) -> list[AgentState]:
        return [allocation.state for allocation in self._room.plan.values()] if self.tasks else []

    def start_of(self, task_id: int) -> datetime:
        task = self.tasks[task_id]
        return max(filter(None, (task["created_at"], task["assigned_at"], task["not_before"])))

    def _add(
        self, name: str, ids: list[int], agent: str | None = None, subject: str = "", since: Any = None, **words: Any
    ) -> Stall:
        since = max(filter(None, (min(map(self.start_of, ids), default=None), since)))
        new = Stall(name, subject or agent or "", agent, words, since, KINDS[name].patience)
        stall = self.stalls.setdefault(new.key, new)
        stall.since = min(stall.since, since)
        stall.roots += ids
        self._stall_of |= dict.fromkeys(ids, stall)
        return stall

    def _find_agent_faults(self) -> None:
        """These are worth telling even while another agent may yet do the work."""
        for offer in self.facts.ignored_offers:
            if offer["task_id"] not in self._stall_of:
                self._add("ignored", [offer["task_id"]], offer["agent_id"])
        for agent, since in self.facts.failing_wake_jobs.items():
            self._add("undeliverable", [], agent, since=since)

    def _trace(self, wait: Wait, ids: list[int]) -> None:
        task, code = self.tasks[ids[0]], wait.code
        if told_by := self._alert_about(wait, task):
            self._add("held", ids, wait.agent, f"alert {told_by}", predicate=wait.predicate).told_by = told_by
        elif wait.mover == "task":
            self._followers.append((ids, wait.tasks, len(wait.tasks) if code == "no_free_slot" else 1))
        elif code == "reviewing":
            # Its lease or its time limit ends it.
            return
        elif code == "cancelled_blocker":
            self._add(code, ids, subject=f"of {wait.tasks[0]}", cancelled=wait.tasks[0])
        elif task["status"] in ("in_progress", "blocked"):
            self._trace_triggers(wait, ids)
        elif code == "triage":
            self._trace_triage(ids)
        elif code == "human":
            self._trace_assigner(ids)
        elif code in ("paused", "undeliverable", "unregistered_agent", "no_permission"):
            self._add(code, ids, wait.agent)
        elif code == "no_capable_agent":
            needs = one_line("+".join(sorted(task["requires"])))
            self._add(*((code, ids, None, needs) if self._room.plan else ("no_agents", ids)), needs=needs)
        elif code in ("agent_unavailable", "no_agent_available", "outside_hours", "exhausted") and wait.agent:
            self._trace_absence(wait, ids, self.state_of(wait.agent))
        elif wait.mover == "agent" or code == "no_transport":
            self._trace_takers(wait, ids)
        elif wait.mover in ("person", "nobody"):
            self._add_held(wait, ids)

    def _alert_about(self, wait: Wait, task: HeldTask) -> int | None:
        """Budgets, landings and an agent's trouble raise alerts of their own."""
        if wait.code == "budget":
            return self.facts.alert_named("budget:")
        if wait.code == "cannot_land":
            return self.facts.named.get(f"landing:{task['project']}")
        is_paused = wait.code in ("agent_unavailable", "no_agent_available") and wait.mover == "time"
        return self.facts.named.get(f"agent_trouble:{wait.agent}") if is_paused else None

    def _trace_triage(self, ids: list[int]) -> None:
        told_by = self.facts.alert_named("budget:spawned:")
        if told_by and (parked := [task_id for task_id in ids if task_id in self.facts.agent_made_triage]):
            self._add("triage", parked, subject="spawned").told_by = told_by
        for task_id in ids:
            if task_id not in self._stall_of:
                is_urgent = self.tasks[task_id]["original_priority"] == 1
                self._add("urgent_triage" if is_urgent else "triage", [task_id], subject=f"#{task_id}" * is_urgent)

    def _add_held(self, wait: Wait, ids: list[int]) -> None:
        if untold := [task_id for task_id in ids if not self.facts.alert_on(task_id, ("review", *QUESTIONS))]:
            subject = f"{wait.code} {wait.agent or ''}".strip()
            self._add("held", untold, wait.agent, subject, predicate=wait.predicate)

    def _trace_triggers(self, wait: Wait, ids: list[int]) -> None:
        agent = wait.agent if wait.code == "in_progress" and wait.agent in self._room.plan else None
        if agent and self.state_of(agent).agent["timed_out_at"]:
            self._add_silent(ids, self.state_of(agent))
            return
        for task_id in ids:
            alerts = self.facts.alerts_on.get(task_id, ())
            about_it = [alert for alert in alerts if alert["trigger_condition"] in ("timeout", "blocked")]
            if about_it and not self.facts.alert_on(task_id):
                last = about_it[-1]
                self._add(
                    "unfixed", [task_id], None, f"#{task_id}", last["response_at"], responder=last["responded_by"]
                )

    def _trace_assigner(self, ids: list[int]) -> None:
        """A handoff tells its receiver by itself."""
        for task_id in ids:
            if task_id in self.facts.handed_off:
                continue
            if (assigner := self.facts.assigners[task_id]) == HUMAN:
                self._add("own", [task_id])
            else:
                who = "A schedule or a webhook" if assigner == SYSTEM else assigner
                self._add("handed_over", [task_id], subject=f"#{task_id}", assigner=who)

    def _trace_absence(self, wait: Wait, ids: list[int], state: AgentState) -> None:
        agent = state.agent
        if wait.mover == "person":
            self._add("away", ids, wait.agent, since=agent["updated_at"], status=agent["current_status"])
        elif agent["timed_out_at"]:
            self._add_silent(ids, state)
        elif wait.mover == "nobody" and not set(ids) <= self.facts.handed_off:
            self._add_held(wait, ids)
        elif not state.obstacle and self.facts.is_still_missed(agent) and not (state.pulling or state.has_transport):
            # The end of its shift does not clear the cause.
            self._add_absent(ids, state)
        elif wait.takers and wait.until and not state.obstacle and self._has_days_off(state, wait.until):
            self._add("days_off", ids, wait.agent, when=self._when(wait.until))

    def _has_days_off(self, state: AgentState, back_at: datetime) -> bool:
        """A night passes by itself. That nobody takes unassigned work for days is easily forgotten."""
        return not within_hours(state.agent, back_at - timedelta(days=1), self._tx.zone)

    def _add_silent(self, ids: list[int], state: AgentState) -> None:
        last_seen = state.agent["last_seen_at"] or state.agent["created_at"]
        self._add("silent", ids, state.agent_id, since=last_seen, when=self._when(last_seen))

    def _trace_takers(self, wait: Wait, ids: list[int]) -> None:
        """The tasks are ready, and some agent has only to take them."""
        names = wait.takers or filter(None, [wait.agent])
        states = [self.state_of(name) for name in names if name in self._room.plan]
        is_offered = wait.code == "offered"
        holders = [held for state in states for held in self._holders[state.agent_id, is_offered]]
        if holders:
            self._followers.append((ids, holders, len(holders)))
        elif pulling := [state for state in states if state.pulling]:
            self._add("unclaimed", ids, pulling[0].agent_id, since=self.facts.last_worked(pulling[0].agent_id))
        elif states and not any(state.has_transport for state in states):
            self._add_absent(
                ids, max(states, key=lambda it: (bool(it.agent["last_seen_at"]), it.agent["last_seen_at"]))
            )

    @cached_property
    def _holders(self) -> dict[tuple[str | None, bool], list[int]]:
        """The tasks in each agent's slots. Under `True`, only those that it is running."""
        holders = defaultdict(list)
        for task_id, wait in self.waits.items():
            if wait.code in _HOLDS_A_SLOT:
                holders[wait.agent, False].append(task_id)
                holders[wait.agent, True] += [task_id] * (wait.code == "in_progress")
        return holders

    def _add_absent(self, ids: list[int], state: AgentState) -> None:
        agent, last_seen = state.agent_id, state.agent["last_seen_at"]
        has_worker = self.facts.has_worker(agent)
        if not last_seen:
            absence = f"{agent} has never been heard from, and nothing can wake it"
        elif has_worker:
            absence = f"{agent}'s worker has been gone since {self._when(last_seen)}"
        else:
            absence = f"{agent} was last heard from {self._when(last_seen)}, and nothing can wake it"
        # It is not expected before its shift, and another host may have woken it.
        now, zone = self._tx.now, self._tx.zone
        shift = next_shift(state.agent, now - timedelta(days=1), zone) if has_hours(state.agent) else None
        shift = shift if shift and shift <= now else None
        signs = filter(None, (last_seen, shift, *(offer["settled_at"] for offer in state.offered)))
        stall = self._add("absent", ids, agent, since=max(signs, default=None), absence=absence)
        stall.is_dated = True
        # One that comes and goes by itself is given longer, unless its shift would end first.
        reads_its_inbox = any(offer["attempts"] for offer in state.offered)
        is_irregular = not last_seen or reads_its_inbox or agent in self.facts.often_absent
        if is_irregular and not has_worker and not has_hours(state.agent):
            stall.patience = "choice"
        if not has_worker and (question := self._questions.get(agent)):
            stall.told_by = question
        if state.agent["trouble"] not in (None, "limit"):
            # A drain ends on such trouble. The alert about a limit, though, says that work will go on by itself.
            stall.told_by = self.facts.named.get(f"agent_trouble:{agent}")

    @cached_property
    def _questions(self) -> dict[str, int]:
        return questions_asked(self._tx)

    def _add_followers(self) -> None:
        needed, following = [need for _, _, need in self._followers], defaultdict(list)
        for position, (_, others, _) in enumerate(self._followers):
            for other in others:
                following[other].append(position)
        stalled = list(self._stall_of)
        for task_id in stalled:
            for position in following.get(task_id, ()):
                needed[position] -= 1
                if not needed[position]:
                    ids, stall = self._followers[position][0], self._stall_of[task_id]
                    stall.behind += ids
                    self._stall_of |= dict.fromkeys(ids, stall)
                    stalled += ids

    def _spent_timeouts(self) -> list[int]:
        """The alert about a silent agent lasts while it holds a task, or one that waited for it then still does."""
        return [
            alert["id"]
            for agent, alerts in self.facts.timeouts_of.items()
            for alert in alerts
            for stall in [self.stalls.get(f"silent:{agent}")]
            if not self._holders[agent, True] and not (stall and stall.since < alert["created_at"])
        ]

    def _complete(self, stall: Stall) -> None:
        stall.roots.sort()
        stall.behind.sort()
        stall.urgent = [it for it in stall.roots + stall.behind if self.tasks[it]["original_priority"] == 1]
        if stall.name == "absent":
            # An agent that keeps calling, and never starts anything, must not put its alert off for ever.
            idle_since = max(
                filter(None, (min(map(self.start_of, stall.roots)), self.facts.last_worked(stall.subject)))
            )
            patience: Patience = "fault" if stall.urgent and stall.patience == "fault" else "choice"
            if idle_since + self._span(patience) < stall.since + self._span(stall.patience):
                stall.since, stall.patience, stall.is_dated = idle_since, patience, False
        timeouts = self.facts.timeouts_of.get(stall.subject, ()) if stall.name == "silent" else ()
        if alerts := [alert for alert in timeouts if alert["id"] not in self.spent_timeouts]:
            stall.told_by = next((alert["id"] for alert in alerts if reaches_the_person(alert)), None)
            stall.patience = "choice"
        elif stall.name in ("handed_over", "urgent_triage"):
            stall.told_by = self.facts.alert_on(stall.roots[0], QUESTIONS)
        elif stall.patience == "choice" and not stall.told_by and all(map(self.facts.alert_on, stall.roots)):
            stall.told_by = self.facts.alert_on(stall.roots[0])

    def _span(self, patience: Patience) -> timedelta:
        return timedelta(minutes=minutes_of(self._tx, patience))

    def _when(self, moment: datetime) -> str:
        is_near = abs(self._tx.now - moment) < timedelta(days=6)
        return f"{moment.astimezone(self._tx.zone):%a %H:%M}" if is_near else local_text(moment, self._tx.zone)
