from unittest.mock import ANY

import pytest

from taskctl.errors import Conflict, Forbidden, Invalid, NotFound


def test_a_task_goes_from_creation_to_done_with_every_change_logged(fleet):
    task = fleet.json("task", "create", "Fix login", "--priority", "HIGH", "--assign", "coder", "--due", "friday")
    assert (task["priority"], task["status"], task["deadline"]) == (2, "todo", "2027-01-08T23:59:59Z")
    fleet.json("task", "status", "#1", "in-progress", "--as", "coder")
    fleet.advance(minutes=20)
    fleet.json("--as", "coder", "task", "status", 1, "done", "--note", "merged", "--minutes", "1h")
    task = fleet.json("task", "get", 1)
    assert (task["status"], task["status_note"], task["actual_minutes"]) == ("done", "merged", 60)
    assert [(row["agent_id"], row["status_to"], row["created_at"][11:16]) for row in task["history"]] == [
        ("human", "todo", "12:00"),
        ("coder", "in_progress", "12:00"),
        ("coder", "done", "12:20"),
    ]


def test_get_gives_all_that_an_agent_needs(fleet):
    design = fleet.task("Design")
    build = fleet.task("Build", depends_on=[design])
    part = fleet.task("Part", parent_task_id=build)
    fleet.status(design, "done", note="Use REST")
    fleet.call("task_comment", task_id=build, content="Mind the gap")
    fleet.call("task_comment", task_id=build, content="coder is slow", is_internal=True)
    context = fleet.get(build, by="coder")
    assert context["dependencies"][0]["closing_note"] == "Use REST"
    assert [subtask["id"] for subtask in context["subtasks"]] == [part]
    assert [comment["content"] for comment in context["comments"]] == ["Mind the gap"]
    assert len(fleet.get(build)["comments"]) == 2
    seen = [context, fleet.items("worklog_query", by="coder"), fleet.call("event_query", by="coder")]
    assert "slow" not in str([*seen, fleet.items("task_comment_query", task_id=build, by="coder")])


def test_reassignment_resets_to_todo_and_the_loser_gets_conflict(fleet):
    task = fleet.task(assigned_to_agent="a")
    fleet.status(task, "in_progress", by="a")
    assert fleet.call("task_assign", task_id=task, assigned_to_agent="a")["status"] == "in_progress"
    assert fleet.call("task_assign", task_id=task, assigned_to_agent="b")["status"] == "todo"
    with pytest.raises(Conflict, match="no longer yours"):
        fleet.status(task, "done", by="a")
    with pytest.raises(Forbidden):
        fleet.status(task, "done", by="stranger")


def test_starting_an_unassigned_task_takes_it(fleet):
    task = fleet.task()
    assert fleet.status(task, "in_progress", by="a")["assigned_to_agent"] == "a"
    with pytest.raises(Forbidden):
        fleet.status(task, "in_progress", by="b")
    with pytest.raises(Conflict, match="triage"):
        fleet.status(fleet.task(triage=True), "in_progress", by="a")


def test_repeating_a_status_is_harmless_and_a_closed_task_reopens_only_to_todo(fleet):
    task = fleet.task(assigned_to_agent="a", by="boss")
    for _ in range(2):
        done = fleet.status(task, "done", by="a", note="ok", time_spent_minutes=5)
    assert (done["actual_minutes"], len(fleet.get(task)["history"])) == (5, 2)
    with pytest.raises(Conflict):
        fleet.status(task, "in_progress")
    assert fleet.status(task, "todo")["closed_at"] is None
    with pytest.raises(Invalid, match="note"):
        fleet.status(task, "blocked")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("task_update", {"title": "Mine now"}),
        ("task_assign", {"assigned_to_agent": "stranger"}),
        ("task_status", {"status": "cancelled"}),
        ("task_dependencies", {"action": "remove", "depends_on_task_id": 1}),
        ("task_dependencies", {"action": "add", "depends_on_task_id": 1, "dependency_type": "related"}),
    ],
)
def test_only_the_assignee_or_creator_changes_a_task(fleet, tool, arguments):
    task = fleet.task(depends_on=[fleet.task()], assigned_to_agent="a", by="maker")
    with pytest.raises(Forbidden):
        fleet.call(tool, task_id=task, by="stranger", **arguments)
    assert fleet.call(tool, task_id=task, by="maker", **arguments)


def test_an_agent_cannot_pose_as_another_or_grant_after_hours(fleet):
    for fields in ({"created_by_agent": "b"}, {"after_hours_auth": True}, {"assigned_to_agent": "b", "status": "done"}):
        with pytest.raises(Forbidden):
            fleet.task(by="a", **fields)
    with pytest.raises(Forbidden):
        fleet.call("task_update", task_id=fleet.task(by="a"), after_hours_auth=True, by="a")
    assert fleet.get(fleet.task(created_by_agent="b"))["created_by_agent"] == "b"


def test_update_merges_metadata_and_null_clears(fleet):
    task = fleet.task(metadata={"a": 1, "b": 2}, deadline="+1h", tags="x,y")
    updated = fleet.call("task_update", task_id=task, metadata={"a": None, "c": True}, deadline=None, priority="p1")
    assert (updated["metadata"], updated["deadline"], updated["original_priority"]) == ({"b": 2, "c": True}, None, 1)
    assert [row["action"] for row in fleet.get(task)["history"][1:]] == ["priority_change", "deadline_change", "update"]
    assert fleet.json("task", "update", task, "--clear", "tags")["tags"] == []


@pytest.mark.parametrize(
    ("kind", "held_when"), [("blocks", ["todo", "cancelled"]), ("follows", ["todo"]), ("related", [])]
)
def test_each_kind_of_dependency_holds_for_as_long_as_it_should(fleet, kind, held_when):
    for status in ("todo", "cancelled", "done"):
        first, second = fleet.task(status=status), fleet.task()
        fleet.call("task_dependencies", action="add", task_id=second, depends_on_task_id=first, dependency_type=kind)
        held = fleet.call("task_dependencies", action="check_blocked", task_id=second)["is_blocked"]
        ready = second in [task["id"] for task in fleet.items("task_query", action="ready")]
        assert (held, ready) == (status in held_when, status not in held_when)
    assert fleet.call("task_summary")["held_by_cancelled"] == ([4] if kind == "blocks" else [])


def test_cycles_are_refused_with_their_path(fleet):
    first = fleet.task()
    second = fleet.task(depends_on=[first], parent_task_id=first)
    third = fleet.task(depends_on=[second], parent_task_id=second)
    with pytest.raises(Conflict, match="dependencies: #1 -> #3 -> #2 -> #1"):
        fleet.call("task_dependencies", action="add", task_id=first, depends_on_task_id=third)
    with pytest.raises(Conflict, match="parents: #1 -> #3 -> #2 -> #1"):
        fleet.call("task_update", task_id=first, parent_task_id=third)
    with pytest.raises(Conflict, match="parents: #1 -> #1"):
        fleet.call("task_update", task_id=first, parent_task_id=first)


def test_a_repeated_idempotency_key_returns_the_first_task(fleet):
    first = fleet.call("task_create", title="One", idempotency_key="k")
    assert fleet.call("task_create", title="Two", idempotency_key="k") == first | {"duplicate": True}
    with pytest.raises(Invalid, match="reserved"):
        fleet.task(idempotency_key="taskctl:template:1:2027-01-04T12:02:00Z")
    assert len(fleet.items("task_query", action="list")) == 1


def test_a_missing_prerequisite_creates_nothing(fleet):
    with pytest.raises(NotFound):
        fleet.task(depends_on=[9])
    assert fleet.items("task_query", action="list") == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("LOGIN", [1]),
        ("ogi", [1]),
        ("strasse", [2]),
        ("ПРИВЕТ", [3]),
        ("数据", [4]),
        ("100%", [5]),
        ("_", [5]),
        ('"q" OR', [5]),
        ("\\", []),
        ("istanbul", [6]),
        ("cafe\u0301", [6]),
        ("nothing", []),
        ("login fix", [1]),
        ('"login fix"', []),
        ('"fix log"', [1]),
        ("fix straße", []),
        ("IN", [1]),
        ("in f", [1]),
        ("af", [6]),
        ("据库", [4]),
        ("ив", [3]),
        ("0%", [5]),
        ("库", [4]),
        ("zq", []),
        ('"', [5]),
        ("3", [3]),
        ("#1", [1]),
        ("1", [1, 5]),
    ],
)
def test_search_matches_substrings_in_any_case_and_script(fleet, query, expected):
    for title in ("Fix Login", "Die Straße", "привет мир", "修复数据库", '100% a_b "q" or', "İSTANBUL CAFÉ"):
        fleet.task(title)
    assert [task["id"] for task in fleet.items("task_query", action="search", query=query)] == expected


def test_search_finds_categories_and_tags_as_they_change(fleet):
    def found(query):
        return [task["id"] for task in fleet.items("task_query", action="search", query=query)]

    fleet.task("One", category="Billing")
    fleet.task("Two", tags=["backend"])
    assert (found("billing"), found("two BACKEND"), found("general")) == ([1], [2], [])
    fleet.call("task_update", task_id=1, tags=["backend"])
    fleet.call("task_update", task_id=2, category="billing")
    assert found("backend billing") == [2, 1]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"category": "übersicht"}, [1]),
        ({"category": "*"}, []),
        ({"tag": "BUG"}, [1, 2]),
        ({"tag": "bug,C[1]?"}, [2]),
        ({"tag": "bu"}, []),
        ({"assigned_to": "CODER"}, [1, 2]),
        ({"assigned_to": "coder"}, [2]),
        ({"priority": "urgent,high"}, [1, 2]),
        ({"status": "ready"}, [2]),
        ({"since": "1h"}, [2, 4]),
        ({"since": "1h", "status": "done"}, [4]),
    ],
)
def test_filters_ignore_case_and_take_lists_and_times(fleet, wanted, expected):
    fleet.task(category="ÜBERSICHT", tags="Bug", assigned_to_agent="Coder", priority=1, not_before="+9d")
    fleet.task(tags="bug,c[1]?", assigned_to_agent="coder", priority=2)
    fleet.status(fleet.task(), "done")
    fleet.task()
    fleet.advance(hours=2)
    fleet.call("task_update", task_id=2, title="Changed")
    fleet.status(4, "done")
    assert [task["id"] for task in fleet.items("task_query", action="list", **wanted)] == expected
    assert fleet.items("task_query", action="my_tasks", by="CODER") == []


def test_search_follows_edits(fleet):
    fleet.call("task_update", task_id=fleet.task("Before"), title="Later", description="deep inside")
    found = [len(fleet.items("task_query", action="search", query=text)) for text in ("before", "later", "p ins")]
    assert found == [0, 1, 1]


def test_pages_cover_open_then_closed_tasks_exactly_once(fleet):
    ids = [fleet.task(status=status, priority=priority) for status in ("done", "todo") for priority in (4, 1, 3)]
    expected = [ids[4], ids[5], ids[3], *ids[2::-1]]
    for limit in (1, 2, 3, 4, 6):
        seen, offset = [], 0
        while offset is not None:
            page = fleet.call("task_query", action="list", limit=limit, offset=offset, total=True)
            seen, offset = seen + [task["id"] for task in page["items"]], page["next_offset"]
        assert (seen, page["total"]) == (expected, 6)


def test_filters(fleet):
    fleet.task(tags=["a", "b"], deadline="-1h", assigned_to_agent="x")
    fleet.task(tags=["a"], category="ops", priority="low", parent_task_id=1)
    fleet.task(status="done", deadline="-1h", assigned_to_agent="x")

    def ids(action="list", **filters):
        return [task["id"] for task in fleet.items("task_query", action=action, **filters)]

    assert ids(tag="a,b") == ids(overdue=True) == ids("my_tasks", by="x") == [1]
    assert ids(category="ops") == ids(priority="low") == ids(parent_task_id=1) == ids(unassigned=True) == [2]
    assert (ids(status="open"), ids(status="DONE"), ids(sort="deadline", descending=True)) == ([1, 2], [3], [3, 1, 2])


def test_summary(fleet):
    fleet.agent("known")
    fleet.task(assigned_to_agent="known", deadline="-1m", priority=1)
    fleet.task(assigned_to_agent="ghost")
    fleet.advance(days=2)
    fleet.task()
    fleet.task(status="done")
    assert fleet.call("task_summary") == {
        "by_status": {"todo": 3, "in_progress": 0, "blocked": 0, "review": 0, "done": 1, "cancelled": 0},
        "by_priority": {"1": 1, "2": 0, "3": 2, "4": 0},
        "by_agent": {"ghost": 1, "known": 1},
        "overdue": 1,
        "unassigned": 1,
        "held_by_cancelled": [],
        "unregistered_assignees": ["ghost"],
        "usage": ANY,
    }
    assert fleet.call("task_summary", date_to="yesterday")["by_status"]["todo"] == 2


def test_time_reports_group_by_the_boards_day(fleet):
    fleet.call("config_set", key="timezone", value="asia/tokyo")
    task = fleet.task(category="ops")
    fleet.call("worklog_add", task_id=task, time_spent_minutes=10, by="a")
    fleet.advance(hours=4)
    fleet.call("worklog_add", task_id=task, time_spent_minutes="1h30m", by="b")

    def report(group_by):
        return {row[group_by]: row["total_minutes"] for row in fleet.items("worklog_time_report", group_by=group_by)}

    assert report("date") == {"2027-01-04": 10, "2027-01-05": 90}
    assert (report("agent"), report("task"), report("category")) == ({"b": 90, "a": 10}, {task: 100}, {"ops": 100})
    assert fleet.get(task)["actual_minutes"] == 100
