from concurrent.futures import ThreadPoolExecutor

import pytest

from taskctl.errors import Conflict, Forbidden, Invalid
from tests.harness import eventually
from tests.watching import is_gone, pid_in


def checked_task(fleet, script, settings=""):
    fleet.script("check.sh", script)
    fleet.configure(f'[checks.tests]\ncommand = ["./check.sh"]\n{settings}')
    return fleet.task(check="tests", assigned_to_agent="coder", by="coder")


def test_done_waits_for_the_check_and_the_next_attempt_sees_its_output(fleet):
    task = checked_task(fleet, "seq 5000; test -e mended || { echo '2 failed' >&2; exit 1; }")
    for caller in ("coder", "human"):
        with pytest.raises(Conflict, match=r"5000\n2 failed$") as refusal:
            fleet.status(task, "done", by=caller)
    assert len(refusal.value.message) < 5000
    claimed = fleet.call("task_claim", by="coder")
    assert any("2 failed" in (row["notes"] or "") for row in claimed["history"])
    (fleet.home / "mended").touch()
    assert fleet.status(task, "done", by="coder", run_id=claimed["run_id"])["status"] == "done"


def test_it_runs_in_its_folder_with_the_ids_and_no_credentials(fleet, monkeypatch):
    (fleet.home / "repo").mkdir()
    task = checked_task(fleet, "env > seen", 'cwd = "repo"')
    for name in ("TASKCTL_TOKEN", "TASKCTL_DATABASE_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "secret")
    fleet.status(task, "done", by="coder", run_id=fleet.call("task_claim", by="coder")["run_id"])
    seen = (fleet.home / "repo" / "seen").read_text()
    assert {"TASKCTL_TASK=1", "TASKCTL_RUN=1"} <= set(seen.splitlines()) and "=secret" not in seen


def test_one_that_is_undefined_cannot_start_or_hangs_fails(sqlite_fleet):
    fleet = sqlite_fleet
    hanging = checked_task(
        fleet, "sleep 600 & echo $! > pid; wait", "timeout_seconds = 1\n[checks.gone]\ncommand = ['./no']"
    )
    for task, words in {
        hanging: "time limit",
        fleet.task(check="gone"): "could not start",
        fleet.task(check="unknown"): "not defined",
    }.items():
        with pytest.raises(Conflict, match=words):
            fleet.status(task, "done")
    assert is_gone(pid_in(fleet.home / "pid"))


def test_only_the_operator_gets_past_it_and_that_is_logged(fleet):
    task = checked_task(fleet, "exit 1")
    for check in (None, "easier"):
        with pytest.raises(Forbidden):
            fleet.call("task_update", task_id=task, check=check, by="coder")
    with pytest.raises(Forbidden):
        fleet.status(task, "done", by="coder", override=True)
    with pytest.raises(Invalid):
        fleet.task(check="tests", status="done")
    fleet.status(task, "done", override=True)
    assert "The operator overrode the check tests" in [row["notes"] for row in fleet.get(task)["history"]]


@pytest.mark.parametrize("meanwhile", ["reassigned", "check changed", "lease runs out"])
def test_what_happens_while_it_runs(fleet, meanwhile):
    task = checked_task(fleet, "touch started; until test -e go; do sleep 0.02; done")
    run_id = fleet.call("task_claim", by="coder", lease_minutes=1)["run_id"]
    with ThreadPoolExecutor() as pool:
        finishing = pool.submit(fleet.status, task, "done", by="coder", run_id=run_id)
        eventually((fleet.home / "started").exists)
        if meanwhile == "reassigned":
            fleet.call("task_assign", task_id=task, assigned_to_agent="other")
        elif meanwhile == "check changed":
            fleet.call("task_update", task_id=task, check="stricter")
        else:
            fleet.advance(minutes=5)
        (fleet.home / "go").touch()
        refusal = finishing.exception()
    finished = meanwhile == "lease runs out"
    assert (fleet.get(task)["status"] == "done", isinstance(refusal, Conflict)) == (finished, not finished)


def test_it_does_not_outlive_a_killed_caller(sqlite_fleet):
    task = checked_task(sqlite_fleet, "echo $$ > pid; exec sleep 600")
    with sqlite_fleet.spawn("task", "status", task, "done") as caller:
        pid = pid_in(sqlite_fleet.home / "pid")
        caller.kill()
    eventually(lambda: is_gone(pid))
