"""A project's repository on this host, and the operations on it that need no checkout."""

import hashlib
import os
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import uuid4

from taskctl.config.host import HostConfig, ProjectConfig
from taskctl.errors import NotFound, did_you_mean
from taskctl.projects.git import Git, GitError, lock, require_recent_git

_FALLBACK_IDENTITY = {"NAME": "taskctl", "EMAIL": "taskctl@localhost"}
# Git holds a ref's lock for milliseconds.
STALE_LOCK_SECONDS = 10


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: list[str]


def project_settings(config: HostConfig, name: str) -> ProjectConfig:
    projects = config.file.projects
    if name not in projects:
        nearest = did_you_mean(name, projects) if projects else f"Add it with: taskctl project add {name} PATH"
        raise NotFound(f"This host has no project {name}: {config.path} has no [projects.{name}]", nearest)
    return projects[name]


class Repository:
    def __init__(self, config: HostConfig, name: str, settings: ProjectConfig) -> None:
        self.config, self.name, self.settings = config, name, settings
        path = config.folder(settings.path)
        if not path.is_dir():
            raise GitError(f"The folder of project {name}, {path}, does not exist")
        require_recent_git()
        try:
            found = Git(path)("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        except GitError as error:
            raise GitError(
                f"{path} is not a Git checkout that taskctl can use. {error.message}",
                "Run `git init` there and commit, or give the project worktrees = false.",
            ) from None
        self.root, self.git_folder = map(Path, found.split("\n"))
        # A project may be one folder of a larger repository.
        self.subfolder = path.relative_to(self.root)
        # Beside the repository's own data, so that all who use this clone share its locks.
        self.state_folder = self.git_folder / "taskctl"

    @classmethod
    def open(cls, config: HostConfig, name: str) -> Self:
        return cls(config, name, project_settings(config, name))

    @cached_property
    def identity(self) -> dict[str, str]:
        """The variables that let Git commit where the user has set no name."""
        if Git(self.root).run("var", "GIT_COMMITTER_IDENT", allow=(128,))[0] == 0:
            return {}
        return {f"GIT_{who}_{key}": it for who in ("AUTHOR", "COMMITTER") for key, it in _FALLBACK_IDENTITY.items()}

    @cached_property
    def git(self) -> Git:
        return Git(self.root, self.identity)

    @cached_property
    def worktrees_folder(self) -> Path:
        """Outside the user's checkout, even where taskctl's own data is inside it."""
        own = f"{self.name}-{hashlib.sha256(bytes(self.git_folder)).hexdigest()[:6]}"
        folder = self.config.worktrees_folder / own
        return self.root.with_name(f".taskctl-{own}") if folder.is_relative_to(self.root) else folder

    @cached_property
    def clone_id(self) -> str:
        """Tells the board which clone has a task's worktree. Unlike a host's name, it never changes."""
        with self.lock("state"):
            if not (found := self.recall("clone-id")):
                self.remember("clone-id", found := uuid4().hex)
        return found

    def recall(self, key: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self.state_folder / key).read_text(encoding="utf-8")
        return None

    def remember(self, key: str, value: str) -> None:
        self.state_folder.mkdir(exist_ok=True)
        draft = self.state_folder / f"{key}.{uuid4().hex}"
        draft.write_text(value, encoding="utf-8")
        draft.replace(self.state_folder / key)

    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
        return lock(self.state_folder / "locks" / name, wait=wait)

    def commit_of(self, revision: str) -> str | None:
        return self.git.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def head_of(self, branch: str) -> str | None:
        return self.commit_of(f"refs/heads/{branch}")

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or self.git.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    def merge(self, ours: str, theirs: str) -> Merge:
        """In memory: no file, index or branch changes."""
        options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z")
        tree, *conflicts = self.git.run("merge-tree", *options, ours, theirs, allow=(1,))[1].split("\0")[:-1]
        return Merge(tree, conflicts)

    def commit(self, tree: str, parents: list[str], message: str, **variables: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        return self.git.using(**variables)("commit-tree", tree, *options, stdin=message)

    def move_branch(self, branch: str, to: str, expected: str | None, *, hooks: bool = False) -> None:
        """Only if it still points at `expected`, or with None, does not exist."""
        self.clear_stale_lock(branch)
        self.git("update-ref", "-m", "taskctl", f"refs/heads/{branch}", to, expected or "", hooks=hooks)

    def clear_stale_lock(self, branch: str) -> None:
        """Only on branches of taskctl's own. For any other, Git's message names the file."""
        path = self.git_folder / "refs" / "heads" / f"{branch}.lock"
        with suppress(FileNotFoundError, NotADirectoryError):
            if branch.startswith("taskctl/") and time.time() - path.stat().st_mtime > STALE_LOCK_SECONDS:
                os.unlink(path)

    def fetch(self, branch: str) -> str | None:
        """The remote's commit for a branch, or None. The user's remote-tracking branches stay as they are."""
        if not (remote := self.settings.remote):
            return None
        with self.lock("fetch"):
            ref = f"refs/heads/{branch}"
            listed = dict(
                line.split("\t")[::-1] for line in self.git("ls-remote", remote, ref, hooks=True).splitlines()
            )
            if (commit := listed.get(ref)) and not self.commit_of(commit):
                options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
                self.git("fetch", *options, remote, ref, hooks=True)
            return commit

    def push(self, commit: str, branch: str, *, force: bool = False) -> None:
        """An empty commit deletes the branch. Hooks run, since Git LFS uploads in one."""
        if remote := self.settings.remote:
            options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
            self.git("push", *options, remote, f"{'+' * force}{commit}:refs/heads/{branch}", hooks=True)
