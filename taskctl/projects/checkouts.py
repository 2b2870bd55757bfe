"""Making and removing Git worktrees so that a kill never leaves one that looks whole and is not."""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from taskctl.projects.git import Git
from taskctl.projects.repository import Repository

# A file with this suffix lies beside a checkout while it is being made or removed. Its files are nobody's work then.
UNFINISHED = ".unfinished"
TEMPORARY = "check-"
# In the checkout's Git folder: the untracked files that `setup` or a check made, each with its size and time.
_GENERATED = "taskctl-generated"
_SUBMODULE_MODE = "160000"


class Checkout:
    """Whoever changes one holds `locked()`."""

    def __init__(self, repository: Repository, name: str) -> None:
        self.repository, self.path = repository, _known_place(repository, name) or repository.worktrees_folder / name
        # Where programs run.
        self.folder = self.path / repository.subfolder
        self._marker = self.path.with_name(name + UNFINISHED)
        # Without the ceiling, a checkout that has lost its `.git` would pass for a part of a repository above it.
        self.git = Git(self.path, repository.identity | {"GIT_CEILING_DIRECTORIES": str(self.path.parent)})

    def locked(self, *, wait: bool = True) -> AbstractContextManager[bool]:
        return self.repository.lock(self.path.name, wait=wait)

    @property
    def git_folder(self) -> Path:
        return self.path / os.fsdecode((self.path / ".git").read_bytes()).removeprefix("gitdir: ").rstrip("\n")

    @property
    def is_whole(self) -> bool:
        return not self._marker.exists() and (self.path / ".git").is_file() and (self.git_folder / "HEAD").exists()

    @property
    def is_damaged(self) -> bool:
        """It may hold work, but Git no longer knows it."""
        return not self.is_whole and not self._marker.exists() and self.path.is_dir() and any(self.path.iterdir())

    def create(self, *revision: str, keep_files: bool = False) -> None:
        """The revision is a branch, or `--detach` and a commit."""
        if keep_files:
            # Git adds a worktree only in an empty folder, so this one borrows the link of a new one.
            self._forget()
            spare = self.path.with_name(self.path.name + ".spare")
            shutil.rmtree(spare, ignore_errors=True)
            with self.repository.lock("worktrees"):
                self.repository.git("worktree", "add", "--force", "--force", "--no-checkout", spare, *revision)
                Git(spare)("read-tree", "HEAD")
                (spare / ".git").replace(self.path / ".git")
                spare.rmdir()
                self.git("worktree", "repair")
            return
        self._clear()
        with self.repository.lock("worktrees"):
            self.repository.git("worktree", "add", "--no-checkout", self.path, *revision)
        self.git("reset", "--hard", "--quiet")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._marker.unlink()

    def remove(self) -> None:
        self._clear()
        self._marker.unlink()

    @contextmanager
    def generating(self) -> Iterator[None]:
        """Untracked files that appear meanwhile are left out of commits, for as long as nobody changes them."""
        authored = set(self._authored(self.git))
        try:
            yield
        finally:
            made = {path: self._stamp(path) for path in self._untracked(self.git) if path not in authored}
            # In a sandbox the Git folder may be read-only.
            with suppress(OSError):
                draft = self.git_folder / f"{_GENERATED}.new"
                draft.write_text(json.dumps(made))
                draft.replace(self.git_folder / _GENERATED)

    def nested_repositories(self) -> list[str]:
        """Those that hold work which no commit here can: new ones, and submodules that were changed."""
        entries = (entry.split("\t", 1) for entry in self.git.paths("ls-files", "--stage", "-z"))
        submodules = [path for details, path in entries if details.startswith(_SUBMODULE_MODE)]
        new = [path for path in self._authored(self.git) if path.endswith("/")]
        return new + [path for path in submodules if self._holds_unshared_work(path)]

    def _holds_unshared_work(self, submodule: str) -> bool:
        folder = self.path / submodule
        if not (folder / ".git").exists():
            return folder.is_dir() and any(folder.iterdir())
        git = Git(folder)
        unpushed = git("rev-list", "--max-count=1", "HEAD", "--not", "--remotes", "--tags")
        landed = f"refs/heads/{self.repository.settings.land_on}:{submodule}"
        is_new = unpushed and unpushed != self.git.ask("rev-parse", "--quiet", "--verify", landed)
        return bool(is_new or git("status", "--porcelain", "--untracked-files=normal"))

    def _untracked(self, git: Git) -> list[str]:
        return git.paths("ls-files", "--others", "--exclude-standard", "-z")

    def _authored(self, git: Git) -> list[str]:
        generated = self._generated()
        return [path for path in self._untracked(git) if path not in generated or generated[path] != self._stamp(path)]

    def _generated(self) -> dict[str, list[int]]:
        path = self.git_folder / _GENERATED
        return json.loads(path.read_text()) if path.exists() else {}

    def _stamp(self, path: str) -> list[int]:
        with suppress(FileNotFoundError):
            found = (self.path / path).lstat()
            return [found.st_size, found.st_mtime_ns]
        return []

    def _clear(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._marker.touch()
        if self.path.exists():
            _remove_tree(self.path)
        self._forget()

    def _forget(self) -> None:
        """Not `git worktree prune`, which would also forget the user's worktrees on a disk that is unplugged."""
        with self.repository.lock("worktrees"):
            for entry in self.repository.git_folder.glob(f"worktrees/{self.path.name}*"):
                if _place_of(entry) in (None, self.path):
                    shutil.rmtree(entry)


def _place_of(entry: Path) -> Path | None:
    """Where Git's record of a worktree says that it is."""
    with suppress(FileNotFoundError):
        return (entry / os.fsdecode((entry / "gitdir").read_bytes()).strip()).resolve().parent
    return None


def _known_place(repository: Repository, name: str) -> Path | None:
    """A process with another data folder, such as a server beside its workers, may have made it."""
    place = _place_of(repository.git_folder / "worktrees" / name)
    return place if place and place.name == name and place.is_dir() else None


@contextmanager
def temporary_checkout(repository: Repository, commit: str) -> Iterator[Checkout]:
    """Holds nothing but the commit. If this process is killed, `remove_abandoned` clears it away."""
    checkout = Checkout(repository, TEMPORARY + uuid4().hex[:8])
    with checkout.locked():
        try:
            checkout.create("--detach", commit)
            yield checkout
        finally:
            checkout.remove()


def remove_abandoned(checkout: Checkout) -> None:
    with checkout.locked(wait=False) as is_abandoned:
        if is_abandoned:
            checkout.remove()


def _remove_tree(path: Path) -> None:
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Some build tools leave read-only folders.
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
