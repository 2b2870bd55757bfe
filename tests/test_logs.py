"""What programs print: kept whole, in order, without secrets, and within bounds."""

import json
import os
import signal
import sys

import pytest
import sqlalchemy as sa

from taskctl.errors import Forbidden, NotFound
from taskctl.formats.chunks import KEPT_BYTES
from taskctl.store.tables.runs import run_logs
from tests.harness import eventually
from tests.serving import serving, token_for
from tests.test_worker import UNTIL_TOLD, Flaky, work, working
from tests.watching import pid_in


def log_of(fleet, *arguments):
    result = fleet.cli("task", "logs", *(arguments or [1]))
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_both_streams_are_kept_in_order_for_each_run(fleet):
    fleet.task()
    work(fleet, "echo first try; exit 1")
    fleet.advance(minutes=1)
    script = r"for n in $(seq 500); do echo out $n; echo err $n >&2; done; printf '{not json\0\377 \033[2J'"
    work(fleet, script, done_on_exit=True)
    lines = "".join(f"out {n}\nerr {n}\n" for n in range(1, 501))
    assert log_of(fleet) == lines + "{not json\ufffd\ufffd \\x1b[2J"
    assert log_of(fleet, 1, "--raw").endswith("\x1b[2J") and log_of(fleet, 1, "--run", 1) == "first try\n"
    with pytest.raises(NotFound):
        fleet.call("task_logs", task_id=fleet.task(), run_id=1)


def test_a_program_may_enlarge_its_pipe_or_leave_it_to_a_daemon(sqlite_fleet):
    sqlite_fleet.task()
    flood = "import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2**20); [os.write(1, b'x') for _ in range(5000)]"
    daemon = "setsid -f sh -c 'echo $$ > pid; exec sleep 100'; until test -s pid; do sleep 0.02; done"
    work(sqlite_fleet, f'{daemon}; {sys.executable} -c "{flood}"', done_on_exit=True, time_limit="20s")
    os.kill(pid_in(sqlite_fleet.home / "pid"), signal.SIGKILL)
    assert log_of(sqlite_fleet) == "x" * 5000


def test_a_log_is_followed_from_another_host_and_makes_no_events(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.task()
    script = f"printf 'no newline now'; {UNTIL_TOLD}; echo; echo bye"
    with serving(fleet) as server:
        elsewhere = server.variables(token_for(fleet, "reader"))
        with fleet.spawn("task", "logs", 1, "--follow", variables=elsewhere) as follower:
            with working(fleet, script, done_on_exit=True):
                assert follower.stdout.read(14) == "no newline now"
                assert fleet.call("event_query", since=0)["items"][-1]["data"]["status_to"] == "in_progress"
                (fleet.home / "go").touch()
            assert (follower.stdout.read(), follower.wait()) == ("\nbye\n", 0)


def test_a_long_log_keeps_its_start_and_its_end(fleet):
    fleet.task()
    work(fleet, "seq 2500000", done_on_exit=True)
    whole = "".join(f"{number}\n" for number in range(1, 2500001))
    start, gap, end = log_of(fleet).replace("\n[", "]\n").split("]\n")
    assert whole.startswith(start) and whole.endswith(end) and min(len(start), len(end)) > 0.49 * KEPT_BYTES
    assert gap == f"{len(whole) - len(start) - len(end):,} bytes are left out here"
    with fleet.board().read() as tx:
        assert tx.value(sa.select(sa.func.sum(sa.func.length(run_logs.c.text)))) <= KEPT_BYTES


def test_a_lost_answer_stores_nothing_twice_and_a_stranger_stores_nothing(fleet):
    fleet.task()
    client = Flaky(fleet, lose_first=("progress", "finish"))
    with working(fleet, f"echo one; {UNTIL_TOLD}; echo two", client=client, done_on_exit=True):
        eventually(lambda: log_of(fleet))
        with pytest.raises(Forbidden):
            fleet.call("worker", action="progress", runs=[{"run_id": 1}], by="stranger")
        (fleet.home / "go").touch()
    assert log_of(fleet) == "one\ntwo\n"


def test_logs_are_pruned_with_the_rest(fleet):
    fleet.task()
    work(fleet, "seq 2000", done_on_exit=True)
    fleet.advance(days=29)
    fleet.cycle()
    assert log_of(fleet).startswith("1\n2\n")
    fleet.advance(days=2)
    fleet.cycle()
    assert log_of(fleet).startswith("[only the end of this log is kept]") and log_of(fleet).endswith("\n2000\n")


def test_no_secret_of_a_program_or_its_check_reaches_the_board(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.now = None
    fleet.configure('[checks.tests]\ncommand = ["sh", "-c", "echo check: $SERVICE_API_KEY; exit 1"]')
    fleet.task(check="tests")
    script = """env | grep -e KEY -e TOKEN; printf sk-live; sleep 0.2; echo -abcdef
    taskctl task comment 1 "comment: $SERVICE_API_KEY"
    test $TASKCTL_RUN = 1 || taskctl escalation trigger 1 --reason "question: $TASKCTL_TOKEN" """
    secret = {"SERVICE_API_KEY": "sk-live-abcdef"}
    with serving(fleet, **secret) as server:
        token = token_for(fleet, "coder")
        flags = ["--drain", "--backoff", "0.01s"]
        fleet.run("work", *flags, "--", "sh", "-c", script, **server.variables(token), **secret).check_returncode()
    board = fleet.run("export").stdout
    assert all(f"{place}[redacted]" in board for place in ("TOKEN=", "comment: ", "question: "))
    assert "sk-live" not in board and token not in board


def test_a_wrapped_programs_json_lines_become_steps_and_usage(sqlite_fleet):
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
    result = {"type": "result", "session_id": "s", "result": "Fixed", "total_cost_usd": 0.25}
    events = [
        {"type": "system", "subtype": "init", "session_id": "s", "model": "m"},
        {"type": "assistant", "message": {"id": "a", "content": [call], "usage": {"output_tokens": 1}}},
        {"type": "user", "message": {"content": [{"tool_use_id": "1", "content": "file\0"}]}},
        {"type": "assistant", "message": 7},
        result | {"usage": {"input_tokens": 5, "cache_creation_input_tokens": 2, "output_tokens": 9}},
    ]
    printed = "".join(f"{json.dumps(event)}\n" for event in events)
    (sqlite_fleet.home / "lines").write_text(printed)
    sqlite_fleet.task()
    work(sqlite_fleet, "dd if=lines bs=7 status=none", done_on_exit=True)
    steps = f"Claude Code, m, session s\n$ ls\n  file\ufffd\n{json.dumps(events[3])}\nFixed\nFinished\n"
    assert (log_of(sqlite_fleet), log_of(sqlite_fleet, 1, "--raw")) == (steps, printed)
    [run] = sqlite_fleet.items("run_query")
    assert (run["input_tokens"], run["output_tokens"], run["cost_usd"], run["model"]) == (7, 9, 0.25, "m")
    assert sqlite_fleet.get(1)["status_note"] == "Fixed"
