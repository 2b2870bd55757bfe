"""What `taskctl work` asks of the board. Each call is safe to repeat."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from taskctl.errors import NotFound
from taskctl.formats.inputs import Input, optional, required
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Count, Id, Name, Seconds, Span
from taskctl.runs import polling, workers
from taskctl.runs.allowances import grant_allowance
from taskctl.runs.exits import ProgramEnding, record_ending
from taskctl.runs.progress import Progress, record_progress
from taskctl.runs.sessions import session_to_resume
from taskctl.store.transaction import Tx
from taskctl.tools.declaration import Outcome, action


class Worker(Input):
    worker_id: Name = required("A random id of the worker's choosing")


class Start(Worker):
    concurrency: Annotated[Count, Field(ge=1, le=10_000)] = optional("The slots of an agent that is new", 1)


class SlotClaim(Worker, workers.Scope):
    slot: Count = required("Which of its slots is free")
    lease_minutes: Span = required("How long the claim outlasts silence")
    time_limit_minutes: Span = required("How long the program may run")
    takes_allowance: bool = optional("Its program can be told how many dollars it may spend", False)


class Idle(Worker, workers.Scope):
    drain: bool = optional("Return too when no more work is coming", False)


class OneRun(Input):
    run_id: Id = required("The run")


class RunWatch(Input):
    run_ids: list[Id] = required("The runs")
    wait_seconds: Seconds = required("How long to wait")


class Reports(Input):
    runs: list[Progress] = required("One for each run that has news")


class Finish(ProgramEnding):
    progress: Progress | None = optional("What has not yet been reported")
    claim_next: SlotClaim | None = optional("A claim to make too, unless a check must run first")


@action("worker.start", "tasks_write", "", listed=False)
def start(tx: Tx, args: Start) -> Json:
    """Announce a worker, so that its agent is not woken."""
    return workers.start_worker(tx, args.worker_id, args.concurrency)


@action("worker.claim", "tasks_write", "", listed=False)
def claim(tx: Tx, args: SlotClaim) -> Json:
    """Claim a task for one of a worker's slots, or say why there is none."""
    claimed = workers.claim_for_slot(tx, args.worker_id, args.slot, args.lease_minutes, args.time_limit_minutes, args)
    if args.takes_allowance and claimed["task"]:
        claimed["task"]["allowance_usd"] = grant_allowance(tx, claimed["task"])
    return claimed | {"session": claimed["task"] and session_to_resume(tx, claimed["task"])}


@action("worker.idle", "tasks_write", "", listed=False, writes=False)
def idle(tx: Tx, args: Idle) -> Outcome:
    """Wait until a claim is worth trying, a drain is over, or it is time to show a sign of life."""

    def look(later: Tx) -> Json | None:
        return workers.outlook(later, args.worker_id, args.drain, args)

    return lambda: polling.watch(tx.board, polling.ROUND_SECONDS, look) or {"drained": False}


@action("worker.renew", "tasks_write", "", listed=False)
def renew(tx: Tx, args: OneRun) -> Json:
    """Renew a run's lease, and say how the run ended if it has."""
    return workers.renew_run(tx, workers.own_run(tx, args.run_id))


@action("worker.watch", "tasks_write", "", listed=False, writes=False)
def watch(tx: Tx, args: RunWatch) -> Outcome:
    """Wait for any of some runs to end."""

    def look(later: Tx) -> list[int]:
        return workers.ended_runs(later, args.run_ids)

    return lambda: {"ended": polling.watch(tx.board, args.wait_seconds, look)}


@action("worker.progress", "tasks_write", "", listed=False)
def progress(tx: Tx, args: Reports) -> Json:
    """Record what running programs have printed and used, and say which of them must stop."""
    return record_progress(tx, args.runs)


@action("worker.finish", "tasks_write", "", listed=False)
def finish(tx: Tx, args: Finish) -> Outcome:
    """Record how a run's program ended, and move its task accordingly."""
    outcome = record_ending(tx, args)
    if args.progress:
        record_progress(tx, [args.progress])
    if args.claim_next and isinstance(outcome, dict):
        # An agent that has been deregistered still records its ending.
        with suppress(NotFound):
            outcome["next"] = claim(tx, args.claim_next)
    return outcome


@action("worker.stop", "tasks_write", "", listed=False)
def stop(tx: Tx, args: Worker) -> Json:
    """Withdraw a worker, and release what it holds."""
    return {"released_tasks": workers.stop_worker(tx, args.worker_id)}
