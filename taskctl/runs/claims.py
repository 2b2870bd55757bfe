"""Giving agents their tasks, as runs with a lease."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Annotated
from uuid import uuid4

from taskctl.agents.liveness import note_signs_of_life
from taskctl.agents.registry import ensure_agent
from taskctl.errors import Conflict, Empty, Invalid, TaskctlError, Unavailable
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN, MAX_MINUTES, SYSTEM, AgentId, Id, Seconds, Span
from taskctl.runs import polling
from taskctl.runs.admission import AgentLoad, Choice, Projects, agent_loads, choose, choose_best, registered
from taskctl.runs.caps import block_runaway
from taskctl.runs.leases import release_lapsed
from taskctl.store.board import Board
from taskctl.store.calls import Call, Outcome
from taskctl.store.rows import Task
from taskctl.store.transaction import Row, Tx
from taskctl.tasks.context import task_contexts
from taskctl.tasks.fields import changed
from taskctl.tasks.transitions import Move, move_tasks, open_runs
from taskctl.tasks.wording import command_for, verdict_commands

LEASE_MINUTES = 30


class Claim(Input):
    task_id: Id | None = optional("Default: the best ready task")
    agent_id: AgentId | None = optional("Default: the caller")
    lease_minutes: Annotated[Span, Flags("--lease")] = optional("How long the claim outlasts silence", LEASE_MINUTES)
    wait_seconds: Annotated[Seconds, Flags("--wait", bare=str(MAX_MINUTES))] = optional("Seconds to wait for a task", 0)


@dataclass(frozen=True)
class Request:
    tx: Tx
    agent_id: str
    lease_minutes: float = LEASE_MINUTES
    task_id: int | None = None
    # More columns of its run.
    run: Row = field(default_factory=dict)
    projects: Projects = None


# The task with its context, the reason that there is none for now, or a refusal that waiting would not change.
Answer = Json | str | TaskctlError


def claim(calls: Sequence[Call[Claim]]) -> list[Outcome]:
    requests: dict[int, Request] = {}
    outcomes: dict[int, Outcome] = {}
    for position, (tx, wanted) in enumerate(calls):
        try:
            requests[position] = Request(tx, claimant(tx, wanted.agent_id), wanted.lease_minutes, wanted.task_id)
        except TaskctlError as refusal:
            outcomes[position] = refusal
    for (position, request), answer in zip(requests.items(), give_tasks(list(requests.values())), strict=True):
        outcomes[position] = _for_now(request, calls[position].args, answer) if isinstance(answer, str) else answer
    return [outcomes[position] for position in range(len(calls))]


def claimant(tx: Tx, named: str | None) -> str:
    if (agent_id := tx.actor(named)).lower() in (HUMAN, SYSTEM):
        raise Invalid("A claim is made by an agent", "Add --as AGENT.", {"agent_id": "required"})
    return agent_id


def _for_now(request: Request, wanted: Claim, reason: str) -> Outcome:
    if wanted.wait_seconds:
        return partial(_wait_and_claim, request.tx.board, request.agent_id, wanted)
    if wanted.task_id:
        return Conflict(reason, f"See: {command_for(request.tx.caller, f'task why {wanted.task_id}')}")
    return Empty(reason, "Add --wait to block until there is a task.")


def give_tasks(requests: Sequence[Request]) -> list[Answer]:
    """Requests that cannot affect each other, but for taking the same queue, share their statements."""
    answers: list[Answer] = []
    while len(answers) < len(requests):
        answers += _give_to_some(_independent(requests[len(answers) :]))
    return answers


def _independent(requests: Sequence[Request]) -> Sequence[Request]:
    seen = set()
    for position, request in enumerate(requests):
        # What a context shows depends on whether the operator is asking.
        if (
            request.task_id
            or request.tx.is_operator
            or request.agent_id in seen
            or request.projects != requests[0].projects
        ):
            return requests[: max(position, 1)]
        seen.add(request.agent_id)
    return requests


def _give_to_some(requests: Sequence[Request]) -> list[Answer]:
    """Answers as far as the first whose task has used up its runs. That task is blocked."""
    tx, task_id = requests[0].tx, requests[0].task_id
    claimants = _loads(requests)
    try:
        choices = (
            [choose(tx, claimants[0], task_id)] if task_id else list(choose_best(tx, claimants, requests[0].projects))
        )
    except TaskctlError as refusal:
        return [refusal]
    for position, choice in enumerate(choices):
        if choice.task and choice.task["is_runaway"]:
            answers = _start(tx, requests, choices[:position])
            reason = block_runaway(requests[position].tx, choice.task)
            return [reason] if task_id else answers
    return _start(tx, requests, choices)


def _loads(requests: Sequence[Request]) -> list[AgentLoad]:
    """An agent's first claim registers it."""
    tx, names = requests[0].tx, [request.agent_id for request in requests]
    loads = agent_loads(tx, names)
    if new := [request for request in requests if not loads[request.agent_id]["is_registered"]]:
        for request in new:
            ensure_agent(request.tx, request.agent_id)
        loads = agent_loads(tx, names)
    return [loads[name] for name in names]


def _start(tx: Tx, requests: Sequence[Request], choices: list[Choice]) -> list[Answer]:
    moves = [
        Move(choice.task, "in_progress", request.agent_id, request.agent_id, run=_run_columns(request, choice.agent))
        for request, choice in zip(requests, choices, strict=False)
        if choice.task
    ]
    contexts = task_contexts(tx, _begin(tx, moves), with_live_run=False) if moves else []
    started = (with_run(context, move.run["lease_expires_at"]) for context, move in zip(contexts, moves, strict=True))
    return [next(started) if choice.task else choice.reason for choice in choices]


def _begin(tx: Tx, starts: list[Move]) -> list[Task]:
    """A review is a run too, but its task stays as it is."""
    reviews = [replace(it, run=it.run | {"role": "review"}) for it in starts if it.task["status"] == "review"]
    work = [move for move in starts if move.task["status"] != "review"]
    begun: dict[int, Task] = {task["id"]: task for task in (move_tasks(tx, work) if work else ())}
    for move, run_id in zip(reviews, open_runs(tx, reviews).values(), strict=True):
        tx.log(move.task["id"], "review", move.actor, f"{move.actor} began its review")
        begun[move.task["id"]] = changed(move.task, {"run_id": run_id})
    return [begun[move.task["id"]] for move in starts]


def _run_columns(request: Request, agent: AgentLoad) -> Row:
    seconds = math.ceil(round(request.lease_minutes * 60, 3))
    lease = {"lease_seconds": seconds, "lease_expires_at": request.tx.now + timedelta(seconds=seconds)}
    return lease | {"ordinal": agent["last_ordinal"] + 1} | request.run


def with_run(context: Json, lease_expires_at: object) -> Json:
    """For a context that has its `run_id`."""
    task, held, agent_id = context["id"], f"--run {context['run_id']}", context["assigned_to_agent"]
    commands = {
        "done": f'task status {task} done --note "RESULT" {held}',
        "blocked": f'task status {task} blocked --note "WHAT IT WAITS FOR" {held}',
        "release": f"task status {task} todo {held}",
        "handoff": f'handoff create --task {task} --to AGENT --done "SO FAR" --next-action "NEXT" {held}',
        "escalate": f'escalation trigger {task} --reason "QUESTION"',
        "heartbeat": "agent heartbeat",
    } | ({"worktree": f"task worktree {task}"} if context["project"] else {})
    role = "review" if context["status"] == "review" else "work"
    if role == "review":
        agent_id, commands = context["review"]["reviewer"], verdict_commands(task, context["review"]["commit"])
    return context | {
        "role": role,
        "lease_expires_at": lease_expires_at,
        "commands": {name: command_for(agent_id, words) for name, words in commands.items()},
    }


def _wait_and_claim(board: Board, agent_id: str, wanted: Claim) -> Json:
    puller_id, reason = str(uuid4()), "The wait was ended"
    try:
        for seconds in polling.rounds(board, wanted.wait_seconds):
            with board.write() as tx:
                # Waiting for the lock can take long, and the caller may have gone meanwhile.
                if board.stop.is_set():
                    break
                release_lapsed(tx)
                registered(tx, agent_id)
                note_signs_of_life(tx, [agent_id])
                [answer] = give_tasks([Request(tx, agent_id, wanted.lease_minutes, wanted.task_id)])
                if isinstance(answer, TaskctlError):
                    raise answer
                if not isinstance(answer, str):
                    return answer
                polling.note_puller(tx, puller_id, agent_id)
                reason = answer
            polling.watch(board, seconds, lambda tx: worth_claiming(tx, agent_id, wanted.task_id))
        raise Empty(reason)
    finally:
        # The row expires by itself, and a claim that was made must reach its caller.
        with suppress(Unavailable), board.write() as tx:
            polling.remove_puller(tx, puller_id, agent_id)


def worth_claiming(tx: Tx, agent_id: str, task_id: int | None = None, projects: Projects = None) -> bool:
    return tx.has_lapsed_lease or choose(tx, registered(tx, agent_id), task_id, projects).task is not None
