"""Workers in projects, as real processes."""

import json

import pytest

from tests.harness import eventually
from tests.landing_proof import prove_landing
from tests.shop import LANDED


@pytest.fixture
def shop(shop):
    shop.fleet.now = None
    return shop


def drain(fleet, agent, script, *flags, backoff="0.05s"):
    done = fleet.run("work", "--as", agent, "--drain", "--backoff", backoff, *flags, "--", "sh", "-c", script)
    assert done.returncode == 0, done.stderr


def test_a_worker_keeps_the_worktree_across_a_retry_lands_the_work_and_takes_only_its_hosts_projects(shop):
    fleet = shop.fleet
    foreign = [fleet.task(project="elsewhere"), fleet.task(project="elsewhere", assigned_to_agent="coder")]
    plain, first = fleet.task(), fleet.task(project="shop")
    second = fleet.task(project="shop", depends_on=[first])
    # The first attempt dies holding Git's lock.
    script = """test -f half || { touch half "$(git rev-parse --git-dir)/index.lock"; exit 1; }
    echo "$TASKCTL_PROJECT $TASKCTL_ROLE $TASKCTL_TASK" >> log"""
    drain(fleet, "coder", script, "--done-on-exit", "--project", "shop")
    assert shop.status(*foreign, plain, first, second) == ["todo", "todo", "todo", "done", "done"]
    assert shop.git("show", f"{LANDED}:log") == f"shop work {first}\nshop work {second}"
    assert all(run["commit"] for run in fleet.items("run_query")) and shop.worktrees() == []

    worker = {"worker_id": "w", "by": "coder", "slot": 0, "lease_minutes": 5, "time_limit_minutes": 5}
    assert fleet.call("worker", action="claim", projects=["shop", ""], **worker)["task"]["id"] == plain
    for task_id in foreign:
        why = fleet.call("task_query", action="why", id=task_id)
        assert (why["code"], why["moved_by"]) == ("no_project_host", "nobody")


def test_a_reviewers_program_gets_the_diff_in_a_copy_and_a_person_takes_over_if_it_gives_no_verdict(shop):
    fleet, prompt = shop.fleet, shop.fleet.home / "prompt"
    task_id = shop.finish({"cart": "A cart\n"}, reviewer="critic")
    drain(
        fleet, "critic", f'cat cart - > {prompt}; echo "$TASKCTL_ROLE" | tee -a {prompt} > meddling', "--done-on-exit"
    )
    text = prompt.read_text()
    assert text.startswith("A cart\nYou are critic, and you are the reviewer") and text.endswith("review\n")
    assert "+A cart" in text and f"task approve {task_id} --commit" in text
    assert [run["outcome"] for run in fleet.items("run_query", task_id=task_id)] == ["review", *["failed"] * 3]
    assert "gave no verdict in 3 runs" in shop.alerts("review")[0]["reason"]
    fleet.call("task_approve", task_id=task_id)
    shop.land()
    assert shop.files() == ["README", "cart", "prices"] and shop.worktrees() == []


def test_a_project_that_cannot_be_opened_costs_no_attempt_tells_once_and_holds_up_nothing_else(shop):
    fleet = shop.fleet
    shop.configure(setup=["sh", "-c", "echo No network; false"])
    stuck, plain = [fleet.task(project="shop"), fleet.task(project="shop")], fleet.task()
    drain(fleet, "coder", "true", "--done-on-exit", backoff="1")
    assert shop.status(*stuck, plain) == ["todo", "todo", "done"]
    [alert] = shop.alerts("landing")
    assert "No network" in alert["reason"]
    assert [(run["outcome"], run["counted"]) for run in fleet.items("run_query", task_id=1)] == [
        ("no_workspace", False)
    ]


def test_without_worktrees_one_program_runs_at_a_time(sqlite_fleet):
    fleet = sqlite_fleet
    tasks = [fleet.task(project="shop"), fleet.task(project="shop"), fleet.task()]
    scope = {
        "projects": ["shop", ""],
        "one_at_a_time": ["shop"],
        "slot": 0,
        "lease_minutes": 5,
        "time_limit_minutes": 5,
    }
    claimed = []
    for agent in ("one", "two"):
        fleet.agent(agent)
        claimed.append(fleet.call("worker", action="claim", worker_id=agent, by=agent, **scope)["task"]["id"])
    assert claimed == [tasks[0], tasks[2]]


def test_a_scheduler_commits_checks_and_lands_for_an_agent_that_cannot(shop):
    fleet = shop.fleet
    (good, _), (bad, _) = shop.start({"cart": "Good"}), shop.start({"till": "BROKEN"})
    # As on a host, or in a sandbox, that cannot reach the repository.
    fleet.configure("")
    for task_id in (good, bad):
        assert fleet.status(task_id, "done", by="coder")["status"] == "review"
    shop.configure()
    with fleet.spawn("scheduler", "run", "--loop") as scheduler:
        try:
            eventually(lambda: shop.status(good, bad) == ["done", "todo"])
        finally:
            scheduler.terminate()
    assert "till:BROKEN" in json.dumps(fleet.get(bad)["review"]) and "cart" in shop.files()


def test_workers_land_every_task_once_through_conflicts_a_rejection_and_kills(make_fleet):
    with make_fleet("sqlite") as fleet:
        fleet.now = None
        prove_landing(fleet, workers=4, tasks=8, kills=3, lease="4s", seconds=150)
