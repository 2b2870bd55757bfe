"""A deleted task leaves none of its text, and the board goes on."""

import json
import re
import subprocess

import pytest
import sqlalchemy as sa

from taskctl.errors import Conflict, Forbidden, NotFound
from taskctl.store import sqlite
from taskctl.store.search import task_search
from taskctl.store.tables import all_tables
from tests.shop import Shop

SECRET = "qzjxkvw"


def everything(fleet):
    with fleet.board().read() as tx:
        return {it.name: repr(tx.rows(sa.select(it))) for it in (*all_tables().tables.values(), task_search)}


def on_disk(fleet):
    """Read by another process: closing the file here would drop SQLite's locks."""
    return subprocess.check_output(["cat", *fleet.home.glob("taskctl.db*")])


def test_a_secret_is_gone_from_every_table_and_file(live_fleet):
    fleet = live_fleet
    fleet.configure('[transports.human]\ncommand = ["true"]\n')
    for name in ("coder", "ops"):
        fleet.agent(name, max_concurrent_tasks=2)
    kept = fleet.task("Kept", assigned_to_agent="coder")
    fleet.json("webhook-source", "create", "ci", "--scheme", "none")
    fleet.json("webhook-template", "create", "t", "--source", "ci", "--title", "{{key}} leaked", "--assign", "coder")
    fleet.json("webhook", "ingest", "ci", input=json.dumps({"key": SECRET}))
    doomed = kept + 1
    fleet.cycle()
    fleet.call("task_claim", task_id=doomed, by="coder")
    fleet.call("task_update", task_id=doomed, title=f"Use {SECRET} " + "x" * 200, description=f"{SECRET} " * 2000)
    fleet.call("task_comment", task_id=doomed, content=SECRET)
    fleet.call("output_record", task_id=doomed, key="k", value=SECRET, by="coder")
    fleet.call("escalation_trigger", task_id=doomed, reason=f"Is {SECRET} right?", by="coder")
    fleet.call("escalation_trigger", task_id=kept, reason="Unrelated?", by="coder")
    fleet.json("task", "answer", doomed, f"Yes, {SECRET}")
    fleet.call("config_set", key="daily_report", value="00:00")
    fleet.cycle()
    fleet.call("agent_heartbeat", by="coder")
    fleet.call("handoff", action="create", task_id=doomed, to_agent="ops", next_action=SECRET, run_id=1, by="coder")
    assert fleet.run("work", "--as", "ops", "--drain", "--done-on-exit", "--", "cat").returncode == 0
    fleet.call("task_update", task_id=doomed, title="Harmless now", description=None)
    holders = {name for name, rows in everything(fleet).items() if SECRET in rows}
    assert holders >= {"events", "messages", "runs", "run_logs", "work_logs", "webhook_log", "escalations", "handoffs"}
    fleet.call("task_update", task_id=doomed, tags=SECRET)
    last_run = fleet.items("run_query")[0]["id"]

    assert fleet.json("task", "delete", doomed)["deleted"] == [doomed]
    assert [name for name, rows in everything(fleet).items() if SECRET in rows] == []
    if not fleet.url:
        # The index holds three letters at a time.
        assert [part for part in (SECRET, "qzj", "zjx", "xkv") if part.encode() in on_disk(fleet)] == []
    with pytest.raises(NotFound):
        fleet.get(doomed)
    assert fleet.task() == doomed + 1
    assert fleet.call("task_claim", task_id=doomed + 1, by="ops")["run_id"] > last_run
    assert fleet.cycle()["errors"] == []
    assert [task["id"] for task in fleet.items("task_query", action="search", query="kept")] == [kept]
    assert "Kept" in str(fleet.inbox("coder"))


def test_an_alert_about_an_agent_loses_the_title_that_it_quoted(fleet):
    fleet.agent("coder", max_concurrent_tasks=2)
    for title in (f"{SECRET} " * 20, "Kept"):
        fleet.status(fleet.task(title, assigned_to_agent="coder"), "in_progress", by="coder")
    fleet.advance(hours=1)
    fleet.cycle()
    fleet.call("task_delete", task_ids=1)
    assert [name for name, rows in everything(fleet).items() if SECRET in rows] == []
    assert "#2 Kept" in everything(fleet)["escalations"]


def test_what_waited_goes_on_and_subtasks_remain_unless_taken(fleet):
    top = fleet.task()
    middle = fleet.task(parent_task_id=top)
    below = fleet.task(parent_task_id=middle)
    waiting = fleet.task(assigned_to_agent="coder", status="in_progress")
    fleet.call("task_dependencies", action="add", task_id=waiting, depends_on_task_id=middle, by="coder")
    fleet.status(waiting, "blocked", note="Waits", by="coder")
    with pytest.raises(Forbidden):
        fleet.call("task_delete", task_ids=[middle], by="scheduler")
    remain, freed, *_ = fleet.call("task_delete", task_ids=[middle])["warnings"]
    assert ("#3" in remain, "#4" in freed) == (True, True)
    assert fleet.get(below)["parent_task_id"] == top
    assert [task["id"] for task in fleet.items("task_query", action="ready")] == [below, waiting]
    assert fleet.json("task", "rm", top, "--cascade", "--force")["deleted"] == [top, below]


def test_a_task_is_not_deleted_under_its_running_program(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.task()
    fleet.agent("coder")
    fleet.call("worker", action="claim", worker_id="w", slot=0, lease_minutes=5, time_limit_minutes=5, by="coder")
    with pytest.raises(Conflict, match="program is running"):
        fleet.call("task_delete", task_ids=1)


def test_a_worktree_is_not_left_behind(sqlite_fleet):
    Shop(sqlite_fleet)
    sqlite_fleet.json("task", "worktree", sqlite_fleet.task(project="shop"))
    refusal = sqlite_fleet.cli("task", "delete", 1).stderr
    first, second = re.findall("`taskctl (.*?)`", refusal)
    for command in (first, second):
        sqlite_fleet.json(*command.split())
    assert "taskctl/" in sqlite_fleet.json("task", "delete", 1)["warnings"][0]


def test_a_reader_that_keeps_the_old_pages_is_reported(sqlite_fleet, monkeypatch):
    monkeypatch.setattr(sqlite, "STALL_SECONDS", 0)
    sqlite_fleet.task(SECRET)
    with sqlite_fleet.board().read():
        [warning] = sqlite_fleet.call("task_delete", task_ids=1)["warnings"]
    assert SECRET.encode() in on_disk(sqlite_fleet)
    assert sqlite_fleet.json(*warning.partition("taskctl ")[2].split())["warnings"] == []
    assert SECRET.encode() not in on_disk(sqlite_fleet)
