"""Pushed agents, claims and workers are under the same rules."""

import signal

import pytest

from taskctl.delivery.receipts import Receipt, record_receipt
from taskctl.errors import Conflict, Empty, Forbidden
from taskctl.outbox import Outgoing, send
from taskctl.store.tables.messages import messages
from tests.test_worker import work

WORKER = {"worker_id": "w", "slot": 0, "lease_minutes": 5, "time_limit_minutes": 60}


class Way:
    """One way for an agent to take up a task and report on it."""

    def __init__(self, fleet, name):
        self.fleet, self.name, self.runs = fleet, name, {}

    def start(self, task, agent="coder"):
        if self.name == "pushed":
            started = self.fleet.status(task, "in_progress", by=agent)
        elif self.name == "claim":
            started = self.fleet.call("task_claim", by=agent, task_id=task)
        else:
            self.fleet.call("worker", by=agent, action="start", worker_id="w")
            claimed = self.fleet.call("worker", by=agent, action="claim", **WORKER)
            if (started := claimed["task"]) is None:
                raise Conflict(claimed["reason"])
        assert (started["id"], started["status"]) == (task, "in_progress")
        self.runs[task] = started["run_id"]
        return started

    def refuses(self, task, reason, agent="coder"):
        """A worker names no task, so it is only told that there is none."""
        with pytest.raises(Conflict, match=None if self.name == "worker" else reason):
            self.start(task, agent)

    def report(self, task, status, agent="coder", **more):
        run = {} if self.name == "pushed" else {"run_id": self.runs[task]}
        return self.fleet.status(task, status, by=agent, **run, **more)

    def exits(self, task, agent="coder", **more):
        if self.name == "worker":
            ending = {"run_id": self.runs[task], "how": "exited", "exit_code": 0} | more
            self.fleet.call("worker", by=agent, action="finish", **ending)


@pytest.fixture(params=["pushed", "claim", "worker"])
def way(fleet, request):
    fleet.agent("coder")
    return Way(fleet, request.param)


def why(fleet, task):
    return fleet.call("task_query", action="why", id=task)


def status_of(fleet, task):
    return fleet.get(task)["status"]


def depend(fleet, task, prerequisite, **more):
    return fleet.call("task_dependencies", action="add", task_id=task, depends_on_task_id=prerequisite, **more)


def test_every_hold_binds_every_agent_with_one_reason_and_only_the_operator_overrides_it(way):
    fleet = way.fleet
    first, cancelled = fleet.task(assigned_to_agent="human"), fleet.task(status="cancelled")
    held = {
        "is waiting for #1, its prerequisite": fleet.task(depends_on=[first]),
        "is held by the cancelled task #2": fleet.task(depends_on=[cancelled]),
        "is held by not_before, until": fleet.task(not_before="+1h"),
        "is waiting for triage": fleet.task(triage=True),
    }
    for reason, task in held.items():
        assert reason in why(fleet, task)["reason"]
        way.refuses(task, reason)
        with pytest.raises(Conflict, match=reason):
            fleet.status(task, "done", by="coder")
    free = fleet.task()
    fleet.json("pause")
    way.refuses(free, "board is paused")
    assert fleet.status(held["is waiting for triage"], "in_progress")["status"] == "in_progress"
    fleet.json("resume")
    way.start(free)
    fleet.json("pause")
    assert way.report(free, "done")["status"] == "done"


def test_a_task_that_an_agent_creates_as_begun_is_held_too(fleet):
    first = fleet.task()
    for status in ("in_progress", "done"):
        with pytest.raises(Conflict, match="its prerequisite"):
            fleet.task(by="coder", status=status, depends_on=[first])
        with pytest.raises(Conflict, match="its prerequisite"):
            fleet.call("task_plan", by="coder", tasks=[{"title": "T", "status": status, "depends_on": "#1"}])
    fleet.set(max_runs_per_hour=1)
    begun = fleet.task(by="coder", status="in_progress")
    assert [run["agent_id"] for run in fleet.items("run_query", task_id=begun)] == ["coder"]
    with pytest.raises(Conflict, match="max_runs_per_hour of 1"):
        fleet.task(by="coder", status="in_progress")


def test_the_hourly_cap_counts_every_start_and_holds_back_offers(way):
    fleet = way.fleet
    fleet.agent("coder", max_runs_per_hour=1)
    first, second = (fleet.task(assigned_to_agent="coder") for _ in range(2))
    way.start(first)
    way.report(first, "done")
    way.exits(first)
    with pytest.raises(Conflict, match="max_runs_per_hour of 1"):
        way.start(second)
    assert (fleet.cycle()["dispatch"]["agents"], why(fleet, second)["code"]) == ([], "hourly_cap")
    fleet.advance(hours=1)
    way.start(second)


def test_preemption_never_counts_and_ends_the_run_with_or_without_its_id(way):
    fleet = way.fleet
    fleet.set(max_runs_per_task=2)
    task = fleet.task(assigned_to_agent="coder", priority="low")
    for _ in range(3):
        run = way.start(task)["run_id"]
        urgent = fleet.task(assigned_to_agent="coder", priority="urgent")
        assert fleet.cycle()["dispatch"]["agents"][0]["preempted"] == [task]
        for named in ({}, {"run_id": run}):
            with pytest.raises(Conflict, match=r"is over \(preempted\)"):
                fleet.status(task, "done", by="coder", **named)
        way.exits(task, how="stopped")
        fleet.status(urgent, "cancelled")
    way.start(task)


def test_runs_that_an_agent_puts_down_count_until_a_person_unblocks_the_task(way):
    fleet = way.fleet
    fleet.set(max_runs_per_task=2)
    task = fleet.task(assigned_to_agent="coder")

    def run_once(status):
        way.start(task)
        way.report(task, status, note="Later")
        way.exits(task)

    run_once("todo")
    run_once("blocked")
    fleet.status(task, "todo")
    run_once("todo")
    run_once("todo")
    way.refuses(task, "has had 2 runs")
    assert status_of(fleet, task) == "blocked"


@pytest.mark.parametrize("how", ["reassigned", "handed off"])
def test_nobody_starts_a_task_until_our_last_program_on_it_is_gone(way, how):
    fleet, sender = way.fleet, Way(way.fleet, "worker")
    task = fleet.task()
    run = sender.start(task, "sender")["run_id"]
    if how == "reassigned":
        fleet.call("task_assign", task_id=task, assigned_to_agent="coder")
    else:
        fleet.call("handoff", by="sender", action="create", task_id=task, to_agent="coder", run_id=run)
    way.refuses(task, "last program of sender")
    assert fleet.cycle()["dispatch"]["agents"] == []
    if how == "reassigned":
        # Its worker is frozen, and the guard has ended the program by the end of the lease.
        fleet.advance(minutes=5)
    else:
        sender.exits(task, "sender")
    way.start(task)


def test_a_parent_comes_after_its_subtasks_which_wait_for_its_prerequisites(way):
    fleet = way.fleet
    design = fleet.task(assigned_to_agent="human")
    epic = fleet.task("Checkout", description="So that people can pay", depends_on=[design], priority="urgent")
    part = fleet.task(parent_task_id=epic)
    leaf = fleet.task(parent_task_id=part)
    way.refuses(leaf, "#1, the prerequisite of its parent #2")
    fleet.status(design, "done")
    if way.name != "worker":
        way.refuses(part, "#4, its subtask")
    way.start(leaf)
    way.report(leaf, "done")
    way.exits(leaf)
    assert way.start(part) and fleet.get(part)["parent"]["description"] == "So that people can pay"
    extra = fleet.task(by="coder", parent_task_id=part, assigned_to_agent="human")
    with pytest.raises(Conflict, match="#5, its subtask"):
        way.report(part, "done")
    fleet.status(extra, "cancelled")
    way.report(part, "done")
    way.exits(part)
    way.start(epic)


def test_a_subtask_that_waits_for_its_parent_does_not_hold_it(fleet):
    plan = [
        {"key": "design", "title": "Design"},
        {"key": "build", "title": "Build", "depends_on": "design"},
        {"title": "Announce", "follows": ["build"], "parent": "design"},
    ]
    fleet.call("task_plan", tasks=plan)
    for expected in (1, 2, 3):
        claimed = fleet.call("task_claim", by="coder")
        assert claimed["id"] == expected
        fleet.status(expected, "done", by="coder", run_id=claimed["run_id"])


@pytest.mark.parametrize("order", ["blocks first", "prerequisite is quicker"])
def test_a_task_that_was_blocked_for_a_prerequisite_returns_by_itself_in_silence(way, order):
    fleet = way.fleet
    task = fleet.task(assigned_to_agent="coder")
    way.start(task)
    needed = fleet.task(by="coder", not_before="+3h")
    depend(fleet, task, needed, by="coder")
    if order == "blocks first":
        way.report(task, "blocked", note="Needs #2")
        way.exits(task)
        fleet.advance(hours=2)
        fleet.cycle()
        assert (status_of(fleet, task), fleet.items("escalation_query")) == ("blocked", [])
        fleet.status(needed, "done")
    else:
        fleet.status(needed, "done")
        way.report(task, "blocked", note="Needs #2")
        way.exits(task)
    way.start(task)
    assert way.report(task, "blocked", note="Needs the key")["status"] == "blocked"


def test_a_task_that_a_person_blocked_stays_blocked_after_its_prerequisite(fleet):
    first = fleet.task()
    task = fleet.task(depends_on=[first], assigned_to_agent="coder")
    fleet.status(task, "blocked", note="Wait for legal")
    fleet.status(first, "done")
    assert status_of(fleet, task) == "blocked"


def test_done_is_refused_once_with_a_comment_or_rewrite_that_its_agent_has_not_seen(way):
    fleet = way.fleet
    task = fleet.task()
    way.start(task)
    fleet.call("task_comment", task_id=task, content="Use the new API")
    fleet.call("task_comment", task_id=task, content="A secret", is_internal=True)
    fleet.call("task_update", task_id=task, description="Only on staging")
    with pytest.raises(Conflict, match=r"(?s)Use the new API.*Only on staging") as refusal:
        way.report(task, "done")
    assert "secret" not in refusal.value.message
    assert way.report(task, "done")["status"] == "done"
    assert fleet.inbox("coder") == []


@pytest.mark.parametrize("through", ["agent_inbox", "agent_heartbeat", "task_query"])
def test_an_agent_that_has_read_a_comment_may_finish(way, through):
    fleet = way.fleet
    task = fleet.task()
    way.start(task)
    fleet.call("task_comment", task_id=task, content="Use the new API")
    arguments = {"action": "get", "id": task} if through == "task_query" else {}
    assert "Use the new API" in str(fleet.call(through, by="coder", **arguments))
    assert way.report(task, "done")["status"] == "done"


def test_a_comment_wakes_a_pushed_agent(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.configure(f'[transports.default]\ncommand = ["{fleet.script("wake", f"cat >> {fleet.home}/woken")}"]')
    fleet.agent("coder")
    fleet.status(fleet.task(), "in_progress", by="coder")
    fleet.call("task_comment", task_id=1, content="Use the new API")
    fleet.cycle()
    assert "Use the new API" in (fleet.home / "woken").read_text()


def test_one_of_a_workers_programs_does_not_read_anothers_comment(fleet):
    fleet.agent("coder", max_concurrent_tasks=2)
    fleet.task(), fleet.task()
    runs = [fleet.call("worker", by="coder", action="claim", **WORKER | {"slot": n})["task"]["run_id"] for n in (0, 1)]
    fleet.call("task_comment", task_id=2, content="For the second")
    for named in ({}, {"run_id": runs[0]}):
        assert fleet.inbox("coder", **named) == fleet.call("agent_heartbeat", by="coder", **named)["updates"] == []
    fleet.call("worker", by="coder", action="finish", run_id=runs[1], how="exited", exit_code=0, done_on_exit=True)
    assert (status_of(fleet, 2), fleet.get(2)["runs"][-1]["outcome"]) == ("todo", "released")


def test_an_unanswered_question_holds_a_blocked_task_whoever_has_it(way):
    fleet = way.fleet
    fleet.agent("asker")
    task = fleet.task(assigned_to_agent="asker")
    asked = [fleet.call("escalation_trigger", by="asker", task_id=task, reason=it)["id"] for it in ("Drop it?", "Now?")]
    fleet.status(task, "blocked", by="asker", note="Asked")
    with pytest.raises(Conflict, match="Drop it"):
        fleet.status(task, "todo", by="asker")
    fleet.call("handoff", by="asker", action="create", task_id=task, to_agent="other")
    fleet.call("task_assign", task_id=task, assigned_to_agent="asker")
    fleet.call("agent_deregister", agent_id="asker")
    way.refuses(task, "Drop it")
    fleet.call("task_assign", task_id=task, assigned_to_agent="coder")
    fleet.call("escalation_respond", escalation_id=asked[0], response="resolve", message="Yes")
    way.refuses(task, "Now")
    fleet.call("escalation_respond", escalation_id=asked[1], response="resolve", message="Yes")
    way.start(task)


def test_a_handoff_can_be_rejected_during_the_run_that_accepted_it(way):
    fleet = way.fleet
    first, second = (fleet.call("handoff", by="author", action="create", to_agent="coder", title=it) for it in "ab")
    way.start(first["task_id"])
    assert fleet.call("handoff", by="coder", action="reject", id=first["id"], reason="No tests")["status"] == "rejected"
    way.exits(first["task_id"])
    assert fleet.get(first["task_id"]).items() >= {"status": "todo", "assigned_to_agent": "author"}.items()
    way.start(second["task_id"])
    way.report(second["task_id"], "todo")
    with pytest.raises(Conflict, match="already accepted"):
        fleet.call("handoff", by="coder", action="reject", id=second["id"])


def test_a_default_token_cannot_meddle_with_anothers_task(fleet):
    fleet.agent("meddler")
    theirs, own = fleet.task(assigned_to_agent="coder"), fleet.task(by="meddler")
    triaged, special = fleet.task(triage=True, requires="gpu"), fleet.task(requires="gpu")
    refused = [
        ("task_dependencies", {"action": "add", "task_id": theirs, "depends_on_task_id": own}),
        ("task_create", {"title": "T", "parent_task_id": theirs, "assigned_to_agent": "meddler"}),
        ("task_update", {"task_id": own, "parent_task_id": theirs}),
        ("worklog_add", {"task_id": theirs, "time_spent_minutes": 5}),
        ("worklog_add", {"task_id": theirs, "action": "status_change"}),
        ("task_assign", {"task_id": triaged, "assigned_to_agent": "meddler"}),
        ("handoff", {"action": "create", "task_id": triaged, "to_agent": "friend"}),
        ("task_assign", {"task_id": special, "assigned_to_agent": "meddler"}),
        ("task_status", {"task_id": special, "status": "in_progress"}),
    ]
    for tool, arguments in refused:
        with pytest.raises((Forbidden, Conflict)):
            fleet.call(tool, by="meddler", **arguments)
    depend(fleet, theirs, own, by="meddler", dependency_type="related")
    fleet.call("worklog_add", by="meddler", task_id=theirs, notes="A remark")
    assert (fleet.get(theirs)["is_blocked"], fleet.get(theirs)["actual_minutes"]) == (False, 0)


def test_a_key_that_another_agent_used_for_another_task_is_a_conflict(fleet):
    first = fleet.call("task_create", by="a", title="One", idempotency_key="k")
    assert "duplicate" not in first
    for agent in "ab":
        assert fleet.call("task_create", by=agent, title="One", idempotency_key="k") == first | {"duplicate": True}
    with pytest.raises(Conflict, match="belongs to task 1"):
        fleet.task("Two", by="b", idempotency_key="k")
    with pytest.raises(Conflict, match="belongs to task 1"):
        fleet.call("task_plan", by="b", tasks=[{"title": "Two", "idempotency_key": "k"}])


def test_an_agent_that_may_not_start_tasks_is_given_none_and_is_named(fleet):
    fleet.configure('[transports.default]\ncommand = ["true"]')
    fleet.agent("reader")
    fleet.call("permission_manage", action="set", agent_id="reader", groups="read_all")
    unassigned, assigned = fleet.task(), fleet.task(assigned_to_agent="reader")
    assert fleet.cycle()["dispatch"]["agents"] == []
    assert fleet.get(unassigned)["assigned_to_agent"] is None
    assert "reader, which lacks the permission group tasks_write" in why(fleet, assigned)["reason"]
    assert "lacks the permission group tasks_write" in fleet.cli("doctor").stdout


def test_an_agents_activity_does_not_renew_a_workers_lease(fleet):
    task = fleet.task()
    Way(fleet, "worker").start(task)
    for tool, arguments in (("agent_heartbeat", {}), ("worklog_add", {"task_id": task, "notes": "Alive"})):
        fleet.advance(minutes=2)
        fleet.call(tool, by="coder", **arguments)
    fleet.advance(minutes=1)
    assert fleet.get(task)["runs"][-1]["outcome"] == "lapsed"


def test_no_agent_may_use_anothers_worker_run(fleet):
    run = Way(fleet, "worker").start(fleet.task())["run_id"]
    for arguments in ({"action": "renew"}, {"action": "finish", "how": "stopped"}):
        with pytest.raises(Forbidden, match="does not belong"):
            fleet.call("worker", by="other", run_id=run, **arguments)


def test_a_finish_can_claim_the_next_task(fleet):
    fleet.task(), fleet.task(depends_on=[1])
    first = fleet.call("task_claim", by="coder", lease_minutes=5)
    done = fleet.json("task", "status", 1, "done", "--next", "--run", first["run_id"], "--as", "coder")
    assert (done["status"], done["next"]["id"], done["next"]["lease_expires_at"]) == ("done", 2, "2027-01-04T12:05:00Z")
    assert fleet.status(2, "done", by="coder", run_id=done["next"]["run_id"], claim_next=True)["next"] is None
    with pytest.raises(Empty):
        fleet.call("task_claim", by="coder")


def test_a_program_that_reports_done_and_then_hangs_is_wound_down(live_fleet, monkeypatch):
    monkeypatch.setattr("taskctl.worker.leases._WIND_DOWN_SECONDS", 0.1)
    for name, value in live_fleet.variables().items():
        monkeypatch.setenv(name, value)
    task = live_fleet.task()
    work(live_fleet, "taskctl task status $TASKCTL_TASK done; sleep 600", lease="6s")
    [run] = live_fleet.items("run_query", task_id=task)
    assert (run["outcome"], run["exit_code"]) == ("done", -signal.SIGTERM)


def test_a_receipt_for_an_earlier_attempt_changes_nothing(fleet):
    with fleet.board().write() as tx:
        [message] = send(tx, [Outgoing("coder", "notice", "Hello")])
        tx.update(messages, message, {"status": "sending", "attempts": 2})
    for attempt, status in ((1, "sending"), (2, "sent")):
        record_receipt(fleet.board(), Receipt([(message, attempt)]))
        with fleet.board().read() as tx:
            assert tx.get(messages, message, "message")["status"] == status


def test_a_worker_claims_its_next_task_with_its_finish(live_fleet):
    class Counting:
        def __init__(self):
            self.session, self.actions = live_fleet.session("coder"), []

        def call(self, tool, arguments):
            self.actions.append(arguments.get("action"))
            return self.session.call(tool, arguments)

    live_fleet.call("task_plan", tasks=["One", "Two", "Three"])
    work(live_fleet, "true", client := Counting(), done_on_exit=True)
    assert (client.actions.count("claim"), client.actions.count("finish")) == (1, 3)


def test_done_for_a_version_from_before_the_review_approves_nothing(fleet):
    task = fleet.task(reviewer="human")
    seen = fleet.get(task)["version"]
    fleet.status(task, "done", by="coder")
    with pytest.raises(Conflict, match="changed"):
        fleet.status(task, "done", if_version=seen)


def test_a_reviewer_gives_no_verdict_from_a_run_that_is_over_or_ahead_of_a_new_subtask(fleet):
    task = fleet.task(reviewer="critic")
    fleet.status(task, "done", by="coder")
    stale = fleet.call("task_claim", by="critic")["run_id"]
    fleet.advance(minutes=31)
    for tool, more in (("task_approve", {}), ("task_reject", {"reason": "No"}), ("task_status", {"status": "done"})):
        with pytest.raises(Conflict, match="is over"):
            fleet.call(tool, by="critic", task_id=task, run_id=stale, **more)
    part = fleet.task(parent_task_id=task)
    with pytest.raises(Conflict, match="now waits for #2"):
        fleet.call("task_approve", by="critic", task_id=task)
    fleet.status(part, "cancelled")
    assert fleet.call("task_approve", by="critic", task_id=task)["status"] == "done"


def test_a_deregistered_reviewers_program_can_still_fail(fleet):
    task = fleet.task(reviewer="critic")
    fleet.status(task, "done", by="coder")
    fleet.agent("critic")
    run = fleet.call("worker", by="critic", action="claim", **WORKER)["task"]["run_id"]
    fleet.call("agent_deregister", agent_id="critic")
    assert (
        fleet.call("worker", by="critic", action="finish", run_id=run, how="exited", exit_code=1)["status"] == "review"
    )


def test_the_limit_on_descendants_takes_no_task_out_of_review(fleet):
    fleet.set(max_spawned_tasks=1)
    root, task = fleet.task(by="coder"), fleet.task(by="coder", reviewer="human")
    fleet.task(by="coder", parent_task_id=root)
    fleet.status(task, "done", by="coder")
    with pytest.raises(Conflict, match="which is review"):
        fleet.call("task_update", by="coder", task_id=task, parent_task_id=root)
