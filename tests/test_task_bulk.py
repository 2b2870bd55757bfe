"""Changes to many tasks, cascades, and changes that name the version that they saw."""

import json
import shlex

import pytest

from taskctl.errors import Conflict


def column(fleet, name):
    return [task[name] for task in fleet.items("task_query", action="list", sort="id")]


def fails(fleet, line):
    before = fleet.call("event_query")
    result = fleet.cli(*shlex.split(line))
    assert fleet.call("event_query") == before
    error = json.loads(result.stderr)["error"]
    return result.exit_code, f"{error['message']} {error['hint']}"


def test_one_id_gives_the_task_and_several_a_list(fleet):
    for _ in range(3):
        fleet.task(tags="old,Kept")
    assert fleet.json("task", "start", 1, "--as", "coder")["run_id"] == 1
    changed = fleet.json(
        *[
            "task",
            "update",
            "3",
            "2",
            "3",
            "-p",
            "high",
            "--assign",
            "ops",
            "--add-tag",
            "new",
            "--remove-tag",
            "OLD",
            "-s",
            "done",
        ]
    )
    assert [
        [it[name] for name in ("id", "priority", "assigned_to_agent", "tags", "status")] for it in changed["items"]
    ] == [
        [3, 2, "ops", ["Kept", "new"], "done"],
        [2, 2, "ops", ["Kept", "new"], "done"],
    ]
    fleet.json("task", "reopen", "2,3", "-m", "Again")
    fleet.json("task", "unassign", 2, 3)
    assert (column(fleet, "status"), column(fleet, "assigned_to_agent")) == (
        ["in_progress", "todo", "todo"],
        ["coder", None, None],
    )
    assert "removed: Kept, old" in fleet.json("task", "update", 1, "--tag", "only")["warnings"][0]


@pytest.mark.parametrize(
    ("line", "exit_code", "words"),
    [
        ("task done 1 9", 3, "no task 9"),
        ("task done 1 2", 5, "Task 2 has a check"),
        ("task block 1 3", 2, "needs a note"),
        ("task start 1 3", 5, "No task was changed"),
        ("task update 1 2 -p low --as coder", 4, "task 2"),
        ("task update 3 -p low --status in_progress", 5, "reopens only to todo"),
        ("task update 1 2 --if-version v1", 2, "for one task"),
        ("task done 1 3 --next", 2, "one task"),
    ],
)
def test_when_one_task_refuses_none_is_changed(sqlite_fleet, line, exit_code, words):
    sqlite_fleet.task(assigned_to_agent="coder")
    sqlite_fleet.task(check="tests")
    sqlite_fleet.task(status="cancelled")
    code, said = fails(sqlite_fleet, line)
    assert (code, words in said) == (exit_code, True), said


def test_cancelling_a_parent_names_its_subtasks_or_takes_them(fleet):
    fleet.task(assigned_to_agent="coder")
    fleet.task(parent_task_id=1, status="done")
    fleet.task(parent_task_id=1, assigned_to_agent="ops", status="in_progress")
    fleet.task(parent_task_id=2)
    assert fails(fleet, "task cancel 1 --cascade --as coder")[0] == 4
    [warning] = fleet.status(1, "cancelled")["warnings"]
    assert "#3, #4" in warning
    assert f"Warning: {warning}" in fleet.cli("task", "cancel", 1, "--table").stdout
    taken = fleet.json(*warning.partition("taskctl ")[2].split())
    assert (taken["cancelled_subtasks"], "warnings" in taken) == ([3, 4], False)
    assert column(fleet, "status") == ["cancelled", "done", "cancelled", "cancelled"]


def test_a_change_that_names_a_stale_version_is_refused(fleet):
    ids = [fleet.task(assigned_to_agent="coder", metadata={"b": 1, "a": 2}) for _ in range(2)]
    listed = fleet.items("task_query", action="list", fields="id,version")
    versions = {str(task["id"]): task["version"] for task in listed}
    assert fleet.cli("task", "list", "--jsonl", "--fields", "id,version").stdout.count(versions["2"]) == 2
    fleet.call("task_comment", task_id=1, content="This changes no version")
    assert fleet.get(1)["version"] == versions["1"]
    fleet.status(2, "in_progress", by="coder")
    stale = {"task_id": 2, "if_version": versions["2"]}
    for tool, arguments in (
        ("task_update", stale | {"description": "Mine"}),
        ("task_status", stale | {"status": "cancelled"}),
        ("task_assign", stale | {"assigned_to_agent": "ops"}),
        ("task_unassign", stale),
        ("task_bulk_update", {"task_ids": ids, "versions": versions, "assigned_to_agent": "ops"}),
        ("task_bulk_status", {"task_ids": ids, "versions": versions, "status": "done"}),
        ("task_bulk_status", {"task_ids": [2], "if_version": versions["2"], "status": "done"}),
    ):
        with pytest.raises(Conflict, match="Task 2 has changed"):
            fleet.call(tool, **arguments)
    assert (column(fleet, "status"), column(fleet, "assigned_to_agent")) == (["todo", "in_progress"], ["coder"] * 2)
    running = fleet.get(2)["version"]
    fleet.advance(minutes=1)
    for status in ("todo", "in_progress"):
        fleet.status(2, status, by="coder")
    assert fails(fleet, f"task cancel 2 --if-version {running}")[0] == 5
    assert fleet.json("task", "update", 1, "-d", "New", "--if-version", versions["1"])["description"] == "New"


def test_an_overwritten_description_is_in_the_history(fleet):
    fleet.task("First", description="One\ntwo")
    fleet.call("task_update", task_id=1, title="Second", description="Three", note="Clearer")
    assert "`task history 1`" in fleet.get(1)["history"][-1]["notes"]
    latest, created = fleet.json("task", "history", 1)["items"]
    assert (latest["previous_title"], latest["previous_description"]) == ("First", "One\ntwo")
    assert created["previous_description"] is None
    assert "  One\n  two" in fleet.cli("task", "history", 1, "--table").stdout
