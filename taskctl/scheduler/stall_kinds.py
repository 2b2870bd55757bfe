"""Each root cause of a stall: what it is called, what fixes it, and how soon a person hears of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from taskctl.formats.text import count
from taskctl.store.transaction import Tx
from taskctl.tasks.wording import task_numbers

# A fault is told after `stuck_threshold_minutes`, and what a person may have chosen after `CHOICE_MINUTES`.
Patience = Literal["none", "fault", "choice"]
CHOICE_MINUTES = 12 * 60


class Kind(NamedTuple):
    # Both are formatted with `agent`, `id` (the first task), `these` ("2 tasks are") and the stall's own `words`.
    finding: str
    remedy: str
    patience: Patience
    # For `doctor`. A warning may be intended.
    level: str = "problem"
    # The rules that govern its alert.
    trigger: str = "stranded"
    # It is ordinary for a short while, so it is a stall only once it has lasted.
    must_last: bool = False


_ASSIGN = "taskctl task assign {id} AGENT"
KINDS = {
    "absent": Kind(
        "{absence}",
        "Start it: taskctl work --as {agent}, or give it a transport",
        "fault",
        must_last=True,
    ),
    "silent": Kind(
        "{agent} timed out, and has not been heard from since {when}",
        "Restart it, or vouch for it: taskctl agent status available --agent {agent}",
        "fault",
    ),
    "unclaimed": Kind(
        "{agent} is running and has room, but takes no work",
        "Check its projects and options, then see: taskctl task why {id}",
        "fault",
        must_last=True,
    ),
    "undeliverable": Kind(
        "{agent} cannot be woken: its wake command keeps failing",
        "See why: taskctl message list --to {agent}",
        "none",
        trigger="undeliverable",
    ),
    "ignored": Kind(
        "{these} offered as often as allowed, and never started",
        f"Look into {{agent}}, then offer the task afresh: {_ASSIGN}",
        "none",
        trigger="unacknowledged",
    ),
    "handed_over": Kind(
        "{assigner} assigned a task to you",
        "Finish it with taskctl task done {id}, or pass it on",
        "none",
        "warning",
    ),
    "urgent_triage": Kind("An urgent task is waiting for triage", f"Read it, then run: {_ASSIGN}", "none"),
    "unregistered_agent": Kind(
        "{these} assigned to an agent that is not registered",
        f"Register it with taskctl agent set {{agent}}, or run: {_ASSIGN}",
        "choice",
    ),
    "no_permission": Kind(
        "{these} assigned to {agent}, which lacks the permission group tasks_write",
        "Assign the task to another agent, or grant that group: taskctl permission grant {agent} tasks_write",
        "choice",
    ),
    "cancelled_blocker": Kind(
        "{these} held by a cancelled task",
        "Reopen it with taskctl task reopen {cancelled}, or run: taskctl dep remove {id} {cancelled}",
        "choice",
    ),
    "triage": Kind("{these} waiting for triage", f"Read it, then run: {_ASSIGN}", "choice", "warning"),
    "own": Kind(
        "{these} assigned to you",
        "Finish it with taskctl task done {id}, or pass it on",
        "choice",
        "warning",
        must_last=True,
    ),
    "paused": Kind("The board is paused", "Run: taskctl resume", "choice", "warning"),
    "away": Kind(
        "{agent} has the status {status}",
        "Bring it back: taskctl agent status available --agent {agent}",
        "choice",
        "warning",
    ),
    "days_off": Kind(
        "{agent} is outside its working hours until {when}",
        "To go on sooner: taskctl task update {id} --after-hours-auth",
        "choice",
        "warning",
        must_last=True,
    ),
    "no_agents": Kind("{these} unassigned, and no agent is registered", "Run: taskctl agent set AGENT", "choice"),
    "no_capable_agent": Kind(
        "{these} in need of capabilities that no one agent has ({needs})",
        "Assign the task by hand, or list all of an agent's capabilities: taskctl agent set AGENT --capability A,B",
        "choice",
    ),
    "unfixed": Kind(
        "{these} still stalled, although {responder} answered the alert", "See: taskctl task why {id}", "choice"
    ),
    # Any other wait that nothing will end by itself.
    "held": Kind("Task {id} {predicate}", "See: taskctl task why {id}", "fault"),
}


@dataclass
class Stall:
    name: str
    # Tells it from others of its kind.
    subject: str
    agent: str | None
    words: dict[str, Any]
    # It began no earlier than this.
    since: datetime
    patience: Patience
    # The tasks that it holds, and those that wait behind them.
    roots: list[int] = field(default_factory=list)
    behind: list[int] = field(default_factory=list)
    urgent: list[int] = field(default_factory=list)
    # `since` is when it began, which may be before any survey could have found it.
    is_dated: bool = False
    # Another alert that already tells of it.
    told_by: int | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def key(self) -> str:
        return f"{self.name}:{self.subject}"

    @property
    def finding(self) -> str:
        said, waiting = self._worded(self.kind.finding), self.roots + self.behind
        if "{these}" in self.kind.finding or self.subject.startswith("#"):
            behind = f" Behind that, {_wait(self.behind)}" if self.behind else ""
            return f"{said}: {task_numbers(self.roots)}.{behind}"
        return f"{said}; {_wait(waiting)}" if waiting else f"{said}."

    @property
    def remedy(self) -> str:
        return self._worded(self.kind.remedy)

    @property
    def reason(self) -> str:
        return f"{self.finding} {self.remedy}"

    def _worded(self, template: str) -> str:
        these = f"{count(len(self.roots), 'task')} {'are' if self.roots[1:] else 'is'}"
        return template.format(agent=self.agent, id=next(iter(self.roots), "ID"), these=these, **self.words)


def minutes_of(tx: Tx, patience: Patience) -> int:
    return {"none": 0, "fault": tx.settings.scheduler.stuck_threshold_minutes, "choice": CHOICE_MINUTES}[patience]


def _wait(ids: list[int]) -> str:
    return f"{count(len(ids), 'task')} wait{'' if ids[1:] else 's'}: {task_numbers(ids)}."
