"""Checking and committing a task's work in its worktree."""

import threading
from contextlib import suppress

from taskctl.config.host import HostConfig
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.programs.checks import Log
from taskctl.projects.calls import Call
from taskctl.projects.checks import Checks
from taskctl.projects.diffs import size_of, starting_point
from taskctl.projects.git import GitError
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.repository import Repository
from taskctl.projects.worktrees import Unfinished, Worktree, refuse_markers


def inspect_work(
    config: HostConfig,
    task: Json,
    stop: threading.Event,
    run_id: int | None,
    log: Log | None,
    *,
    check: bool,
    commit: bool,
) -> Json:
    """When a task is reported done, so that its author hears of a fault while it can still fix it. Raises Unfinished.

    What this process cannot do, in a sandbox or on another host, is left to the lander.
    """
    if not task["branch"]:
        if not (check and task["check"]):
            return {}
        repository = Repository.open(config, task["project"])
        base = LandingBranch(repository).base().commit
        if failure := Checks(repository, stop, log).run_on(base, {task["check"]: task["id"]}):
            raise Unfinished(failure, f"The work belongs in its worktree: taskctl task worktree {task['id']}")
        return {"check_result": f"The check {task['check']} passed"}
    found: Json = {}
    with suppress(GitError, OSError):
        repository = Repository.open(config, task["project"])
        if task["clone"] == repository.clone_id:
            if not commit:
                _refuse_unfinished(repository, task)
            if check:
                found["check_result"] = check_work(Checks(repository, stop, log), task, run_id)
            if commit:
                found["change"] = commit_work(repository, task, program_has_ended=False)
    return found


def _refuse_unfinished(repository: Repository, task: Json) -> None:
    worktree = Worktree(repository, task["branch"])
    if worktree.is_whole:
        worktree.refuse_nested_repositories()
        refuse_markers(repository, LandingBranch(repository).base(fetch=False).commit, worktree.current_tree())


def commit_work(repository: Repository, task: Json, *, program_has_ended: bool) -> Json:
    """Commits what is in the task's worktree, and shares it. Gives the commit and the size of the change."""
    worktree, base = Worktree(repository, task["branch"]), LandingBranch(repository).base(fetch=False).commit
    with worktree.locked():
        if not task["clone"]:
            # It was closed and reopened, and nobody has worked on it since.
            worktree.open(base, repository.fetch(worktree.branch))
        if program_has_ended:
            worktree.clear_stale_locks()
        if not (commit := worktree.save(commit_message(task), base)):
            raise Unfinished(f"Its branch, {worktree.branch}, and its worktree have been deleted")
    if task["status"] != "approved" or commit != task["commit"]:
        repository.push(commit, worktree.branch, force=True)
    return {"commit": commit} | size_of(repository, starting_point(repository, base, commit), commit)


def commit_after_run(config: HostConfig, call: Call, task: Json, run_id: int) -> None:
    """However the program ended. What cannot be committed now stays in the worktree."""
    if not task["branch"]:
        return
    repository = Repository.open(config, task["project"])
    worktree = Worktree(repository, task["branch"])
    # A conflict that leaves no markers would pass for resolved. Only a report of done says that it is.
    if worktree.is_whole and not worktree.merging:
        with suppress(Unfinished):
            call("commit", run_id=run_id, commit=commit_work(repository, task, program_has_ended=True)["commit"])


def check_work(checks: Checks, task: Json, run_id: int | None = None) -> str | None:
    """Runs the task's checks in its worktree, and says how they went. Raises Unfinished if the task is at fault."""
    repository, worktree = checks.repository, Worktree(checks.repository, task["branch"])
    if not (names := checks.names(task["check"])):
        return None
    base = LandingBranch(repository).base(fetch=False).commit
    with worktree.locked():
        worktree.open(base)
        start = starting_point(repository, base, worktree.merging or f"refs/heads/{worktree.branch}")
        if not task["check"] and worktree.current_tree() == repository.tree_of(start):
            return None
        checks.set_up(worktree)
        results = []
        for name in names:
            with worktree.generating():
                failure = checks.run(worktree, {name: task["id"]}, run_id)
            if failure and (name == task["check"] or not checks.fails_by_itself(start)):
                raise Unfinished(failure, "Fix the cause, then report it done again.")
            results.append(f"The check {name} {'fails, as it does without this work' if failure else 'passed'}")
    return ". ".join(results)


def commit_message(task: Json) -> str:
    return f"Task {task['id']}: {one_line(task['title'], 100)}\n"
