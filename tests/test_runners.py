"""Prompts, the relay, and the reading of errors. tests/night has the real programs."""

import json
import os
from collections import Counter
from datetime import UTC, datetime

import pytest

from taskctl.errors import Unavailable
from taskctl.worker.briefing import Briefing
from taskctl.worker.claude import Claude
from taskctl.worker.codex import Codex
from taskctl.worker.loop import Worker
from taskctl.worker.options import Options
from taskctl.worker.troubles import reset_time, trouble_at_end

NOW = datetime(2027, 12, 30, 12, 5, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("stdout", "stderr", "kind"),
    [
        ("You've hit your 5-hour limit · resets 8:30pm (UTC)", "", "limit"),
        ("API Error: Request rejected (429) · Too many", "", "limit"),
        ("Credit balance is too low", "a warning", "billing"),
        ("Invalid API key · Fix external API key", "", "login"),
        ("API Error: 529 Overloaded. Try later", "", "outage"),
        ("", "user\nGo\nERROR: You’ve hit your usage limit. Try again at 2:51 PM.\ntokens used\n1,108", "limit"),
        ("", "ERROR: Quota exceeded. Check your plan and billing details.", "billing"),
        ("", "ERROR: unexpected status 401 Unauthorized: no", "login"),
        ("", "ERROR: Selected model is at capacity. Please try a different model.", "outage"),
        ("Credit balance is too low\n3 tests failed", "", None),
        ("The test expects: Credit balance is too low", "", None),
        ("", "ERROR: unexpected status 401 Unauthorized\nError: the build broke", None),
        ("API Error: 400 prompt is too long", "", None),
    ],
)
def test_only_a_programs_own_last_error_is_trouble(stdout, stderr, kind):
    assert getattr(trouble_at_end(stdout, stderr), "kind", None) == kind


@pytest.mark.parametrize(
    ("words", "reset"),
    [
        ("resets 8:30pm (UTC)", "2027-12-30 20:30"),
        ("resets 12am (America/Toronto)", "2027-12-31 05:00"),
        ("resets Jan 2, 2:10am (Asia/Tokyo)", "2028-01-01 17:10"),
        ("resets Dec 31 at 9am (UTC)", "2027-12-31 09:00"),
        ("or try again at 12:05 PM.", "2027-12-30 12:05"),
        ("Try again at 9:00 AM.", "2027-12-31 09:00"),
        ("Try again at Jan 6th, 2028 10:20 PM.", "2028-01-06 22:20"),
        ("resets 8:75pm (UTC)", None),
        ("resets 8pm (Nowhere/Land)", None),
    ],
)
def test_a_limits_reset_is_read_from_its_words(words, reset):
    assert reset_time(words, NOW) == (reset and datetime.fromisoformat(f"{reset}Z").timestamp())


def test_a_resumed_sessions_totals_are_not_counted_again(monkeypatch, tmp_path):
    """For a version that gives no figures but the totals."""
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    claude, codex = (kind(Counter(input_tokens=100, cached_tokens=50, cost_usd=1)) for kind in (Claude, Codex))
    totals = {"total_cost_usd": 1.5, "modelUsage": {"m": {"inputTokens": 107}}}
    claude.read({"type": "result", "session_id": "s", "usage": {"input_tokens": 7}} | totals)
    codex.read({"type": "thread.started", "thread_id": "s"})
    codex.read(
        {"type": "turn.completed", "usage": {"input_tokens": 160, "cached_input_tokens": 53, "output_tokens": 0}}
    )
    assert (claude.usage()["input_tokens"], claude.usage()["cost_usd"]) == (7, 0.5)
    assert (codex.usage()["input_tokens"], codex.usage()["cached_tokens"], codex.usage()["cost_usd"]) == (7, 3, None)


@pytest.mark.parametrize("filler", ["x", "é\x01", "😀"])
def test_a_prompt_stays_under_32_kb_and_keeps_what_matters_most(sqlite_fleet, filler):
    fleet, long = sqlite_fleet, filler * 20_000
    metadata = {str(number): [number] for number in range(5000)}
    task = fleet.task(filler * 500, description=f"The goal{long}The end", metadata=metadata)
    for number in range(60):
        fleet.call("task_comment", task_id=task, content=f"Comment {number} {long}")
    briefing = Briefing(fleet.call("task_claim", by="coder"), "coder", "i" * 16_000)
    for prompt in (briefing.fresh(), briefing.resumed({"outcome": "blocked", "started_at": "2027"})):
        assert 20_000 < len(prompt.encode()) < 32_000
        assert all(part in prompt for part in ("The goal", "The end", "Comment 59", "taskctl task get 1 --as coder"))


def run_as_claude(fleet, script, *flags):
    fleet.script("claude", script)
    path = f"{fleet.home}{os.pathsep}{os.environ['PATH']}"
    return fleet.run("work", "--as", "coder", "--drain", "--runner", "claude", *flags, PATH=path)


def test_a_runners_program_acts_only_as_its_agent_and_cannot_make_the_worker_write_elsewhere(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.task()
    call = json.dumps({"tool": "board_info", "arguments": {}})
    script = f"""ln -s {fleet.home}/elsewhere $TASKCTL_RELAY/a; echo '{call}' > $TASKCTL_RELAY/a.call
    mkfifo $TASKCTL_RELAY/b.call
    taskctl task status 1 cancelled --as human; echo "exit $?"
    taskctl task status 1 done"""
    run_as_claude(fleet, script).check_returncode()
    assert fleet.get(1)["status"] == "done" and "exit 4" in fleet.cli("task", "logs", 1).stdout
    assert not (fleet.home / "elsewhere").exists() and list((fleet.home / "relays").iterdir()) == []


def test_a_slip_in_the_config_pauses_a_runner_and_does_not_end_its_worker(sqlite_fleet):
    fleet = sqlite_fleet
    task, session = fleet.task(), fleet.session("coder")
    options = Options.parse({"runner": "claude", "backoff": 1, "drain": True})
    worker = Worker(session, fleet.config, options, lambda event: fleet.config.path.write_text("[workers"))
    with pytest.raises(Unavailable, match=r"config\.toml"):
        worker.run()
    fleet.configure("")
    [run] = fleet.items("run_query")
    assert (fleet.get(task)["status"], run["outcome"]) == ("todo", "rate_limited")


def test_a_report_stands_when_its_program_does_not_wait_for_the_check(sqlite_fleet):
    fleet = sqlite_fleet
    wait = "touch checking; until test -s pid && ! kill -0 $(cat pid); do sleep 0.05; done; sleep 0.5"
    fleet.configure(f'[checks.slow]\ncommand = ["sh", "-c", "{wait}"]')
    fleet.task(check="slow")
    script = f"""cd {fleet.home}; echo $$ > pid; taskctl task status 1 done --note Reported &
    until test -e checking; do sleep 0.05; done"""
    run_as_claude(fleet, script).check_returncode()
    assert fleet.get(1)["status_note"] == "Reported"


def test_a_session_is_resumed_unless_its_run_failed(live_fleet):
    live_fleet.task()
    script = f"""cd {live_fleet.home}; echo "$*" | grep -o -e '--resume.*' -e ' --model.*' >> commands
    echo '{{"type": "system", "subtype": "init", "session_id": "s'$TASKCTL_RUN'"}}'
    echo '{{"type": "assistant", "message": {{"id": "a", "content": [], "usage": {{"output_tokens": 5}}}}}}'
    case $TASKCTL_RUN in 1) exit 75;; 2) exit 1;; esac"""
    run_as_claude(live_fleet, script, "--backoff", "0.01s", "--done-on-exit", "--", "--model", "m").check_returncode()
    assert (live_fleet.home / "commands").read_text() == " --model m\n--resume s1 --model m\n --model m\n"


@pytest.mark.parametrize(
    ("content", "fault"), [(None, "no file"), (b"x" * 16_001, "limit of 16,000"), ("Hi".encode("utf-16-le"), "UTF-8")]
)
def test_instructions_that_cannot_be_used_are_refused_before_any_claim(sqlite_fleet, content, fault):
    sqlite_fleet.task()
    if content:
        (sqlite_fleet.home / "role.md").write_bytes(content)
    refused = sqlite_fleet.run("work", "--as", "coder", "--instructions", sqlite_fleet.home / "role.md", "--", "true")
    assert fault in refused.stderr and sqlite_fleet.items("run_query") == []
