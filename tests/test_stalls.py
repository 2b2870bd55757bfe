"""Things that hang: a stopped holder of the write lock, a silent connection, and a reader that takes nothing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import psycopg2
import pytest

from taskctl.errors import Unavailable
from taskctl.store import engine as engines
from taskctl.store import postgres as postgres_engine
from taskctl.store import postgres_driver, sqlite
from taskctl.warm.client import is_stopped
from tests.harness import Fleet, eventually
from tests.network import Link
from tests.phone import Phone
from tests.serving import looping, serving
from tests.watching import is_gone, pid_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")

_HOLDER = """
import sys
from taskctl.client.connect import local_board
from taskctl.store import signals

signals.install()
with getattr(local_board(None), sys.argv[1])() as tx:
    tx.emit("config.changed", {})
    print("inside", flush=True)
    while line := input():
        print(line, flush=True)
input()
"""


@contextmanager
def holding(fleet, kind="write"):
    """A process within a transaction. It echoes lines until an empty one."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, "process_group": 0}
    with subprocess.Popen([sys.executable, "-c", _HOLDER, kind], env=fleet.environment(), **options) as process:
        try:
            assert process.stdout.readline() == b"inside\n"
            yield process
        finally:
            process.kill()


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: is_stopped(process.pid))


@pytest.fixture
def impatient(monkeypatch):
    for module in (sqlite, postgres_engine):
        monkeypatch.setattr(module, "LOCK_TRY_SECONDS", 0.05)
    monkeypatch.setattr(engines, "STALL_SECONDS", 0.1)


def test_ctrl_z_waits_for_the_end_of_the_transaction(fleet):
    with holding(fleet) as process:
        process.send_signal(signal.SIGTSTP)
        process.stdin.write(b"still running\n\n")
        eventually(lambda: is_stopped(process.pid))
        assert fleet.task() == 1
        assert process.stdout.readline() == b"still running\n"
        process.send_signal(signal.SIGCONT)
        process.stdin.write(b"\n")
        assert process.wait() == 0


def test_a_stopped_holder_is_named_everywhere_and_the_person_is_told_once(sqlite_fleet, impatient):
    fleet, phone = sqlite_fleet, Phone(sqlite_fleet)
    with serving(fleet) as server, holding(fleet) as process:
        freeze(process)
        named, told = f"(pid {process.pid}), which is stopped", []
        # No scheduler runs: the stopped process may be the only one.
        for minutes in (0, 4, 2, 10):
            fleet.advance(minutes=minutes)
            refused = fleet.cli("task", "create", "Late")
            assert (refused.exit_code, named in refused.stderr) == (75, True)
            told.append([named in text for text in phone.new()])
        assert told == [[], [], [True], []]
        with pytest.raises(Unavailable):
            fleet.cycle()
        assert phone.new() == []
        assert named in fleet.call("task_system_health")["warnings"][0]
        doctor = fleet.cli("doctor")
        assert (doctor.exit_code, named in doctor.stdout) == (7, True)
        status, answer = server.request("GET", "/healthz")
        assert (status, named in answer["error"]["message"]) == (503, True)
        process.kill()
        process.wait()
        assert (server.request("GET", "/healthz")[0], fleet.task()) == (200, 1)


def test_postgresql_names_a_holder_on_any_host(make_fleet, impatient, monkeypatch):
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", 0.1)
    with make_fleet("postgresql") as fleet, holding(fleet) as process:
        named = f"(pid {process.pid} on "
        assert named in fleet.cli("task", "create", "Late").stderr
        assert named in fleet.call("task_system_health")["warnings"][0]


def test_postgresql_evicts_a_holder_that_froze_within_a_copy(make_fleet, impatient, monkeypatch):
    class Frozen:
        def read(self, _size):
            created.append(fleet.task())
            return b""

    monkeypatch.setattr(postgres_engine, "EVICTION_SECONDS", 0.2)
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", 20)
    with make_fleet("postgresql") as fleet, closing(psycopg2.connect(fleet.url)) as frozen:
        created, cursor = [], frozen.cursor()
        cursor.execute(f"SELECT {postgres_engine._WRITE_LOCK}")
        with pytest.raises(psycopg2.Error):
            cursor.copy_expert("COPY task_search FROM STDIN", Frozen())
        assert created == [1]


@pytest.fixture
def linked(make_fleet, postgres):
    """A board, and the link through which it is reached."""
    with make_fleet("postgresql") as direct, Link(postgres.port) as link:
        yield Fleet(direct.home, direct.url.replace(f":{postgres.port}/", f":{link.port}/"), now=None), link


def test_a_silent_connection_is_replaced_and_no_write_is_repeated(linked, monkeypatch):
    fleet, link = linked
    fleet.task()
    for name in ("ANSWER_SECONDS", "FIRST_ANSWER_SECONDS"):
        monkeypatch.setattr(postgres_driver, name, 1)
    link.silence()
    assert fleet.task() == 2
    link.silence(after=b"COMMIT\0")
    with pytest.raises(Unavailable, match="outcome is unknown"):
        fleet.task()
    assert fleet.task() == 4
    fleet.agent("coder")
    with looping(fleet):
        eventually(lambda: fleet.call("scheduler_status")["alive"])
        link.silence()
        fleet.task(assigned_to_agent="coder")
        eventually(lambda: fleet.inbox("coder"))


def test_a_scheduler_on_a_silent_connection_obeys_sigterm(linked):
    fleet, link = linked
    link.silence(after=b"pg_advisory_xact_lock")
    with fleet.spawn("scheduler", "run", "--loop") as scheduler:
        try:
            eventually(lambda: link.has_silenced)
            scheduler.terminate()
            assert scheduler.wait(60) == 0
        finally:
            scheduler.kill()


def _can_fold_the_log(fleet):
    with closing(sqlite.driver.connect(fleet.home / "taskctl.db", timeout=0)) as connection:
        return connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0] == 0


@pytest.mark.parametrize("command", ["task list --all --jsonl --fields *", "export"])
def test_a_reader_that_takes_nothing_keeps_no_snapshot(sqlite_fleet, command):
    fleet = sqlite_fleet
    fleet.call("task_plan", tasks=[{"title": "Long", "description": "word " * 400}] * 100)
    with fleet.spawn(*command.split(), text=False) as reader:
        try:
            first = os.read(reader.stdout.fileno(), 1)
            fleet.task("After the snapshot")
            eventually(lambda: _can_fold_the_log(fleet), seconds=20)
            assert reader.poll() is None
            rows = [json.loads(line) for line in (first + reader.stdout.read()).splitlines()]
        finally:
            reader.kill()
    assert [row.get("row", row).get("title") for row in rows if row.get("table", "tasks") == "tasks"].count(
        "Long"
    ) == 100
    assert "After the snapshot" not in str(rows)


def test_a_frozen_reader_is_named_once_the_log_is_large(sqlite_fleet, monkeypatch):
    monkeypatch.setattr(sqlite, "LARGE_WAL_BYTES", 1000)
    with holding(sqlite_fleet, "read") as process:
        sqlite_fleet.task()
        assert "has grown" not in sqlite_fleet.cli("health").stdout
        freeze(process)
        for command in ("health", "doctor"):
            assert f"(pid {process.pid}), which is stopped" in sqlite_fleet.cli(command).stdout


def test_a_program_ends_when_its_worker_and_its_guard_are_killed_together(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.task()
    program = fleet.script("agent", "echo $PPID > guard.pid; echo $$ > program.pid; exec sleep 100")
    with fleet.spawn("work", "--as", "coder", "--", program, cwd=fleet.home) as worker:
        try:
            pid = pid_in(fleet.home / "program.pid")
            freeze(worker)
            os.kill(pid_in(fleet.home / "guard.pid"), signal.SIGKILL)
        finally:
            worker.kill()
    eventually(lambda: is_gone(pid), seconds=20)
