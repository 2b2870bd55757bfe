import json

import pytest

from tests.test_import_csv import stored

PLAN = """\
tasks:
  - key: ship
    Title: 1.10
    depends-on: [build, "#1"]
    follows: docs
    parent: epic
  - {key: build, title: no, assign: coder, due: 2027-02-01, idempotency_key: b}
  - {key: docs, title: Write docs}
  - {key: epic, title: Release}
  - Tidy up
"""


def test_a_plan_creates_its_whole_graph(fleet):
    fleet.task("Existing")
    created = fleet.json("task", "plan", "-", input=PLAN)["items"]
    assert [task["title"] for task in created] == ["1.10", "no", "Write docs", "Release", "Tidy up"]
    ship = fleet.get(2)
    edges = [(edge["depends_on_task_id"], edge["dependency_type"]) for edge in ship["dependencies"]]
    assert (edges, ship["parent_task_id"]) == ([(1, "blocks"), (3, "blocks"), (4, "follows")], 5)
    assert fleet.get(3)["deadline"] == "2027-02-01T23:59:59Z"
    again = fleet.json("task", "plan", "-", input=PLAN)["items"]
    assert [(task["id"], task["created"]) for task in again[:2]] == [(7, True), (3, False)]


@pytest.mark.parametrize(
    ("plan", "exit_code", "words"),
    [
        ("[{key: a, title: A, depends_on: b}, {key: b, title: B, follows: a}]", 5, "a -> b -> a"),
        ("[{key: a, title: A, parent: a}]", 5, "parents: a -> a"),
        ("[{key: build, title: A}, {title: B, depends_on: biuld}]", 2, "Did you mean build"),
        ("[{key: 1, title: A}, {key: 2, title: B, depends_on: 3}]", 2, "key '3'"),
        ("[{title: A}, {title: B, depends_on: 9}]", 3, "no task 9"),
        ("[{key: a, title: A}, {key: a, title: B}]", 2, "Two tasks"),
        ("[{title: A}, {titel: B}]", 2, "tasks.1: unknown key 'titel'"),
        ("- title: A\n  title: B", 2, "line 2"),
        ("[" * 70 + "a" + "]" * 70, 2, "limit of 64"),
        ("[" * 100_000, 2, "nest"),
        (
            "a: &a [x,x,x,x,x,x,x,x,x]\n"
            + "".join(f"{n}: &{n} [{f'*{p},' * 9}]\n" for p, n in zip("abcdefghi", "bcdefghij", strict=True)),
            2,
            "limit",
        ),
        ("- title: é\n- title: Fix #42 today", 2, "line 2: YAML would drop #42"),
        ("- title: A\n  depends_on: #3", 2, "drop #3"),
        ("", 2, "list of tasks"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_plan_creates_nothing(fleet, plan, exit_code, words):
    result = fleet.cli("task", "plan", "-", input=plan)
    assert (result.exit_code, words in result.stderr) == (exit_code, True), result.stderr
    assert fleet.items("task_query", action="list") == []


def test_defaults_apply_to_tasks_that_give_none_of_their_own(sqlite_fleet):
    plan = """
    defaults: {assign: coder, priority: high, parent: epic, tags: [night]}
    tasks: [{key: epic, title: Epic, assignee: null}, Plain, {title: Own, priority: low, tags: []}]
    """
    sqlite_fleet.json("task", "plan", "-", "--assignee", "writer", input=plan)
    assert stored(sqlite_fleet, "assigned_to_agent", "priority", "parent_task_id", "tags") == [
        (None, 2, None, ["night"]),
        ("writer", 2, 1, ["night"]),
        ("writer", 4, 1, []),
    ]
    refused = sqlite_fleet.cli("task", "plan", "-", input="{defaults: {priorty: high}, tasks: [A, B]}")
    assert "defaults: unknown key 'priorty'" in refused.stderr


def test_a_dry_run_checks_the_whole_plan_and_creates_nothing(fleet):
    assert fleet.cli("task", "plan", "-", "--dry-run", input=PLAN).exit_code == 3
    fleet.task("Existing")
    events = fleet.board().last_event_id()
    ship = fleet.json("task", "plan", "-", "--dry-run", input=PLAN)["items"][0]
    assert (ship["id"], ship["parent"], ship["depends_on"]) == (None, "epic", ["build", "#1"])
    assert (stored(fleet, "title"), fleet.board().last_event_id()) == ([("Existing",)], events)


def task_master(number, status="pending", after=(), **more):
    return {"id": number, "title": f"Step {number}", "status": status, "dependencies": list(after)} | more


@pytest.mark.parametrize("is_tagged", [True, False])
def test_task_masters_file_is_a_plan(sqlite_fleet, tmp_path, is_tagged):
    parts = [task_master(1, "done"), task_master(2, after=[1]), task_master(3, after=["3.2", 9])]
    listed = [
        task_master(1, "done", subtasks=[task_master(1)]),
        task_master(2, "cancelled"),
        task_master(3, "in-progress", [1, 2], subtasks=parts, priority="high", details="Use it", testStrategy="Run it"),
        task_master(4, "deferred", subtasks=[task_master(1)], complexity=7),
    ]
    document = {"tasks": listed, "metadata": {"created": "2027-01-01"}}
    path = tmp_path / "tasks.json"
    path.write_text(json.dumps({"master": document, "spike": {"tasks": listed[:1]}} if is_tagged else document))
    result = sqlite_fleet.json("task", "plan", path)
    assert [(task["title"], task["priority"]) for task in sqlite_fleet.items("task_query", action="ready")] == [
        ("Step 2", 2)
    ]
    assert stored(sqlite_fleet, "external_ref_id", "status", "triage")[1::3] == [
        ("1.1", "done", False),
        ("3.1", "done", False),
        ("4", "todo", True),
    ]
    assert sqlite_fleet.get(4)["description"] == "## Details\n\nUse it\n\n## How to test it\n\nRun it"
    assert [edge["depends_on_task_id"] for edge in sqlite_fleet.get(6)["dependencies"]] == [5]
    assert all(words in " ".join(result["warnings"]) for words in ("3.3 on 9", "complexity", *["spike"] * is_tagged))
    assert not any(task["created"] for task in sqlite_fleet.json("task", "plan", path)["items"])
