"""Workers drain a graph of tasks while some are killed. The tests run it small, and the benchmarks at full size."""

import random
import subprocess
from collections import Counter

from tests.harness import eventually

# Exit 99 means that another program was still working on the same task.
PROGRAM = ("sh", "-c", 'exec flock -n -E 99 "locks/$TASKCTL_TASK" sleep 0.02')


def drain_with_kills(fleet, workers, tasks, kills, lease="5s"):
    """Fails unless every task is done once, by one program at a time, after its prerequisites. Counts the outcomes."""
    chance = random.Random(0)
    needs = {task: chance.sample(range(1, task), min(task - 1, chance.randrange(3))) for task in range(1, tasks + 1)}
    # The queue's own order must not be the order of the dependencies.
    plan = [
        {
            "key": f"t{task}",
            "title": "A task",
            "priority": chance.randint(1, 4),
            "depends_on": [f"t{it}" for it in after],
        }
        for task, after in needs.items()
    ]
    assert [task["id"] for task in fleet.call("task_plan", tasks=plan)["items"]] == list(needs)
    (fleet.home / "locks").mkdir()

    def start(agent):
        flags = ("--as", agent, "--done-on-exit", "--lease", lease)
        return fleet.spawn("work", *flags, "--", *PROGRAM, cwd=fleet.home, stdout=subprocess.DEVNULL, stderr=None)

    def done():
        assert all(worker.poll() is None for worker in running.values()), "a worker died by itself"
        return fleet.call("task_query", action="list", status="done", limit=1, total=True)["total"]

    def busy_agents():
        return [run["agent_id"] for run in fleet.items("run_query", live=True)]

    running = {}
    try:
        running |= {f"agent{number}": start(f"agent{number}") for number in range(workers)}
        eventually(lambda: fleet.call("agent_query", action="list", total=True)["total"] == workers, 300)
        for mark in sorted(chance.sample(range(tasks * 9 // 10), kills)):
            eventually(lambda mark=mark: done() >= mark, 300)
            victim = chance.choice(busy_agents() or list(running))
            running[victim].kill()
            running[victim].wait()
            running[victim] = start(victim)
        eventually(lambda: done() == tasks, 300)
    finally:
        for worker in running.values():
            worker.kill()
            worker.wait()

    finished = set()
    for move in sorted(fleet.items("worklog_query", action="status_change"), key=lambda row: row["id"]):
        assert move["task_id"] not in finished, f"task {move['task_id']} moved after it was done"
        assert finished >= set(needs[move["task_id"]]), f"task {move['task_id']} ran before a prerequisite"
        if move["status_to"] == "done":
            finished.add(move["task_id"])
    runs = fleet.items("run_query")
    assert sorted(run["task_id"] for run in runs if run["outcome"] == "done") == sorted(finished) == list(needs)
    assert 99 not in {run["exit_code"] for run in runs}, "two programs worked on one task at once"
    return Counter(run["outcome"] for run in runs)
