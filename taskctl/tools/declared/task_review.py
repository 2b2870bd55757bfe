"""A task's changes, and its reviewer's verdict."""

from typing import Annotated

from pydantic import Field

from taskctl.errors import Invalid
from taskctl.formats.inputs import Flags, optional, required, seldom
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Id, Text
from taskctl.runs import landings, reviews
from taskctl.runs.leases import require_live_review_run
from taskctl.store.rows import Task
from taskctl.store.transaction import Tx
from taskctl.tasks.fields import BRIEF, TaskRef, get_task, public
from taskctl.tools.declaration import Outcome, action


class Verdict(TaskRef):
    run_id: Id | None = seldom("The reviewer's run, which must not be over")

    def task(self, tx: Tx) -> Task:
        task = get_task(tx, self.task_id)
        require_live_review_run(tx, task, self.run_id)
        return task


class Approval(Verdict):
    note: Annotated[Text | None, Flags("-m")] = optional("A remark")
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,64}$")] | None = optional("Refuse if the work is another commit")


class Rejection(Verdict):
    reason: Annotated[Text, Flags("-m --note")] = required("What its author must change")


@action(
    "task_approve",
    "tasks_write",
    "task approve TASK_ID [NOTE]",
    "task approve 7",
    columns=BRIEF,
    environment={"run_id": "TASKCTL_RUN"},
    aliases=("task accept|merge|land|lgtm",),
)
def approve(tx: Tx, args: Approval) -> Json:
    """Approve a task that is in review. It is done once its work has landed."""
    task = public(reviews.approve(tx, args.task(tx), args.note, args.commit))
    return task | ({"waits_for": "landing"} if task["status"] == "review" else {})


@action(
    "task_reject",
    "tasks_write",
    "task reject TASK_ID [REASON]",
    'task reject 7 --reason "The empty cart is not tested"',
    aliases=("task request-changes|send-back",),
    columns=BRIEF,
    environment={"run_id": "TASKCTL_RUN"},
)
def reject(tx: Tx, args: Rejection) -> Json:
    """Return a task that is in review to its author."""
    if not args.reason.strip():
        raise Invalid("reason: say what its author must change", fields={"reason": "required"})
    return public(reviews.reject(tx, args.task(tx), args.reason))


@action("task_diff", "tasks_read", "")
def diff(tx: Tx, args: TaskRef) -> Outcome:
    """Show a task's changes as a unified diff."""
    from taskctl.projects.diffs import task_diff

    task = landings.task(tx, args)
    return lambda: task_diff(tx.board.config, task)


@action("task_worktree", "tasks_write", "", writes=False)
def worktree(tx: Tx, args: TaskRef) -> Outcome:
    """Give the path of the folder to work in for a project's task, creating it if need be."""
    from taskctl.projects.workspaces import open_workspace

    board = tx.board
    return lambda: open_workspace(board.config, landings.direct(board), args.task_id, board.stop).shown()
