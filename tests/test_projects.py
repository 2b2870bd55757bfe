"""Projects and their worktrees."""

import json
import shutil
import subprocess
import tomllib

import pytest

from taskctl.errors import Conflict, Forbidden
from tests.harness import Fleet
from tests.shop import LANDED, Shop, git, write


def test_project_add_keeps_the_rest_of_the_file_and_starts_the_landing_branch(shop):
    fleet = shop.fleet
    fleet.configure('# Mine\n[checks.tests]\ncommand = ["true"]\n')
    added = fleet.json("project", "add", "Shop", shop.root, "--check", "tests", "--setup", "make 'a b'")
    assert (added["name"], added["follow"]) == ("shop", "main")
    shop.git("switch", "--quiet", "--create", "experiment")
    assert fleet.json("project", "add", "shop", "--reviewer", "human")["follow"] == "main"
    shop.git("switch", "--quiet", "main")
    text = fleet.config.path.read_text()
    wanted = {"path": str(shop.root), "check": "tests", "setup": ["make", "a b"], "reviewer": "human"}
    assert text.startswith("# Mine\n") and tomllib.loads(text)["projects"] == {"shop": wanted}
    assert shop.git("rev-parse", LANDED) == shop.git("rev-parse", "main")

    shop.configure()
    shop.finish({"cart": "1"})
    assert fleet.json("project", "land")["items"][0]["landed"] == [1]
    [listed] = fleet.json("project", "list")["items"]
    assert listed["unmerged_commits"] == 1
    subprocess.run(listed["merge_command"], shell=True, check=True, capture_output=True)
    assert (shop.root / "cart").exists()


def test_project_add_names_what_is_wrong_and_writes_nothing(shop):
    fleet, before = shop.fleet, shop.fleet.config.path.read_text()
    git(fleet.home, "init", "--quiet", "empty")
    (fleet.home / "plain").mkdir()
    for arguments, said in (
        (("new", fleet.home / "empty"), "has no commits yet"),
        (("new", fleet.home / "plain"), "is not a Git checkout"),
        (("new", fleet.home / "absent"), "is not a folder"),
        (("new", shop.root, "--check", "test"), "Did you mean tests?"),
        (("new", shop.root, "--land-on", "a..b"), "not a branch name"),
        (("new", shop.root, "--remote", "origin"), "no such remote"),
        (("../up", shop.root), "name:"),
        (("shop", fleet.home / "plain"), "is already at"),
        (("new", shop.root, "--as", "coder"), "Only the operator"),
    ):
        result = fleet.cli("project", "add", *arguments)
        assert result.exit_code in (2, 4, 5) and said in result.stderr, result.stderr
    assert fleet.config.path.read_text() == before


def test_subtasks_and_a_runs_tasks_inherit_the_project_and_its_review(fleet):
    Shop(fleet)
    parent = fleet.task(project="shop", reviewer="human")
    planned = [{"key": "c", "title": "C", "parent": "b"}, {"key": "b", "title": "B", "parent": f"#{parent}"}]
    children = [
        fleet.task(parent_task_id=parent),
        *(it["id"] for it in fleet.call("task_plan", tasks=planned)["items"]),
    ]
    fleet.status(children[0], "in_progress", by="coder")
    children.append(fleet.task(by="coder"))
    children.append(fleet.call("task_plan", tasks=["Planned"], by="coder")["items"][0]["id"])
    assert {(task["project"], task["reviewer"]) for task in map(fleet.get, children)} == {("shop", "human")}
    with pytest.raises(Forbidden, match="reviewer"):
        fleet.task(by="coder", reviewer="friend")
    assert fleet.get(fleet.task(by="other"))["project"] is None
    assert fleet.get(fleet.task(parent_task_id=parent, project="none"))["project"] is None
    assert len(fleet.items("task_query", action="list", project="shop")) == 6


def test_a_task_made_in_a_projects_folder_takes_it(shop, monkeypatch):
    fleet = shop.fleet
    assert fleet.json("task", "create", "Outside")["project"] is None
    (shop.root / "src").mkdir()
    for folder in (shop.root / "src", shop.start()[1]):
        monkeypatch.chdir(folder)
        assert fleet.json("task", "create", "Inside")["project"] == "shop"
    assert fleet.json("task", "plan", "-", input="- One\n")["items"][0]["project"] == "shop"
    assert fleet.json("task", "create", "Errand", "--project", "none")["project"] is None


def test_an_unknown_project_or_check_is_pointed_out(shop):
    fleet = shop.fleet
    assert "warnings" not in fleet.call("task_create", title="T", project="shop", check="tests")
    assert "warnings" not in fleet.call("task_create", title="T", default_project="of-the-callers-host")
    project, check = fleet.call("task_create", title="T", project="shpo", check="test")["warnings"]
    assert "Did you mean shop?" in project and "Did you mean tests?" in check
    assert len(fleet.call("task_plan", tasks=[{"title": "T", "project": "x"}] * 3)["warnings"]) == 1
    assert fleet.call("task_update", task_id=1, project="shpo")["warnings"]


def test_both_kinds_of_template_give_a_project_and_a_reviewer(fleet):
    fields = {"name": "n", "task_title_template": "T", "project": "shop", "reviewer": "human"}
    fleet.call("task_template_manage", action="create", schedule_expr="* * * * *", **fields)
    fleet.call("webhook_source_manage", action="create", name="ci", scheme="none")
    fleet.call("webhook_template_manage", action="create", source_id="ci", **fields)
    fleet.call("webhook_ingest", slug="ci", body_base64="e30=")
    fleet.advance(minutes=1)
    fleet.cycle()
    assert [(it["project"], it["reviewer"]) for it in fleet.items("task_query", action="list")] == [
        ("shop", "human")
    ] * 2


def test_a_task_that_has_a_branch_keeps_its_project(shop):
    task_id, _ = shop.start({"cart": "1"})
    with pytest.raises(Conflict, match="branch"):
        shop.fleet.call("task_update", task_id=task_id, project=None)
    with pytest.raises(Forbidden):
        shop.worktree(task_id, by="other")


def test_titles_reach_no_branch_name_or_shell_and_git_needs_no_identity(shop):
    title = "--force $(touch pwned); `touch pwned` ../..\nTaskctl-Branch: x"
    task_id = shop.finish({"a file\nname*": "1"}, title=title)
    assert shop.fleet.get(task_id)["branch"].startswith(f"taskctl/task-{task_id}-")
    assert shop.land().landed == [task_id]
    assert "$(touch pwned)" in shop.git("log", "-1", "--format=%s", LANDED)
    assert not list(shop.fleet.home.rglob("pwned"))


def test_the_diff_shows_uncommitted_work_and_applies(shop):
    task_id, folder = shop.start({"prices": "tea 2\r\n", "README": None})
    (folder / "new").write_bytes(b"caf\xe9 \x1b[2J\n")
    shown = shop.fleet.call("task_diff", task_id=task_id)
    assert (shown["files"], shown["insertions"], shown["deletions"], shown["commit"]) == (3, 2, 2, None)
    assert git(folder, "status", "--porcelain").endswith("?? new")
    patch = shop.fleet.cli("task", "diff", task_id).stdout_bytes
    subprocess.run(["git", "-C", shop.root, "apply", "--whitespace=nowarn"], input=patch, check=True)
    assert (shop.root / "new").read_bytes() == (folder / "new").read_bytes()
    assert json.loads(shop.fleet.cli("task", "diff", task_id, "--json").stdout) == shown


def test_a_cancelled_task_keeps_its_branch_until_asked(shop):
    fleet = shop.fleet
    cancelled, _ = shop.start({"cart": "Uncommitted\n"})
    _, still_open = shop.start({"till": "1"}, by="other")
    fleet.status(cancelled, "cancelled")
    [removed] = fleet.json("project", "clean")["items"]
    assert (removed["worktree_removed"], removed["branch_deleted"]) == (True, False)
    assert shop.git("show", f"{removed['branch']}:cart") == "Uncommitted"
    fleet.status(cancelled, "todo")
    assert (shop.start(task_id=cancelled)[1] / "cart").exists()
    fleet.status(cancelled, "cancelled")
    fleet.json("project", "clean", "shop", "--discard")
    assert removed["branch"] not in shop.task_branches() and (still_open / "till").exists()


def test_a_deleted_or_damaged_worktree_is_restored(shop):
    task_id, folder = shop.start({"cart": "Committed\n"})
    git(folder, "add", "cart")
    git(folder, "commit", "--message", "Mine")
    shutil.rmtree(folder)
    assert (shop.worktree(task_id) / "cart").exists()
    write(folder, {"till": "Uncommitted\n"})
    shutil.rmtree(shop.root / ".git/worktrees")
    shop.fleet.status(task_id, "done", by="coder")
    assert shop.land().landed == [task_id] and {"cart", "till"} < set(shop.files())


def test_commits_on_another_branch_of_the_worktree_are_not_lost(shop):
    task_id, folder = shop.start({"cart": "1"})
    git(folder, "switch", "--create", "feature")
    git(folder, "add", "cart")
    git(folder, "commit", "--message", "Mine")
    shop.finish({"till": "1"}, task_id=task_id)
    shop.land()
    assert {"cart", "till"} < set(shop.files())


def test_setup_runs_once_in_each_worktree_and_what_it_makes_is_not_committed(shop):
    shop.configure(setup=["sh", "-c", "echo once >> installed"])
    task_id, folder = shop.start({"cart": "1"})
    shop.finish(task_id=task_id)
    assert (folder / "installed").read_text() == "once\n"
    shop.land()
    assert shop.files() == ["README", "cart", "prices"]
    shop.configure(setup=["sh", "-c", "echo No network; false"])
    with pytest.raises(Conflict, match="No network"):
        shop.start()


def test_a_repository_inside_the_worktree_is_refused_and_never_deleted_unasked(shop):
    task_id, folder = shop.start({"vendor/code": "1"})
    git(folder / "vendor", "init", "--quiet")
    with pytest.raises(Conflict, match="another Git repository"):
        shop.fleet.status(task_id, "done", by="coder")
    shop.fleet.status(task_id, "cancelled")
    shop.land()
    assert (folder / "vendor/code").exists()


def test_changes_inside_a_submodule_are_refused_rather_than_lost(shop):
    local = ("-c", "protocol.file.allow=always", "submodule")
    git(shop.fleet.home, "clone", "--quiet", shop.root, "library")
    shop.git(*local, "add", shop.fleet.home / "library", "lib")
    shop.commit({})
    shop.configure(setup=["git", *local, "update", "--init"], check=None)
    task_id, folder = shop.start({"lib/README": "Changed\n"})
    for step in (("status",), ("commit", "--all", "--message", "Never pushed")):
        git(folder / "lib", *step)
        with pytest.raises(Conflict, match="cannot land from here: lib"):
            shop.fleet.status(task_id, "done", by="coder")
    git(folder / "lib", "push", "origin", "HEAD:refs/heads/fix")
    shop.fleet.status(task_id, "done", by="coder")
    assert shop.land().landed == [task_id] and shop.worktrees() == []


def test_a_process_with_another_data_folder_finds_the_same_worktree(shop, tmp_path):
    task_id, folder = shop.start({"cart": "1"})
    server = Fleet(tmp_path, f"sqlite:///{shop.fleet.home}/taskctl.db")
    server.configure(shop.fleet.config.path.read_text())
    assert server.call("task_worktree", task_id=task_id, by="coder")["path"] == str(folder)


def test_without_worktrees_the_check_runs_in_the_folder_and_nothing_is_committed(shop):
    shop.configure(worktrees=False)
    task_id, folder = shop.start({"cart": "BROKEN"})
    with pytest.raises(Conflict, match="BROKEN"):
        shop.fleet.status(task_id, "done", by="coder")
    write(folder, {"cart": "Good"})
    assert folder == shop.root and shop.fleet.status(task_id, "done", by="coder")["status"] == "done"
    assert shop.git("status", "--porcelain") == "?? cart" and shop.git("branch") == "* main"


def test_reports_filter_by_project(fleet):
    for project, minutes in (("shop", 5), (None, 7)):
        fleet.call("worklog_add", task_id=fleet.task(project=project), time_spent_minutes=minutes)
    assert fleet.call("worklog_time_report", project="shop")["total_minutes"] == 5
    assert fleet.call("task_summary", project="shop")["by_status"]["todo"] == 1


def test_doctor_finds_a_projects_faults_and_its_own_scripts(shop):
    shop.fleet.script("shop/test.sh", "true")
    shop.configure('[checks.own]\ncommand = ["./test.sh"]\n[projects.gone]\npath = "gone"\ncheck = "absent"')
    said = shop.fleet.cli("doctor").stdout
    assert "Project gone cannot be used" in said and "[checks.absent]" in said and "test.sh" not in said
