"""A project's `setup` and checks, run in a checkout."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from taskctl.config.secrets import redactor_for
from taskctl.errors import Conflict
from taskctl.programs.checks import Log, failure_of
from taskctl.projects.checkouts import Checkout, temporary_checkout
from taskctl.projects.git import GitError
from taskctl.projects.repository import Repository

_SETUP_SECONDS = 3600
# In a checkout's Git folder, once `setup` has passed there.
_SET_UP = "taskctl-set-up"


class SetupFailed(Conflict):
    pass


@dataclass(frozen=True)
class Checks:
    repository: Repository
    stop: threading.Event
    log: Log | None = None

    def names(self, task_check: str | None) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.repository.settings.check, task_check])))

    def set_up(self, checkout: Checkout) -> None:
        """Once in each checkout, or again if it failed."""
        setup, done = self.repository.settings.setup, checkout.git_folder / _SET_UP
        if not setup or done.exists():
            return
        with checkout.generating():
            failure = self._run(setup, checkout, checkout.folder, _SETUP_SECONDS, {})
        if failure:
            raise SetupFailed(f"The setup of project {self.repository.name} {failure}")
        done.touch()

    def run(self, checkout: Checkout, checks: Mapping[str, int | None], run_id: int | None = None) -> str | None:
        """The first failure, or None. `checks` gives each name the task that it runs for."""
        config = self.repository.config
        for name, task_id in checks.items():
            if (check := config.file.checks.get(name)) is None:
                missing = f"The check {name} is not defined on this host: {config.path} has no [checks.{name}]"
                if name == self.repository.settings.check:
                    raise GitError(missing)
                return missing
            variables = {"TASKCTL_TASK": str(task_id or ""), "TASKCTL_RUN": str(run_id or "")}
            folder = self._inside(checkout, check.cwd) or checkout.folder
            if failure := self._run(check.command, checkout, folder, check.timeout_seconds, variables):
                return f"The check {name} {failure}"
        return None

    def run_on(self, commit: str, checks: Mapping[str, int | None]) -> str | None:
        """In a new checkout, where no ignored or forgotten file can make it pass."""
        if not checks:
            return None
        with temporary_checkout(self.repository, commit) as checkout:
            try:
                self.set_up(checkout)
            except SetupFailed as failure:
                return failure.message
            return self.run(checkout, checks)

    def fails_by_itself(self, commit: str) -> str | None:
        """How the project's own check fails on a commit that holds no waiting task's work."""
        return self.run_on(commit, dict.fromkeys(self.names(None)))

    def _run(
        self, command: list[str], checkout: Checkout, folder: Path, seconds: float, variables: dict[str, str]
    ) -> str | None:
        argv = self.repository.config.argv(command)
        # A script of the repository runs as this checkout has it.
        if os.sep in command[0] and (own := self._inside(checkout, command[0], folder)) and own.exists():
            argv[0] = str(own)
        variables = variables | {"TASKCTL_PROJECT": self.repository.name}
        return failure_of(argv, folder, seconds, variables, self.stop, redactor_for(self.repository.config), self.log)

    def _inside(self, checkout: Checkout, typed: str, start: Path | None = None) -> Path | None:
        """Where a path lies in the checkout. One in the user's checkout means the same place here."""
        path = Path(os.path.normpath((start or checkout.folder) / os.path.expanduser(typed)))
        if path.is_relative_to(checkout.path):
            return path
        path = path.parent.resolve() / path.name
        root = self.repository.root
        return checkout.path / path.relative_to(root) if path.is_relative_to(root) else None
