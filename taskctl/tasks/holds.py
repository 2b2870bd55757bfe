"""What keeps a task from starting, whoever asks. Only the operator may override a hold.

Each hold is a condition in SQL, which the queue reads, and a description, which refusals and `task why` give.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from taskctl.errors import Conflict
from taskctl.expiry import OPEN_STATUSES as UNANSWERED
from taskctl.formats.text import one_line
from taskctl.formats.times import local_text
from taskctl.formats.values import HUMAN
from taskctl.store.columns import constant
from taskctl.store.constructs import among, checked_per_row
from taskctl.store.rows import Budget, Task
from taskctl.store.tables.escalations import escalations
from taskctl.store.tables.runs import runs
from taskctl.store.tables.tasks import implied_dependencies, task_dependencies, tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.budget_holds import (
    HOLDING_BUDGETS,
    WAITS_FOR_A_BUDGET,
    HoldingBudget,
    amounts,
    is_spent,
    name_of,
    set_command,
)
from taskctl.tasks.queue import IS_BLOCKED, IS_TODO, NOW
from taskctl.tasks.wording import command_for, task_numbers


@dataclass(frozen=True)
class Wait:
    """The one answer to what a task is waiting for."""

    code: str
    # Follows the words "Task 7".
    predicate: str
    # Who or what will end the wait. With "nobody", it lasts until someone changes the board.
    mover: Literal["agent", "task", "time", "scheduler", "person", "nobody"]
    agent: str | None = None
    tasks: tuple[int, ...] = ()
    # The earliest that it can end by itself, where known.
    until: datetime | None = None
    escalation: int | None = None
    # For an unassigned task, the agents that could take it.
    takers: tuple[str, ...] = ()

    def sentence(self, tx: Tx, task_id: int) -> str:
        when = f", until {local_text(self.until, tx.zone)}" if self.until else ""
        return f"Task {task_id} {self.predicate}{when}"

    def refusal(self, tx: Tx, task_id: int) -> Conflict:
        return Conflict(self.sentence(tx, task_id), f"See: {command_for(tx.caller, f'task why {task_id}')}")


class HeldTask(Task):
    """As selected with `HOLD`."""

    hold: str | None


prerequisite = tasks.alias("prerequisite")


def is_unmet(edges: sa.Table) -> sa.ColumnElement[bool]:
    kind = edges.c.dependency_type
    return sa.or_(
        (kind == constant("blocks")) & (prerequisite.c.status != constant("done")),
        (kind == constant("follows")) & prerequisite.c.closed_at.is_(None),
    )


def with_prerequisites(edges: sa.Table) -> sa.Join:
    return edges.join(prerequisite, prerequisite.c.id == edges.c.depends_on_task_id)


def _unmet(edges: sa.Table, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    counts = [~edges.c.is_dropped] if edges is implied_dependencies else []
    return sa.select(*columns).select_from(with_prerequisites(edges)).where(is_unmet(edges), *counts)


# A task's own dependencies, and those that its parent or its subtasks give it.
EDGE_TABLES = (task_dependencies, implied_dependencies)
# An offset keeps PostgreSQL from hashing every dependency on the board in order to test one task.
WAITS_FOR_TASKS = sa.or_(
    *(
        _unmet(edges, constant(1)).where(edges.c.task_id == tasks.c.id).correlate(tasks).offset(constant(0)).exists()
        for edges in EDGE_TABLES
    )
)
_waiting = tasks.alias("waiting")
# Open tasks that can never become ready as things stand.
HELD_BY_CANCELLED = sa.union(
    *(
        _unmet(edges, _waiting.c.id)
        .join(_waiting, _waiting.c.id == edges.c.task_id)
        .where(prerequisite.c.status == constant("cancelled"), _waiting.c.closed_at.is_(None))
        for edges in EDGE_TABLES
    )
)
_BLOCKERS = sa.union_all(
    *(
        _unmet(
            edges,
            edges.c.task_id,
            edges.c.depends_on_task_id,
            edges.c.dependency_type,
            *(prerequisite.c[name] for name in ("title", "status", "untrusted")),
            # Null for the task's own dependency. Otherwise the parent that causes it, which may be the task itself.
            edges.c.get("parent_task_id", sa.null()).label("through"),
        ).where(among(edges.c.task_id, f"{edges.name}_of"))
        for edges in EDGE_TABLES
    )
)

# Raised by a caller, not found by the scheduler. Answering the last one lets its blocked task go on.
QUESTIONS = ("permission_required", "run_failed")
IS_OPEN_QUESTION = sa.and_(
    escalations.c.trigger_condition.in_(list(map(constant, QUESTIONS))),
    escalations.c.status.in_(list(map(constant, UNANSWERED))),
)
WAITS_FOR_AN_ANSWER = IS_BLOCKED & sa.exists().where(escalations.c.task_id == tasks.c.id, IS_OPEN_QUESTION)
_OPEN_QUESTIONS = (
    sa.select(*(escalations.c[name] for name in ("id", "task_id", "trigger_condition", "to_agent", "reason")))
    .where(among(escalations.c.task_id, "ids"), IS_OPEN_QUESTION)
    .order_by(escalations.c.id)
)

# A worker's program may still be running. If its worker is frozen, the program's guard ends it within the lease.
IS_IN_SLOT = runs.c.slot.is_not(None) & (runs.c.lease_expires_at > NOW)
_STILL_RUNNING = sa.select(runs.c.task_id).where(IS_IN_SLOT, runs.c.ended_at.is_not(None)).correlate(None)
WAITS_FOR_A_PROGRAM = tasks.c.id.in_(_STILL_RUNNING)
_PROGRAMS = _STILL_RUNNING.add_columns(runs.c.agent_id).where(among(runs.c.task_id, "ids"))


def blockers(tx: Tx, ids: list[int]) -> dict[int, list[Row]]:
    """The unfinished tasks that each of these waits for."""
    found = defaultdict(list)
    edges = tx.rows(_BLOCKERS, **{f"{edges.name}_of": ids for edges in EDGE_TABLES})
    for edge in sorted(edges, key=lambda edge: (edge["depends_on_task_id"], edge["through"] or 0)):
        found[edge.pop("task_id")].append(edge)
    return found


def open_questions(tx: Tx, ids: list[int]) -> list[Row]:
    return tx.rows(_OPEN_QUESTIONS, ids=ids) if ids else []


_Waits = Iterable[tuple[int, Wait]]


def _for_answers(tx: Tx, held: list[HeldTask]) -> _Waits:
    for asked in reversed(open_questions(tx, [task["id"] for task in held])):
        whom = asked["to_agent"]
        words = f"is blocked until escalation {asked['id']} is answered: {one_line(asked['reason'])}".rstrip(".")
        mover: Literal["person", "agent"] = "person" if whom == HUMAN else "agent"
        yield asked["task_id"], Wait("blocked", words, mover, None if whom == HUMAN else whom, escalation=asked["id"])


def _for_tasks(tx: Tx, held: list[HeldTask]) -> _Waits:
    for task_id, edges in blockers(tx, [task["id"] for task in held]).items():
        if cancelled := _prerequisites(edge for edge in edges if edge["status"] == "cancelled"):
            remedy = "it stays held until that is reopened and done, or the dependency is removed"
            words = f"is held by the cancelled task {task_numbers(cancelled)}; {remedy}"
            yield task_id, Wait("cancelled_blocker", words, "nobody", tasks=cancelled)
        else:
            code = "subtasks" if all(edge["through"] == task_id for edge in edges) else "dependencies"
            words = f"is waiting for {', and for '.join(_relations(task_id, edges))}"
            yield task_id, Wait(code, words, "task", tasks=_prerequisites(edges))


def _prerequisites(edges: Iterable[Row]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(edge["depends_on_task_id"] for edge in edges))


def _relations(task_id: int, edges: list[Row]) -> Iterator[str]:
    for through in dict.fromkeys(edge["through"] for edge in edges):
        ids = _prerequisites(edge for edge in edges if edge["through"] == through)
        plural = "s" if ids[1:] else ""
        if through in (None, task_id):
            yield f"{task_numbers(ids)}, its {'subtask' if through else 'prerequisite'}{plural}"
        else:
            yield f"{task_numbers(ids)}, the prerequisite{plural} of its parent #{through}"


def _for_the_time(tx: Tx, held: list[HeldTask]) -> _Waits:
    return (
        (task["id"], Wait("not_before", "is held by not_before", "time", until=task["not_before"])) for task in held
    )


def _for_triage(tx: Tx, held: list[HeldTask]) -> _Waits:
    wait = Wait("triage", "is waiting for triage: someone must assign it or clear the mark", "person")
    return ((task["id"], wait) for task in held)


def _for_programs(tx: Tx, held: list[HeldTask]) -> _Waits:
    for run in tx.rows(_PROGRAMS, ids=[task["id"] for task in held], now=tx.now):
        words = f"is waiting for the last program of {run['agent_id']} on it to end"
        yield run["task_id"], Wait("program_running", words, "time", run["agent_id"])


def _for_budgets(tx: Tx, held: list[HeldTask]) -> _Waits:
    for budget in tx.rows_as(HoldingBudget, HOLDING_BUDGETS, ids=[task["id"] for task in held], now=tx.now):
        yield budget["held"], wait_for_budget(budget)


def wait_for_budget(budget: Budget, agent: str | None = None) -> Wait:
    """The predicate suits a task or an agent."""
    if not is_spent(budget):
        return Wait(
            "budget_shared", f"is held by {name_of(budget)}, as running programs share what is left", "time", agent
        )
    words = f"is held by {name_of(budget)}, which is spent ({amounts(budget)})"
    if budget["period_end"]:
        return Wait("budget", words, "time", agent, until=budget["period_end"])
    return Wait("budget", f"{words}; the operator can raise it: {set_command(budget)}", "person", agent)


class _Hold(NamedTuple):
    # Never null.
    condition: sa.ColumnElement[bool]
    describe: Callable[[Tx, list[HeldTask]], _Waits]


# Where several hold a task, the first is named.
_HOLDS = {
    "question": _Hold(WAITS_FOR_AN_ANSWER, _for_answers),
    "tasks": _Hold(WAITS_FOR_TASKS, _for_tasks),
    "not_before": _Hold(sa.func.coalesce(tasks.c.not_before, NOW) > NOW, _for_the_time),
    "triage": _Hold(tasks.c.triage & tasks.c.assigned_to_agent.is_(None), _for_triage),
    "program": _Hold(WAITS_FOR_A_PROGRAM, _for_programs),
    "budget": _Hold(WAITS_FOR_A_BUDGET, _for_budgets),
}
HOLD = sa.case(*((hold.condition, constant(name)) for name, hold in _HOLDS.items())).label("hold")
IS_READY = IS_TODO & checked_per_row(*(~hold.condition for name, hold in _HOLDS.items() if name != "question"))
_PAUSED = Wait("paused", "is ready, but the board is paused", "person")
_WITH_HOLD = sa.select(tasks.c.id, tasks.c.not_before, HOLD).where(among(tasks.c.id, "ids"))


def holds_on(tx: Tx, chosen: Sequence[HeldTask]) -> dict[int, Wait]:
    """For those of the tasks that are held. A paused board holds them all."""
    waits = dict.fromkeys((task["id"] for task in chosen), _PAUSED) if tx.settings.paused else {}
    for name, hold in _HOLDS.items():
        if held := [task for task in chosen if task["hold"] == name]:
            waits.update(hold.describe(tx, held))
    return waits


def require_unheld(tx: Tx, ids: list[int]) -> None:
    for task_id, wait in sorted(holds_on(tx, tx.rows_as(HeldTask, _WITH_HOLD, ids=ids, now=tx.now)).items()):
        raise wait.refusal(tx, task_id)
