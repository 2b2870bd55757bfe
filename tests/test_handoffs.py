import json

import pytest

from taskctl.errors import Conflict, Forbidden, Invalid

ACCOUNT = """\
task_id: 1
Done:
  - Wrote the API, and its tests
not done: The docs
decisions:
  - Auth: use JWT
constraints:
next-action: Review it
"""


def hand_off(fleet, by="coder", **fields):
    return fleet.call("handoff", action="create", by=by, **{"to_agent": "reviewer"} | fields)


def from_file(fleet, text, *more):
    (fleet.home / "handoff.yaml").write_text(text)
    return fleet.cli("handoff", "create", "--task-file", fleet.home / "handoff.yaml", *more)


def test_a_file_moves_the_task_wakes_the_receiver_and_joins_the_context(fleet):
    task = fleet.task("Users API", assigned_to_agent="coder", status="in_progress")
    assert from_file(fleet, ACCOUNT, "--from", "coder", "--to", "reviewer").exit_code == 0
    [message] = fleet.inbox("reviewer")
    assert "coder hands you #1 Users API" in message["text"] and "Next action: Review it" in message["text"]
    context = fleet.call("task_claim", by="reviewer")
    [handoff] = context["handoffs"]
    assert (context["id"], handoff["status"]) == (task, "accepted")
    assert [handoff[part] for part in ("done", "not_done", "decisions", "constraints")] == [
        ["Wrote the API, and its tests"],
        ["The docs"],
        ["Auth: use JWT"],
        [],
    ]
    with pytest.raises(Conflict, match="no longer yours"):
        fleet.status(task, "done", by="coder")


def test_flags_create_a_task_where_none_is_named(fleet):
    flags = ("--to", "reviewer", "--done", "a, b", "--done", "c", "--next-action", "Review it", "--priority", "high")
    handoff = fleet.json("handoff", "create", *flags, "--as", "coder")
    task = fleet.get(handoff["task_id"])
    assert handoff["done"] == ["a, b", "c"]
    assert (task["title"], task["priority"], task["assigned_to_agent"]) == ("Review it", 2, "reviewer")


def test_a_misspelt_key_names_the_right_one_and_changes_nothing(sqlite_fleet):
    result = from_file(sqlite_fleet, "to: reviewer\nfrom: coder\ndecisons: [x]\nnext_action: y\n")
    assert result.exit_code == 2
    assert "Did you mean decisions?" in json.loads(result.stderr)["error"]["message"]
    assert sqlite_fleet.items("task_query", action="list") == []


def test_rejecting_sends_it_back_with_the_reason(fleet):
    task = fleet.task(assigned_to_agent="coder")
    handoff = hand_off(fleet, task_id=task)
    with pytest.raises(Forbidden):
        fleet.call("handoff", action="reject", id=handoff["id"], by="stranger")
    for _ in range(2):
        fleet.call("handoff", action="reject", task_id=task, reason="No tests", by="reviewer")
    assert fleet.get(task)["assigned_to_agent"] == "coder"
    assert ["No tests" in message["text"] for message in fleet.inbox("coder")] == [True]
    assert fleet.inbox("reviewer") == []
    with pytest.raises(Conflict, match="already rejected"):
        fleet.call("handoff", action="accept", id=handoff["id"], by="reviewer")


def test_an_ignored_handoff_escalates_until_it_is_accepted(fleet):
    handoff = hand_off(fleet, next_action="Review it")
    fleet.advance(hours=2)
    fleet.cycle()
    assert [row["status"] for row in fleet.items("escalation_query", trigger_condition="handoff_ignored")] == [
        "pending"
    ]
    fleet.call("handoff", action="accept", id=handoff["id"], by="reviewer")
    assert [row["status"] for row in fleet.items("escalation_query", trigger_condition="handoff_ignored")] == [
        "expired"
    ]


def test_a_later_handoff_or_assignment_supersedes_one_that_waits(fleet):
    task = fleet.task(assigned_to_agent="coder", by="coder")
    hand_off(fleet, task_id=task)
    hand_off(fleet, task_id=task)
    hand_off(fleet, task_id=task, by="reviewer", to_agent="tester")
    fleet.call("task_assign", task_id=task, assigned_to_agent="coder")
    assert [row["status"] for row in fleet.items("handoff", action="list", task_id=task)] == ["superseded"] * 3


def test_handing_off_needs_the_task_its_run_and_someone_else(fleet):
    task = fleet.task()
    run_id = fleet.call("task_claim", by="coder")["run_id"]
    for error, fields in [
        (Forbidden, {"task_id": task, "by": "stranger"}),
        (Forbidden, {"task_id": task, "by": "stranger", "from_agent": "coder"}),
        (Conflict, {"task_id": task}),
        (Conflict, {"task_id": fleet.task(status="done")}),
        (Invalid, {"task_id": task, "run_id": run_id, "to_agent": "coder"}),
        (Invalid, {"task_id": task, "run_id": run_id, "title": "Another"}),
        (Invalid, {}),
    ]:
        with pytest.raises(error):
            hand_off(fleet, **fields)
    hand_off(fleet, task_id=task, run_id=run_id)
    assert fleet.get(task)["runs"][0]["outcome"] == "handed_off"


def test_under_a_run_a_handoff_that_names_no_task_moves_the_runs_own(fleet):
    task = fleet.task()
    run = str(fleet.call("task_claim", by="w")["run_id"])
    handoff = fleet.json("handoff", "create", "--to", "r", "--next-action", "Review", "--as", "w", TASKCTL_RUN=run)
    assert (handoff["task_id"], fleet.get(task)["assigned_to_agent"]) == (task, "r")
