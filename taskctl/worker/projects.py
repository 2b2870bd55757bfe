"""A worker's part in its host's projects: which tasks it takes, where their programs run, and landing their work."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from taskctl.config.host import ConfigFile, HostConfig
from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.projects.calls import Call
from taskctl.projects.diffs import task_diff
from taskctl.projects.hand_in import commit_after_run
from taskctl.projects.lander import SHORTEST_REST_ON_REQUEST, Lander, landed_projects, landing_in_background
from taskctl.projects.repository import project_settings
from taskctl.projects.workspaces import Workspace, open_workspace
from taskctl.worker.briefing import DIFF_BYTES
from taskctl.worker.options import Options

# For how long a project is left alone once a worktree of it could not be made, in backoffs.
_REST_BACKOFFS = 6


class Projects:
    def __init__(self, config: HostConfig, call: Call, options: Options) -> None:
        self._config, self._call, self._only, self._file = config, call, options.project, config.file
        self._rest_seconds, self._resting_until = _REST_BACKOFFS * options.backoff * 60, dict[str, float]()
        if self._only:
            project_settings(config, self._only)

    @property
    def _current(self) -> ConfigFile:
        """A slip made while editing `config.toml` does not stop the worker."""
        with suppress(Invalid):
            self._file = self._config.file
        return self._file

    def scope(self) -> Json:
        """As `worker.claim` takes it."""
        projects = {name: it for name, it in self._current.projects.items() if self._only in (None, name)}
        return {
            "projects": [*projects, *([] if self._only else [""])],
            "one_at_a_time": [name for name, project in projects.items() if not project.worktrees],
            "resting": [name for name in projects if self._resting_until.get(name, 0) > time.monotonic()],
        }

    def open(self, task: Json, stop: threading.Event) -> Workspace:
        try:
            return open_workspace(self._config, self._call, task["id"], stop, starts_program=True)
        except (TaskctlError, OSError):
            self._resting_until[task["project"]] = time.monotonic() + self._rest_seconds * (not stop.is_set())
            raise

    def changes(self, workspace: Workspace) -> Json:
        """For a reviewer's prompt."""
        found = task_diff(self._config, workspace.task, DIFF_BYTES)
        return {"diff": found["diff"], "diff_is_cut_short": found["truncated"]}

    def commit(self, workspace: Workspace, run_id: int) -> None:
        """If this fails, the work stays in its worktree, and whoever needs it next says why."""
        with suppress(TaskctlError, OSError):
            commit_after_run(self._config, self._call, workspace.task, run_id)

    @contextmanager
    def landing(self) -> Iterator[None]:
        with landing_in_background(self._config, self._call, self._only):
            yield

    def clear_up(self) -> None:
        """At the end of a drain, so that nothing is left to a worker that may never come."""
        for name in landed_projects(self._config, self._only):
            Lander(self._config, name, self._call, threading.Event()).run_round(
                wait=True, shortest_rest=SHORTEST_REST_ON_REQUEST
            )
