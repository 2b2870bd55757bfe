"""Where an agent works on a project's task, or reviews it."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from taskctl.config.host import HostConfig
from taskctl.errors import Conflict, Invalid
from taskctl.formats.jsonio import Json
from taskctl.projects.calls import Call
from taskctl.projects.checkouts import Checkout
from taskctl.projects.checks import Checks, SetupFailed
from taskctl.projects.git import GitError
from taskctl.projects.hand_in import commit_message
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.names import review_checkout_name
from taskctl.projects.repository import Repository, project_settings
from taskctl.projects.worktrees import Unfinished, Worktree


@dataclass(frozen=True)
class Workspace:
    # As `landing.task` gives it.
    task: Json
    folder: Path
    # What a program needs in order to commit there.
    variables: dict[str, str] = field(default_factory=dict)

    def shown(self) -> Json:
        return {"task_id": self.task["id"], "path": str(self.folder), "branch": self.task["branch"]}


def open_workspace(
    config: HostConfig, call: Call, task_id: int | str, stop: threading.Event, *, starts_program: bool = False
) -> Workspace:
    """The task's worktree, or for its reviewer a checkout of the commit in review. Safe to repeat."""
    task = call("task", task_id=task_id)
    if not task["project"]:
        raise Invalid(f"Task {task_id} has no project", f"Give it one: taskctl task update {task_id} --project NAME")
    settings = project_settings(config, task["project"])
    if not settings.worktrees:
        if not task["caller_reviews"]:
            call("open", task_id=task_id, reviewer=settings.reviewer, check=settings.check)
        if not (folder := config.folder(settings.path)).is_dir():
            raise GitError(f"The folder of project {task['project']}, {folder}, does not exist")
        return Workspace(task, folder)
    repository = Repository(config, task["project"], settings)
    if task["caller_reviews"]:
        return _open_for_review(repository, task, stop)
    branch = LandingBranch(repository)
    base = branch.base()
    branch.catch_up(base)
    worktree = Worktree(repository, task["branch_name"])
    with worktree.locked():
        is_resumed = worktree.path.exists()
        shared = repository.fetch(worktree.branch) if task["branch"] and task["clone"] != repository.clone_id else None
        task = call("open", task_id=task_id, clone=repository.clone_id, reviewer=settings.reviewer)
        if starts_program:
            worktree.clear_stale_locks()
        is_new = worktree.open(base.commit, shared) and not shared
        if starts_program or (task["status"] in ("todo", "in_progress") and not task["program_is_running"]):
            if starts_program and is_resumed and not worktree.merging:
                # What a program that was killed left behind.
                with suppress(Unfinished):
                    worktree.save(commit_message(task), base.commit)
            if shared:
                worktree.update(shared, "the work of another host", leave_conflicts=True)
            if not is_new:
                was_returned = (task["review"] or {}).get("status") == "returned"
                worktree.update(base.commit, branch.name, leave_conflicts=was_returned)
        Checks(repository, stop).set_up(worktree)
    return Workspace(task, worktree.folder, repository.identity)


def _open_for_review(repository: Repository, task: Json, stop: threading.Event) -> Workspace:
    """Apart from the author's, so that nothing a reviewer does can reach the work."""
    commit = task["review"]["commit"]
    if not task["branch"]:
        commit = LandingBranch(repository).base().commit
    elif not commit:
        raise Conflict(f"The work of task {task['id']} has yet to be committed", "Try again in a moment.")
    elif not repository.commit_of(commit):
        repository.fetch(task["branch"])
    checkout = Checkout(repository, review_checkout_name(task["branch_name"], commit))
    with checkout.locked():
        if not checkout.is_whole:
            checkout.create("--detach", commit)
        # The work may be what breaks it, and can be read without it.
        with suppress(SetupFailed):
            Checks(repository, stop).set_up(checkout)
    return Workspace(task, checkout.folder, repository.identity)
