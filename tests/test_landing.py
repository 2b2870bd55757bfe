"""Landing, and what it must leave alone."""

import os
import shutil
import threading

import pytest

from taskctl.errors import Conflict
from taskctl.projects.calls import through
from taskctl.projects.lander import Lander
from tests.harness import Fleet
from tests.shop import LANDED, Shop, git, write


class Killed(BaseException):
    pass


def land_until(shop, action, after=False, instead=None):
    """A round that dies at its first such call to the board. `instead` runs there, and the round goes on."""
    real = through(shop.fleet.session().call)

    def call(name, **arguments):
        if name == action and instead:
            instead()
        elif name == action:
            if after:
                real(name, **arguments)
            raise Killed
        return real(name, **arguments)

    Lander(shop.fleet.config, "shop", call, threading.Event()).run_round()


def test_done_means_landed_and_dependents_start_from_that_work(fleet):
    shop = Shop(fleet)
    shop.make_dirty()
    before = shop.users_state()
    first = shop.finish({"cart": "A cart\n"})
    second = fleet.task(project="shop", depends_on=[first])
    assert shop.status(first) == ["review"] and "cart" not in shop.files()
    with pytest.raises(Conflict):
        fleet.status(second, "in_progress", by="coder")

    assert shop.land().landed == [first]
    task = fleet.get(first)
    assert (task["status"], task["status_note"]) == ("done", "Finished")
    assert task["landed_commit"] == shop.git("rev-parse", LANDED)
    assert fleet.items("run_query", task_id=first)[0]["commit"] == shop.git("rev-parse", f"{LANDED}^2")
    assert shop.worktrees() == shop.task_branches() == []
    assert "+A cart" in fleet.call("task_diff", task_id=first)["diff"]
    assert (shop.start(task_id=second)[1] / "cart").exists()
    assert shop.users_state() == before


def test_the_check_runs_in_the_worktree_so_broken_code_cannot_pass_on_the_users_checkout(shop):
    task_id, folder = shop.start({"cart": "BROKEN\n"})
    with pytest.raises(Conflict, match="cart:BROKEN"):
        shop.fleet.status(task_id, "done", by="coder")
    assert shop.checks_run()[0] == str(folder) and shop.status(task_id) == ["in_progress"]
    other = shop.finish({"till": "A till\n"}, by="other")
    shop.land()
    assert shop.status(other) == ["done"] and shop.files() == ["README", "prices", "till"]


def test_work_that_passes_only_with_an_ignored_file_does_not_land(shop):
    shop.configure('[checks.local]\ncommand = ["test", "-f", "secret"]')
    task_id = shop.finish({".gitignore": "secret\n", "secret": "x"}, check="local")
    assert shop.land().returned == [task_id] and ".gitignore" not in shop.files()


@pytest.mark.parametrize(("bad", "most_runs"), [(None, 1), (0, 5), (3, 6)])
def test_waiting_tasks_are_tested_together_and_split_on_failure(shop, bad, most_runs):
    shop.configure(check=None)
    tasks = [shop.finish({f"file{n}": "BROKEN" if n == bad else "Good"}) for n in range(5)]
    shop.configure()
    done = shop.land()
    assert done.returned == ([] if bad is None else [tasks[bad]])
    assert sorted(done.landed + done.returned) == tasks
    assert 1 <= len(shop.checks_run()) <= most_runs
    assert len(shop.files()) == 2 + len(done.landed)


def test_changes_that_pass_alone_and_fail_together(shop):
    (first, _), (second, folder) = shop.start({"oil": "1"}), shop.start({"water": "1"}, by="other")
    shop.fleet.status(first, "done", by="coder")
    shop.fleet.status(second, "done", by="other")
    shop.land()
    task = shop.fleet.get(second)
    assert (shop.status(first), task["status"], task["assigned_to_agent"]) == (["done"], "todo", "other")
    assert "The check tests failed" in task["status_note"] and (folder / "oil").exists()
    shop.finish({"water": None, "soap": "1"}, by="other", task_id=second)
    assert shop.land().landed == [second]


def test_a_conflict_goes_back_to_its_author_with_its_files_and_markers_never_land(shop):
    fleet = shop.fleet
    second, folder = shop.start({"prices": "tea 3\n"}, by="other")
    shop.finish({"prices": "tea 2\n"})
    shop.land()
    fleet.status(second, "done", by="other")
    assert shop.land().returned == [second]
    assert f"conflicts with {LANDED} in prices" in fleet.get(second)["status_note"]
    assert "<<<<<<<" in (folder / "prices").read_text()

    shop.start(task_id=second, by="other")
    git(folder, "commit", "--all", "--message", "Markers and all")
    with pytest.raises(Conflict, match="markers are left in prices"):
        fleet.status(second, "done", by="other")
    write(folder, {"prices": "tea 5\n"})
    fleet.status(second, "done", by="other")
    write(folder, {"prices": "<<<<<<< ours\ntea 5\n"})
    assert shop.land().returned == [second]
    shop.finish({"prices": "tea 5\n"}, by="other", task_id=second)
    shop.land()
    assert shop.git("show", f"{LANDED}:prices") == "tea 5"


def test_a_branch_that_fails_by_itself_blames_nobody_tells_once_and_takes_a_fix(fleet):
    shop = Shop(fleet, {"old": "BROKEN\n"})
    innocent = [shop.finish({name: "Good"}) for name in ("cart", "till")]
    for _ in range(2):
        done = shop.land()
        assert "fails its check by itself" in done.obstacle and done.returned == done.landed == []
    [alert] = shop.alerts("landing")
    assert "old:BROKEN" in alert["reason"]
    assert "by itself" in str(fleet.call("task_query", action="why", id=innocent[0]))
    fix = shop.finish({"old": "Fixed\n"})
    assert sorted(shop.land().landed) == [*innocent, fix] and shop.alerts("landing") == []


def test_a_task_with_no_changes_just_finishes(shop):
    assert shop.status(shop.finish()) == ["done"]
    never_opened = shop.fleet.task(project="shop")
    assert shop.fleet.status(never_opened, "done", by="coder")["status"] == "done"
    shop.land()
    assert shop.git("rev-parse", LANDED) == shop.git("rev-parse", "main")
    assert shop.checks_run() == shop.worktrees() == []


@pytest.mark.parametrize(("action", "after"), [("begin", True), ("finish", False), ("finish", True)])
def test_a_killed_round_leaves_the_task_landed_once_or_not_yet(shop, action, after):
    task_id = shop.finish({"cart": "A cart\n"})
    with pytest.raises(Killed):
        land_until(shop, action, after)
    assert shop.task_branches(), "the branch went before the board knew of its merge"
    shop.land()
    assert shop.status(task_id) == ["done"] and shop.worktrees() == []
    assert shop.git("rev-list", "--merges", LANDED) == shop.fleet.get(task_id)["landed_commit"]


def test_the_board_agrees_with_git_about_a_task_cancelled_as_it_lands(shop):
    def cancel():
        shop.fleet.status(task_id, "cancelled")

    task_id = shop.finish({"cart": "A cart\n"})
    land_until(shop, "begin", instead=cancel)
    assert shop.status(task_id) == ["cancelled"] and "cart" not in shop.files()
    task_id = shop.finish({"till": "A till\n"})
    with pytest.raises(Killed):
        land_until(shop, "finish")
    cancel()
    shop.land()
    assert shop.status(task_id) == ["done"] and "till" in shop.files()


def test_the_landing_branch_takes_in_the_users_later_commits(shop):
    task_id = shop.finish({"cart": "A cart\n"})
    shop.commit({"later": "1"})
    shop.git("switch", "--quiet", "--create", "experiment")
    shop.commit({"private": "1"})
    shop.land()
    assert shop.status(task_id) == ["done"] and shop.files() == ["README", "cart", "later", "prices"]

    shop.git("switch", "--quiet", "main")
    shop.commit({"cart": "The user's cart\n"})
    for name in ("till", "door"):
        shop.finish({name: "1"})
        assert shop.land().landed
    [alert] = shop.alerts("landing")
    assert "cannot take in main" in alert["reason"]


@pytest.mark.parametrize(("elsewhere", "in_the_way"), [(False, "README"), (True, "cart")])
def test_a_checked_out_branch_is_only_fast_forwarded_and_never_over_local_changes(shop, elsewhere, in_the_way):
    checkout, branch = (shop.fleet.home / "second", "release") if elsewhere else (shop.root, "main")
    if elsewhere:
        shop.git("worktree", "add", "--quiet", "-b", branch, checkout)
    shop.configure(land_on=branch)
    task_id = shop.finish({"cart": "A cart\n"})
    write(checkout, {in_the_way: "Mine\n"})
    assert f"They are in {in_the_way}" in shop.land().obstacle
    assert (checkout / in_the_way).read_text() == "Mine\n" and "cart" not in shop.files(branch)
    assert shop.status(task_id) == ["review"] and len(shop.alerts("landing")) == 1
    git(checkout, "stash", "--include-untracked")
    assert shop.land().landed == [task_id]
    assert (checkout / "cart").read_text() == "A cart\n" and git(checkout, "status", "--porcelain") == ""


def test_a_git_failure_is_never_silent_and_a_stale_lock_is_cleared(shop):
    task_id = shop.finish({"cart": "A cart\n"})
    lock = shop.root / ".git/refs/heads" / f"{LANDED}.lock"
    lock.touch()
    assert "landed.lock" in shop.land().obstacle and "landed.lock" in shop.alerts("landing")[0]["reason"]
    os.utime(lock, (0, 0))
    assert shop.land().landed == [task_id] and shop.alerts("landing") == []

    shop.finish({"till": "1"})
    shutil.move(shop.root, shop.fleet.home / "moved")
    assert "does not exist" in shop.land().obstacle and len(shop.alerts("landing")) == 1


def test_a_worktree_that_git_cannot_read_holds_up_no_other_task(shop):
    damaged, sound = shop.finish({"cart": "1"}), shop.finish({"till": "1"})
    (shop.root / ".git/worktrees" / shop.worktree(damaged).name / "index").write_text("Not an index" * 10)
    done = shop.land()
    assert done.landed == [sound] and "index" in done.obstacle and len(shop.alerts("landing")) == 1


def test_hosts_share_work_through_a_remote_and_push_nothing_without_one(shop, tmp_path):
    fleet, remote = shop.fleet, tmp_path / "remote.git"
    git(tmp_path, "clone", "--quiet", "--bare", shop.root, remote)
    shop.git("remote", "add", "origin", remote)
    shop.finish({"first": "1"})
    shop.land()
    assert git(remote, "for-each-ref", "--format=%(refname)") == "refs/heads/main"

    (tmp_path / "host").mkdir()
    far = Shop(Fleet(tmp_path / "host", f"sqlite:///{fleet.home}/taskctl.db"), clone_of=remote, remote="origin")
    shop.configure(remote="origin")
    task_id = shop.finish({"cart": "Half\n"}, reviewer="human")
    assert "+Half" in far.fleet.call("task_diff", task_id=task_id)["diff"]
    fleet.call("task_reject", task_id=task_id, reason="Only half")
    _, folder = far.start(task_id=task_id)
    assert (folder / "cart").read_text() == "Half\n"
    far.finish({"cart": "Whole\n"}, task_id=task_id)
    fleet.call("task_approve", task_id=task_id)
    assert shop.land().landed == [task_id]
    far.finish({"till": "1"})
    far.land()
    assert git(remote, "ls-tree", "--name-only", LANDED).split() == ["README", "cart", "first", "prices", "till"]
    assert git(remote, "show", f"{LANDED}:cart") == "Whole"
    assert shop.worktrees() == far.worktrees() == []


def test_a_secret_that_a_hook_prints_is_not_stored(shop, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "not-for-agents")
    shop.finish({"cart": "1"})
    write(shop.root, {".git/hooks/reference-transaction": '#!/bin/sh\necho "Refused $DEPLOY_TOKEN" >&2; exit 1\n'})
    (shop.root / ".git/hooks/reference-transaction").chmod(0o755)
    shop.land()
    told = str(shop.fleet.items("escalation_query"))
    assert "Refused [redacted]" in told and "not-for-agents" not in told


def test_a_cycle_lands_what_waits(shop):
    task_id = shop.finish({"cart": "A cart\n"})
    shop.fleet.cycle(dry_run=True)
    assert shop.status(task_id) == ["review"]
    shop.fleet.cycle()
    assert shop.status(task_id) == ["done"]
