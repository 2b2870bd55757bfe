"""The dispatcher's choice: a pure function of a snapshot."""

from dataclasses import dataclass, field
from datetime import timedelta

from taskctl.dispatch.snapshot import AgentState, Candidate, Snapshot
from taskctl.store.rows import Task
from taskctl.tasks.queue import queue_position


@dataclass
class Allocation:
    """What becomes of one agent's slots."""

    state: AgentState
    running: list[Candidate]
    # Offered in an earlier cycle, and still holding a slot.
    kept: list[Candidate] = field(default_factory=list)
    # Given a slot now. Those without an assignee are assigned too.
    new: list[Candidate] = field(default_factory=list)
    # Each task that lost its slot, with the task that took it.
    preempted: list[tuple[Candidate, Candidate]] = field(default_factory=list)
    displaced: list[tuple[Candidate, Candidate]] = field(default_factory=list)
    withdrawn: list[Candidate] = field(default_factory=list)
    exhausted: list[Candidate] = field(default_factory=list)
    # The tasks that this cycle's message tells the agent to start.
    announced: list[Candidate] = field(default_factory=list)

    @property
    def free_slots(self) -> int:
        return self.state.capacity - len(self.running) - len(self.kept) - len(self.new)

    @property
    def load(self) -> int:
        queued = len(self.state.waiting[: self.state.capacity]) + sum(
            not task["assigned_to_agent"] for task in self.new
        )
        return len(self.running) + len(self.kept) + queued


def make_plan(snapshot: Snapshot, urgent_only: bool = False) -> dict[str, Allocation]:
    plan = {name: Allocation(state, list(state.running)) for name, state in snapshot.agents.items()}
    for allocation in plan.values():
        _review_offers(snapshot, allocation)

    waiting = [task for state in snapshot.agents.values() for task in state.waiting] + snapshot.unassigned
    without_slot = []
    for task in sorted(waiting, key=queue_position):
        if urgent_only and task["original_priority"] != 1:
            break
        if chosen := _with_a_free_slot(plan, task):
            chosen.new.append(task)
        elif assignee := task["assigned_to_agent"]:
            without_slot.append((task, plan[assignee]))
        elif task["original_priority"] == 1:
            _displace_an_offer(plan, task)

    for task, allocation in sorted(without_slot, key=lambda pair: pair[0]["original_priority"]):
        if (
            allocation.state.may_work_on(task)
            and allocation.free_slots <= 0
            and _make_room(allocation, task, snapshot.settings.preemption_enabled)
        ):
            allocation.new.append(task)

    for allocation in plan.values():
        allocation.announced = _to_announce(snapshot, allocation, urgent_only)
    return plan


def can_take_unassigned(state: AgentState, task: Task) -> bool:
    capable = set(task["requires"]) <= set(state.agent["capabilities"])
    reviews_it = task["reviewer"] == state.agent_id
    return capable and state.may_work_on(task) and task["id"] not in state.exhausted and not reviews_it


def _with_a_free_slot(plan: dict[str, Allocation], task: Candidate) -> Allocation | None:
    if assignee := task["assigned_to_agent"]:
        options = [plan[assignee]] if plan[assignee].state.may_work_on(task) else []
    else:
        options = [
            allocation
            for allocation in plan.values()
            if allocation.free_slots > 0
            and allocation.state.has_transport
            and can_take_unassigned(allocation.state, task)
        ]
    free = (allocation for allocation in options if allocation.free_slots > 0 and allocation.state.can_be_woken)
    return min(
        free, key=lambda allocation: (allocation.load, -allocation.free_slots, allocation.state.agent_id), default=None
    )


def _displace_an_offer(plan: dict[str, Allocation], task: Candidate) -> None:
    """An unassigned urgent task preempts nobody, but it does not wait out another task's cooldown."""
    for allocation in sorted(plan.values(), key=lambda allocation: (allocation.load, allocation.state.agent_id)):
        state = allocation.state
        if (
            state.has_transport
            and state.can_be_woken
            and can_take_unassigned(state, task)
            and _make_room(allocation, task, False)
        ):
            allocation.new.append(task)
            return


def _review_offers(snapshot: Snapshot, allocation: Allocation) -> None:
    state = allocation.state
    for task in sorted(state.offered, key=lambda task: (task["original_priority"], queue_position(task))):
        spent = task["attempts"] >= snapshot.settings.max_dispatch_attempts
        if not (task["is_ready"] and state.may_work_on(task)):
            allocation.withdrawn.append(task)
        elif spent and _is_due(snapshot, task) and state.can_be_woken:
            allocation.exhausted.append(task)
        elif allocation.free_slots > 0 or _make_room(allocation, task, snapshot.settings.preemption_enabled):
            allocation.kept.append(task)
        else:
            # The agent has since filled the slot with something else.
            allocation.withdrawn.append(task)


def _make_room(allocation: Allocation, challenger: Candidate, may_preempt: bool) -> bool:
    """Frees a slot if strictly lower priorities hold enough of them. An offer goes before a running task."""
    if not allocation.state.takes_project_of(challenger):
        # Its worker would claim the preempted task again, only to lose it again.
        return False
    holders = [(task, False) for task in allocation.kept]
    # In trouble it tries another task to learn whether it works, and the failing ones must not cut that short.
    holders += [(task, True) for task in allocation.running if may_preempt and not allocation.state.agent["trouble"]]
    if challenger["project"] in allocation.state.busy_projects:
        holders = [holder for holder in holders if holder[0]["project"] == challenger["project"]]
    beaten = [
        (task, is_running)
        for task, is_running in holders
        if challenger["original_priority"] < _priority_to_beat(allocation.state, task)
    ]
    needed = 1 - allocation.free_slots
    if len(beaten) < needed:
        return False
    beaten.sort(key=lambda pair: (pair[0]["original_priority"], not pair[1], queue_position(pair[0])), reverse=True)
    for task, is_running in beaten[:needed]:
        (allocation.running if is_running else allocation.kept).remove(task)
        (allocation.preempted if is_running else allocation.displaced).append((task, challenger))
    return True


def _priority_to_beat(state: AgentState, holder: Candidate) -> int:
    """Its set priority, or that of a task which it passed by ageing: that one would otherwise take the slot back."""
    if holder["priority"] == holder["original_priority"]:
        return int(holder["priority"])
    passed = [
        task for task in state.waiting if queue_position(holder) < queue_position(task) and _was_there(task, holder)
    ]
    return int(min(task["original_priority"] for task in [holder, *passed]))


def _was_there(task: Candidate, holder: Candidate) -> bool:
    """Whether the task was already waiting when the holder got its slot."""
    ready_at = max(filter(None, (task["last_activity_at"], task["not_before"], task["freed_at"])))
    return (ready_at, task["activity_row"] or 0) < (holder["slot_since"], holder["slot_row"] or 0)


def _is_due(snapshot: Snapshot, offer: Candidate) -> bool:
    """No message is on its way, and the last one has had its time."""
    cooled = snapshot.now - timedelta(minutes=snapshot.settings.dispatch_cooldown_minutes)
    return offer["message_id"] is None and (offer["settled_at"] is None or offer["settled_at"] <= cooled)


def _to_announce(snapshot: Snapshot, allocation: Allocation, urgent_only: bool) -> list[Candidate]:
    if allocation.state.pulling:
        return []
    preempting = {challenger["id"] for _, challenger in allocation.preempted}
    again = [
        task
        for task in allocation.kept
        if task["id"] in preempting
        or (
            _is_due(snapshot, task)
            and not allocation.state.in_turn
            and (task["original_priority"] == 1 or not urgent_only)
        )
    ]
    return sorted(again + allocation.new, key=queue_position)
