"""Budgets over programs that workers run."""

import random

import pytest

from tests.harness import TASKCTL
from tests.test_budgets import alerts, budget, ready, spend, why
from tests.test_worker import outcomes, work


class Programs:
    """A worker's calls, with no programs."""

    def __init__(self, fleet, slots, agent="coder"):
        self.fleet, self.agent, self._slots = fleet, agent, iter(range(10_000))
        self.call("start", worker_id=agent, concurrency=slots)

    def call(self, action, **arguments):
        return self.fleet.call("worker", action=action, by=self.agent, **arguments)

    def claim(self, **more):
        times = {"lease_minutes": 5, "time_limit_minutes": 60}
        return self.call("claim", worker_id=self.agent, slot=next(self._slots), **times, **more)["task"]

    def report(self, task, **usage):
        return self.call("progress", runs=[{"run_id": task["run_id"], "usage": usage}])["stop"]

    def finish(self, task, how, **usage):
        ending = {"how": how, "exit_code": int(how != "exited"), "done_on_exit": True}
        return self.call("finish", run_id=task["run_id"], progress={"run_id": task["run_id"], "usage": usage}, **ending)


def test_at_100_percent_every_covered_program_stops_at_no_cost_to_its_task(fleet):
    fleet.set(max_runs_per_task=1)
    for _ in range(3):
        fleet.task()
    coder, other = Programs(fleet, 2), Programs(fleet, 1, "other")
    budget(fleet, agent_id="coder", tokens=1000)
    first, second, uncovered = coder.claim(), coder.claim(), other.claim()
    assert coder.report(first, input_tokens=600) == coder.report(first, input_tokens=600) == []
    assert coder.report(second, input_tokens=300, output_tokens=100) == [second["run_id"]]
    assert coder.call("renew", run_id=first["run_id"])["is_over_budget"]
    assert not other.call("renew", run_id=uncovered["run_id"])["is_over_budget"]
    # The second had finished before its worker could stop it.
    assert (coder.finish(first, "stopped")["outcome"], coder.finish(second, "exited")["status"]) == (
        "over_budget",
        "done",
    )
    assert coder.claim() is None
    budget(fleet, agent_id="coder", tokens=5000)
    assert coder.claim()["id"] == first["id"]


@pytest.mark.parametrize("seed", range(2))
def test_parallel_runs_overshoot_a_small_cap_by_at_most_a_reply_each(sqlite_fleet, seed):
    """Each tells its cost only at its end, and stops after the reply that passes its allowance, as Claude Code does."""
    chance, cap, reply = random.Random(seed), 0.5, 0.02
    sqlite_fleet.call("task_plan", tasks=["Endless"] * 8)
    budget(sqlite_fleet, usd=cap)
    workers, running, spent = [Programs(sqlite_fleet, 3), Programs(sqlite_fleet, 3, "other")], [], 0
    most_at_once = 0
    while True:
        for worker in workers:
            while task := worker.claim(takes_allowance=True):
                running.append((worker, task))
        if not running:
            break
        most_at_once = max(most_at_once, len(running))
        worker, task = running.pop(chance.randrange(len(running)))
        cost = (task["allowance_usd"] // reply + 1) * reply
        spent += cost
        worker.finish(task, "over_budget", cost_usd=cost)
    assert most_at_once == 6
    assert cap <= round(spent, 6) <= cap + 6 * reply
    assert (len(alerts(sqlite_fleet)), why(sqlite_fleet, 1)["code"]) == (1, "budget")


def test_what_a_dead_worker_was_promised_is_freed_with_its_lease(fleet):
    root = fleet.task()
    fleet.task(parent_task_id=root)
    budget(fleet, task_id=root, usd=2)
    coder = Programs(fleet, 2)
    task = coder.claim(takes_allowance=True)
    late = fleet.task(parent_task_id=root)
    assert (task["allowance_usd"], why(fleet, late)["code"]) == (2, "budget_shared")
    fleet.advance(minutes=4)
    coder.call("renew", run_id=task["run_id"])
    fleet.advance(minutes=4)
    assert ready(fleet) == []
    fleet.advance(minutes=2)
    assert ready(fleet) == [task["id"], late]


def test_a_run_that_spans_midnight_is_charged_to_each_day(fleet):
    fleet.task()
    budget(fleet, tokens=1000, per="day")
    coder = Programs(fleet, 1)
    fleet.advance(hours=11, minutes=59)
    task = coder.claim()
    coder.report(task, input_tokens=700)
    fleet.advance(minutes=2)
    assert coder.report(task, input_tokens=1200, cost_usd=3) == []
    days = fleet.items("usage_report", group_by="date")
    assert [(day["input_tokens"], day["runs"], day["runs_without_cost"]) for day in days] == [(700, 1, 0), (500, 0, 0)]


def test_a_real_program_is_ended_and_its_task_goes_on_once_the_budget_is_raised(sqlite_fleet, monkeypatch):
    sqlite_fleet.now = None
    for name, value in sqlite_fleet.variables().items():
        monkeypatch.setenv(name, value)
    task = sqlite_fleet.task()
    budget(sqlite_fleet, usd=1)
    spend(sqlite_fleet, task, 0.9)
    work(sqlite_fleet, f"{TASKCTL} usage record --cost-usd 0.2; sleep 600")
    assert (outcomes(sqlite_fleet), sqlite_fleet.get(task)["status"]) == (["over_budget"], "todo")
    budget(sqlite_fleet, usd=2)
    work(sqlite_fleet, "true", done_on_exit=True)
    assert outcomes(sqlite_fleet) == ["over_budget", "done"]
