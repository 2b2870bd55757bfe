"""The branch that work lands on: where it starts, what it takes in, and how it moves."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from taskctl.config.host import DEFAULT_LANDING_BRANCH
from taskctl.formats.text import listed
from taskctl.projects.git import Git, GitError
from taskctl.projects.repository import Repository


@dataclass(frozen=True)
class Base:
    # Where the landing branch points in this clone.
    tip: str
    # Where it points on the remote.
    shared: str | None
    # The tip with the remote's and the followed branch's later commits. Worktrees are cut from it, and work is
    # merged onto it. The branch reaches it only through a check.
    commit: str
    # Why the followed branch is left out.
    problem: str | None = None


class LandingBranch:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._git, self.name = repository, repository.git, repository.settings.land_on
        self._follow_key = f"follow-{quote(self.name, safe='')}"

    @property
    def followed(self) -> str | None:
        return self._repository.settings.follow or self._repository.recall(self._follow_key)

    def start(self, *, keep_followed: bool = False) -> str:
        """Creates it unless it exists, and returns its tip. Only a branch that taskctl made follows another."""
        repository = self._repository
        with repository.lock("start"):
            tip = repository.head_of(self.name)
            if tip and self.name != DEFAULT_LANDING_BRANCH:
                return tip
            if self._git.ask("check-ref-format", f"refs/heads/{self.name}") is None or self.name.startswith("-"):
                raise GitError(f"land_on of project {repository.name} is not a branch name: {self.name[:100]!r}")
            source = repository.settings.follow or self._git("branch", "--show-current")
            if not (head := repository.head_of(source) if source else repository.commit_of("HEAD")):
                if repository.settings.follow:
                    raise GitError(f"{repository.root} has no branch {source} for project {repository.name} to follow")
                raise GitError(f"{repository.root} has no commits yet", "Make a first commit there.")
            if source and source != self.name and not (keep_followed and tip and repository.recall(self._follow_key)):
                repository.remember(self._follow_key, source)
            if not tip:
                repository.move_branch(self.name, head, None)
            return tip or head

    def base(self, *, fetch: bool = True) -> Base:
        repository = self._repository
        tip = commit = repository.head_of(self.name) or self.start()
        if shared := repository.fetch(self.name) if fetch else None:
            commit, conflicts = self._join(shared, tip, self.name)
            if conflicts:
                raise GitError(
                    f"{self.name} here conflicts with the remote's in {listed(conflicts)}",
                    f"Merge the remote's {self.name} into it by hand.",
                )
        if not (followed := self.followed) or not (theirs := repository.head_of(followed)):
            return Base(tip, shared, commit)
        commit, conflicts = self._join(commit, theirs, followed)
        problem = (
            f"{self.name} cannot take in {followed}'s commits\nThey conflict in {listed(conflicts)}. "
            f"Work goes on landing without them. To fix it, on {followed}: git merge {self.name}"
        )
        return Base(tip, shared, commit, problem if conflicts else None)

    def _join(self, ours: str, theirs: str, their_name: str) -> tuple[str, list[str]]:
        """A commit that holds both, or else ours and the files in conflict."""
        repository = self._repository
        common = self._git.ask("merge-base", ours, theirs)
        if common in (ours, theirs):
            return theirs if common == ours else ours, []
        merge = repository.merge(ours, theirs)
        if merge.conflicts:
            return ours, merge.conflicts
        # Dated by its parents, so that every worktree and landing that needs it makes the very same commit.
        times = self._git("rev-list", "--no-walk", "--timestamp", ours, theirs).split()[::2]
        date = f"@{max(map(int, times))} +0000"
        message = f"Merge {their_name} into {self.name}"
        return repository.commit(merge.tree, [ours, theirs], message, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date), []

    def require_movable(self, tip: str, to: str) -> Path | None:
        """Returns the checkout that has the branch, if any. Raises GitError if moving it would disturb that."""
        git_folder, ref = self._repository.git_folder, f"refs/heads/{self.name}"
        for rebase in (*git_folder.glob("rebase-*/head-name"), *git_folder.glob("worktrees/*/rebase-*/head-name")):
            if os.fsdecode(rebase.read_bytes()).strip() == ref:
                raise GitError(f"{self.name} is being rebased", "Landing goes on once that is finished or aborted.")
        with self._repository.lock("worktrees"):
            entries = [entry.split("\0") for entry in self._git("worktree", "list", "--porcelain", "-z").split("\0\0")]
        checkouts = [Path(entry[0].removeprefix("worktree ")) for entry in entries if f"branch {ref}" in entry]
        if not checkouts:
            return None
        if len(checkouts) > 1:
            raise GitError(f"{self.name} is checked out more than once: {listed(list(map(str, checkouts)))}")
        [checkout] = checkouts
        status = Git(checkout).paths("status", "--porcelain", "--untracked-files=no", "--no-renames", "-z")
        added = self._git.paths("diff-tree", "-r", "--name-only", "--diff-filter=A", "-z", tip, to)
        untracked = [name for name in added if (checkout / name).is_file()]
        if in_the_way := [line[3:] for line in status] + untracked:
            raise GitError(
                f"{self.name} is checked out in {checkout}, which has local changes\nThey are in {listed(in_the_way)}",
                "Landing goes on once you commit them, put them away, or switch to another branch.",
            )
        return checkout

    def move(self, tip: str, to: str) -> bool:
        """A fast-forward. False if someone else has moved the branch since it was at `tip`."""
        repository = self._repository
        if repository.head_of(self.name) != tip:
            return False
        checkout = self.require_movable(tip, to)
        try:
            repository.push(to, self.name)
        except GitError:
            if (shared := repository.fetch(self.name)) and not repository.contains(to, shared):
                return False
            raise
        self._move_here(tip, to, checkout)
        return True

    def catch_up(self, base: Base) -> None:
        """With what other hosts have landed, where that disturbs nothing."""
        if base.shared and base.shared != base.tip and self._repository.contains(base.shared, base.tip):
            with suppress(GitError):
                self._move_here(base.tip, base.shared, self.require_movable(base.tip, base.shared))

    def _move_here(self, tip: str, to: str, checkout: Path | None) -> None:
        if checkout:
            options = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
            Git(checkout)("merge", *options, to, hooks=True)
        else:
            self._repository.move_branch(self.name, to, tip, hooks=True)
