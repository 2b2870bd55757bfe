"""What a worker or scheduler does for a project: commit handed-in work, land it, and clear up."""

import json
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from taskctl.config.host import HostConfig
from taskctl.config.secrets import redactor_for
from taskctl.errors import Invalid, Unavailable, as_taskctl_error
from taskctl.formats.jsonio import Json
from taskctl.formats.limits import storable
from taskctl.formats.text import printable
from taskctl.projects.calls import Call
from taskctl.projects.checks import Checks, SetupFailed
from taskctl.projects.cleanup import clean
from taskctl.projects.git import GitError, in_words
from taskctl.projects.hand_in import check_work, commit_work
from taskctl.projects.landing import Landing
from taskctl.projects.landing_branch import LandingBranch
from taskctl.projects.repository import Repository
from taskctl.projects.worktrees import Unfinished

log = logging.getLogger("taskctl.landing")

# No task is to blame for these.
_OBSTACLES = (GitError, SetupFailed, OSError)
_RETRY_SECONDS = 2
# While something is in the way and nothing changes, rounds take this share of the time, whatever the check costs.
_DUTY = 0.1
_LONGEST_REST_SECONDS = 900
# Who asks for one round has often just cleared the obstacle, so only a slow check keeps them waiting.
SHORTEST_REST_ON_REQUEST = 60


def landed_projects(config: HostConfig, only: str | None = None) -> list[str]:
    return [name for name, project in config.file.projects.items() if project.worktrees and only in (None, name)]


@dataclass
class Round:
    project: str
    # Tasks.
    landed: list[int] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    obstacle: str | None = None
    # Another lander was at work, or nothing has changed since an obstacle was met.
    skipped: bool = False


class Lander:
    """Any number may run for one project, in any processes. In each clone, one works at a time."""

    def __init__(self, config: HostConfig, project: str, call: Call, stop: threading.Event) -> None:
        self._config, self._project, self._call, self._stop = config, project, call, stop

    def run_round(self, *, wait: bool = False, shortest_rest: float = math.inf) -> Round:
        """After an obstacle, rounds rest while nothing changes. A rest of fewer seconds than given is not kept."""
        try:
            repository = Repository.open(self._config, self._project)
            with repository.lock("landing", wait=wait) as is_taken:
                return self._round(repository, shortest_rest) if is_taken else Round(self._project, skipped=True)
        except (GitError, OSError) as error:
            waiting = self._call("queue", project=self._project)["items"]
            self._report(waiting, in_words(error))
            return Round(self._project, obstacle=in_words(error) if waiting else None)

    def _round(self, repository: Repository, shortest_rest: float) -> Round:
        waiting = self._queue(repository)
        rest = json.loads(repository.recall(f"rest-{self._project}") or "{}")
        is_resting = rest and rest["seconds"] >= shortest_rest and time.time() < rest["from"] + rest["seconds"]
        if is_resting and rest["while"] == _situation(repository, waiting):
            return Round(self._project, skipped=True)
        started, landing = time.time(), Landing(repository, self._call, self._stop)
        # One task's worktree that cannot be read holds up no other task.
        faults: dict[int, str] = {}
        for review in waiting:
            try:
                self._collect(repository, review, landing)
            except _OBSTACLES as error:
                faults[review["id"]] = in_words(error)
        waiting = self._queue(repository) if waiting else []
        ready = [it for it in waiting if it["id"] not in faults and (it["status"] == "approved" or it["has_ended"])]
        try:
            landing.land(ready)
        except _OBSTACLES as error:
            landing.obstacle = in_words(error)
        landing.obstacle = landing.obstacle or next(iter(faults.values()), None)
        self._report(
            waiting,
            landing.obstacle,
            warning=landing.warning,
            tried={str(key): commit for key, commit in landing.tried.items()},
        )
        clean(repository, self._call)
        if landing.obstacle:
            seconds = min((time.time() - started) / _DUTY, _LONGEST_REST_SECONDS)
            still = [review for review in self._queue(repository) if review["id"] in {it["id"] for it in waiting}]
            rest = {"from": time.time(), "seconds": seconds, "while": _situation(repository, still)}
            repository.remember(f"rest-{self._project}", json.dumps(rest))
        return Round(self._project, landing.landed, landing.returned, landing.obstacle)

    def _queue(self, repository: Repository) -> list[Json]:
        return list(self._call("queue", project=self._project, clone=repository.clone_id)["items"])

    def _collect(self, repository: Repository, review: Json, landing: Landing) -> None:
        """Makes sure that the commit in review is all that the worktree holds."""
        if review["has_ended"]:
            return
        if review["clone"] not in (None, repository.clone_id):
            if not repository.commit_of(review["commit"]):
                repository.fetch(review["branch"])
            return
        task = review | {"id": review["task_id"]}
        # What was landing when a round was killed is settled first, as it was.
        if review["landing_clone"] and repository.contains(LandingBranch(repository).base().commit, review["commit"]):
            return
        try:
            change = commit_work(repository, task, program_has_ended=True)
            if change["commit"] != review["commit"]:
                is_checked = review["check_result"] and not review["commit"]
                result = review["check_result"] if is_checked else check_work(Checks(repository, self._stop), task)
                self._call("submit", review_id=review["id"], clone=repository.clone_id, check_result=result, **change)
        except Unfinished as refusal:
            landing.give_back(review, in_words(refusal))

    def _report(self, waiting: list[Json], obstacle: str | None, **more: object) -> None:
        ids = [review["id"] for review in waiting]
        # Git's errors hold whatever the repository's hooks printed.
        obstacle = obstacle and storable(redactor_for(self._config).redact(obstacle))
        self._call("report", project=self._project, review_ids=ids, obstacle=obstacle, **more)

    def run(self) -> None:
        """Until stopped, or the project is no longer this host's."""
        seen, is_settled, complaint = None, False, None
        while not self._stop.is_set():
            try:
                if self._project not in landed_projects(self._config):
                    return
                patience = None if is_settled else _RETRY_SECONDS
                state = self._call("wait", project=self._project, seen=seen, wait_seconds=patience)["state"]
                if (state != seen or not is_settled) and not self._stop.is_set():
                    seen, is_settled = state, False
                    done = self.run_round(shortest_rest=0)
                    is_settled, complaint = not (done.skipped or done.obstacle), None
            except Exception as error:
                message = as_taskctl_error(error).message
                if message != complaint and not isinstance(error, Unavailable) and not self._stop.is_set():
                    log.warning("Landing for %s: %s", self._project, printable(message))
                complaint = message
                self._stop.wait(_RETRY_SECONDS)


def _situation(repository: Repository, waiting: list[Json]) -> list[object]:
    branch = LandingBranch(repository)
    heads = [repository.head_of(name) for name in (branch.name, branch.followed) if name]
    return [*heads, *(review["id"] for review in waiting)]


@contextmanager
def landing_in_background(config: HostConfig, call: Call, only: str | None = None) -> Iterator[None]:
    """A thread for each project, so that one's slow check holds up no other. It follows edits to `config.toml`."""
    stop, threads = threading.Event(), dict[str, threading.Thread]()

    def supervise() -> None:
        while not stop.is_set():
            try:
                names = landed_projects(config, only)
            except Invalid:
                names = []
            for name in names:
                if not (name in threads and threads[name].is_alive()):
                    threads[name] = threading.Thread(target=Lander(config, name, call, stop).run, daemon=True)
                    threads[name].start()
            stop.wait(_RETRY_SECONDS)

    threading.Thread(target=supervise, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
