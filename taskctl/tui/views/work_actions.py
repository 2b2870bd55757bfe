"""Looking at the work that was done on a task, and judging it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from taskctl.errors import Conflict
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.log import RunLog
from taskctl.tui.dialogs.reader import Pager
from taskctl.tui.task_text import named
from taskctl.tui.views.base import View

_DIFF_STYLES = {"diff ": "bold blue", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}


class _Diff(Pager):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("A", "judge('approve')"), Binding("R", "judge('reject')")]
    verdict = ""

    def __init__(self, heading: str, diff: Json, can_judge: bool) -> None:
        cut = "\n… The diff is cut here. The task's branch has the rest." * diff["truncated"]
        super().__init__(heading, (diff["diff"] or "No changes.") + cut, _DIFF_STYLES)
        self._can_judge = can_judge

    def hints(self) -> dict[str, str]:
        verdicts = {"A Approve": "judge('approve')", "R Reject": "judge('reject')"} if self._can_judge else {}
        return verdicts | super().hints()

    def action_judge(self, verdict: str) -> None:
        if self._can_judge:
            self.verdict = verdict
            self.action_answer(None)


def work_commands(view: View, task_id: int, *, in_review: bool, has_diff: bool, has_run: bool) -> list[Command]:
    def on_task(run: Callable[[View, Json], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
        async def fetch_and_run() -> None:
            await run(view, await view.api.call("task_query.get", id=task_id))

        return fetch_and_run

    verdicts = [
        Command("A", "Approve", on_task(_approve), "task_approve"),
        Command("R", "Reject", on_task(_reject), "task_reject"),
    ]
    return [
        *(verdicts if in_review else []),
        *([Command("=", "Diff", on_task(_show_diff), "task_diff", in_review)] if has_diff else []),
        Command("v", "Log", partial(_show_log, view, task_id), "task_logs", has_run),
    ]


async def _show_log(view: View, task_id: int) -> None:
    await ask(RunLog(view.api, task_id, await view.api.items("run_query", task_id=task_id, all=True)))


async def _show_diff(view: View, task: Json) -> None:
    diff = await view.api.call("task_diff", task_id=task["id"])
    heading = f"{named([task])} · +{diff['insertions']} -{diff['deletions']}"
    pager = _Diff(heading, diff, task["status"] == "review" and view.api.may("task_approve"))
    await ask(pager)
    view.api.commits_seen[task["id"]] = diff["commit"]
    if pager.verdict:
        await (_approve if pager.verdict == "approve" else _reject)(view, task)


async def _approve(view: View, task: Json) -> None:
    if task["status"] != "review":
        raise Conflict(f"#{task['id']} is {task['status'].replace('_', ' ')}, and no longer in review")
    commit, about = task["review"]["commit"], task_text.review(task)
    is_other = view.api.commits_seen.get(task["id"], commit) != commit
    caution = "\n\nThis is not the commit whose diff you read." * is_other
    if await confirm(f"Approve {named([task])}?{caution}\n\n{about}"):
        _report(view, "Approved", await view.api.call("task_approve", task_id=task["id"], commit=commit))


async def _reject(view: View, task: Json) -> None:
    plan: Json = {"ask": "reason", "fixed": {"task_id": task["id"]}, "intro": str(task_text.review(task) or "")}
    if result := await view.form(f"Reject {named([task])}", "task_reject", **plan):
        _report(view, "Rejected", result)


def _report(view: View, verb: str, task: Json) -> None:
    state = "waits to land" if task["status"] == "review" else f"is {fmt.status(task['status']).plain[2:]}"
    view.say(f"{verb} #{task['id']}, which {state}", task, moves_on=True)
