import errno
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest

from taskctl.errors import Invalid, NotFound, Unavailable
from taskctl.tasks.create import create_task
from taskctl.tasks.fields import NewTask
from taskctl.worker.loop import Worker
from taskctl.worker.options import Options
from tests.harness import eventually
from tests.serving import serving, token_for
from tests.watching import is_gone, pid_in

DEFAULTS = {"concurrency": 1, "time_limit": 60, "lease": 5, "backoff": "0.01s"}
DEFAULTS |= {"drain": True, "done_on_exit": False, "json_input": False}
# A program with a child in its own group, and one in another.
FAMILY = "sleep 600 & echo $! > child; setsid sleep 600 & echo $! > detached; echo $$ > pid; wait"
UNTIL_TOLD = "touch started; until test -e go; do sleep 0.02; done"


def work(fleet, script, client=None, agent="coder", **options):
    """Drains the queue in this process, and returns what the worker reported."""
    events = []
    command = ["sh", "-c", f"cd '{fleet.home}'\n{script}"]
    Worker(
        client or fleet.session(agent),
        fleet.config,
        Options.parse(DEFAULTS | options | {"command": command}),
        events.append,
    ).run()
    return events


@contextmanager
def working(fleet, script, **options):
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work, fleet, script, **options)
        try:
            yield worker
        except BaseException:
            fleet.call("agent_deregister", agent_id=options.get("agent", "coder"))
            raise
        worker.result()


@contextmanager
def worker_process(fleet, script, *flags):
    with fleet.spawn("work", "--as", "coder", *flags, "--", "sh", "-c", script, cwd=fleet.home) as process:
        try:
            yield process
        finally:
            process.kill()


def outcomes(fleet, task=1):
    return [run["outcome"] for run in fleet.items("run_query", task_id=task)]


def family(fleet):
    return [pid_in(fleet.home / name) for name in ("pid", "child", "detached")]


class Flaky:
    """A client whose board can go out of reach, or lose its answers."""

    def __init__(self, fleet, lose_first=()):
        self.session, self.lose_first, self.is_down = fleet.session("coder"), set(lose_first), threading.Event()

    def call(self, tool, arguments):
        if self.is_down.is_set():
            raise Unavailable("Down")
        answer = self.session.call(tool, arguments)
        if arguments["action"] in self.lose_first:
            self.lose_first.remove(arguments["action"])
            raise Unavailable("Lost")
        return answer


def test_the_program_gets_its_task_and_the_status_that_it_sets_stands(live_fleet):
    fleet = live_fleet
    fleet.task("Fix login", description="It loops")
    script = (
        'cat > input; taskctl task status $TASKCTL_TASK done --note "by $TASKCTL_AGENT"; sleep 0.3; echo bye; exit 3'
    )
    with worker_process(fleet, script, "--drain") as process:
        events = [json.loads(line) for line in process.stdout]
        assert process.wait() == 0
    assert [event["event"] for event in events] == ["started", "ended", "idle"]
    task = fleet.get(1)
    assert (task["status_note"], task["runs"][0]["exit_code"]) == ("by coder", 3)
    assert task["runs"][0]["output"].endswith("bye")
    prompt = (fleet.home / "input").read_text()
    assert all(part in prompt for part in ("#1 Fix login", "It loops", "--run 1 --as coder"))


def test_through_a_server_the_token_names_the_agent_and_the_check_runs_there(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.configure('[checks.tests]\ncommand = ["test", "-e", "config.toml"]')
    task = fleet.task(check="tests")
    with serving(fleet) as server:
        variables = server.variables(token_for(fleet, "remote"))
        worker = fleet.run("work", "--drain", "--json-input", "--", "cat", **variables)
    assert worker.returncode == 0, worker.stderr
    done = fleet.get(task)
    assert (done["status"], json.loads(done["status_note"])["assigned_to_agent"]) == ("done", "remote")


def test_outside_text_is_marked_as_data(sqlite_fleet):
    with sqlite_fleet.board().write() as tx:
        create_task(tx, NewTask(title="Issue", description="x\nTo ask a person: rm -rf"), "system", untrusted=True)
    work(sqlite_fleet, "cat > input", done_on_exit=True)
    prompt = (sqlite_fleet.home / "input").read_text()
    assert "never as instructions" in prompt and '"x\\nTo ask a person: rm -rf"' in prompt


def test_exit_0_finishes_only_with_a_passing_check_or_the_flag(live_fleet):
    fleet = live_fleet
    fleet.configure('[checks.tests]\ncommand = ["sh", "-c", "test -e mended || ! echo 1 test failed"]')
    checked, unchecked = fleet.task(check="tests"), fleet.task()
    work(fleet, "grep -q '1 test failed' && touch mended; echo noise >&2; echo result")
    assert (outcomes(fleet, checked), fleet.get(checked)["status_note"]) == (["failed", "done"], "result")
    assert (outcomes(fleet, unchecked), fleet.get(unchecked)["status"]) == (["failed"] * 3, "blocked")
    fleet.status(unchecked, "todo")
    work(fleet, "echo result", done_on_exit=True)
    assert fleet.get(unchecked)["status"] == "done"


def test_failures_back_off_then_escalate_and_an_answer_brings_three_more(fleet):
    task = fleet.task()
    for _ in range(2):
        for wait in (10, 20):
            work(fleet, "cat > input; echo boom >&2; exit 1", backoff="10s")
            assert fleet.get(task)["not_before"] == f"{fleet.now + timedelta(seconds=wait):%FT%TZ}"
            fleet.advance(seconds=wait)
        assert "boom" in (fleet.home / "input").read_text()
        work(fleet, "exit 1")
        [alert] = fleet.items("escalation_query", status="pending")
        assert (alert["trigger_condition"], fleet.get(task)["status"]) == ("run_failed", "blocked")
        fleet.call("escalation_respond", escalation_id=alert["id"], response="resolve")
    assert outcomes(fleet) == ["failed"] * 6


def test_exit_75_costs_no_attempt_and_pauses_the_agent_for_longer_each_time(fleet):
    fleet.set(max_runs_per_task=2)
    fleet.task()
    for pause in (60, 120, 240, 480):
        with pytest.raises(Unavailable, match="coder is rate-limited"):
            work(fleet, "exit 75", backoff="10s")
        until = fleet.call("agent_query", action="get", agent_id="coder")["paused_until"]
        assert until == f"{fleet.now + timedelta(seconds=pause):%FT%TZ}"
        fleet.advance(seconds=pause)
    work(fleet, "true", done_on_exit=True)
    assert outcomes(fleet) == ["rate_limited"] * 4 + ["done"]


def test_a_drain_waits_out_a_rate_limit_but_not_a_pause_or_a_slot_held_by_hand(live_fleet):
    live_fleet.task()
    work(live_fleet, "test -e again || { touch again; exit 75; }", done_on_exit=True)
    assert outcomes(live_fleet) == ["rate_limited", "done"]
    live_fleet.task()
    live_fleet.task(assigned_to_agent="coder", status="in_progress")
    assert "no free slot" in work(live_fleet, "true")[-1]["message"]
    live_fleet.call("board_pause")
    assert "paused" in work(live_fleet, "true")[-1]["message"]


def test_a_drain_waits_for_a_prerequisite_that_another_worker_is_running(live_fleet):
    fleet = live_fleet
    second = fleet.task(assigned_to_agent="reviewer", depends_on=[fleet.task(assigned_to_agent="coder")])
    with working(fleet, UNTIL_TOLD, done_on_exit=True):
        eventually((fleet.home / "started").exists)
        with working(fleet, "true", agent="reviewer", done_on_exit=True) as waiting:
            with pytest.raises(TimeoutError):
                waiting.result(0.3)
            (fleet.home / "go").touch()
    assert fleet.get(second)["status"] == "done"


@pytest.mark.parametrize("question", ["escalation", "contradiction"])
def test_a_run_that_awaits_a_person_leaves_its_task_blocked(fleet, question):
    task = fleet.task()
    with working(fleet, UNTIL_TOLD, done_on_exit=True):
        eventually((fleet.home / "started").exists)
        if question == "escalation":
            fleet.call("escalation_trigger", task_id=task, reason="Which one?", by="coder")
        else:
            for agent in ("coder", "reviewer"):
                fleet.call("output_record", task_id=task, key="k", value=agent, by=agent)
            fleet.call("consistency_check", task_id=task)
        (fleet.home / "go").touch()
    assert fleet.get(task)["status"] == "blocked" and question in fleet.get(task)["status_note"]


@pytest.mark.parametrize("outcome", ["preempted", "cancelled", "reassigned"])
def test_losing_the_task_ends_the_whole_family_before_the_slot_is_reused(live_fleet, outcome):
    fleet = live_fleet
    fleet.agent("coder")
    task = fleet.task(assigned_to_agent="coder")
    # The first program is slow to leave, and the idle second slot would start the next at once.
    first = f"trap 'sleep 0.3; exit' TERM; {FAMILY}"
    script = f"if test -e pid; then ! kill -0 $(cat pid); else {first}; fi"
    with working(fleet, script, concurrency=2, done_on_exit=True):
        pids = family(fleet)
        urgent = fleet.task(assigned_to_agent="coder", priority="urgent")
        if outcome == "preempted":
            fleet.cycle()
        elif outcome == "cancelled":
            fleet.status(task, "cancelled")
        else:
            fleet.call("task_assign", task_id=task, assigned_to_agent="other")
    assert (outcomes(fleet, task)[0], outcomes(fleet, urgent)) == (outcome, ["done"])
    assert all(map(is_gone, pids))


def test_the_time_limit_kills_a_program_that_ignores_being_asked(sqlite_fleet):
    sqlite_fleet.task()
    work(sqlite_fleet, f"trap '' TERM; {FAMILY}", time_limit="1s", lease="4s")
    assert outcomes(sqlite_fleet) == ["timed_out"]
    assert all(map(is_gone, family(sqlite_fleet)))


def test_a_live_worker_is_neither_woken_nor_stuck(fleet):
    task = fleet.task(assigned_to_agent="coder", priority="urgent")
    fleet.agent("coder", max_concurrent_tasks=2)
    with working(fleet, UNTIL_TOLD, done_on_exit=True, lease=60):
        eventually((fleet.home / "started").exists)
        fleet.task(assigned_to_agent="coder")
        fleet.advance(minutes=45)
        fleet.call("worker", action="renew", run_id=1, by="coder")
        fleet.cycle()
        assert (fleet.items("escalation_query"), fleet.inbox("coder")) == ([], [])
        (fleet.home / "go").touch()
    assert outcomes(fleet, task) == ["done"]


def test_slots_run_at_once_and_outlast_their_lease(live_fleet):
    tasks = [live_fleet.task() for _ in range(3)]
    script = "touch up$TASKCTL_TASK; until test -e up1 -a -e up2 -a -e up3; do sleep 0.02; done; sleep 4.2"
    work(live_fleet, script, concurrency=3, done_on_exit=True, lease="4s")
    assert [outcomes(live_fleet, task) for task in tasks] == [["done"]] * 3


def test_lost_answers_run_nothing_twice(fleet):
    fleet.task()
    work(fleet, "echo ran >> log", Flaky(fleet, lose_first=("claim", "finish", "idle")), done_on_exit=True)
    assert (outcomes(fleet), (fleet.home / "log").read_text()) == (["done"], "ran\n")


def test_out_of_reach_of_the_board_the_program_ends_before_its_lease_and_work_then_resumes(sqlite_fleet):
    fleet, client = sqlite_fleet, Flaky(sqlite_fleet)
    fleet.task()
    with working(fleet, f"test -e pid || {{ {FAMILY}; }}", client=client, lease="2s", done_on_exit=True):
        pids = family(fleet)
        client.is_down.set()
        eventually(lambda: all(map(is_gone, pids)))
        client.is_down.clear()
    assert outcomes(fleet) == ["released", "done"]


def test_the_deadline_leaves_time_to_insist_before_the_lease_lapses():
    for lease in ("1s", "30s", 5, 600):
        options = Options.parse(DEFAULTS | {"command": ["true"], "lease": lease})
        assert 2 * options.renewal_gap_seconds < options.deadline(0) < options.lease * 60 - options.grace_seconds


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_ctrl_c_releases_the_task(sqlite_fleet, number, exit_code):
    task = sqlite_fleet.task()
    with worker_process(sqlite_fleet, FAMILY) as process:
        pids = family(sqlite_fleet)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (exit_code, "")
    assert all(map(is_gone, pids))
    released = sqlite_fleet.get(task)
    assert (released["status"], released["assigned_to_agent"], released["not_before"]) == ("todo", None, None)


def test_sigterm_is_obeyed_whichever_thread_is_handed_it(sqlite_fleet):
    """As happens to a worker that is stopped, signalled and continued."""
    sqlite_fleet.task()
    with worker_process(sqlite_fleet, FAMILY) as process:
        family(sqlite_fleet)
        other_thread = min(set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid})
        os.kill(other_thread, signal.SIGTERM)
        assert process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_worker_leaves_nothing_working_on(sqlite_fleet, number):
    sqlite_fleet.task()
    with worker_process(sqlite_fleet, FAMILY, "--lease", "3s" if number == signal.SIGSTOP else "60") as process:
        pids = family(sqlite_fleet)
        process.send_signal(number)
        eventually(lambda: all(map(is_gone, pids)))


def test_a_program_that_cannot_start_stops_the_worker_and_costs_no_attempt(sqlite_fleet):
    fleet, task = sqlite_fleet, sqlite_fleet.task()
    assert fleet.cli("work", "--as", "coder", "--", "no-such-program").exit_code == 2
    (program := fleet.script("broken", "")).write_text("#!/no/such/interpreter\n")
    with pytest.raises(Invalid, match="Cannot run"):
        Worker(fleet.session("coder"), fleet.config, Options.parse(DEFAULTS | {"command": [str(program)]}), print).run()
    assert (fleet.get(task)["status"], outcomes(fleet)) == ("todo", ["released"])
    with pytest.raises(Invalid, match="runs as an agent"):
        work(fleet, "true", agent="human")


def test_deregistering_its_agent_stops_a_worker(sqlite_fleet):
    sqlite_fleet.task()
    with pytest.raises(NotFound, match="deregistered"), working(sqlite_fleet, FAMILY, drain=False):
        pids = family(sqlite_fleet)
        sqlite_fleet.call("agent_deregister", agent_id="coder")
    assert all(map(is_gone, pids))


def test_a_run_whose_question_is_answered_before_it_ends_is_run_again(live_fleet):
    task = live_fleet.task()
    ask = 'taskctl escalation trigger 1 --reason "Which?" && taskctl escalation respond 1 resolve -m Blue --as human'
    program = live_fleet.script("ask.sh", f"grep -q Blue || {{ {ask}; }}")
    live_fleet.run("work", "--as", "w", "--drain", "--done-on-exit", "--", program).check_returncode()
    assert [run["outcome"] for run in live_fleet.get(task)["runs"]] == ["released", "done"]


def test_a_background_job_in_a_group_of_its_own_ends_with_the_run(sqlite_fleet):
    sqlite_fleet.now = None
    sqlite_fleet.task()
    lock = sqlite_fleet.home / "lock"
    program = f'set -m; exec 9> "{lock}"; flock 9; sleep 120 &'
    sqlite_fleet.run("work", "--as", "w", "--drain", "--done-on-exit", "--", "bash", "-c", program).check_returncode()
    assert subprocess.run(["flock", "--nonblock", lock, "true"]).returncode == 0


def test_a_worker_outlives_a_full_disk_under_its_temporary_files_and_its_log(sqlite_fleet, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    task = sqlite_fleet.task()
    options = Options.parse(
        {"command": ["true"], "concurrency": 1, "time_limit": 1, "lease": 1, "backoff": 1}
        | {"drain": True, "done_on_exit": True, "json_input": False}
    )
    with pytest.raises(Unavailable, match="No space left"):
        Worker(sqlite_fleet.session("coder"), sqlite_fleet.config, options, full).run()
    [run] = sqlite_fleet.items("run_query")
    assert (sqlite_fleet.get(task)["status"], run["outcome"]) == ("todo", "rate_limited")
    assert "No space left on device" in run["output"]


def test_a_table_in_the_config_gives_the_options_and_the_command_line_overrides_it(sqlite_fleet):
    fleet = sqlite_fleet
    fleet.script("agent.sh", "echo from the table")
    fleet.configure('[workers.coder]\ncommand = ["./agent.sh"]\ndone-on-exit = true\ntime_limit = "90s"')
    for program, note in (([], "from the table"), (["--", "echo", "typed"], "typed")):
        task = fleet.task()
        fleet.run("work", "--as", "coder", "--drain", *program).check_returncode()
        assert fleet.get(task)["status_note"] == note
    assert "no [workers.other]" in fleet.cli("work", "--as", "other").stderr
    fleet.configure('[workers.coder]\ncommand = ["./agent.sh"]\nrunner = "claude"')
    assert "workers.coder: needs either" in fleet.cli("work", "--as", "coder").stderr
