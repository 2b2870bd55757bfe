"""An agent's trouble is not its tasks'."""

from collections import Counter
from datetime import datetime, timedelta

import pytest

from taskctl.errors import Forbidden, Unavailable
from tests.test_worker import outcomes, work


class Slots:
    """A worker's calls, on the fleet's clock, with no programs."""

    def __init__(self, fleet, agent="coder"):
        self.fleet, self.name, self._slots = fleet, agent, iter(range(10_000))
        self.call("start", worker_id=agent, concurrency=4)

    def call(self, action, **arguments):
        return self.fleet.call("worker", action=action, by=self.name, **arguments)

    def claim(self):
        times = {"lease_minutes": 10_000, "time_limit_minutes": 10_000}
        return self.call("claim", worker_id=self.name, slot=next(self._slots), **times)["task"]

    def end(self, task, ending):
        """`ending` is an exit code, or a kind of trouble."""
        if isinstance(ending, str):
            ending = {"kind": ending, "words": f"It says {ending}"}
        how = {"exit_code": 1, "trouble": ending} if isinstance(ending, dict) else {"exit_code": ending}
        self.call("finish", run_id=task["run_id"], how="exited", stdout="boom", done_on_exit=True, **how)

    def run_for(self, seconds, ending_of, each=1):
        until = self.fleet.now + timedelta(seconds=seconds)
        while self.fleet.now < until:
            if task := self.claim():
                self.fleet.advance(seconds=each)
                self.end(task, ending_of(task["id"]))
            elif "todo" not in statuses(self.fleet):
                return
            else:
                self.fleet.advance(seconds=max(10, self.pause))

    @property
    def agent(self):
        return self.fleet.call("agent_query", action="get", agent_id=self.name)

    @property
    def pause(self):
        until = self.agent["paused_until"]
        return (until and (datetime.fromisoformat(until) - self.fleet.now).total_seconds()) or 0


def add_tasks(fleet, number):
    for _ in range(number):
        fleet.task()
    return Slots(fleet)


def statuses(fleet):
    return Counter(task["status"] for task in fleet.items("task_query", action="list"))


def alerts(fleet):
    return [(alert["trigger_condition"], alert["status"]) for alert in fleet.items("escalation_query")]


@pytest.mark.parametrize("ending", [1, 75, "outage"])
def test_a_short_outage_blocks_nothing_and_tells_nobody(fleet, ending):
    coder = add_tasks(fleet, 8)
    coder.run_for(40, lambda _: ending)
    coder.run_for(600, lambda _: 0)
    assert (statuses(fleet), alerts(fleet), coder.agent["trouble"]) == ({"done": 8}, [], None)


@pytest.mark.parametrize(("ending", "seconds_a_run"), [(1, 1), (1, 200), (75, 1), ("outage", 1)])
def test_each_long_outage_is_told_once_and_its_end_closes_the_alert(sqlite_fleet, ending, seconds_a_run):
    fleet, coder = sqlite_fleet, add_tasks(sqlite_fleet, 6)
    for earlier in ([], [("agent_trouble", "expired")]):
        coder.run_for(7200, lambda _: ending, seconds_a_run)
        assert alerts(fleet) == [("agent_trouble", "pending"), *earlier]
        assert ("It says" if ending == "outage" else "boom") in fleet.items("escalation_query")[0]["reason"]
        coder.run_for(1, lambda _: 0)
    coder.run_for(600, lambda _: 0)
    assert (statuses(fleet), alerts(fleet)) == ({"done": 6}, [("agent_trouble", "expired")] * 2)


def test_a_paused_agent_tries_one_task_at_growing_gaps_while_another_takes_the_work(fleet):
    coder = add_tasks(fleet, 10)
    for task in [coder.claim() for _ in range(4)]:
        coder.end(task, 1)
    assert Slots(fleet, "other").claim()["id"] == 1
    assert "one task after another" in str(
        fleet.call("task_query", action="why", id=fleet.task(assigned_to_agent="coder"))
    )
    for gap in (10, 20, 40):
        assert (coder.pause, coder.claim()) == (gap, None)
        fleet.advance(seconds=gap)
        retry = coder.claim()
        assert coder.claim() is None
        coder.end(retry, 1 if gap < 40 else 0)
    assert all(coder.claim() for _ in range(4))


@pytest.mark.parametrize(("bad", "tasks"), [({1, 2, 3}, 4), (set(range(1, 9)), 12), ({2, 4, 6}, 7), ({1, 2}, 2)])
def test_bad_tasks_end_blocked_and_do_not_stop_a_healthy_agent(sqlite_fleet, bad, tasks):
    coder = add_tasks(sqlite_fleet, tasks)
    coder.run_for(290, lambda task: int(task in bad))
    assert statuses(sqlite_fleet) == Counter(blocked=len(bad), done=tasks - len(bad))
    assert alerts(sqlite_fleet) == [("run_failed", "pending")] * len(bad)


def test_bad_tasks_do_not_preempt_the_retry_that_would_expose_them(sqlite_fleet):
    fleet, coder = sqlite_fleet, Slots(sqlite_fleet)
    for priority in ("high", "high", "high", "low"):
        fleet.task(priority=priority, assigned_to_agent="coder")
    for _ in range(3):
        coder.end(coder.claim(), 1)
    fleet.advance(seconds=10)
    assert coder.claim()["id"] == 4
    fleet.cycle()
    assert fleet.get(4)["status"] == "in_progress"


def test_a_reviewer_in_trouble_passes_no_review_to_the_person(sqlite_fleet):
    fleet, judge = sqlite_fleet, Slots(sqlite_fleet, "judge")
    for _ in range(3):
        fleet.status(fleet.task(reviewer="judge", assigned_to_agent="coder"), "done", by="coder")
    for _ in range(12):
        judge.end(judge.claim(), 1)
        fleet.advance(seconds=judge.pause)
    assert [fleet.get(task)["review"]["reviewer"] for task in (1, 2, 3)] == ["judge"] * 3
    assert alerts(fleet) == [("agent_trouble", "pending")]


def test_an_outage_that_lets_one_task_through_does_not_block_the_others(sqlite_fleet):
    fleet, coder = sqlite_fleet, add_tasks(sqlite_fleet, 12)
    coder.run_for(7200, lambda _: 1)
    lucky = fleet.task()
    coder.run_for(3600, lambda task: int(task != lucky))
    assert statuses(fleet) == {"done": 1, "todo": 12}


def test_a_task_that_brings_on_outages_ends_blocked(sqlite_fleet):
    coder = add_tasks(sqlite_fleet, 8)
    coder.run_for(3600, lambda task: "outage" if task == 1 else 0)
    assert statuses(sqlite_fleet) == {"blocked": 1, "done": 7}


def test_tasks_that_came_one_by_one_are_unblocked_once_the_agent_is_to_blame(fleet):
    for _ in range(3):
        add_tasks(fleet, 1).run_for(60, lambda _: 1)
    assert (statuses(fleet), alerts(fleet)) == ({"todo": 3}, [("run_failed", "expired")] * 2)


def test_a_limit_lasts_until_its_reset_and_is_told_after_five_minutes(fleet):
    coder = add_tasks(fleet, 2)
    limited, under_way = coder.claim(), coder.claim()
    fleet.advance(seconds=1)
    coder.end(limited, {"kind": "limit", "words": "No more", "resets_at": fleet.now.timestamp() + 9000})
    coder.end(under_way, 0)
    for seconds, told in ((299, 0), (1, 1), (8000, 1)):
        fleet.advance(seconds=seconds)
        fleet.cycle()
        assert (len(alerts(fleet)), coder.claim()) == (told, None)
    fleet.advance(seconds=700)
    coder.call("progress", runs=[{"run_id": coder.claim()["run_id"], "usage": {"output_tokens": 5}}])
    assert (alerts(fleet), coder.agent["trouble"]) == ([("agent_trouble", "expired")], None)


def test_nobody_is_told_while_a_retry_runs_or_when_no_work_waits(sqlite_fleet):
    fleet, coder = sqlite_fleet, add_tasks(sqlite_fleet, 1)
    coder.end(coder.claim(), "outage")
    fleet.advance(minutes=1)
    coder.claim()
    for _ in range(2):
        fleet.advance(minutes=10)
        fleet.cycle()
        fleet.status(1, "cancelled")
    assert alerts(fleet) == []


@pytest.mark.parametrize("kind", ["login", "billing"])
def test_what_needs_a_person_is_told_at_once_and_resume_ends_the_pause(fleet, kind):
    coder = add_tasks(fleet, 1)
    for ending in (kind, "outage", kind):
        fleet.advance(hours=1)
        coder.end(coder.claim(), ending)
        assert alerts(fleet) == [("agent_trouble", "pending")]
    with pytest.raises(Forbidden):
        fleet.call("agent_resume", agent_id="coder", by="coder")
    assert fleet.json("agent", "resume", "coder")["trouble"] is None
    assert coder.claim() and alerts(fleet) == [("agent_trouble", "expired")]


@pytest.mark.parametrize("script", ["echo no luck; exit 1", "echo no luck; exit 75"])
def test_a_drain_that_cannot_go_on_exits_75(sqlite_fleet, script):
    sqlite_fleet.now = None
    add_tasks(sqlite_fleet, 3)
    drain = sqlite_fleet.run("work", "--as", "coder", "--drain", "--backoff", "0.02s", "--", "sh", "-c", script)
    assert (drain.returncode, "no luck" in drain.stderr) == (75, True)
    assert (statuses(sqlite_fleet), alerts(sqlite_fleet)) == ({"todo": 3}, [("agent_trouble", "pending")])


def test_an_agent_that_only_prints_such_words_has_met_no_trouble(sqlite_fleet):
    fleet, words = sqlite_fleet, "echo 'Credit balance is too low'"
    fleet.task()
    work(fleet, words, done_on_exit=True)
    fleet.task()
    work(fleet, f"{words}; echo 'But the build broke'; exit 1")
    fleet.advance(minutes=1)
    with pytest.raises(Unavailable, match="has no credit"):
        work(fleet, f"{words}; exit 1")
    assert (outcomes(fleet, 1), outcomes(fleet, 2)) == (["done"], ["failed", "interrupted"])


def test_doctor_names_a_workers_missing_program_and_its_trouble(sqlite_fleet):
    sqlite_fleet.configure('[workers.coder]\ncommand = ["./missing.sh"]')
    coder = add_tasks(sqlite_fleet, 1)
    coder.end(coder.claim(), "login")
    coder.call("stop", worker_id="coder")
    found = sqlite_fleet.cli("doctor").stdout
    assert "[workers.coder] runs" in found and "coder is not logged in" in found and "cannot wake" not in found
