"""The shared loader, through beads and Taskwarrior."""

import graphlib
import json
import os
import pty
import shutil
import subprocess
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskctl.store import bulk
from taskctl.transfer import batches, json_objects
from taskctl.transfer.links import closing_edges
from taskctl.transfer.loader import Loader
from tests.conftest import require
from tests.exports import exported
from tests.harness import START


def issue(name, **fields):
    return {"id": name, "title": f"Issue {name}", "status": "open", "priority": 2} | fields


def waits(*names, kind="blocks"):
    return [{"depends_on_id": name, "type": kind} for name in names]


def lines(*things):
    return "".join(json.dumps(thing) + "\n" for thing in things)


def beads(fleet, *issues, options=()):
    return fleet.json("import", "beads", "-", *options, input=lines(*issues))


def places(report, words):
    return [place for note in report["notes"] if words in note["reason"] for place in note["where"]]


def edges(fleet):
    return [tuple(edge.values())[:3] for edge in fleet.call("task_graph", all=True)["dependencies"]]


def test_beads_fields_arrive(fleet):
    text = "Tab\there, a \\N, a backslash \\ and\r\na new line: İstanbul"
    report = beads(
        fleet,
        issue(
            "bd-1",
            description=text,
            design="Two tables",
            priority=0,
            issue_type="bug",
            assignee="rig/crew/max",
            labels=["ui", "ui", "web"],
            metadata={"design": "mine"},
            estimated_minutes=30,
            created_at="2026-03-01T10:00:00.123456789-05:00",
            due_at="2027-02-01T00:00:00Z",
            dependencies=waits("bd-2") + waits("bd-3", kind="parent-child") + waits("bd-3", kind="discovered-from"),
            comments=[{"author": "reviewer", "text": "Seen twice", "created_at": "2026-03-02T00:00:00Z"}],
        ),
        issue("bd-2", status="closed", close_reason="Merged", closed_at="2026-04-01T00:00:00Z"),
        issue("bd-3"),
        issue("bd-4", status="tombstone"),
        {"_type": "memory", "key": "style"},
    )
    assert report["imported"] == {"tasks": 3, "comments": 1, "dependencies": 2, "parents": 1}
    task = fleet.get(1)
    expected = {"description": text, "priority": 1, "category": "bug", "tags": ["ui", "web"], "parent_task_id": 3}
    expected |= {"assigned_to_agent": "rig-crew-max", "created_at": "2026-03-01T15:00:00Z", "triage": False}
    expected |= {"external_ref_id": "bd-1", "estimated_minutes": 30, "deadline": "2027-02-01T00:00:00Z"}
    assert {name: task[name] for name in expected} == expected
    assert task["metadata"]["design"] == "mine"
    assert task["metadata"]["beads_design"] == "Two tables"
    assert [(comment["author"], comment["content"]) for comment in task["comments"]] == [("reviewer", "Seen twice")]
    assert [entry["notes"] for entry in task["history"]] == ["Imported from beads"]
    assert edges(fleet) == [(1, 2, "blocks"), (1, 3, "related")]
    done = fleet.get(2)
    assert (done["status"], done["closed_at"], done["status_note"]) == ("done", "2026-04-01T00:00:00Z", "Merged")
    assert places(report, "deleted") == ["line 4"]
    assert places(report, "memory") == ["line 5"]
    assert [found["id"] for found in fleet.items("task_query", action="search", query="istanbul")] == [1]
    assert fleet.task() == 4
    assert fleet.call("task_comment", task_id=4, content="Counters moved on")["id"] == 2


def test_unassigned_open_tasks_wait_in_triage_unless_ready(fleet):
    report = beads(fleet, issue("a"), issue("b", status="closed"))
    beads(fleet, issue("c"), issue("d", status="pinned", assignee="coder"), options=["--ready"])
    assert [fleet.get(number)["triage"] for number in (1, 2, 3, 4)] == [True, False, False, True]
    assert fleet.get(4)["metadata"] == {"status": "pinned", "assigned_to_agent": "coder"}
    assert "1 open task went to triage" in report["afterwards"][0]


def test_history_sends_nothing_and_the_report_foretells_the_alerts(fleet):
    old = {"created_at": "2020-01-01T00:00:00Z", "updated_at": "2020-01-02T00:00:00Z", "created_by": "lead"}
    report = beads(
        fleet,
        issue("late", due_at="2020-02-01T00:00:00Z", **old),
        issue("closed", status="closed", assignee="coder", due_at="2020-02-01T00:00:00Z", **old),
        issue("started", status="in_progress", **old),
    )
    assert fleet.items("message_query", action="list") == []
    assert "1 past the deadline; 1 in progress" in report["afterwards"][-1]
    fleet.cycle()
    assert [(row["task_id"], row["trigger_condition"]) for row in fleet.items("escalation_query")] == [
        (1, "deadline_missed")
    ]
    assert fleet.get(1)["priority"] == 3
    assert fleet.get(3)["assigned_to_agent"] == "human"


def test_a_repeat_adds_only_what_is_new(fleet):
    first = issue("a", comments=[{"text": "Once"}])
    beads(fleet, first)
    fleet.status(1, "done")
    before = exported(fleet)
    report = beads(fleet, first)
    assert (report["imported"], report["already_here"]) == ({"tasks": 0}, {"tasks": 1})
    assert places(report, "now differs") == ["line 1 (a)"]
    assert exported(fleet) == before
    assert beads(fleet, first | {"status": "closed"})["notes"] == []
    assert places(beads(fleet, first | {"status": "closed", "updated_at": "2028-01-01T00:00:00Z"}), "now differs")
    report = beads(fleet, first | {"dependencies": waits("b")}, issue("b", dependencies=waits("a")), issue("b"))
    assert edges(fleet) == [(2, 1, "blocks")]
    assert places(report, "dependency on a new task") == ["line 1 (a): b"]
    assert places(report, "twice") == ["line 3 (b)"]


def test_cycles_and_dangling_links_are_dropped_and_reported(fleet, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    report = beads(
        fleet,
        issue("a", dependencies=waits("b", "gone") + waits("c", kind="parent-child")),
        issue("b", dependencies=waits("c", "b")),
        issue("c", dependencies=waits("a") + waits("a", kind="parent-child")),
        issue("d", dependencies=waits("d", kind="parent-child")),
    )
    assert edges(fleet) == [(1, 2, "blocks"), (2, 3, "blocks")]
    assert [fleet.get(number)["parent_task_id"] for number in (1, 2, 3, 4)] == [3, None, None, None]
    assert sorted(places(report, "dependency would close a cycle")) == ["line 2 (b): b", "line 3 (c): a"]
    assert places(report, "parent would close a cycle") == ["line 3 (c): a", "line 4 (d): d"]
    assert places(report, "not imported") == ["line 1 (a): gone"]


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7))))
def test_dropped_edges_break_every_cycle_and_each_lay_on_one(pairs):
    def has_cycle(chosen):
        try:
            graphlib.TopologicalSorter({a: [b for x, b in chosen if x == a] for a, _ in chosen}).prepare()
        except graphlib.CycleError:
            return True
        return False

    dropped = set(closing_edges(sorted(pairs)))
    assert not has_cycle(pairs - dropped)
    assert all(has_cycle(pairs - dropped | {edge}) for edge in dropped)


def test_what_does_not_fit_is_moved_and_reported(fleet):
    title, labels = "long " * 300 + "end", [f"tag{number}" for number in range(120)]
    report = beads(fleet, issue("a", title=title, description="a\0b\ud800", labels=labels, estimated_minutes=-5))
    task = fleet.get(1)
    assert (len(task["title"]), task["description"]) == (1000, f"{title}\n\na\ufffdb\ufffd")
    assert (task["tags"], task["metadata"]) == (labels[:100], {"tags": labels, "estimated_minutes": -5})
    assert len(report["notes"]) == 4


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"id": "x", "title": "cut', "line 4: not valid JSON"),
        ("<<<<<<< HEAD", "line 4: expected a JSON object, but found '<<<<<<< HEAD'"),
        (lines({"title": "No id"}), "line 4: a beads issue needs an id"),
        (lines(issue("x", due_at="soon")), "line 4: due_at: 'soon'"),
        (lines(issue("x", labels=[{}])), "line 4: labels should be a list"),
        (lines(issue("x", description="é" * 600_000)), "line 4 (x): description is larger than the limit of 1 MiB"),
        (lines(issue("x", odd=float("nan"))), "line 4 (x): metadata: a number must be finite"),
        ('{"a":' + "[" * 100_000, "line 4: nested deeper"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_and_nothing_is_kept(fleet, monkeypatch, bad, cause):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    result = fleet.cli("import", "beads", "-", input=lines(issue("a"), issue("b"), issue("c")) + bad)
    assert result.exit_code == 2
    assert cause in json.loads(result.stderr)["error"]["message"]
    assert fleet.items("task_query", action="list") == []


def test_a_dry_run_reports_the_same_and_changes_nothing(fleet):
    issues = issue("a", dependencies=waits("b", "gone")), issue("b")
    before = exported(fleet)
    rehearsed = beads(fleet, *issues, options=["--dry-run"])
    assert exported(fleet) == before
    assert beads(fleet, *issues) == rehearsed | {"dry_run": False}
    assert fleet.get(1)["title"] == "Issue a"


@pytest.mark.parametrize("layout", [{}, {"indent": 2}])
def test_objects_may_span_reads_in_any_layout(sqlite_fleet, monkeypatch, layout):
    monkeypatch.setattr(json_objects, "_CHUNK", 7)
    issues = [issue(f"n{number}", title='é"\\' * number + "x", pinned=False, size=1.5e3) for number in range(30)]
    text = json.dumps(issues, **layout)
    assert "cut short" in sqlite_fleet.cli("import", "beads", "-", input=text[:-1]).stderr
    sqlite_fleet.json("import", "beads", "-", input="\ufeff" + text)
    titles = {task["title"] for task in sqlite_fleet.items("task_query", action="list")}
    assert titles == {one["title"] for one in issues}


def test_memory_does_not_grow_with_the_text(sqlite_fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 200_000)
    path = tmp_path / "issues.jsonl"
    path.write_text(lines(*(issue(f"n{number}", notes="x" * 100_000) for number in range(200))))
    beads(sqlite_fleet, issue("loads the modules"))
    tracemalloc.start()
    try:
        assert sqlite_fleet.json("import", "beads", path)["imported"]["tasks"] == 200
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_a_slow_pipe_holds_up_no_writer(fleet):
    process = fleet.spawn("import", "beads", "-", stdin=subprocess.PIPE)
    # More than a pipe holds, so the import has begun to read.
    process.stdin.write(lines(issue("a", notes="x" * 500_000)))
    process.stdin.flush()
    assert fleet.task("Written meanwhile") == 1
    assert json.loads(process.communicate(lines(issue("b")))[0])["imported"]["tasks"] == 2


def meanwhile(monkeypatch, write):
    """Runs once, when an import has read everything and has yet to load it."""
    resolve_links = Loader.resolve_links

    def then_write(loader):
        monkeypatch.setattr(Loader, "resolve_links", resolve_links)
        late_parents = resolve_links(loader)
        write()
        return late_parents

    monkeypatch.setattr(Loader, "resolve_links", then_write)


def test_others_write_while_an_import_reads_and_its_ids_follow_theirs(fleet, monkeypatch):
    beads(fleet, issue("old"))
    meanwhile(monkeypatch, lambda: fleet.task("Written meanwhile"))
    child = issue("child", dependencies=waits("old") + waits("parent", kind="parent-child"), comments=[{"text": "Hi"}])
    beads(fleet, issue("old"), child, issue("parent"))
    assert fleet.get(2)["title"] == "Written meanwhile"
    found = fleet.get(3)
    assert (found["parent_task_id"], found["comments"][0]["content"], edges(fleet)) == (4, "Hi", [(3, 1, "blocks")])
    assert [task["id"] for task in fleet.items("task_query", action="search", query="child")] == [3]
    assert fleet.task() == 5


def test_two_imports_at_once_add_each_task_once(fleet, monkeypatch):
    meanwhile(monkeypatch, lambda: fleet.run("import", "beads", "-", input=lines(issue("a"))))
    report = beads(fleet, issue("a"), issue("b", dependencies=waits("a")))
    assert (report["imported"], report["already_here"]) == ({"tasks": 1, "dependencies": 1}, {"tasks": 1})


def test_a_large_import_leaves_the_search_index_as_it_was(fleet, monkeypatch):
    def indexes():
        with fleet.board().read() as tx:
            listed = "pg_indexes" if tx.board.engine.name == "postgresql" else "sqlite_master"
            return sorted(map(str, tx.connection.exec_driver_sql(f"SELECT * FROM {listed}")))

    before = indexes()
    monkeypatch.setattr(bulk, "WORTH_A_REBUILD", 1)
    beads(fleet, issue("needle"), issue("hay"))
    assert indexes() == before
    assert [task["id"] for task in fleet.items("task_query", action="search", query="needle")] == [1]


def test_a_terminal_shows_progress_and_words(sqlite_fleet, tmp_path):
    (tmp_path / "issues.jsonl").write_text(lines(issue("a", dependencies=waits("\x1b[2J[red]"))))
    ours, theirs = pty.openpty()
    arguments = "import", "beads", tmp_path / "issues.jsonl"
    process = sqlite_fleet.spawn(*arguments, stdout=theirs, stderr=theirs, variables={"TERM": "xterm"})
    assert process.wait() == 0
    shown = b""
    while b"triage" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"100%" in shown
    assert b"Imported: tasks 1" in shown
    assert rb"\x1b[2J[red]" in shown


@pytest.mark.parametrize(
    "command", ["import beads -", "import csv -", "import board -", "import plugin host=x", "config import -", "export"]
)
def test_only_the_operator_moves_data(sqlite_fleet, command):
    assert sqlite_fleet.cli(*command.split(), "--as", "scheduler", input="").exit_code == 4


def test_a_real_taskwarrior_export_imports_whole(fleet, tmp_path):
    require(shutil.which("task"), "Taskwarrior")
    (tmp_path / "rc").write_text("confirmation=off\nuda.size.type=numeric\n")
    variables = os.environ | {"TASKRC": str(tmp_path / "rc"), "TASKDATA": str(tmp_path / "data")}

    def task(*words):
        return subprocess.run(["task", *words], env=variables, capture_output=True, text=True, check=True).stdout

    task("add", 'Café "menu" a/b', "project:home.kitchen", "priority:H", "+shop", "due:2031-05-06", "size:3")
    task("add", "Dropped")
    task("add", "Finished")
    task("add", "Waits", "depends:1,2", "wait:2031-01-01")
    task("add", "Started")
    task("add", "Weekly", "recur:weekly", "due:2031-01-01")
    task("1", "annotate", "Ask the chef")
    task("5", "start")
    task("3", "done")
    task("2", "delete")
    task("list")
    text = task("export")
    report = fleet.json("import", "taskwarrior", "-", input=text)

    theirs = {one["uuid"]: one["description"] for one in json.loads(text) if one["status"] != "recurring"}
    ours = {one["title"]: fleet.get(one["id"]) for one in fleet.items("task_query", action="list")}
    assert {one["uuid"]: title for title, one in ours.items()} == theirs
    assert len(places(report, "recurring")) == 1
    menu = ours['Café "menu" a/b']
    assert (menu["category"], menu["priority"], menu["tags"]) == ("home.kitchen", 2, ["shop"])
    assert (menu["deadline"], menu["metadata"]) == ("2031-05-06T00:00:00Z", {"size": 3})
    assert [comment["content"] for comment in menu["comments"]] == ["Ask the chef"]
    assert [ours[title]["status"] for title in ("Dropped", "Finished", "Started")] == [
        "cancelled",
        "done",
        "in_progress",
    ]
    assert ours["Waits"]["not_before"] == "2031-01-01T00:00:00Z"
    assert [edge["title"] for edge in ours["Waits"]["dependencies"] if edge["holds"]] == [menu["title"]]
    assert fleet.json("import", "taskwarrior", "-", input=text)["imported"] == {"tasks": 0}


def test_older_taskwarrior_lists_dependencies_in_one_string(sqlite_fleet):
    first, second = ({"uuid": f"0000000{n}-0000-4000-8000-000000000000", "description": "Old"} for n in (1, 2))
    last = {"uuid": "last", "description": "Waits", "depends": f"{first['uuid']},{second['uuid']}"}
    sqlite_fleet.json("import", "taskwarrior", "-", input=lines(last, first, second | {"status": "deleted"}))
    assert edges(sqlite_fleet) == [(1, 2, "blocks"), (1, 3, "follows")]
    assert sqlite_fleet.get(3)["closed_at"] == START.strftime("%Y-%m-%dT%H:%M:%SZ")
