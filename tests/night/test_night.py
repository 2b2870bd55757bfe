"""The scenes of a night. `conftest.py` holds what each must end with."""

import json
import os
import time
from datetime import datetime

import pytest

from tests.harness import eventually
from tests.night.model import Call, Refusal, Shell
from tests.night.stage import command_in, finish, in_order


def write_answer(turn):
    if turn.api == "anthropic":
        return Call("Write", {"file_path": "answer.txt", "content": "42"})
    return Shell("echo 42 > answer.txt")


def test_finishing_a_task(night):
    fleet, outside = night.fleet, night.fleet.home / "outside"
    script = fleet.script("check.sh", f"grep 42 {night.folder}/answer.txt")
    check = f'[checks.tests]\ncommand = ["{script}"]\n'
    fleet.configure(fleet.config.path.read_text() + check)
    # A worker's own host, where it reaches the board through a server.
    (fleet.home / "elsewhere").mkdir()
    (fleet.home / "elsewhere/config.toml").write_text(check)
    (role := night.folder / "role.md").write_text("You are careful.")
    task = fleet.task("Find the answer", check="tests")
    steps = (write_answer, lambda turn: command_in(turn, "You may run a check"), Shell("perl -e 'print 6 * 7'"))
    night.model.script = in_order(finish, *steps, Shell(f"touch {outside}"), finish)
    more = ["--allowedTools", "Bash(perl *)"] if night.program == "claude" else ["--color", "never"]
    night.drain("--instructions", role, arguments=more)
    [run], last = night.runs(), night.model.turns[-1]
    assert (fleet.get(task)["status"], fleet.get(task)["status_note"]) == ("done", "All done")
    assert last.prompts[-1].startswith("You are careful.") and "The check tests failed" in last.results[0]
    assert all(result.strip().endswith("42") for result in last.results[2:4])
    assert run["refused_calls"] == [f"touch {outside}"] and not outside.exists()
    assert run["model"] == last.request["model"] and run["session_id"]
    assert run["cost_usd"] > 0 if night.program == "claude" else run["cost_usd"] is None
    steps, raw = (fleet.cli("task", "logs", task, *more).stdout for more in ([], ["--raw"]))
    assert "task status 1 done" in steps and "That is all.\n" in steps and '"type"' not in steps
    assert any(json.loads(line)["type"] in ("result", "turn.completed") for line in raw.splitlines() if line[:1] == "{")
    assert night.messages() == []


def test_a_question_and_its_resumed_answer(night):
    task = night.fleet.task("Paint the shed")
    night.model.script = in_order(lambda turn: command_in(turn, "To ask a person", QUESTION="Which colour?"))
    night.drain()
    [message] = night.messages()
    assert "Which colour?" in message
    night.fleet.call("escalation_respond", escalation_id=1, response="resolve", message="Ultramarine")
    night.model.script = in_order(finish)
    night.drain()
    first, second = night.runs()
    asked, answered = night.model.turns[-1].prompts
    assert "Paint the shed" in asked and answered.index("Ultramarine") < answered.index("Paint the shed")
    assert first["session_id"] == second["session_id"] and night.fleet.get(task)["status"] == "done"
    # Each run had two replies. Were the session's total recorded, the second would cost twice as much.
    assert night.program == "codex" or second["cost_usd"] < 1.5 * first["cost_usd"]
    assert night.messages() == [message]


def test_a_killed_run_and_a_session_that_is_gone(night):
    task = night.fleet.task()
    night.model.script = in_order(Shell("ls"), Shell("touch started; sleep 60"))
    with night.working():
        eventually((night.folder / "started").exists)
        eventually(lambda: night.recorded_tokens() == night.model.served)
    [killed] = night.runs()
    assert killed["outcome"] == "released" and bool(killed["cost_usd"]) == (night.program == "claude")
    for session in night.folder.parent.rglob(f"*{killed['session_id']}.jsonl"):
        session.unlink()
    night.model.script = in_order(finish)
    night.drain()
    assert [run["outcome"] for run in night.runs(task)] == ["released", "done"]
    assert night.runs()[1]["session_id"] != killed["session_id"]


def test_a_usage_limit(night):
    tasks = [night.fleet.task() for _ in range(2)]
    reset = int(time.time()) // 60 * 60 + 7200
    night.model.script = in_order(Shell("ls"), Refusal("limit", reset))
    with night.working("--backoff", "0.05s"):
        [message] = eventually(night.messages)
        assert "hit your" in message and datetime.fromisoformat(night.agent()["paused_until"]).timestamp() == reset
        night.model.script = in_order(finish)
        night.fleet.call("agent_resume", agent_id="coder")
        eventually(lambda: [run["exit_code"] for run in night.runs()] == [1, 0, 0])
    limited, resumed = night.runs(tasks[0])
    assert (limited["outcome"], limited["session_id"]) == ("rate_limited", resumed["session_id"])
    assert night.statuses() == ["done", "done"] and night.messages() == [message]


@pytest.mark.parametrize("trouble", ["limit", "billing"] if os.environ.get("WHOLE_NIGHT") else ["limit"])
def test_trouble_under_a_plain_command(night, trouble):
    night.fleet.task()
    reset = int(time.time()) // 60 * 60 + 3 * 86400
    night.model.script = in_order(Refusal(trouble, reset))
    night.drain(plain=True, exit_code=75)
    agent = night.agent()
    assert (agent["trouble"], night.statuses()) == (trouble, ["todo"])
    assert trouble == "billing" or datetime.fromisoformat(agent["paused_until"]).timestamp() == reset


def test_an_expired_login(night):
    night.fleet.task()
    night.model.script = in_order(Refusal("login"))
    night.drain("--backoff", "0.2s", exit_code=75)
    [message] = night.messages()
    assert "coder is not logged in" in message and ("/login" in message or "401 Unauthorized" in message)
    with night.working("--backoff", "0.05s"):
        eventually(lambda: len(night.runs()) > 2)
        night.model.script = in_order(finish)
        eventually(lambda: night.runs()[-1]["exit_code"] == 0)
    assert [alert["status"] for alert in night.fleet.items("escalation_query")] == ["expired"]
    assert night.statuses() == ["done"] and night.messages() == [message]


def test_an_outage(night):
    for _ in range(4):
        night.fleet.task()
    night.model.script = in_order(Refusal("overload"))
    with night.working("--backoff", "0.05s", "--concurrency", 2):
        [message] = eventually(night.messages)
        night.model.script = in_order(finish)
        eventually(lambda: [run["exit_code"] for run in night.runs()].count(0) == 4)
    assert "coder cannot reach its model" in message and night.messages() == [message]
    assert night.statuses() == ["done"] * 4 and night.agent()["trouble"] is None
