"""Starting a task as a run with a lease."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Annotated
from uuid import uuid4

from taskctl.agents.presence import note_sign_of_life
from taskctl.agents.registry import ensure_agent
from taskctl.errors import Conflict, Empty, Invalid, NotFound, Unavailable
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.values import HUMAN, MAX_MINUTES, AgentId, Id, Seconds, Span
from taskctl.runs import polling
from taskctl.runs.admission import Choice, choose, standing
from taskctl.runs.leases import release_lapsed
from taskctl.store.board import Board
from taskctl.store.tables.runs import runs
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.context import task_context
from taskctl.tasks.transitions import Move, move_task
from taskctl.tasks.wording import command_for


class Claim(Input):
    task_id: Id | None = optional("Default: the best ready task")
    agent_id: AgentId | None = optional("Default: the caller")
    lease_minutes: Annotated[Span, Flags("--lease")] = optional("How long the claim outlasts silence", 30)
    wait_seconds: Annotated[Seconds, Flags("--wait", bare=str(MAX_MINUTES))] = optional("Seconds to wait for a task", 0)


def claim(tx: Tx, wanted: Claim) -> Row | Callable[[], Row]:
    agent_id = tx.actor(wanted.agent_id)
    if agent_id == HUMAN:
        raise Invalid("A claim is made by an agent", "Add --as AGENT.", {"agent_id": "required"})
    known = standing(tx, agent_id)
    if known is None:
        ensure_agent(tx, agent_id)
    choice, blocked_any = choose_within_caps(tx, known or registered(tx, agent_id), wanted.task_id)
    if choice.task:
        return start_run(tx, choice, wanted.lease_minutes)
    if wanted.wait_seconds:
        return lambda: _wait_and_claim(tx.board, agent_id, wanted)

    def refuse() -> Row:
        if wanted.task_id:
            raise Conflict(choice.reason, f"See: {command_for(tx.caller, f'task why {wanted.task_id}')}")
        raise Empty(choice.reason, "Add --wait to block until there is a task.")

    # Raising here would undo what this transaction has written.
    return refuse if blocked_any or known is None else refuse()


def registered(tx: Tx, agent_id: str) -> Row:
    if (agent := standing(tx, agent_id)) is None:
        raise NotFound(f"{agent_id} has been deregistered")
    return agent


def choose_within_caps(tx: Tx, agent: Row, task_id: int | None = None) -> tuple[Choice, bool]:
    """Blocks each task on the way that has used up its runs, and says whether there was one."""
    choice, blocked_any = choose(tx, agent, task_id), False
    while choice.task and choice.task["run_count"] >= tx.settings.scheduler.max_runs_per_task:
        from taskctl.runs.caps import block_runaway

        reason, blocked_any = block_runaway(tx, choice.task, f"taskctl task runs {choice.task['id']}"), True
        choice = Choice(agent, reason=reason) if task_id else choose(tx, agent)
    return choice, blocked_any


def start_run(tx: Tx, choice: Choice, lease_minutes: float, worker_columns: Row | None = None) -> Row:
    assert choice.task is not None
    agent_id, lease_seconds = choice.agent["agent_id"], math.ceil(round(lease_minutes * 60, 3))
    ready = {name: value for name, value in choice.task.items() if name != "run_count"}
    # Read before the run exists, the context lists only earlier runs.
    context = task_context(tx, move_task(tx, Move(ready, "in_progress", agent_id, agent_id)))
    run = {
        "task_id": ready["id"],
        "agent_id": agent_id,
        "ordinal": (choice.agent["last_ordinal"] or 0) + 1,
        "previous_assignee": ready["assigned_to_agent"],
        "started_at": tx.now,
        "lease_seconds": lease_seconds,
        "lease_expires_at": tx.now + timedelta(seconds=lease_seconds),
    } | (worker_columns or {})
    [run_id] = tx.insert_for_ids(runs, [run])
    return with_run(context, run | {"id": run_id})


def with_run(context: Row, run: Row) -> Row:
    task, held = run["task_id"], f"--run {run['id']}"
    commands = {
        "done": f'task status {task} done --note "RESULT" {held}',
        "blocked": f'task status {task} blocked --note "WHAT IT WAITS FOR" {held}',
        "release": f"task status {task} todo {held}",
        "handoff": f'handoff create --task {task} --to AGENT --done "SO FAR" --next-action "NEXT" {held}',
        "escalate": f'escalation trigger {task} --reason "QUESTION"',
        "heartbeat": "agent heartbeat",
    }
    return context | {
        "run_id": run["id"],
        "lease_expires_at": run["lease_expires_at"],
        "commands": {name: command_for(run["agent_id"], words) for name, words in commands.items()},
    }


def _wait_and_claim(board: Board, agent_id: str, wanted: Claim) -> Row:
    puller_id, reason = str(uuid4()), "The wait was ended"
    try:
        for seconds in polling.rounds(board, wanted.wait_seconds):
            with board.write() as tx:
                # Waiting for the lock can take long, and the caller may have gone meanwhile.
                if board.stop.is_set():
                    break
                release_lapsed(tx)
                registered(tx, agent_id)
                note_sign_of_life(tx, agent_id)
                choice, _ = choose_within_caps(tx, registered(tx, agent_id), wanted.task_id)
                if choice.task:
                    return start_run(tx, choice, wanted.lease_minutes)
                polling.note_puller(tx, puller_id, agent_id)
                reason = choice.reason
            polling.watch(board, seconds, lambda tx: worth_claiming(tx, agent_id, wanted.task_id))
        raise Empty(reason)
    finally:
        # The row expires by itself, and a claim that was made must reach its caller.
        with suppress(Unavailable), board.write() as tx:
            polling.remove_puller(tx, puller_id, agent_id)


def worth_claiming(tx: Tx, agent_id: str, task_id: int | None = None) -> bool:
    return tx.has_lapsed_lease or choose(tx, registered(tx, agent_id), task_id).task is not None
