"""Removing the worktrees and branches of closed tasks. Work that has not landed goes only when asked."""

from contextlib import suppress

from taskctl.formats.jsonio import Json
from taskctl.projects.calls import Call
from taskctl.projects.checkouts import TEMPORARY, UNFINISHED, Checkout, remove_abandoned
from taskctl.projects.git import GitError
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.names import BRANCH_PREFIX, REVIEWING, reviewed_branch
from taskctl.projects.repository import Repository
from taskctl.projects.worktrees import Worktree


def clean(repository: Repository, call: Call, *, discard: bool = False) -> list[Json]:
    """Returns what it removed. With `discard`, that includes closed tasks' work that never landed."""
    folder = repository.worktrees_folder
    names = {path.name.removesuffix(UNFINISHED) for path in folder.iterdir()} if folder.is_dir() else set()
    for name in names:
        if name.startswith(TEMPORARY):
            remove_abandoned(Checkout(repository, name))
    reviewing = {name: reviewed_branch(name) for name in names if name.startswith(REVIEWING)}
    branches = repository.git("for-each-ref", "--format=%(refname:strip=2)", f"refs/heads/{BRANCH_PREFIX}*").split()
    branches += [f"taskctl/{name}" for name in names] + list(reviewing.values())
    # Any that this board does not know belong to another, or to the user.
    tasks = call("tasks", project=repository.name, branches=sorted(set(branches)))["items"]
    by_branch = {task["branch_name"]: task for task in tasks}
    for name, branch in reviewing.items():
        if (task := by_branch.get(branch)) and task["status"] != "review" and not task["program_is_running"]:
            remove_abandoned(Checkout(repository, name))
    # A cancelled task's branch outlives its worktree, and needs no second look.
    due = [task for task in tasks if discard or task["clone"] or task["branch_name"].removeprefix("taskctl/") in names]
    return [done for task in due if _is_over(task) and (done := _retire(repository, call, task, discard))]


def _is_over(task: Json) -> bool:
    return task["status"] in ("done", "cancelled") and not task["program_is_running"]


def _retire(repository: Repository, call: Call, task: Json, discard: bool) -> Json | None:
    worktree = Worktree(repository, task["branch_name"])
    base = LandingBranch(repository).base(fetch=task["status"] == "done").commit
    with worktree.locked():
        # It may have been reopened since.
        if not _is_over(call("task", task_id=task["id"])):
            return None
        had_worktree, had_branch = worktree.path.exists(), repository.head_of(worktree.branch)
        worktree.clear_stale_locks()
        head = worktree.save(f"Task {task['id']}: What was left when the task was closed\n", base, as_it_is=True)
        holds_work = head and not repository.contains(base, head) and _changes(repository, base, head)
        keeps_branch = not discard and bool(holds_work or task["status"] == "cancelled")
        # A repository inside the worktree cannot be committed, so its files have no other copy.
        if discard or not (worktree.is_whole and worktree.nested_repositories()):
            worktree.remove()
        if head and not keeps_branch:
            # Unlike update-ref, it refuses a branch that the user has checked out.
            with suppress(GitError), repository.lock("worktrees"):
                repository.git("branch", "--delete", "--force", worktree.branch)
            if task["clone"] in (None, repository.clone_id):
                with suppress(GitError):
                    repository.push("", worktree.branch)
        call("forget", task_id=task["id"], clone=repository.clone_id)
    removed = {
        "worktree_removed": had_worktree and not worktree.path.exists(),
        "branch_deleted": bool(had_branch) and not repository.head_of(worktree.branch),
    }
    return {"task_id": task["id"], "branch": worktree.branch} | removed if any(removed.values()) else None


def _changes(repository: Repository, base: str, head: str) -> bool:
    merge = repository.merge(base, head)
    return bool(merge.conflicts) or merge.tree != repository.tree_of(base)
