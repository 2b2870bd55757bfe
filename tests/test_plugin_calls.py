"""Calls as the plugin's instructions tell its agents to make them."""

import pytest

from taskctl.cron.job_fields import JobFields
from taskctl.errors import Invalid


def test_waiting_is_blocked_and_unblocked_is_todo(sqlite_fleet):
    task = sqlite_fleet.task(assigned_to_agent="coder")
    assert sqlite_fleet.status(task, "waiting", note="Asked the driver", by="coder")["status"] == "blocked"
    assert [row["id"] for row in sqlite_fleet.items("task_query", action="list", status="waiting")] == [task]
    assert sqlite_fleet.status(task, "unblocked", note="The driver answered", by="coder")["status"] == "todo"


def test_a_full_cycle_and_a_scheduled_wake(sqlite_fleet):
    assert sqlite_fleet.cycle(action="full")["errors"] == []
    with pytest.raises(Invalid, match="unknown key 'action'"):
        sqlite_fleet.cycle(action="half")
    assert JobFields.parse({"wakeMode": "scheduled"}).wakeMode == "next-heartbeat"


def test_an_empty_text_or_zero_is_no_value(sqlite_fleet):
    blanks = dict.fromkeys(("status", "category", "deadline", "assigned_to_agent", "external_ref_type", "tags"), "")
    blanks |= dict.fromkeys(("external_ref_id", "created_by_agent", "not_before", "check", "depends_on"), "")
    task = sqlite_fleet.call("task_create", title="Plain", priority=0, parent_task_id=0, **blanks)
    assert (task["priority"], task["category"], task["deadline"], task["tags"]) == (3, "general", None, [])

    unfiltered = {"id": 0, "uuid": "", "query": "", "status": "", "priority": 0, "assigned_to": "", "limit": 0}
    assert len(sqlite_fleet.call("task_query", action="list", **unfiltered)["items"]) == 1
    assert sqlite_fleet.call("task_query", action="get", **unfiltered | {"id": 1})["title"] == "Plain"


def test_a_blank_clears_nothing_and_is_no_required_value(sqlite_fleet):
    task = sqlite_fleet.task("Kept", deadline="2027-03-04")
    edited = sqlite_fleet.call("task_update", task_id=task, title="", deadline="", priority=1)
    assert (edited["title"], edited["deadline"], edited["priority"]) == ("Kept", "2027-03-04T23:59:59Z", 1)
    with pytest.raises(Invalid, match="title: cannot be empty"):
        sqlite_fleet.call("task_create", title="", deadline="")
    assert sqlite_fleet.cli("task", "list", "--status", "").exit_code == 2
