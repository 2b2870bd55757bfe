import json
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from taskctl.errors import Conflict, Empty, Forbidden, Invalid, NotFound
from taskctl.store.tables.runs import pullers
from taskctl.tools.session import Session
from tests.harness import eventually


def claim(fleet, by="coder", **arguments):
    return fleet.call("task_claim", by=by, **arguments)


def finish(fleet, claimed, status="done", **more):
    return fleet.status(claimed["id"], status, by=claimed["assigned_to_agent"], run_id=claimed["run_id"], **more)


def pulling(fleet):
    with fleet.board().read() as tx:
        return tx.values(sa.select(pullers.c.agent_id))


def test_claims_follow_the_queue_and_pass_over_what_is_not_ready_or_not_theirs(fleet):
    fleet.agent("coder", capabilities=["python"], max_concurrent_tasks=10)
    low = fleet.task(priority="low", assigned_to_agent="coder")
    old = fleet.task(requires=["Python"])
    due = fleet.task(deadline="+1d", assigned_to_agent="coder")
    urgent = fleet.task(priority="urgent")
    for barred in (
        {"requires": ["python", "rust"]},
        {"assigned_to_agent": "other"},
        {"triage": True},
        {"not_before": "+1h"},
        {"depends_on": [low]},
    ):
        fleet.task(priority="urgent", **barred)
    assert [claim(fleet)["id"] for _ in range(4)] == [urgent, due, old, low]
    with pytest.raises(Empty, match="No task is ready"):
        claim(fleet)


def test_the_printed_commands_work_and_a_second_process_gets_conflict(fleet):
    fleet.task(description="The details")
    claimed = fleet.json("task", "claim", "--as", "coder", "--wait")
    assert (claimed["status"], claimed["description"]) == ("in_progress", "The details")
    assert claimed["lease_expires_at"] == "2027-01-04T12:30:00Z"
    assert fleet.cli("task", "status", 1, "done", "--as", "coder").exit_code == 5
    for name in ("heartbeat", "escalate", "done", "done"):
        fleet.json(*shlex.split(claimed["commands"][name])[1:])
    assert [run["outcome"] for run in fleet.json("task", "runs", 1)["items"]] == ["done"]
    for name, status in {"blocked": "blocked", "release": "todo", "handoff": "todo"}.items():
        task = fleet.task()
        fleet.json(*shlex.split(claim(fleet, task_id=task)["commands"][name])[1:])
        assert fleet.get(task)["status"] == status


def test_an_empty_first_claim_still_registers_the_agent(fleet):
    assert fleet.cli("task", "claim", "--as", "coder").exit_code == 6
    assert [agent["agent_id"] for agent in fleet.items("agent_query", action="list")] == ["coder"]
    with pytest.raises(Invalid, match="by an agent"):
        claim(fleet, by="human")
    with pytest.raises(Forbidden):
        claim(fleet, agent_id="other")


def test_capacity_hours_status_and_pause_all_hold_a_claim_back(fleet):
    fleet.agent("coder", working_hours_start="13:00", working_hours_end="17:00")
    ordinary, _, authorised = fleet.task(), fleet.task(), fleet.task(after_hours_auth=True)
    first = claim(fleet, lease_minutes=600)
    assert first["id"] == authorised
    with pytest.raises(Empty, match="no free slot"):
        claim(fleet)
    finish(fleet, first)
    with pytest.raises(Empty, match="working hours"):
        claim(fleet)
    fleet.advance(hours=1)
    fleet.call("board_pause")
    with pytest.raises(Empty, match="paused"):
        claim(fleet)
    fleet.call("board_resume")
    fleet.call("agent_status_update", by="coder", status="maintenance")
    with pytest.raises(Empty, match="maintenance"):
        claim(fleet)
    fleet.call("agent_status_update", by="coder", status="busy")
    assert claim(fleet)["id"] == ordinary


def test_claiming_a_named_task_says_why_not(fleet):
    first = fleet.task(assigned_to_agent="other")
    refusals = {
        first: (Forbidden, "assigned to other"),
        fleet.task(depends_on=[first]): (Conflict, "prerequisite"),
        fleet.task(not_before="+1h"): (Conflict, "not_before"),
        fleet.task(requires=["rust"]): (Conflict, "rust"),
        fleet.task(triage=True): (Conflict, "triage"),
        fleet.task(status="done"): (Conflict, "is done"),
        99: (NotFound, "no task"),
    }
    for task, (error, words) in refusals.items():
        with pytest.raises(error, match=words):
            claim(fleet, task_id=task)


def test_a_lapsed_task_is_ready_at_once_as_it_was_and_the_stale_run_is_refused(fleet):
    fleet.agent("coder", max_concurrent_tasks=2)
    own, free = fleet.task(assigned_to_agent="coder"), fleet.task()
    stale = claim(fleet)
    claim(fleet)
    fleet.advance(minutes=30)
    assert [(fleet.get(task)["status"], fleet.get(task)["assigned_to_agent"]) for task in (own, free)] == [
        ("todo", "coder"),
        ("todo", None),
    ]
    fresh = claim(fleet)
    assert (fresh["id"], fresh["runs"][0]["outcome"]) == (own, "lapsed")
    with pytest.raises(Conflict, match="lapsed"):
        finish(fleet, stale)
    assert finish(fleet, fresh)["status"] == "done"


def test_heartbeats_and_activity_renew_a_lease(fleet):
    task = fleet.task()
    claimed = claim(fleet, lease_minutes=10)
    signs = [("agent_heartbeat", {}), ("task_comment", {"task_id": task, "content": "Half way"})]
    signs += [
        ("worklog_add", {"task_id": task, "notes": "x"}),
        ("output_record", {"task_id": task, "key": "k", "value": 1}),
    ]
    for tool, arguments in signs:
        fleet.advance(minutes=9)
        fleet.call(tool, by="coder", **arguments)
    fleet.advance(minutes=9)
    assert finish(fleet, claimed)["status"] == "done"


def test_racing_claims_never_share_a_task(fleet):
    tasks = [fleet.task() for _ in range(5)]

    def attempt(number):
        try:
            return claim(fleet, by=f"agent{number}")["id"]
        except Empty:
            return None

    with ThreadPoolExecutor(10) as pool:
        assert sorted(filter(None, pool.map(attempt, range(10)))) == tasks


def test_an_offered_task_holds_the_slot_comes_first_and_is_consumed(fleet):
    fleet.agent("coder")
    offered = fleet.task(assigned_to_agent="coder", priority="low")
    fleet.cycle()
    better = fleet.task(priority="high")
    with pytest.raises(Conflict, match=f"held for task {offered}"):
        claim(fleet, task_id=better)
    assert claim(fleet)["id"] == offered
    assert fleet.inbox("coder") == []


def test_a_task_that_is_claimed_over_and_over_reaches_a_person_whose_answer_starts_it_afresh(fleet):
    fleet.set(max_runs_per_task=2)
    task = fleet.task()
    for round_number in (1, 2):
        for _ in range(2):
            finish(fleet, claim(fleet), "todo")
        with pytest.raises(Empty):
            claim(fleet)
        assert fleet.get(task)["status"] == "blocked"
        [alert] = fleet.items("escalation_query", status="pending")
        assert (alert["id"], alert["to_agent"], alert["trigger_condition"]) == (round_number, "human", "run_failed")
        fleet.call("escalation_respond", escalation_id=alert["id"], response="resolve")


def test_a_reopened_task_and_one_that_the_dispatcher_capped_start_afresh(fleet):
    fleet.set(max_runs_per_task=1)
    task = fleet.task(assigned_to_agent="coder")
    finish(fleet, claim(fleet))
    fleet.status(task, "todo")
    finish(fleet, claim(fleet), "todo")
    fleet.cycle()
    [alert] = fleet.items("escalation_query", status="pending")
    fleet.call("escalation_respond", escalation_id=alert["id"], response="resolve")
    assert claim(fleet)["id"] == task


def test_a_cap_reached_again_is_told_again_though_the_first_alert_was_never_answered(fleet):
    fleet.set(max_runs_per_task=1)
    task = fleet.task()
    for _ in range(2):
        finish(fleet, claim(fleet), "todo")
        with pytest.raises(Empty):
            claim(fleet)
        fleet.status(task, "todo")
    assert len(fleet.items("escalation_query")) == 2


def test_the_hourly_cap_slides(fleet):
    fleet.agent("coder", max_runs_per_hour=2)
    for _ in range(4):
        fleet.task()
    for _ in range(2):
        finish(fleet, claim(fleet))
        fleet.advance(minutes=20)
    with pytest.raises(Empty, match="max_runs_per_hour of 2"):
        claim(fleet)
    fleet.advance(minutes=20)
    finish(fleet, claim(fleet))
    with pytest.raises(Empty, match="max_runs_per_hour"):
        claim(fleet)


@pytest.mark.parametrize("cause", ["new task", "lapse", "not_before", "hours"])
def test_a_waiting_claim_notices_by_itself(fleet, cause):
    fleet.agent("coder", working_hours_start="13:00" if cause == "hours" else "9:00", working_hours_end="17:00")
    if cause != "new task":
        fleet.task(not_before="+1h" if cause == "not_before" else None)
    if cause == "lapse":
        claim(fleet, by="other")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(claim, fleet, wait_seconds=60)
        eventually(lambda: pulling(fleet))
        fleet.task() if cause == "new task" else fleet.advance(hours=1)
        assert waiting.result()["id"] == 1
    assert pulling(fleet) == []


def test_a_waiting_claim_takes_no_write_lock_and_claims_nothing_once_stopped(fleet, monkeypatch):
    fleet.agent("coder")
    fleet.call("board_pause")
    board, writers = fleet.board("coder"), []
    begin = board.engine.begin

    def counting(connection, write, *more, **named):
        writers.append((threading.current_thread() is not threading.main_thread(), write))
        return begin(connection, write, *more, **named)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Session(board).call, "task_claim", {"wait_seconds": 60})
        eventually(lambda: pulling(fleet))
        monkeypatch.setattr(board.engine, "begin", counting)
        task = fleet.task(assigned_to_agent="coder")
        eventually(lambda: fleet.task(triage=True) and writers.count((True, False)) >= 3)
        assert (True, True) not in writers
        board.stop.set()
        fleet.call("board_resume")
        with pytest.raises(Empty):
            waiting.result()
    assert (fleet.get(task)["status"], pulling(fleet)) == ("todo", [])


def test_a_wait_that_runs_out_exits_6_and_its_number_is_not_a_task(sqlite_fleet):
    result = sqlite_fleet.cli("task", "claim", "--wait", "0.1", "--as", "coder")
    assert (result.exit_code, json.loads(result.stderr)["error"]["code"]) == (6, "empty")


def test_a_lapsed_holder_cannot_finish_by_leaving_out_its_run(fleet):
    task = fleet.task(assigned_to_agent="a")
    fleet.call("task_claim", by="a")
    fleet.advance(minutes=31)
    with pytest.raises(Conflict, match="lapsed"):
        fleet.status(task, "done", by="a")
    fleet.status(task, "in_progress", by="a")
    assert fleet.status(task, "done", by="a")["status"] == "done"
