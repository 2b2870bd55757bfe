"""The board's side of a worker: its claims, its leases, and whether a drain is over."""

from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from taskctl.agents.registry import save_agent
from taskctl.errors import Forbidden, Invalid, TaskctlError
from taskctl.formats.inputs import Input, optional
from taskctl.formats.values import SYSTEM
from taskctl.runs import admission
from taskctl.runs.allowances import review_allowance
from taskctl.runs.claims import Request, give_tasks, with_run, worth_claiming
from taskctl.runs.leases import IS_LIVE, renew
from taskctl.runs.polling import note_puller, remove_puller
from taskctl.runs.reviews import release_review
from taskctl.runs.streaks import task_to_try
from taskctl.runs.trouble import alert_is_due, explained, stops_a_drain, tell_of_trouble
from taskctl.store.columns import BOOLEAN, TIME, constant
from taskctl.store.constructs import among
from taskctl.store.rows import Run
from taskctl.store.tables.agents import agents
from taskctl.store.tables.reviews import reviews
from taskctl.store.tables.runs import pullers, runs
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.context import task_contexts
from taskctl.tasks.fields import get_task
from taskctl.tasks.holds import EDGE_TABLES, IS_IN_SLOT, IS_READY, WAITS_FOR_A_PROGRAM, WAITS_FOR_TASKS
from taskctl.tasks.queue import IS_RUNNING, IS_TODO, NOW
from taskctl.tasks.review_state import AWAITS_A_VERDICT, IS_OPEN_REVIEW, LANDING_MINUTES
from taskctl.tasks.transitions import FAILED_OUTCOMES, Move, move_task

RELEASES = {"stopped": "Its worker was stopped", "abandoned": "Its worker lost contact with the board"}
RELEASES["over_budget"] = "A budget, or its run's share of one, was spent"

_OF_WORKER = (runs.c.worker_id == sa.bindparam("worker_id")) & (runs.c.agent_id == sa.bindparam("agent_id"))
_HELD = runs.select().where(IS_IN_SLOT, _OF_WORKER)
_STILL_LIVE = sa.select(runs.c.id).where(
    among(runs.c.id, "ids"), IS_LIVE, runs.c.stopped_by_budget.is_(None), runs.c.agent_id == sa.bindparam("agent_id")
)
_SUITS = admission.SUITS_AGENT
_HAS_FAILED = sa.exists().where(runs.c.task_id == tasks.c.id, runs.c.outcome.in_(FAILED_OUTCOMES))
_PREREQUISITE_IS_RUNNING = sa.or_(
    *(
        sa.exists().where(IS_LIVE, runs.c.worker_id.is_not(None), edges.c.depends_on_task_id == runs.c.task_id)
        for edges in EDGE_TABLES
    )
)
_IS_ITS_REVIEW = admission.IS_ITS_TO_REVIEW & admission.FITS_PROJECTS & admission.FITS_HOURS
# A pause passes, and a worker's program frees its slot by exiting or by its lease.
_WAY_WILL_CLEAR = sa.bindparam("is_paused", type_=BOOLEAN) | sa.exists().where(
    IS_IN_SLOT, runs.c.agent_id == sa.bindparam("agent_id")
)
_MORE_IS_COMING = sa.select(
    (_WAY_WILL_CLEAR & sa.exists().where((IS_READY & _SUITS) | _IS_ITS_REVIEW))
    | sa.exists().where(IS_TODO, WAITS_FOR_A_PROGRAM, _SUITS)
    | sa.exists().where(IS_TODO, tasks.c.not_before > NOW, _SUITS, _HAS_FAILED)
    | (_PREREQUISITE_IS_RUNNING & sa.exists().where(IS_TODO | tasks.c.unblocks_itself, _SUITS, WAITS_FOR_TASKS))
)
_OTHER_WORKERS = sa.select(pullers.c.agent_id).where(
    pullers.c.expires_at > NOW, pullers.c.agent_id != sa.bindparam("agent_id")
)
_IN_ITS_PROJECTS = (tasks.c.id == reviews.c.task_id) & admission.FITS_PROJECTS
_IS_ABOUT_TO_LAND = sa.and_(
    IS_OPEN_REVIEW,
    reviews.c.status != constant("pending"),
    reviews.c.waiting.is_(None),
    tasks.c.last_activity_at > sa.bindparam("overdue_before", type_=TIME),
)
_IS_WITH_A_WORKER = AWAITS_A_VERDICT & (reviews.c.reviewer.in_(_OTHER_WORKERS))
_WILL_REVIEW = (tasks.c.reviewer == sa.bindparam("agent_id")) & admission.FITS_PROJECTS & admission.FITS_HOURS
_MORE_AFTER_REVIEW = sa.select(
    # Landing frees other tasks, and either it or a reviewer may send work back.
    sa.exists().where(_IN_ITS_PROJECTS, _IS_ABOUT_TO_LAND | _IS_WITH_A_WORKER)
    | sa.exists().where(admission.IS_ITS_TO_REVIEW, _WILL_REVIEW, WAITS_FOR_A_PROGRAM | (tasks.c.not_before > NOW))
    | (_OTHER_WORKERS.exists() & sa.exists().where(_WILL_REVIEW, IS_RUNNING | IS_TODO))
)
_BUSY_PROJECTS = (
    sa.select(tasks.c.project)
    .join(runs, runs.c.task_id == tasks.c.id)
    .where(IS_IN_SLOT, among(tasks.c.project, "projects"))
)


class Scope(Input):
    projects: list[str] | None = optional('Those whose tasks it takes, with "" for tasks that have none')
    one_at_a_time: list[str] = optional("Those of them that have no worktrees", [])
    resting: list[str] = optional("Those of them that it cannot take for now", [])

    @property
    def usable(self) -> admission.Projects:
        return None if self.projects is None else tuple(name for name in self.projects if name not in self.resting)

    def free(self, tx: Tx) -> admission.Projects:
        busy = tx.values(_BUSY_PROJECTS, projects=self.one_at_a_time, now=tx.now) if self.one_at_a_time else []
        return None if self.usable is None else tuple(name for name in self.usable if name not in busy)


def start_worker(tx: Tx, worker_id: str, concurrency: int) -> Row:
    if tx.is_operator:
        raise Invalid("A worker runs as an agent", "Add --as AGENT.")
    agent = tx.find(agents, tx.caller) or save_agent(tx, tx.caller, {"max_concurrent_tasks": concurrency})
    note_puller(tx, worker_id, tx.caller)
    return {"agent_id": tx.caller, "max_concurrent_tasks": agent["max_concurrent_tasks"]}


def stop_worker(tx: Tx, worker_id: str) -> list[int]:
    """Releases whatever it still holds."""
    held = _held(tx, worker_id)
    for run in held:
        tx.update(runs, run["id"], {"slot": None})
    live = [run for run in held if run["ended_at"] is None]
    for run in live:
        give_back(tx, run, RELEASES["stopped"])
    remove_puller(tx, worker_id, tx.caller)
    return [run["task_id"] for run in live]


def give_back(tx: Tx, run: Run, note: str, outcome: str = "released") -> None:
    """The task is todo again, assigned as it was before the claim."""
    if run["role"] == "review":
        return release_review(tx, run["task_id"], outcome, note)
    # Only a failure is the agent's own doing, which the dispatcher holds against the task.
    actor = tx.caller if outcome in FAILED_OUTCOMES else SYSTEM
    move_task(
        tx, Move(get_task(tx, run["task_id"]), "todo", run["previous_assignee"], actor, note, run_outcome=outcome)
    )
    return None


def claim_for_slot(
    tx: Tx, worker_id: str, slot: int, lease_minutes: float, time_limit_minutes: float, scope: Scope
) -> Row:
    agent = admission.registered(tx, tx.caller)
    if agent["trouble_alert_at"]:
        tell_of_trouble(tx)
    note_puller(tx, worker_id, tx.caller, scope.projects)
    for run in _held(tx, worker_id):
        if run["slot"] == slot and run["ended_at"] is None:
            # The answer to an earlier claim was lost.
            renew(tx, [run])
            [context] = task_contexts(tx, [get_task(tx, run["task_id"])], with_live_run=False)
            lease_expires_at = tx.get(runs, run["id"], "run")["lease_expires_at"]
            return {"task": with_run(context | {"run_id": run["id"]}, lease_expires_at)}
    columns = {"worker_id": worker_id, "slot": slot, "time_limit_at": tx.now + timedelta(minutes=time_limit_minutes)}
    request = Request(tx, tx.caller, lease_minutes, run=columns, projects=scope.free(tx))
    other = task_to_try(tx, agent, request.projects)
    answer = give_tasks([replace(request, task_id=other)])[0] if other else ""
    if not isinstance(answer, dict):
        [answer] = give_tasks([request])
    if isinstance(answer, TaskctlError):
        raise answer
    return {"task": None, "reason": answer} if isinstance(answer, str) else {"task": answer}


def own_run(tx: Tx, run_id: int) -> Run:
    run = tx.get(runs, run_id, "run")
    if run["agent_id"] != tx.caller or run["worker_id"] is None:
        raise Forbidden(f"Run {run_id} does not belong to a worker of {tx.caller}")
    return run


def ended_runs(tx: Tx, run_ids: list[int]) -> list[int]:
    """A run that has been deleted, is not the caller's, or has spent a budget, is over for it too."""
    live = set(tx.values(_STILL_LIVE, ids=run_ids, agent_id=tx.caller))
    return [run_id for run_id in run_ids if run_id not in live]


def renew_run(tx: Tx, run: Run) -> Row:
    """Also after the run has ended, for as long as its program holds the slot."""
    if run["worker_id"] and run["slot"] is not None and run["outcome"] != "lapsed":
        renew(tx, [run])
        note_puller(tx, run["worker_id"], tx.caller)
        review_allowance(tx, run)
    is_taken_away = run["ended_at"] and tx.value(sa.select(admission.IS_TAKEN_AWAY).where(runs.c.id == run["id"]))
    return {
        "outcome": run["outcome"],
        "is_taken_away": bool(is_taken_away),
        "is_over_budget": bool(run["stopped_by_budget"]),
    }


def outlook(tx: Tx, worker_id: str, drain: bool, scope: Scope) -> Row | None:
    """None while there is nothing to do but wait. `trouble` says why a drain cannot go on."""
    agent = admission.registered(tx, tx.caller)
    if worth_claiming(tx, tx.caller, projects=scope.free(tx)) or alert_is_due(tx, agent):
        return {"drained": False}
    # A program that is still running may create tasks, or fail.
    if not drain or _held(tx, worker_id):
        return None
    if not _more_is_coming(tx, agent, scope):
        return {"drained": True}
    if stops_a_drain(tx, agent):
        return {"drained": True, "trouble": explained(tx, agent)}
    return None


def _more_is_coming(tx: Tx, agent: admission.AgentLoad, scope: Scope) -> bool:
    """A drain waits for what passes by itself within a run or a backoff, but not for people, hours or caps."""
    if tx.settings.paused:
        return False
    if obstacle := admission.obstacle(tx, agent | {"paused_until": None}):
        return obstacle.code == "budget_shared"
    asked = admission.eligibility(tx, agent, scope.usable)
    if tx.value(_MORE_AFTER_REVIEW, overdue_before=tx.minutes_ago(LANDING_MINUTES), **asked):
        return True
    is_paused = (agent["paused_until"] or tx.now) > tx.now
    if tx.board.config.fixed_now and not is_paused:
        # No backoff passes on a clock that stands still.
        return False
    folder_is_busy = scope.free(tx) != scope.usable
    return folder_is_busy or bool(tx.value(_MORE_IS_COMING, is_paused=is_paused, **asked))


def _held(tx: Tx, worker_id: str) -> list[Run]:
    return tx.rows_as(Run, _HELD, worker_id=worker_id, agent_id=tx.caller, now=tx.now)
