"""Landing: merge the approved tasks, run the check on the result, and only then move the branch.

Git is written before the board, and asked first whether a task has landed already. So a kill at any point leaves each
task landed once or not yet, and the next round brings the board into line.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass

from taskctl.formats.jsonio import Json
from taskctl.formats.limits import storable
from taskctl.formats.text import listed, one_line
from taskctl.projects.calls import Call
from taskctl.projects.checks import Checks
from taskctl.projects.git import GitError
from taskctl.projects.landing_branch import Base, LandingBranch
from taskctl.projects.repository import Repository
from taskctl.projects.worktrees import Unfinished, Worktree, refuse_markers

_TRAILER = "Taskctl-Branch"


@dataclass(frozen=True)
class Step:
    """One task merged onto the step before it."""

    review: Json
    commit: str


class Landing:
    """One round for one project. Its caller holds the repository's landing lock."""

    def __init__(self, repository: Repository, call: Call, stop: threading.Event) -> None:
        self._repository, self._call = repository, call
        self._branch, self._checks = LandingBranch(repository), Checks(repository, stop)
        self._waiting: list[Json] = []
        self._green: set[str] = set()
        # Both are for the person: what holds finished work up, and why the followed branch is left out.
        self.obstacle: str | None = None
        self.warning: str | None = None
        # The reviews that fail on a base which fails by itself, each with that base.
        self.tried: dict[int, str] = {}
        # Tasks.
        self.landed: list[int] = []
        self.returned: list[int] = []

    def land(self, reviews: list[Json]) -> None:
        self._waiting = list(reviews)
        while self._waiting and not self.obstacle:
            base = self._branch.base()
            self.warning = base.problem or ""
            self._finish_landed(base)
            if steps := self._merge(base.commit, self._waiting):
                self._branch.require_movable(base.tip, steps[-1].commit)
                self._land_what_passes(base, steps)

    def _finish_landed(self, base: Base) -> None:
        """Those that are on the branch already: a round was killed, another host was quicker, or they are empty."""
        repository = self._repository
        tip = base.shared or base.tip
        landed = {}
        for review in self._waiting:
            if repository.contains(tip, review["commit"]):
                landed[review["id"]] = landed_commit(repository, tip, review)
            elif review["has_ended"]:
                self._call("begin", review_ids=[review["id"]], clone=None)
        if landed:
            self._branch.catch_up(base)
            self._finish(landed)
        self._waiting = [review for review in self._waiting if not review["has_ended"]]

    def _merge(self, base: str, reviews: list[Json]) -> list[Step]:
        """Leaves for later a task that conflicts with an earlier one, which may yet fail its check."""
        repository, steps, onto = self._repository, list[Step](), base
        for review in list(reviews):
            merge = repository.merge(onto, review["commit"])
            if merge.conflicts:
                if not steps:
                    self.give_back(review, self._conflict(merge.conflicts), base)
            elif merge.tree == repository.tree_of(onto):
                if not steps:
                    self._finish({review["id"]: None})
            elif self._has_no_markers(review, base, onto, merge.tree):
                subject = f"Land task {review['task_id']}: {one_line(review['title'], 100)}"
                message = f"{subject}\n\n{_TRAILER}: {review['branch']}\n"
                onto = repository.commit(merge.tree, [onto, review["commit"]], message)
                steps.append(Step(review, onto))
        return steps

    def _conflict(self, files: list[str]) -> str:
        return (
            f"It conflicts with {self._branch.name} in {listed(files)}. "
            "That branch's changes are in its worktree: resolve the conflicts there, and report it done again."
        )

    def _has_no_markers(self, review: Json, base: str, onto: str, tree: str) -> bool:
        try:
            refuse_markers(self._repository, onto, tree)
        except Unfinished as refusal:
            self.give_back(review, refusal.message, base)
            return False
        return True

    def _land_what_passes(self, base: Base, steps: list[Step]) -> None:
        """Tests all at once. If that fails, halves the list to find the first task that breaks the check."""
        was_red = all(step.review["tried_on"] == base.commit for step in steps)
        if was_red and self._is_red(base, steps):
            return
        if not (failure := self._failure(steps)):
            self._move(base.tip, steps)
            return
        if self._is_red(base, steps):
            return
        tip, good, bad = base.tip, 0, len(steps)
        while bad - good > 1:
            middle = (good + bad) // 2
            if earlier_failure := self._failure(steps[:middle]):
                bad, failure = middle, earlier_failure
            elif self._move(tip, steps[good:middle]):
                tip, good = steps[middle - 1].commit, middle
            else:
                return
        reason = f"It fails once merged with {self._branch.name}, whose changes are now in its worktree. {failure}"
        self.give_back(steps[good].review, reason, steps[good - 1].commit if good else base.commit)

    def _is_red(self, base: Base, steps: list[Step]) -> bool:
        """Whether the base fails by itself. No task is to blame then, and one that fixes it lands."""
        if base.commit in self._green or not (failure := self._checks.fails_by_itself(base.commit)):
            self._green.add(base.commit)
            return False
        for review in list(self._waiting):
            # A lone step has just failed.
            if review["tried_on"] != base.commit and (len(self._waiting) > 1 or len(steps) > 1):
                alone = self._merge(base.commit, [review])
                if alone and not self._failure(alone):
                    self._move(base.tip, alone)
                    return True
            self.tried[review["id"]] = base.commit
        followed = self._branch.followed
        taken_in = f", with the later commits of {followed}," if followed and base.commit != base.tip else ""
        self.obstacle = (
            f"{self._branch.name}{taken_in} fails its check by itself\n"
            f"Finished work waits until a commit or a task fixes it. {failure}"
        )
        return True

    def _failure(self, steps: list[Step]) -> str | None:
        checks = {name: step.review["task_id"] for step in steps for name in self._checks.names(step.review["check"])}
        return self._checks.run_on(steps[-1].commit, checks)

    def _move(self, tip: str, steps: list[Step]) -> bool:
        """False if a task has left the queue, or the branch has moved, while the check ran."""
        review_ids = [step.review["id"] for step in steps]
        if gone := self._call("begin", review_ids=review_ids, clone=self._repository.clone_id)["gone"]:
            self._drop(gone)
            return False
        if not self._branch.move(tip, steps[-1].commit):
            return False
        self._green.add(steps[-1].commit)
        self._finish({step.review["id"]: step.commit for step in steps})
        return True

    def _finish(self, commits: dict[int, str | None]) -> None:
        landed = [{"review_id": review_id, "commit": commit} for review_id, commit in commits.items()]
        self._call("finish", landed=landed, branch=self._branch.name)
        self.landed += [review["task_id"] for review in self._waiting if review["id"] in commits]
        self._drop(list(commits))

    def give_back(self, review: Json, reason: str, base: str | None = None) -> None:
        """With `base`, its author finds that merged in, and any conflicts ready to resolve."""
        worktree = Worktree(self._repository, review["branch"])
        # Under the lock, the task's next run finds the merge already made.
        with worktree.locked():
            is_returned = self._call("return", review_id=review["id"], reason=storable(reason))["returned"]
            self.returned += [review["task_id"]] * is_returned
            if is_returned and base and worktree.is_whole:
                # Opening the worktree tries again.
                with suppress(GitError):
                    worktree.update(base, self._branch.name, leave_conflicts=True)
        self._drop([review["id"]])

    def _drop(self, review_ids: list[int]) -> None:
        self._waiting = [review for review in self._waiting if review["id"] not in review_ids]


def landed_commit(repository: Repository, tip: str, review: Json) -> str | None:
    """The merge that brought a commit to the landing branch. None if the task had changed nothing."""
    trailer = f"--grep=^{_TRAILER}: {review['branch']}$"
    found = repository.git("rev-list", "--max-count=1", "--merges", trailer, f"{review['commit']}..{tip}")
    # A person may have merged the task's branch by hand.
    return found or (review["commit"] if review["files"] else None)
