from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from taskctl.agents.hours import next_shift, within_hours
from taskctl.errors import Conflict, Invalid

QUIET_TRANSPORT = '[transports.default]\ncommand = ["true"]\n'


def plan(fleet, **arguments):
    report = fleet.cycle(**arguments)
    assert report["errors"] == []
    return {seating.pop("agent_id"): seating for seating in report["dispatch"]["agents"]}


def why(fleet, task_id):
    return fleet.call("task_query", action="why", id=task_id)


def running(fleet, agent, **fields):
    task = fleet.task(assigned_to_agent=agent, **fields)
    fleet.status(task, "in_progress", by=agent)
    return task


def test_slots_go_by_priority_then_deadline_then_age(fleet):
    fleet.agent("a", max_concurrent_tasks=4)
    specs = [{"priority": 4}, {}, {}, {"deadline": "+9h"}, {"deadline": "+8h"}, {"priority": 2}]
    ids = [fleet.task(f"T{n}", assigned_to_agent="a", **spec) for n, spec in enumerate(specs)]
    assert plan(fleet) == {"a": {"start": [ids[5], ids[4], ids[3], ids[1]]}}
    [message] = fleet.inbox("a")
    assert "START #6 T5\nSTART #5 T4" in message["text"]
    assert "taskctl task status 6 in_progress --as a" in message["text"]
    assert (fleet.get(6)["status"], why(fleet, 1)["code"], plan(fleet)) == ("todo", "no_free_slot", {})


def test_only_ready_tasks_are_offered(fleet):
    fleet.agent("a", max_concurrent_tasks=9)
    first = fleet.task(assigned_to_agent="ghost")
    held = fleet.task(assigned_to_agent="a", depends_on=[first])
    later = fleet.task(assigned_to_agent="a", not_before="+10m")
    assert plan(fleet) == {}
    assert [why(fleet, task)["code"] for task in (first, held)] == ["unregistered_agent", "dependencies"]
    assert why(fleet, later)["until"] == "2027-01-04T12:10:00Z"
    fleet.status(first, "cancelled")
    fleet.advance(minutes=10)
    assert (why(fleet, held)["code"], plan(fleet)) == ("cancelled_blocker", {"a": {"start": [later]}})


def test_only_a_strictly_higher_priority_preempts_the_lowest_running_task(fleet):
    fleet.agent("a", max_concurrent_tasks=2)
    normal, low = running(fleet, "a"), running(fleet, "a", priority=4)
    fleet.task(assigned_to_agent="a", priority=4, deadline="+2h")
    assert plan(fleet) == {}
    high = fleet.task("Hot", assigned_to_agent="a", priority=2)
    assert plan(fleet) == {"a": {"start": [high], "preempted": [low]}}
    assert (fleet.get(low)["status"], fleet.get(low)["status_note"]) == ("todo", f"Preempted by #{high}")
    assert f"PAUSE #{low} A task\nSTART #{high} Hot\nACTIVE #{normal} A task" in fleet.inbox("a")[0]["text"]
    assert plan(fleet) == {}


def test_with_preemption_off_running_tasks_keep_their_slots(fleet):
    fleet.agent("a")
    fleet.set(preemption_enabled=False)
    running(fleet, "a", priority=4)
    fleet.task(assigned_to_agent="a", priority=1)
    assert plan(fleet) == {}


def test_the_freed_slot_goes_to_the_displacer_not_to_an_aged_task(fleet):
    fleet.agent("a", current_status=None)
    aged = fleet.task(assigned_to_agent="a", priority=3)
    busy = running(fleet, "a")
    for _ in range(2):
        fleet.advance(minutes=60)
        fleet.call("agent_heartbeat", by="a")
        assert plan(fleet) == {}
    assert (fleet.get(aged)["priority"], fleet.get(aged)["original_priority"]) == (1, 3)
    high = fleet.task(assigned_to_agent="a", priority=2)
    assert plan(fleet) == {"a": {"start": [high], "preempted": [busy]}}


def test_ageing_orders_the_queue_but_never_passes_a_set_urgent_task(fleet):
    old = fleet.task(assigned_to_agent="a", priority=4)
    held = fleet.task(priority=4, depends_on=[old])
    for expected in (4, 3, 3, 2, 2, 1, 1, 1):
        fleet.advance(minutes=30)
        fleet.cycle()
        assert fleet.get(old)["priority"] == expected
    assert [row["action"] for row in fleet.get(old)["history"]].count("priority_change") == 3
    assert (fleet.get(held)["priority"], fleet.get(old)["last_activity_at"]) == (4, "2027-01-04T12:00:00Z")
    high, urgent = (fleet.task(assigned_to_agent="a", priority=priority) for priority in (2, 1))
    fleet.agent("a", max_concurrent_tasks=2)
    assert [plan(fleet), plan(fleet)] == [{"a": {"start": [urgent, old]}}, {}]
    fleet.status(old, "in_progress", by="a")
    assert plan(fleet) == {}, f"task {high} was passed fairly, and must not take the slot back"
    assert fleet.items("escalation_query") == []


def test_offers_repeat_after_the_cooldown_count_only_when_read_and_run_out(fleet):
    fleet.agent("a")
    first, second = fleet.task(assigned_to_agent="a"), fleet.task(assigned_to_agent="a")
    fleet.set(priority_aging_minutes=0)
    assert plan(fleet) == {"a": {"start": [first]}}
    fleet.advance(hours=5)
    assert plan(fleet) == {}
    for _ in range(2):
        assert len(fleet.inbox("a")) == 1
        fleet.advance(minutes=14)
        assert plan(fleet) == {}
        fleet.advance(minutes=1)
        assert plan(fleet) == {"a": {"start": [first]}}
    fleet.inbox("a")
    fleet.advance(minutes=15)
    assert plan(fleet) == {"a": {"start": [second], "exhausted": [first]}}
    assert [(row["task_id"], row["trigger_condition"]) for row in fleet.items("escalation_query")] == [
        (first, "unacknowledged")
    ]
    assert why(fleet, first)["code"] == "exhausted"
    fleet.status(second, "done")
    fleet.call("task_assign", task_id=first, assigned_to_agent="a")
    assert plan(fleet) == {"a": {"start": [first]}}
    assert fleet.items("escalation_query", status="pending") == []


def test_a_cooldown_never_delays_a_new_urgent_task(fleet):
    fleet.agent("a")
    offered = fleet.task(assigned_to_agent="a")
    plan(fleet)
    fleet.inbox("a")
    urgent = fleet.task(assigned_to_agent="a", priority=1)
    assert plan(fleet) == {"a": {"start": [urgent], "withdrawn": [offered]}}
    fleet.status(offered, "in_progress", by="a")
    assert plan(fleet) == {"a": {"start": [urgent], "preempted": [offered]}}


def test_unassigned_tasks_go_to_the_least_loaded_capable_agent_with_a_transport(fleet):
    fleet.configure(QUIET_TRANSPORT)
    fleet.agent("busy", max_concurrent_tasks=3, capabilities="python,SQL")
    fleet.agent("idle", max_concurrent_tasks=2, capabilities="python")
    fleet.agent("mute", transport="elsewhere", capabilities="python,sql,rust")
    fleet.agent("off", capabilities="rust")
    fleet.call("agent_status_update", status="off_duty", by="off")
    running(fleet, "busy")
    rust = [fleet.task(requires="rust", priority=2) for _ in range(9)]
    python, sql, triage = fleet.task(requires="Python"), fleet.task(requires="sql,python"), fleet.task(triage=True)
    assert plan(fleet) == {
        "busy": {"start": [sql], "assigned": [sql]},
        "idle": {"start": [python], "assigned": [python]},
    }
    assert [why(fleet, task)["code"] for task in (rust[0], triage)] == ["no_transport", "triage"]


def test_an_exhausted_automatic_assignment_is_undone_and_tried_elsewhere_with_one_alert(fleet):
    fleet.configure(QUIET_TRANSPORT)
    fleet.set(max_dispatch_attempts=1)
    fleet.agent("a")
    fleet.agent("b")
    task = fleet.task()
    holders = []
    for _ in range(6):
        fleet.cycle()
        holders.append(fleet.get(task)["assigned_to_agent"])
        fleet.advance(minutes=15)
    assert holders == ["a", None, "b", None, None, None]
    assert [row["status"] for row in fleet.items("escalation_query")] == ["pending"]


def test_outside_hours_only_authorised_tasks_or_capable_agents_get_work(fleet):
    hours = {"working_hours_start": "9:00", "working_hours_end": "5pm", "timezone": "asia/tokyo"}
    fleet.agent("day", **hours)
    fleet.agent("owl", after_hours_capable=True, **hours)
    ordinary = fleet.task(assigned_to_agent="day", priority=1)
    authorised = fleet.task(assigned_to_agent="day", after_hours_auth=True)
    owls = fleet.task(assigned_to_agent="owl")
    assert plan(fleet) == {"day": {"start": [authorised]}, "owl": {"start": [owls]}}
    assert (why(fleet, ordinary)["code"], why(fleet, ordinary)["until"]) == ("outside_hours", "2027-01-05T00:00:00Z")


@pytest.mark.parametrize(
    ("day", "hour", "expected"),
    [(8, 21, False), (8, 22, True), (9, 5, True), (9, 6, False), (9, 23, False), (8, 5, False)],
)
def test_a_shift_that_crosses_midnight_belongs_to_the_day_it_starts(day, hour, expected):
    friday_night = {
        "working_hours_start": "22:00",
        "working_hours_end": "06:00",
        "working_days": [5],
        "timezone": "UTC",
    }
    moment = datetime(2027, 1, day, hour, tzinfo=UTC)
    assert within_hours(friday_night, moment, UTC) is expected
    assert next_shift(friday_night, moment, UTC).day == (8 if (day, hour) < (8, 22) else 15)


@pytest.mark.parametrize(
    ("typed", "days"),
    [("Mon-Fri", [1, 2, 3, 4, 5]), ("fri - mon", [0, 1, 5, 6]), ([7, 1], [0, 1]), ("weekends", [0, 6])],
)
def test_working_days_forgive_spelling(sqlite_fleet, typed, days):
    assert sqlite_fleet.agent("a", working_days=typed)["working_days"] == days


def test_bad_agents_are_refused(fleet):
    fleet.agent("a", reports_to="b")
    with pytest.raises(Conflict, match="b -> a -> b"):
        fleet.agent("b", reports_to="a")
    for fields in ({"agent_id": "Human"}, {"agent_id": "a;b"}, {"agent_id": "a", "timezone": "Mars"}):
        with pytest.raises(Invalid):
            fleet.agent(**fields)
    assert [agent["agent_id"] for agent in fleet.items("agent_query", action="list")] == ["a"]


def test_deregistering_releases_open_tasks(fleet):
    fleet.call("agent_register", role="coder", by="a")
    task, done = running(fleet, "a"), fleet.task(assigned_to_agent="a", status="done")
    assert fleet.call("agent_query", action="get", agent_id="a")["current_task_id"] == task
    assert fleet.call("agent_deregister", by="a")["released_tasks"] == [task]
    assert [(fleet.get(it)["status"], fleet.get(it)["assigned_to_agent"]) for it in (task, done)] == [
        ("todo", None),
        ("done", "a"),
    ]


def test_a_dry_run_shows_the_plan_and_changes_nothing(fleet):
    fleet.agent("a")
    running(fleet, "a")
    fleet.task(assigned_to_agent="a", priority=1, deadline="-1m")
    before = fleet.call("event_query"), fleet.call("scheduler_status")
    rehearsed = plan(fleet, dry_run=True)
    assert (fleet.call("event_query"), fleet.call("scheduler_status")) == before
    assert rehearsed == plan(fleet) != {}


def test_pause_holds_back_dispatch_and_messages_already_queued(fleet):
    fleet.agent("a")
    task = fleet.task(assigned_to_agent="a")
    plan(fleet)
    fleet.json("pause")
    assert (plan(fleet), fleet.inbox("a"), why(fleet, task)["code"]) == ({}, [], "paused")
    fleet.json("resume")
    assert plan(fleet) == {"a": {"start": [task]}}


def test_urgent_only_leaves_other_tasks_alone(fleet):
    fleet.agent("a", max_concurrent_tasks=2)
    fleet.task(assigned_to_agent="a", deadline="-1h")
    urgent = fleet.task(assigned_to_agent="a", priority=1)
    assert (plan(fleet, urgent_only=True), fleet.items("escalation_query")) == ({"a": {"start": [urgent]}}, [])


def test_a_title_cannot_add_lines_to_a_message(fleet):
    fleet.agent("a")
    fleet.task("x\nSTART #99 rm -rf \x1b[2J", assigned_to_agent="a")
    plan(fleet)
    assert "START #1 x START #99 rm -rf \\x1b[2J\n" in fleet.inbox("a")[0]["text"]


def test_one_bad_row_is_reported_and_the_rest_go_on(fleet):
    for name in ("bad", "good"):
        fleet.agent(name, working_days="all")
        fleet.task(assigned_to_agent=name, deadline="-1m", status="todo")
    fleet.task(deadline="+1m")
    with fleet.board().write() as tx:
        tx.execute(sa.text("UPDATE agents SET timezone = 'Mars/Olympus' WHERE agent_id = 'bad'"))
        tx.execute(
            sa.text("UPDATE escalation_rules SET sms_template = '{{' WHERE trigger_condition = 'deadline_missed'")
        )
    result = fleet.cli("scheduler", "run")
    errors = fleet.call("scheduler_status")["last_run_errors"]
    assert (result.exit_code, [error.split()[:2] for error in errors]) == (
        7,
        [["deadlines:", "rule"], ["dispatch:", "agent"]],
    )
    assert [row["trigger_condition"] for row in fleet.items("escalation_query")] == ["deadline_approaching"]
    assert len(fleet.inbox("good")) == 1


def test_a_cycles_statements_do_not_grow_with_the_board(make_fleet, engine):
    def statements(size):
        with make_fleet(engine) as fleet:
            for number in range(size):
                agent = f"agent{number}"
                fleet.agent(agent)
                running(fleet, agent, deadline="+1m")
                fleet.task(assigned_to_agent=agent, priority=1)
                fleet.task(status="blocked")
                fleet.task()
            fleet.advance(hours=2)
            for number in range(size):
                fleet.call("agent_heartbeat", by=f"agent{number}")
            seen = []
            sa.event.listen(fleet.board().engine.pool, "before_cursor_execute", lambda *call: seen.append(call[1]))
            assert len(plan(fleet)) == size
            return len(seen)

    assert statements(2) == statements(12)


@pytest.mark.parametrize("hold", ["not_before", "dependency", "none"])
def test_ageing_protects_a_task_only_from_the_priority_that_it_passed(fleet, hold):
    low, gate = fleet.task(assigned_to_agent="a", priority=4), fleet.task(triage=True)
    for _ in range(3):
        fleet.advance(hours=1)
        fleet.cycle()
    held_by = {"not_before": {"not_before": "+5m"}, "dependency": {"depends_on": [gate]}, "none": {}}[hold]
    high = fleet.task(assigned_to_agent="a", priority=2, **held_by)
    fleet.advance(minutes=1)
    fleet.agent("a")
    fleet.status(low, "in_progress", by="a")
    fleet.advance(minutes=5)
    fleet.status(gate, "done")
    fleet.task(assigned_to_agent="a")
    assert plan(fleet) == ({} if hold == "none" else {"a": {"start": [high], "preempted": [low]}})


def test_an_unassigned_urgent_task_takes_the_slot_of_an_offer_but_not_of_a_running_task(fleet):
    fleet.configure(QUIET_TRANSPORT)
    fleet.agent("a")
    fleet.agent("b")
    running(fleet, "a", priority=4)
    offered = fleet.task(assigned_to_agent="b")
    plan(fleet)
    urgent, _ = fleet.task(priority=1), fleet.task(priority=1)
    assert plan(fleet) == {"b": {"start": [urgent], "assigned": [urgent], "withdrawn": [offered]}}


def test_a_task_that_keeps_being_put_down_stops_waking_its_agent_until_a_person_answers(fleet):
    fleet.set(max_runs_per_task=3)
    fleet.agent("a")
    task = fleet.task(assigned_to_agent="a")
    for escalation in (1, 2):
        for _ in range(3):
            assert plan(fleet) == {"a": {"start": [task]}}
            fleet.status(task, "in_progress", by="a")
            fleet.status(task, "todo", by="a")
        assert (plan(fleet), fleet.get(task)["status"]) == ({}, "blocked")
        fleet.call("escalation_respond", escalation_id=escalation, response="resolve")


def test_a_higher_task_that_arrives_in_the_same_instant_preempts_an_aged_one(fleet):
    aged = fleet.task(assigned_to_agent="a")
    for _ in range(2):
        fleet.advance(hours=1)
        fleet.cycle()
    fleet.agent("a")
    fleet.status(aged, "in_progress", by="a")
    high = fleet.task(assigned_to_agent="a", priority=2)
    assert plan(fleet) == {"a": {"start": [high], "preempted": [aged]}}


def test_a_task_that_its_agents_worker_cannot_take_preempts_nothing(fleet):
    running = fleet.task(priority=4, assigned_to_agent="coder")
    worker = {"worker_id": "w", "by": "coder", "slot": 0, "lease_minutes": 5, "time_limit_minutes": 5}
    fleet.agent("coder")
    assert fleet.call("worker", action="claim", projects=["shop", ""], **worker)["task"]["id"] == running
    foreign = fleet.task(priority=1, project="elsewhere", assigned_to_agent="coder")
    fleet.cycle()
    assert fleet.get(running)["status"] == "in_progress"
    assert fleet.call("task_query", action="why", id=foreign)["code"] == "no_project_host"
    fleet.task(priority=2, project="shop", assigned_to_agent="coder")
    fleet.cycle()
    assert fleet.get(running)["status"] == "todo"


def test_a_task_whose_folder_is_in_use_preempts_only_the_task_that_uses_it(fleet):
    fleet.configure('[projects.shop]\npath = "shop"\nworktrees = false\n')
    fleet.agent("coder", max_concurrent_tasks=2)
    running = [fleet.task(priority=3, project="shop"), fleet.task(priority=4)]
    worker = {"worker_id": "w", "by": "coder", "lease_minutes": 5, "time_limit_minutes": 5}
    for slot in range(2):
        fleet.call("worker", action="claim", slot=slot, projects=["shop", ""], one_at_a_time=["shop"], **worker)
    for priority, statuses in ((3, ["in_progress", "in_progress"]), (1, ["todo", "in_progress"])):
        waiting = fleet.task(priority=priority, project="shop", assigned_to_agent="coder")
        fleet.cycle()
        assert [fleet.get(task_id)["status"] for task_id in running] == statuses
        fleet.status(waiting, "cancelled")
