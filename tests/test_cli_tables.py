"""What a person is shown."""

import os
import pty
import re

import pytest

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    main()\nKeyError: 7'


@pytest.fixture
def fleet(sqlite_fleet):
    return sqlite_fleet


def shown(fleet, *words):
    result = fleet.cli("--table", *words, COLUMNS="80")
    assert result.exit_code == 0, result.stderr
    return re.sub(r" +\n", "\n", result.stdout)


def labels(text):
    return {line.split("  ")[0] for line in text.partition("\n\n")[0].splitlines()}


def test_a_task_shows_only_what_tells_a_person_something(fleet):
    fleet.status(fleet.task(), "blocked", note="Needs a key")
    fleet.task(depends_on=1, triage=True, category="ops")
    assert labels(shown(fleet, "task", "get", 1)) - {"version"} == {
        *("id", "title", "status", "priority", "created by", "created", "note")
    }
    waiting = shown(fleet, "task", "get", 2)
    assert labels(waiting) >= {"triage", "category", "waits for"}
    assert "blocked" not in waiting.partition("Prerequisites")[0]
    assert labels(shown(fleet, "task", "get", 1, "--fields", "uuid,untrusted")) == {"uuid", "untrusted"}


def test_the_summary_names_its_priorities(fleet):
    fleet.task(priority="high")
    assert re.search(r"urgent +0\n +high +1\n", shown(fleet, "task", "summary"))


@pytest.mark.parametrize("command", ["task get 1", "task comments 1", "worklog list"])
def test_a_traceback_keeps_its_lines(fleet, command):
    fleet.call("task_comment", task_id=fleet.task(), content=TRACEBACK)
    fleet.call("worklog_add", task_id=1, notes=TRACEBACK)
    assert "  " + TRACEBACK.replace("\n", "\n  ") in shown(fleet, *command.split())


def test_long_text_in_a_list_keeps_its_end_and_says_what_was_cut(fleet):
    fleet.call("task_comment", task_id=fleet.task(), content="line\n" * 149 + "\x1b[2J[bold]end")
    text = shown(fleet, "task", "comments", 1)
    assert "… 100 more lines" in text
    assert text.endswith("\\x1b[2J[bold]end\n")


def test_status_says_what_needs_a_person_and_each_command_works(fleet):
    assert "The board is empty" in shown(fleet, "status")
    for _ in range(3):
        fleet.task("Mine", assigned_to_agent="coder")
    fleet.task("{0} From outside", triage=True)
    fleet.call("escalation_trigger", task_id=1, reason="REST or GraphQL?", by="coder")
    fleet.status(1, "blocked", note="Asked", by="coder")
    fleet.status(2, "in_progress", by="coder")
    fleet.advance(minutes=7)
    needs, running, ready, *_ = shown(fleet, "status").split("\n\n")
    assert needs.splitlines()[1::2] == ["  #1 coder asks: REST or GraphQL?", "  #4 {0} From outside waits for triage"]
    assert (running, ready) == ("Running\n  #2 Mine  (coder, 7 min)", "Ready to start\n  #3 Mine  (coder)")
    for command in re.findall("taskctl (.*)", needs):
        fleet.json(*command.split())
    assert shown(fleet, "status").startswith("Needs you\n  Nothing.")


def test_status_asks_for_a_review_once_and_not_for_what_moves_by_itself(fleet):
    fleet.status(fleet.task("Mine", reviewer="human", assigned_to_agent="coder"), "done", by="coder")
    fleet.status(fleet.task("Theirs", reviewer="lead", assigned_to_agent="coder"), "done", by="coder")
    parent = fleet.task(assigned_to_agent="coder", status="in_progress")
    fleet.task(parent_task_id=parent, by="coder")
    fleet.status(parent, "blocked", note="For its subtask", by="coder")
    assert shown(fleet, "status").split("\n\n")[0].splitlines()[1::2] == ["  #1 Mine waits for your review"]


def test_status_keeps_to_the_callers_permissions(fleet):
    fleet.task("Secret", assigned_to_agent="guest")
    fleet.call("config_set", key="permissions.guest", value="agents_write")
    assert fleet.json("status", "--as", "guest")["ready"] == {"items": [], "total": 0}


def test_taskctl_alone_shows_the_status_on_a_terminal_and_help_in_a_pipe(fleet):
    reader, writer = pty.openpty()
    fleet.spawn(stdout=writer).communicate()
    os.close(writer)
    with open(reader, "rb", buffering=0) as terminal:
        assert b"The board is empty" in terminal.read(100_000)
    piped = fleet.cli()
    assert (piped.exit_code, piped.stdout[:14]) == (2, "Usage: taskctl")
