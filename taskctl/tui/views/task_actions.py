"""What a person does to tasks, the same from the board, the table and a task's own page."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.text import Text

from taskctl.errors import Conflict, NotFound, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, listed
from taskctl.formats.values import PRIORITY_NAMES, STATUSES
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.agent_picker import NOBODY, pick_agent
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.task_text import named
from taskctl.tui.versions import is_stale
from taskctl.tui.views.base import View
from taskctl.tui.views.work_actions import work_commands
from taskctl.tui.widgets.rows import Rows

FILTERS = "project priority assigned_to unassigned overdue category tag parent_task_id"
_NEW = """title description priority assigned_to_agent deadline category tags depends_on project reviewer ...
-status -created_by_agent -idempotency_key -default_project"""


@dataclass
class TaskActions:
    view: View
    # The selected tasks, or else the one under the cursor.
    targets: list[Json]
    rows: Rows | None = None

    @classmethod
    def over(cls, view: View, rows: Rows) -> "TaskActions":
        return cls(view, list(rows.marked.values()) or ([rows.target] if rows.target else []), rows)

    def commands(self) -> list[Command]:
        task = self.rows.target if self.rows else self.targets[0]

        def on_all(run: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[object] | None]:
            return lambda: run() if self.targets else None

        def on_one(run: Callable[[Json], Awaitable[object]]) -> Callable[[], Awaitable[object] | None]:
            return lambda: run(task) if task else None

        return [
            *(self._about_one(task) if task else ()),
            Command("n", "New", self.create, "task_create"),
            Command("s", "Status", on_all(self.choose_status), "task_status"),
            Command("a", "Assign", on_all(self.choose_assignee), "task_assign"),
            Command("p", "Priority", on_all(self.choose_priority), "task_update"),
            Command("e", "Edit", on_one(self.edit), "task_update"),
            Command("c", "Comment", on_one(self.comment), "task_comment"),
            Command("d", "Mark done", on_all(partial(self.set_status, "done")), "task_status", False),
            Command("D", "Cancel task", on_all(partial(self.set_status, "cancelled")), "task_status", False),
            Command("w", "Log work", on_one(self.log_work), "worklog_add", False),
            Command("!", "Escalate", on_one(self.escalate), "escalation_trigger", False),
            Command("", "Delete task for good", on_all(self.delete), "task_delete"),
        ]

    def _about_one(self, task: Json) -> list[Command]:
        facts = {
            "in_review": task["status"] == "review",
            "has_diff": bool(task["project"]),
            "has_run": task["status"] in ("in_progress", "blocked") or bool(task.get("runs")),
        }
        look = partial(self.view.api.call, "task_query.get", id=task["id"])
        return [*work_commands(self.view, task["id"], **facts), *self.view.text_commands(task["id"], look)]

    async def create(self, **start: Any) -> None:
        if task := await self.view.form("New task", "task_create", ask=_NEW, start=start):
            self.view.say(f"{'Found' if task.get('duplicate') else 'Created'} {named([task])}", task)
            await self.view.show_new_task(task["id"])

    async def edit(self, row: Json) -> None:
        api = self.view.api

        async def look() -> Json:
            found = await api.call("task_query.get", id=row["id"])
            return found | {"priority": found["original_priority"]}

        async def save(changes: Json) -> Json:
            if isinstance(changes.get("metadata"), dict):
                # Metadata merges, so a key that was deleted in the form has to be cleared.
                changes["metadata"] = dict.fromkeys(task["metadata"]) | changes["metadata"]
            return await api.call("task_update", task_id=task["id"], **changes)

        task, ask = await look(), "title ... -task_id -agent_id -note"
        if saved := await self.view.form(
            f"Edit #{task['id']}", "task_update", ask=ask, editing=task, look=look, submit=save
        ):
            self.view.say(f"Saved #{saved['id']}", saved)

    async def _add_to(self, task: Json, heading: str, action: str, ask: str, done: str) -> None:
        if result := await self.view.form(f"{heading} {named([task])}", action, ask=ask, fixed={"task_id": task["id"]}):
            self.view.say(f"{done} #{task['id']}", result)

    async def comment(self, task: Json) -> None:
        await self._add_to(task, "Comment on", "task_comment", "content is_internal", "Commented on")

    async def log_work(self, task: Json) -> None:
        await self._add_to(task, "Log work on", "worklog_add", "time_spent_minutes notes", "Logged work on")

    async def escalate(self, task: Json) -> None:
        await self._add_to(task, "Escalate", "escalation_trigger", "reason to_agent", "Escalated")

    async def choose_status(self) -> None:
        options = [(fmt.status(name), name) for name in STATUSES if name != "review"]
        if status := await ask(Picker(f"Status of {named(self.targets)}", options)):
            await self.set_status(status)

    async def set_status(self, status: str) -> Json | None:
        """Gives the tool's result, or None if the person thought better of it."""
        what = named(self.targets)
        if status == "blocked":
            plan: Json = {"ask": "note", "fixed": {"status": status}, "submit": self._apply}
            return await self.view.form(f"Block {what}", "task_status", require="note", **plan)
        if status == "cancelled":
            return await self._cancel()
        if status == "done" and len(self.targets) > 1 and not await confirm(f"Mark {what} done?"):
            return None
        return await self._apply({"status": status})

    async def _cancel(self) -> Json | None:
        what, change = named(self.targets), {"status": "cancelled"}
        open_subtasks = {"parent_task_id": self.targets[0]["id"], "status": "open", "limit": 1}
        if self.targets[1:] or not await self.view.api.items("task_query.list", **open_subtasks):
            return await self._apply(change) if await confirm(f"Cancel {what}?") else None
        options = [
            (Text("Cancel it, and leave its subtasks open"), False),
            (Text("Cancel its open subtasks too"), True),
        ]
        cascade = await ask(Picker(what, options))
        return None if cascade is None else await self._apply(change | {"cascade": cascade})

    async def delete(self) -> None:
        if await confirm(f"Delete {named(self.targets)} for good, with all history and logs? Cancelling keeps those."):
            result = await self._call("task_delete", {})
            self.view.say(f"Deleted {named(self.targets)}", result, moves_on=True)
            await self.view.go_back()

    async def choose_assignee(self) -> None:
        if agent := await pick_agent(self.view.api, f"Assign {named(self.targets)}"):
            await self.assign_with_care(agent)

    async def assign_with_care(self, agent: str) -> None:
        running = [it for it in self.targets if it["status"] == "in_progress" and it["assigned_to_agent"] != agent]
        if not running or await confirm(f"Stop the work in progress on {named(running)}?"):
            await self.assign(agent)

    async def assign(self, agent: str) -> None:
        await self._apply({"assigned_to_agent": None if agent == NOBODY else agent})

    async def choose_priority(self) -> None:
        options = [(fmt.priority(number), name) for number, name in PRIORITY_NAMES.items()]
        if priority := await ask(Picker(f"Priority of {named(self.targets)}", options)):
            await self._apply({"priority": priority})

    async def _call(self, action: str, change: Json) -> Json:
        """All of them take the change, each still as it was seen, or none does."""
        versions = {str(task["id"]): task["version"] for task in self.targets}
        try:
            result = await self.view.api.call(action, task_ids=list(versions), versions=versions, **change)
        except TaskctlError as error:
            if is_stale(error) or isinstance(error, NotFound):
                await self._refuse_those_changed()
            raise
        if self.rows and self.rows.marked:
            self.rows.marked.clear()
            self.rows.redraw()
        return result

    async def _apply(self, change: Json) -> Json:
        result = await self._call("task_bulk_status" if "status" in change else "task_bulk_update", change)
        text = f"Changed {count(len(result['items']), 'task')}" if "items" in result else _outcome(change, result)
        if subtasks := result.get("cancelled_subtasks"):
            text += f", with {count(len(subtasks), 'subtask')}"
        self.view.say(text, result, moves_on=True)
        return result

    async def _refuse_those_changed(self) -> None:
        """They also leave the selection, so that the same key then reaches the rest."""
        changed = []
        for seen in self.targets:
            try:
                now = await self.view.api.call("task_query.get", id=seen["id"])
            except NotFound:
                now = {"version": None}
            if now["version"] != seen["version"]:
                changed.append(f"#{seen['id']} {_difference(seen, now)}")
                if self.rows:
                    self.rows.marked.pop(seen["id"], None)
        if self.rows:
            self.rows.redraw()
        if changed:
            advice = "Only the others are still selected." if self.targets[1:] and self.rows else ""
            raise Conflict(f"Since you looked, {listed(changed)}.", f"Nothing was changed. {advice}")


def _state(task: Json) -> str:
    return "in review" if task["status"] == "review" else str(task["status"]).replace("_", " ")


def _owner(task: Json) -> str:
    return f"assigned to {task['assigned_to_agent']}" if task["assigned_to_agent"] else "unassigned"


def _difference(seen: Json, now: Json) -> str:
    if now["version"] is None:
        return "was deleted"
    if now["status"] != seen["status"]:
        return f"is now {_state(now)}"
    return f"is now {_owner(now)}" if _owner(now) != _owner(seen) else "was edited"


def _outcome(change: Json, task: Json) -> str:
    priority = PRIORITY_NAMES[task["original_priority"]]
    return (
        f"#{task['id']} is {_state(task) if 'status' in change else priority if 'priority' in change else _owner(task)}"
    )
