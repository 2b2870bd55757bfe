"""Runs `git`. Every Git command goes through here, as a list of arguments and never through a shell."""

import fcntl
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from taskctl.errors import Conflict, TaskctlError
from taskctl.programs.own_process import require_own_process

# The first with `merge-tree --write-tree`.
OLDEST_VERSION = (2, 38)
_TIME_LIMIT_SECONDS = 600
_SETTINGS = (
    # Either would leave a daemon behind that holds our locks.
    "maintenance.auto=false",
    "core.fsmonitor=false",
    "gc.auto=0",
    # The board is about to say that this work is safe.
    "core.fsync=committed,reference",
    "core.quotePath=false",
    "submodule.recurse=false",
    "rerere.enabled=false",
)
# Set inside a Git hook, these would point every command at the caller's own repository or index.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
_CREDENTIALS_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
_held_locks: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())


class GitError(Conflict):
    """The repository is not in a state that allows this. No task is to blame."""


def in_words(error: Exception) -> str:
    """Its first line is a headline."""
    return f"{error.message}\n{error.hint or ''}".strip() if isinstance(error, TaskctlError) else str(error)


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str | Path, stdin: str = "", hooks: bool = False) -> str:
        """The output without its last newline. Raises GitError unless it exits 0."""
        return self.run(*arguments, stdin=stdin, hooks=hooks)[1].removesuffix("\n")

    def ask(self, *arguments: str | Path) -> str | None:
        """For commands whose exit code 1 means no. Gives None then."""
        code, output = self.run(*arguments, allow=(1,))
        return None if code else output.removesuffix("\n")

    def paths(self, *arguments: str | Path) -> list[str]:
        """For commands that were given `-z`."""
        return self(*arguments).split("\0")[:-1]

    def using(self, **variables: str) -> "Git":
        return Git(self.folder, {**self.variables, **variables})

    def run(
        self, *arguments: str | Path, stdin: str = "", allow: tuple[int, ...] = (), hooks: bool = False
    ) -> tuple[int, str]:
        """With `hooks`, the repository's hooks run. They and credential helpers may start daemons, so get no locks."""
        require_own_process()
        settings = _SETTINGS if hooks else (*_SETTINGS, f"core.hooksPath={os.devnull}")
        environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
        environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_EDITOR": ":", "LANGUAGE": "en"}
        try:
            # In a session of its own and holding our locks, it finishes its step even if this process is killed.
            process = subprocess.Popen(
                ["git", "-C", self.folder, *(word for setting in settings for word in ("-c", setting)), *arguments],
                env=environment | dict(self.variables),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                pass_fds=() if hooks else _held_locks.get(),
            )
        except OSError as error:
            raise GitError(f"Cannot run git: {error.strerror}", "Projects need Git on the PATH.") from None
        with process:
            try:
                output, errors = process.communicate(os.fsencode(stdin), _TIME_LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                # Asked this way, Git removes its lock files.
                os.killpg(process.pid, signal.SIGTERM)
                raise GitError(f"git {arguments[0]} gave no answer in {_TIME_LIMIT_SECONDS} s") from None
        if process.returncode and process.returncode not in allow:
            said = _CREDENTIALS_IN_URL.sub("", (errors or output).decode(errors="replace")).strip()
            raise GitError(f"git {arguments[0]} failed: {said[-2000:]}")
        return process.returncode, os.fsdecode(output)


@cache
def require_recent_git() -> None:
    said = Git(Path("/"))("version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_VERSION:
        raise GitError(f"Projects need Git {OLDEST_VERSION[0]}.{OLDEST_VERSION[1]} or later, and this is {said}")


@contextmanager
def lock(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Gives whether it was taken. It ends with its holder and the holder's Git commands, so it is never stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                break
            if not os.fstat(file.fileno()).st_nlink:
                # Its last holder removed it, and others will lock a new file.
                continue
            before = _held_locks.set((*_held_locks.get(), file.fileno()))
            try:
                yield True
            finally:
                _held_locks.reset(before)
                path.unlink(missing_ok=True)
            return
    yield False
