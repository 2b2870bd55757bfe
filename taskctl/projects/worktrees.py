"""A task's branch and worktree: opening it, committing what its program left, and bringing it up to date."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from taskctl.errors import Conflict
from taskctl.formats.text import listed
from taskctl.projects.checkouts import Checkout
from taskctl.projects.git import Git
from taskctl.projects.repository import Repository

_MARKER = r"^(<{7}|>{7}|\|{7})([[:space:]]|$)"


class Unfinished(Conflict):
    """The worktree holds something that must not be committed, and that its author has to fix."""


class Worktree(Checkout):
    def __init__(self, repository: Repository, branch: str) -> None:
        super().__init__(repository, branch.removeprefix("taskctl/"))
        self.branch = branch

    @property
    def merging(self) -> str | None:
        """The commit that is being merged in, while its conflicts are resolved."""
        path = self.git_folder / "MERGE_HEAD"
        return path.read_text().split()[0] if path.exists() else None

    def open(self, base: str, shared: str | None = None) -> bool:
        """Restores whatever is missing, and says whether the branch is new. `shared` is what another host left."""
        if is_new := not self.repository.head_of(self.branch):
            self.repository.move_branch(self.branch, shared or base, None)
        if not self.is_whole:
            self.create(self.branch, keep_files=self.is_damaged)
        return is_new

    def clear_stale_locks(self) -> None:
        """Call only while no program runs here. A lock is then one that a killed program left."""
        branch_lock = self.repository.git_folder / "refs" / "heads" / f"{self.branch}.lock"
        for path in (branch_lock, *(self.git_folder.glob("*.lock") if self.is_whole else ())):
            path.unlink(missing_ok=True)

    def save(self, message: str, base: str, *, as_it_is: bool = False) -> str | None:
        """Commits what is uncommitted, and returns the branch's commit. Raises Unfinished, unless `as_it_is`."""
        if self.is_damaged:
            self.open(base)
        if not self.is_whole:
            return self.repository.head_of(self.branch)
        repository, git, own_ref = self.repository, self.git, f"refs/heads/{self.branch}"
        if not as_it_is and any(self.git_folder.glob("rebase-*")):
            raise Unfinished("A rebase is under way in the worktree", "Finish or abort it.")
        if not as_it_is:
            self.refuse_nested_repositories()
        tree = self._stage(git)
        if not as_it_is:
            refuse_markers(repository, base, tree)
        # The program may have switched branch, or be in the middle of a merge. Nothing that it committed is dropped.
        was, merging = repository.head_of(self.branch), self.merging
        has_strayed = git.ask("symbolic-ref", "--quiet", "HEAD") != own_ref
        heads = [git.ask("rev-parse", "--quiet", "--verify", "HEAD")] if has_strayed else []
        heads += [was, merging]
        parents = list(dict.fromkeys(filter(None, heads))) or [base]
        if len(parents) > 1:
            needed = git("merge-base", "--independent", *parents).split()
            parents = [parent for parent in parents if parent in needed]
        is_committed = len(parents) == 1 and repository.tree_of(parents[0]) == tree
        commit = parents[0] if is_committed else repository.commit(tree, parents, message)
        if commit != was:
            repository.move_branch(self.branch, commit, was)
        if has_strayed:
            git("symbolic-ref", "HEAD", own_ref)
        if merging:
            git("merge", "--quit")
        return commit

    def current_tree(self) -> str:
        """What `save` would commit. It works on a copy of the index, so a program may be running."""
        with TemporaryDirectory() as folder:
            index = Path(folder, "index")
            # With its time, by which Git tells the files that it must read again.
            shutil.copy2(self.git_folder / "index", index)
            return self._stage(self.git.using(GIT_INDEX_FILE=str(index)))

    def update(self, source: str, name: str, *, leave_conflicts: bool) -> list[str]:
        """Merges a commit in, if all here is committed. Returns the files in conflict."""
        head = self.git("rev-parse", "HEAD")
        if self.merging or self.repository.contains(head, source):
            return []
        conflicts = self.repository.merge(head, source).conflicts
        if (leave_conflicts or not conflicts) and self.current_tree() == self.repository.tree_of(head):
            # A generated file would stop the merge if that brings one of the same name.
            arriving = self.git.paths("diff-tree", "-r", "--name-only", "--diff-filter=A", "-z", head, source)
            for path in self._generated().keys() & arriving:
                (self.path / path).unlink(missing_ok=True)
            options = ("--ff", "--commit", "--no-squash", "--no-autostash", "--no-gpg-sign", "--no-verify-signatures")
            message = f"Merge {name} into {self.branch}"
            self.git.run("merge", *options, "--allow-unrelated-histories", "-m", message, source, allow=(1,))
        return conflicts

    def refuse_nested_repositories(self) -> None:
        if nested := self.nested_repositories():
            raise Unfinished(
                f"The worktree holds work in another Git repository, which cannot land from here: {listed(nested)}",
                "Remove a new repository or its .git folder, or ignore it. Push a submodule's changes, or undo them.",
            )

    def _stage(self, git: Git) -> str:
        authored = self._authored(git)
        git("add", "--update")
        if files := [path for path in authored if not path.endswith("/")]:
            git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin="\0".join(files) + "\0")
        return git("write-tree")


def refuse_markers(repository: Repository, base: str, work: str) -> None:
    """Raises Unfinished if a text file has more conflict markers in `work` than in `base`."""
    git = repository.git.using(GIT_LITERAL_PATHSPECS="1")
    suspects = git.paths("diff-tree", "-r", "--name-only", "--diff-filter=d", "-z", f"-G{_MARKER}", base, work)

    def markers(revision: str, path: str) -> int:
        return int(git.ask("grep", "-h", "--count", "--no-color", "-E", _MARKER, revision, "--", path) or 0)

    if marked := [path for path in suspects if markers(work, path) > markers(base, path)]:
        raise Unfinished(f"Conflict markers are left in {listed(marked)}", "Resolve each conflict.")
