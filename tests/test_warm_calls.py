"""A call gives the same result with a helper as without, and runs once."""

import json
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness import TASKCTL, eventually
from tests.network import Link
from tests.serving import is_waiting, serving, token_for
from tests.warm_harness import Warm, wait_until_gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The helper runs on Linux only")

IN_A_PIPE = [
    "agent register coder",
    "task create 'Fix [b]login[/b] — ログイン' --assign coder --priority high --due friday",
    "task create Second --description - < notes.txt",
    "TASKCTL_AGENT=coder task status 1 in-progress",
    "task list --csv",
    "task list --table",
    "task get 99",
    "OPENCLAW_SHELL=1 task list",
    "task create --titel x",
    "task create \"$(printf 'bad\\377')\"",
    "task",
    "COLUMNS=60 task create --help",
    "PYTHONIOENCODING=ascii:replace task get 1 --table",
    "task get 1 > /dev/full",
    "_TASKCTL_COMPLETE=complete_bash COMP_WORDS='taskctl task get ' COMP_CWORD=3",
]
ON_A_TERMINAL = ["task list", "NO_COLOR=1 task get 1", "task list --table | cat", "task get 99", "--help"]


@pytest.fixture(scope="module")
def shared(make_fleet):
    """For tests that leave their helper as they found it."""
    with make_fleet("sqlite") as fleet, Warm(fleet) as warm:
        warm.start()
        yield warm


@pytest.fixture
def warm(fleet):
    with Warm(fleet) as warm:
        warm.start()
        yield warm


def _in_shell(fleet, line, variables, on_terminal):
    script = re.sub(r"^((?:\w+=(?:'[^']*'|\S+)(?: |$))*)", rf"\1 {shlex.quote(TASKCTL)} ", line)
    environment = fleet.environment(TERM="xterm-256color", **variables)
    options = {"env": {name: value for name, value in environment.items() if name not in ("COLUMNS", "LINES")}}
    options |= {"shell": True, "cwd": fleet.home}
    if on_terminal:
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (30, 67))
        process = subprocess.Popen(script, stdin=terminal, stdout=terminal, stderr=terminal, **options)
        os.close(terminal)
        output, errors = b"", b""
        with suppress(OSError), open(screen, "rb", 0) as shown:
            while part := shown.read(65536):
                output += part
    else:
        process = subprocess.Popen(script, stdin=subprocess.DEVNULL, stdout=-1, stderr=-1, **options)
        output, errors = process.communicate()
    return line, re.sub(rb"[0-9a-f]{8}-[0-9a-f-]{27}", b"UUID", output), errors, process.wait()


def test_every_kind_of_call_is_the_same_warm_and_cold(make_fleet):
    suite = [(line, False) for line in IN_A_PIPE] + [(line, True) for line in ON_A_TERMINAL]
    with make_fleet("sqlite") as cold, make_fleet("sqlite") as other, Warm(other) as warm:
        warm.start()
        for fleet in (cold, other):
            (fleet.home / "notes.txt").write_text("A line\r\n" * 20_000)
        results = []
        for line, on_terminal in suite:
            results.append(_in_shell(cold, line, {}, on_terminal))
            assert _in_shell(other, line, warm.variables, on_terminal) == results[-1]
        assert warm.calls() == len(suite)
    assert {result[3] for result in results} >= {0, 2, 3, 4}
    assert b"\x1b[" in results[len(IN_A_PIPE)][1]


def test_identity_environment_and_folder_do_not_carry_over(shared, tmp_path):
    assert shared.json("task", "create", "One", TASKCTL_AGENT="coder")["created_by_agent"] == "coder"
    assert shared.json("task", "create", "Two", "--as", "tester", "--fields", "title") == {"title": "Two"}
    assert shared.served("task", "list", OPENCLAW_SHELL="1").returncode == 4
    assert shared.json("task", "create", "Three")["created_by_agent"] == "human"
    # The same board, by a name that means it only from this folder.
    variables = shared.variables | {"TASKCTL_HOME": shared.fleet.home.name}
    before = shared.calls()
    output, _ = shared.fleet.spawn("db", "status", variables=variables, cwd=shared.fleet.home.parent).communicate()
    assert (json.loads(output)["location"], shared.calls()) == (str(shared.fleet.home / "taskctl.db"), before + 1)
    assert shared.busy_workers() == []


def test_a_helper_serves_its_own_board_alone(shared, sqlite_fleet):
    sqlite_fleet.task("On the other board")
    with Warm(sqlite_fleet) as other:
        other.start()
        [ours], [theirs] = shared.sockets(), other.sockets()
        assert ours.name != theirs.name
        before = shared.calls()
        with other.frozen():
            theirs.unlink()
            theirs.symlink_to(ours)
            assert json.loads(other.run("task", "get", 1).stdout)["title"] == "On the other board"
        assert shared.calls() == before


def test_a_small_file_is_imported_warm_and_a_pipe_or_a_missing_one_is_handed_back(shared, tmp_path):
    (tmp_path / "tasks.csv").write_text("Title\nFrom a file\n")
    assert shared.json("import", "csv", tmp_path / "tasks.csv", "--dry-run")["imported"] == {"tasks": 1}
    served = shared.calls()
    piped = shared.run("import", "csv", "/dev/stdin", "--dry-run", input="Title\nOne\nTwo\n")
    assert json.loads(piped.stdout)["imported"] == {"tasks": 2}
    assert shared.calls() == served
    assert "There is no file" in shared.run("import", "csv", tmp_path / "missing.csv").stderr


def test_files_and_streams_are_handed_back_with_the_stdin_already_read(shared, tmp_path):
    (tmp_path / "metadata.json").write_text('{"from": "a file"}')
    text, before = "Long text. " * 20_000 + "End", shared.calls()
    arguments = ["task", "create", "Both", "--description", "-", "--metadata-file", tmp_path / "metadata.json"]
    task = json.loads(shared.run(*arguments, input=text).stdout)
    assert (task["description"], task["metadata"]) == (text, {"from": "a file"})
    batch = shared.spawn("call", "--batch", stdin=subprocess.PIPE)
    print('{"tool": "task_summary"}', file=batch.stdin, flush=True)
    assert "by_status" in json.loads(batch.stdout.readline())
    assert shared.busy_workers() == []
    batch.communicate()
    assert shared.calls() == before
    assert len(shared.fleet.items("task_query", action="search", query="Both")) == 1


def test_a_check_runs_in_the_callers_process(sqlite_fleet):
    list_ancestors = 'pid=$$; while pid=$(sed -n "s/^PPid:.//p" /proc/$pid/status); do echo $pid; done >> ancestors'
    sqlite_fleet.script("check.sh", list_ancestors)
    sqlite_fleet.configure('[checks.tests]\ncommand = ["./check.sh"]\n')
    task = sqlite_fleet.task(check="tests")
    with Warm(sqlite_fleet) as warm:
        warm.start()
        caller = warm.spawn("task", "status", task, "done")
        assert json.loads(caller.communicate()[0])["status"] == "done"
    assert (sqlite_fleet.home / "ancestors").read_text().split().count(str(caller.pid)) == 1


def test_callers_that_stall_hold_up_nobody(shared):
    shared.fleet.call("task_plan", tasks=[{"title": "x" * 900} for _ in range(300)])
    silent = shared.spawn("task", "create", "Late", "--description", "-", stdin=subprocess.PIPE)
    deaf = shared.spawn("task", "list", "--jsonl")
    eventually(lambda: len(shared.busy_workers()) == 2)
    assert shared.json("task", "create", "Prompt")["title"] == "Prompt"
    assert json.loads(silent.communicate("At last")[0])["description"] == "At last"
    deaf.stdout.close()
    assert (deaf.stderr.read(), deaf.wait()) == ("", 1)


def test_a_blocked_writer_holds_up_no_reader_and_dies_with_its_caller(warm):
    task = warm.fleet.task()
    with warm.fleet.board().write():
        killed, interrupted, patient = (warm.spawn("task", "create", name) for name in ("Killed", "Ctrl-C", "Patient"))
        eventually(lambda: len(warm.busy_workers()) == 3)
        assert warm.json("task", "get", task)["id"] == task
        killed.kill()
        interrupted.send_signal(signal.SIGINT)
        assert (interrupted.communicate(), interrupted.returncode, killed.wait()) == (("", ""), 130, -signal.SIGKILL)
        eventually(lambda: len(warm.busy_workers()) == 1)
    assert patient.wait() == 0
    assert {task["title"] for task in warm.fleet.items("task_query", action="list")} == {"A task", "Patient"}


def test_a_call_is_not_repeated_when_its_worker_or_its_helper_dies(sqlite_fleet):
    with Warm(sqlite_fleet) as warm:
        helper = warm.start()
        for kill_helper in (False, True):
            with sqlite_fleet.board().write():
                caller = warm.spawn("task", "create", "Once at most")
                [worker] = eventually(warm.busy_workers)
                os.kill(helper if kill_helper else worker, signal.SIGKILL)
                wait_until_gone(worker)
            output, errors = caller.communicate()
            assert (output, caller.returncode) == ("", 75)
            assert "outcome is unknown" in json.loads(errors)["error"]["message"]
        assert sqlite_fleet.items("task_query", action="list") == []
        # What it left behind is in nobody's way.
        assert warm.run("task", "create", "Next").returncode == 0
        assert eventually(warm.helpers) != [helper]


def test_parallel_shells_lose_no_write(warm):
    script = 'for n in 1 2 3 4 5; do "$0" task create "$1-$n" > /dev/null || exit 1; done'
    environment = warm.fleet.environment(**warm.variables)
    shells = [subprocess.Popen(["sh", "-c", script, TASKCTL, str(number)], env=environment) for number in range(8)]
    assert [shell.wait() for shell in shells] == [0] * 8
    titles = sorted(task["title"] for task in warm.fleet.items("task_query", action="list"))
    assert titles == [f"{shell}-{number}" for shell in range(8) for number in range(1, 6)]


def test_the_file_can_be_copied_restored_and_replaced_between_calls(sqlite_fleet):
    board, backup = sqlite_fleet.home / "taskctl.db", sqlite_fleet.home / "backup"

    def titles():
        return {task["title"] for task in warm.json("task", "list")["items"]}

    with Warm(sqlite_fleet) as warm:
        for run in (warm.run, warm.served):
            assert run("task", "create", "Kept").returncode == 0
            assert os.listdir(sqlite_fleet.home) == ["taskctl.db"]
            warm.wait_until_ready()
        shutil.copy(board, backup)
        for restore in (shutil.copyfile, os.replace):
            warm.json("task", "create", "Undone")
            assert titles() == {"Kept", "Undone"}
            restore(backup, board)
            assert titles() == {"Kept"}
        board.unlink()
        assert json.loads(warm.run("task", "create", "First of a new board").stdout)["id"] == 1
    with sqlite_fleet.board().connection() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_a_restarted_postgresql_is_noticed(make_fleet, postgres):
    with make_fleet("postgresql") as fleet, Warm(fleet) as warm:
        warm.start()
        warm.json("task", "create", "Before")
        postgres.restart()
        assert json.loads(warm.run("task", "create", "After").stdout)["id"] == 2


def test_changed_settings_config_and_code_take_effect_on_the_next_call(sqlite_fleet):
    with Warm(sqlite_fleet) as warm:
        code = warm.use_copy_of_the_code()
        first = warm.start()
        assert warm.served("task", "list", "--as", "coder").returncode == 0
        sqlite_fleet.call("config_set", key="permissions.coder", value=["system"])
        assert warm.served("task", "list", "--as", "coder").returncode == 4

        (code / "cli" / ".app.py.swp").touch()
        assert warm.served("--version").returncode == 0
        (code / "__init__.py").write_text('__version__ = "edited"\n')
        assert warm.run("--version").stdout == "taskctl edited\n"
        wait_until_gone(first)
        warm.wait_until_ready()
        assert warm.served("--version").stdout == "taskctl edited\n"

        (code / "cli" / "commands" / "greet.py").write_text("def command():\n    print('hello')\n")
        assert warm.run("greet").stdout == "hello\n"
        warm.wait_until_ready()

        sqlite_fleet.configure('[database]\nurl = "sqlite:///other.db"\n')
        assert Path(json.loads(warm.run("db", "status").stdout)["location"]).name == "other.db"


def _modules_loaded(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_remote_calls_share_a_helper_and_a_connection_but_never_a_token(sqlite_fleet):
    tokens = {agent: token_for(sqlite_fleet, agent) for agent in ("first", "second")}
    with serving(sqlite_fleet) as server, Link(server.port) as link, Warm(sqlite_fleet) as warm:
        warm.variables |= server.variables(tokens["first"]) | {"TASKCTL_SERVER": f"127.0.0.1:{link.port}"}
        helper = warm.start()
        assert tokens["first"].encode() not in Path(f"/proc/{helper}/environ").read_bytes()
        for agent in [*tokens] * 2:
            assert warm.json("whoami", TASKCTL_TOKEN=tokens[agent])["caller"] == agent
        assert [warm.served("whoami", TASKCTL_TOKEN=token).returncode for token in ("", "wrong")] == [4, 4]
        assert link.connections == 1
        link.cut()
        assert warm.json("task", "create", "After a restart", "--assign", "second")["id"] == 1
        assert not (sqlite_fleet.home / "elsewhere").exists()
        with warm.spawn("task", "claim", "--wait", 60) as waiter:
            eventually(lambda: is_waiting(sqlite_fleet, "first"))
            assert warm.busy_workers() == []
            waiter.kill()


@pytest.mark.parametrize("place", ["plain", "with space"])
def test_the_launcher_finds_its_python_through_a_link_and_in_any_folder(tmp_path, place):
    folder = tmp_path / place
    folder.mkdir()
    shutil.copy(Path(__file__).parents[1] / "bin" / "taskctl", folder)
    # As pip writes it, where a first line can hold the path and where it cannot.
    start = f"#!{sys.executable}" if place == "plain" else f"#!/bin/sh\n'''exec' {sys.executable} \"$0\" \"$@\"\n' '''"
    (folder / "taskctl-python").write_text(f"{start}\nfrom taskctl.__main__ import main\nmain()\n")
    (folder / "taskctl-python").chmod(0o755)
    (tmp_path / "t").symlink_to(folder / "taskctl")
    # A module in the current folder must not be taken for one of Python's.
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    command, variables = ["./t", "task", "create", "$x  *"], os.environ | {"TASKCTL_HOME": str(tmp_path)}
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))["title"] == "$x  *"


def test_a_warm_call_imports_next_to_nothing(shared):
    ours = _modules_loaded(shared.served("task", "list", PYTHONPROFILEIMPORTTIME="1"))
    python = subprocess.run([sys.executable, "-S", "-X", "importtime", "-c", "pass"], capture_output=True, text=True)
    assert ours - _modules_loaded(python) == {
        *("taskctl", "taskctl.__main__", "taskctl.warm", "taskctl.warm.client", "_socket")
    }


def test_a_cold_call_loads_no_library_that_it_does_not_need(sqlite_fleet):
    loaded = _modules_loaded(sqlite_fleet.run("task", "create", "Cold", PYTHONPROFILEIMPORTTIME="1"))
    assert "sqlmodel" in loaded
    assert not loaded & {"textual", "aiohttp", "alembic", "psycopg2", "rich", "mcp", "apprise", "pendulum", "yaml"}
