"""What a task changes."""

from taskctl.config.host import HostConfig
from taskctl.errors import NotFound
from taskctl.formats.jsonio import Json
from taskctl.formats.limits import TEXT_BYTES, storable
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.repository import Repository
from taskctl.projects.worktrees import Worktree

DIFF_BYTES = 16 * TEXT_BYTES


def starting_point(repository: Repository, base: str, commit: str) -> str:
    """The last commit of the landing branch that a task's branch holds."""
    return repository.git.ask("merge-base", base, commit) or base


def size_of(repository: Repository, before: str, after: str) -> Json:
    lines = repository.git("diff-tree", "-r", "--find-renames", "--numstat", before, after).splitlines()
    # A binary file has dashes for counts.
    counts = [[int(number) if number.isdigit() else 0 for number in line.split("\t")[:2]] for line in lines]
    return {"files": len(counts), "insertions": sum(it[0] for it in counts), "deletions": sum(it[1] for it in counts)}


def task_diff(config: HostConfig, task: Json, most_bytes: int = DIFF_BYTES) -> Json:
    """Of the commit in review, or of what landed, or else of the work so far, committed or not."""
    commit = task["landed_commit"] if task["status"] == "done" else _in_review(task)
    found = {"task_id": task["id"], "commit": commit, "files": 0, "insertions": 0, "deletions": 0}
    if not task["branch"]:
        return found | {"diff": "", "truncated": False}
    repository = Repository.open(config, task["project"])
    ends = _ends(repository, task, commit)
    patch = _patch(repository, *ends)
    text = storable(patch, most_bytes)
    return found | size_of(repository, *ends) | {"diff": text, "truncated": len(text) < len(patch)}


def patch_of(config: HostConfig, task: Json) -> str:
    if not task["branch"]:
        return ""
    repository = Repository.open(config, task["project"])
    return _patch(repository, *_ends(repository, task, _in_review(task)))


def _in_review(task: Json) -> str | None:
    return task["review"]["commit"] if task["status"] == "review" else None


def _patch(repository: Repository, before: str, after: str) -> str:
    return repository.git.run("diff-tree", "-r", "--find-renames", "--patch", before, after)[1]


def _ends(repository: Repository, task: Json, commit: str | None) -> tuple[str, str]:
    branch = LandingBranch(repository)
    if task["status"] == "done":
        if not (landed := task["landed_commit"]):
            return "HEAD", "HEAD"
        if not repository.commit_of(landed):
            repository.fetch(branch.name)
        return f"{landed}^", landed
    worktree = Worktree(repository, task["branch"])
    head = repository.commit_of(commit) if commit else repository.head_of(worktree.branch)
    is_elsewhere = not head
    if not (head := head or repository.fetch(worktree.branch)):
        raise NotFound(f"The branch of task {task['id']}, {worktree.branch}, is not on this host")
    base = branch.base(fetch=is_elsewhere).commit
    if commit or not worktree.is_whole:
        return starting_point(repository, base, head), head
    # While a conflict is being resolved, the landing branch's changes are in the files but not yet in the history.
    return starting_point(repository, base, worktree.merging or head), worktree.current_tree()
