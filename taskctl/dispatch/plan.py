"""The dispatcher's choice: a pure function of a snapshot."""

from dataclasses import dataclass, field
from datetime import timedelta

from taskctl.dispatch.snapshot import Desk, Snapshot
from taskctl.store.transaction import Row
from taskctl.tasks.queue import queue_position


@dataclass
class Seating:
    """What becomes of one agent's slots."""

    desk: Desk
    running: list[Row]
    # Offered in an earlier cycle, and still holding a slot.
    kept: list[Row] = field(default_factory=list)
    # Given a slot now. Those without an assignee are assigned too.
    new: list[Row] = field(default_factory=list)
    # Each task that lost its slot, with the task that took it.
    preempted: list[tuple[Row, Row]] = field(default_factory=list)
    displaced: list[tuple[Row, Row]] = field(default_factory=list)
    withdrawn: list[Row] = field(default_factory=list)
    exhausted: list[Row] = field(default_factory=list)
    # The tasks that this cycle's message tells the agent to start.
    announced: list[Row] = field(default_factory=list)

    @property
    def free_slots(self) -> int:
        return self.desk.capacity - len(self.running) - len(self.kept) - len(self.new)

    @property
    def load(self) -> int:
        queued = len(self.desk.waiting[: self.desk.capacity]) + sum(not task["assigned_to_agent"] for task in self.new)
        return len(self.running) + len(self.kept) + queued


def make_plan(snapshot: Snapshot, urgent_only: bool = False) -> dict[str, Seating]:
    plan = {name: Seating(desk, list(desk.running)) for name, desk in snapshot.desks.items()}
    for seating in plan.values():
        _review_offers(snapshot, seating)

    waiting = [task for desk in snapshot.desks.values() for task in desk.waiting] + snapshot.unassigned
    unseated = []
    for task in sorted(waiting, key=queue_position):
        if urgent_only and task["original_priority"] != 1:
            break
        if seat := _free_seat(plan, task):
            seat.new.append(task)
        elif task["assigned_to_agent"]:
            unseated.append(task)
        elif task["original_priority"] == 1:
            _displace_an_offer(plan, task)

    for task in sorted(unseated, key=lambda task: task["original_priority"]):
        seating = plan[task["assigned_to_agent"]]
        if (
            seating.desk.may_work_on(task)
            and seating.free_slots <= 0
            and _make_room(seating, task, snapshot.settings.preemption_enabled)
        ):
            seating.new.append(task)

    for seating in plan.values():
        seating.announced = _to_announce(snapshot, seating, urgent_only)
    return plan


def can_take_unassigned(desk: Desk, task: Row) -> bool:
    capable = set(task["requires"]) <= set(desk.agent["capabilities"])
    return capable and desk.may_work_on(task) and task["id"] not in desk.exhausted


def _free_seat(plan: dict[str, Seating], task: Row) -> Seating | None:
    if assignee := task["assigned_to_agent"]:
        options = [plan[assignee]] if plan[assignee].desk.may_work_on(task) else []
    else:
        options = [
            seating
            for seating in plan.values()
            if seating.free_slots > 0 and seating.desk.has_transport and can_take_unassigned(seating.desk, task)
        ]
    free = (seating for seating in options if seating.free_slots > 0 and seating.desk.can_be_woken)
    return min(free, key=lambda seating: (seating.load, -seating.free_slots, seating.desk.agent_id), default=None)


def _displace_an_offer(plan: dict[str, Seating], task: Row) -> None:
    """An unassigned urgent task preempts nobody, but it does not wait out another task's cooldown."""
    for seating in sorted(plan.values(), key=lambda seating: (seating.load, seating.desk.agent_id)):
        desk = seating.desk
        if (
            desk.has_transport
            and desk.can_be_woken
            and can_take_unassigned(desk, task)
            and _make_room(seating, task, False)
        ):
            seating.new.append(task)
            return


def _review_offers(snapshot: Snapshot, seating: Seating) -> None:
    desk = seating.desk
    for task in sorted(desk.offered, key=lambda task: (task["original_priority"], queue_position(task))):
        spent = task["attempts"] >= snapshot.settings.max_dispatch_attempts
        if not (task["is_ready"] and desk.may_work_on(task)):
            seating.withdrawn.append(task)
        elif spent and _is_due(snapshot, task) and desk.can_be_woken:
            seating.exhausted.append(task)
        elif seating.free_slots > 0 or _make_room(seating, task, snapshot.settings.preemption_enabled):
            seating.kept.append(task)
        else:
            # The agent has since filled the slot with something else.
            seating.withdrawn.append(task)


def _make_room(seating: Seating, challenger: Row, may_preempt: bool) -> bool:
    """Frees a slot if strictly lower priorities hold enough of them. An offer goes before a running task."""
    holders = [(task, False) for task in seating.kept]
    holders += [(task, True) for task in seating.running if may_preempt]
    beaten = [
        (task, is_running)
        for task, is_running in holders
        if challenger["original_priority"] < _priority_to_beat(seating.desk, task)
    ]
    needed = 1 - seating.free_slots
    if len(beaten) < needed:
        return False
    beaten.sort(key=lambda pair: (pair[0]["original_priority"], not pair[1], queue_position(pair[0])), reverse=True)
    for task, is_running in beaten[:needed]:
        (seating.running if is_running else seating.kept).remove(task)
        (seating.preempted if is_running else seating.displaced).append((task, challenger))
    return True


def _priority_to_beat(desk: Desk, holder: Row) -> int:
    """Its set priority, or that of a task which it passed by ageing: that one would otherwise take the slot back."""
    if holder["priority"] == holder["original_priority"]:
        return int(holder["priority"])
    passed = [
        task for task in desk.waiting if queue_position(holder) < queue_position(task) and _was_there(task, holder)
    ]
    return int(min(task["original_priority"] for task in [holder, *passed]))


def _was_there(task: Row, holder: Row) -> bool:
    """Whether the task was already waiting when the holder got its slot."""
    ready_at = max(filter(None, (task["last_activity_at"], task["not_before"], task["freed_at"])))
    return (ready_at, task["activity_row"] or 0) < (holder["seated_at"], holder["seating_row"] or 0)


def _is_due(snapshot: Snapshot, offer: Row) -> bool:
    """No message is on its way, and the last one has had its time."""
    cooled = snapshot.now - timedelta(minutes=snapshot.settings.dispatch_cooldown_minutes)
    return offer["message_id"] is None and (offer["settled_at"] is None or offer["settled_at"] <= cooled)


def _to_announce(snapshot: Snapshot, seating: Seating, urgent_only: bool) -> list[Row]:
    if seating.desk.pulling:
        return []
    preempting = {challenger["id"] for _, challenger in seating.preempted}
    again = [
        task
        for task in seating.kept
        if task["id"] in preempting
        or (
            _is_due(snapshot, task) and not seating.desk.in_turn and (task["original_priority"] == 1 or not urgent_only)
        )
    ]
    return sorted(again + seating.new, key=queue_position)
