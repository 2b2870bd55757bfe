"""No call waits for the helper, and the helper is never in the way."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness import Fleet, eventually
from tests.warm_harness import Warm, is_alive, wait_until_gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The helper runs on Linux only")


@pytest.fixture
def warm(sqlite_fleet):
    with Warm(sqlite_fleet) as warm:
        yield warm


def _creates_one_task(warm, **variables):
    before = len(warm.fleet.items("task_query", action="list"))
    result = warm.run("task", "create", "One more", **variables)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(warm.fleet.items("task_query", action="list")) == before + 1


def test_status_and_stop(warm):
    assert json.loads(warm.run("warm", "stop").stdout) == {"stopped": False, "pid": None}
    assert not warm.folder.exists()
    pid = warm.start()
    [worker] = warm.workers()
    warm.served("task", "list")
    status = json.loads(warm.run("warm", "status", TASKCTL_WARM="0").stdout)
    assert status == {"running": True, "pid": pid, "calls": 1, "socket": str(warm.sockets()[0])}
    assert json.loads(warm.run("warm", "stop").stdout) == {"stopped": True, "pid": pid}
    wait_until_gone(pid, worker)
    assert not json.loads(warm.run("warm", "status").stdout)["running"]
    assert list(warm.folder.iterdir()) == []


def test_a_helper_that_is_told_to_leave_finishes_its_calls(warm):
    pid = warm.start()
    caller = warm.spawn("task", "create", "Late", "--description", "-", stdin=subprocess.PIPE)
    eventually(warm.busy_workers)
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: not warm.sockets())
    assert json.loads(caller.communicate("Finished")[0])["description"] == "Finished"
    wait_until_gone(pid)


def test_no_helper_starts_where_it_is_unwanted_or_could_not_work(warm):
    long_path = warm.runtime / ("x" * 100)
    long_path.mkdir()
    (warm.runtime / "file").touch()
    (warm.runtime / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, _):\n"
        "    if event == 'socket.__new__': raise OSError(97, 'Address family not supported')\n"
        "sys.addaudithook(refuse)\n"
    )
    _creates_one_task(warm, TASKCTL_WARM="0")
    _creates_one_task(warm, PYTHONPATH=str(warm.runtime))
    for runtime in (warm.runtime / "missing", warm.runtime / "file", long_path, "/proc"):
        _creates_one_task(warm, XDG_RUNTIME_DIR=str(runtime))
    assert list(warm.runtime.rglob("*.lock")) == []


def test_a_read_only_home_does_no_harm(warm):
    warm.variables["HOME"] = "/proc"
    warm.start()
    assert warm.json("task", "create", "Homeless")["id"] == 1


def test_a_stopped_helper_is_seen_to_be_stopped(warm):
    warm.use_copy_of_the_code(GREETING_SECONDS=3600)
    warm.start()
    with warm.frozen(), warm.spawn("task", "create", "At once") as caller:
        try:
            assert caller.wait(60) == 0
        finally:
            caller.kill()


def test_the_word_warm_does_not_make_a_call_cold(warm):
    warm.start()
    assert warm.json("task", "create", "Soup", "--category", "warm")["category"] == "warm"


def test_a_stopped_or_unanswering_helper_is_not_waited_for_and_never_runs_the_call(warm):
    warm.start()
    with warm.frozen():
        _creates_one_task(warm)
    eventually(lambda: json.loads(warm.run("warm", "status").stdout)["running"])
    assert len(warm.json("task", "list")["items"]) == 1
    with warm.stand_in() as listener:
        _creates_one_task(warm)
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_a_saturated_helper_is_not_waited_for(warm):
    warm.use_copy_of_the_code(MOST_WORKERS=2, SPARE_WORKER_SECONDS=0)
    warm.start()
    stalled = [warm.spawn("call", "task_summary", "-", stdin=subprocess.PIPE) for _ in range(2)]
    eventually(lambda: len(warm.busy_workers()) == 2)
    _creates_one_task(warm)
    assert warm.calls() == 0
    for caller in stalled:
        caller.communicate("{}")
    eventually(lambda: len(warm.workers()) == 1)
    assert warm.calls() == 2


def test_the_helper_holds_none_of_its_starters_descriptors(warm, tmp_path):
    reading, writing = os.pipe()
    caller = warm.spawn("task", "list", stdin=subprocess.PIPE, pass_fds=[writing], cwd=tmp_path)
    os.close(writing)
    assert caller.communicate()[1] == ""
    pid = warm.wait_until_ready()
    assert select.select([reading], [], [], 0)[0] and os.read(reading, 1) == b""
    os.close(reading)
    for process in (pid, *warm.workers()):
        assert not any("pipe" in os.readlink(link) for link in Path(f"/proc/{process}/fd").iterdir())
        assert (os.readlink(f"/proc/{process}/cwd"), os.getsid(process)) == ("/", pid)


def test_fifty_first_calls_leave_one_helper(warm):
    def helpers():
        found = []
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with suppress(OSError):
                if Path(os.readlink(f"/proc/{pid}/fd/0")).is_relative_to(warm.runtime):
                    found.append(pid)
        return found

    callers = [warm.spawn("--version") for _ in range(50)]
    assert {(caller.communicate()[1], caller.returncode) for caller in callers} == {("", 0)}
    assert [warm.wait_until_ready()] == helpers()


def test_it_leaves_when_idle(warm):
    warm.use_copy_of_the_code(IDLE_SECONDS=2)
    pid = warm.start()
    wait_until_gone(pid)
    assert list(warm.folder.iterdir()) == []


@pytest.mark.parametrize("removed", ["socket", "runtime folder", "board"])
def test_it_leaves_when_its_socket_or_board_is_gone(warm, removed):
    processes = [warm.start(), *warm.workers()]
    if removed == "socket":
        warm.sockets()[0].unlink()
    else:
        shutil.rmtree(warm.fleet.home if removed == "board" else warm.folder)
    wait_until_gone(*processes)
    assert warm.fleet.home.exists() == (removed != "board")


def test_it_leaves_when_its_postgresql_database_is_dropped(make_fleet):
    with make_fleet("postgresql") as fleet:
        warm = Warm(fleet)
        warm.use_copy_of_the_code(PROBE_SECONDS=0.1)
        pid = warm.start()
    with warm:
        wait_until_gone(pid)


def test_a_worker_that_has_grown_is_replaced(warm):
    warm.start()
    [worker] = warm.workers()
    assert warm.served("call", "task_summary", "-", input=json.dumps({"x": ["ab"] * 2_000_000})).returncode == 2
    wait_until_gone(worker)
    warm.wait_until_ready()
    assert warm.served("task", "list").returncode == 0


def test_a_folder_that_others_can_enter_is_not_used(warm):
    pid = warm.start()
    assert warm.folder.stat().st_mode & 0o777 == 0o700
    warm.folder.chmod(0o755)
    _creates_one_task(warm)
    assert warm.calls() == 0
    os.kill(pid, signal.SIGTERM)
    wait_until_gone(pid)
    _creates_one_task(warm)
    assert list(warm.folder.iterdir()) == []


def test_a_caller_with_other_limits_is_not_served(warm):
    pid = warm.start()
    caller = warm.spawn("task", "list", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**9, 10**9)))
    assert json.loads(caller.communicate()[0])["items"] == []
    assert (warm.calls(), is_alive(pid)) == (0, True)


def test_neither_side_talks_to_another_user(warm):
    """Changing user needs root, so one side at a time is told that its peer is somebody else."""
    source = warm.use_copy_of_the_code() / "warm" / "client.py"
    lie = '    return pid, user + (b"MISTRUST" in posix.environ)\n'
    source.write_text(source.read_text().replace("    return pid, user\n", lie))
    assert warm.run("--version", MISTRUST="1").returncode == 0
    pid = warm.wait_until_ready()
    _creates_one_task(warm)
    assert warm.calls() == 0
    os.kill(pid, signal.SIGTERM)
    wait_until_gone(pid)
    warm.start()
    _creates_one_task(warm, MISTRUST="1")
    assert warm.calls() == 0
    warm.served("task", "list")


def test_its_first_callers_nice_and_pinning_do_not_bind_later_ones(warm):
    def start(niceness):
        def restrain():
            os.nice(niceness)
            os.sched_setaffinity(0, [min(everywhere)])

        warm.spawn("--version", preexec_fn=restrain).communicate()
        return warm.wait_until_ready()

    everywhere, usual = os.sched_getaffinity(0), os.nice(0)
    first = start(5)
    assert os.getpriority(os.PRIO_PROCESS, first) > usual
    start(0)
    wait_until_gone(first)
    warm.served("task", "list")
    for pid in (warm.pid, *warm.workers()):
        assert (os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid)) == (usual, everywhere)


def test_the_file_is_whole_after_a_caller_is_ended_within_its_call(warm, tmp_path):
    warm.start()
    with warm.spawn("call", "task_create", "-", stdin=subprocess.PIPE) as caller:
        # It is committed, and its answer is more than the pipe holds.
        caller.stdin.write(json.dumps({"title": "Committed", "description": "word " * 20_000}))
        caller.stdin.close()
        caller.stdout.read(1)
        caller.terminate()
    eventually(lambda: not (warm.fleet.home / "taskctl.db-wal").exists(), seconds=20)
    shutil.copy(warm.fleet.home / "taskctl.db", tmp_path)
    assert Fleet(tmp_path, None).get(1)["title"] == "Committed"
