"""What a person does to tasks, the same from the board, the table and a task's own page."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.text import Text

from taskctl.errors import TaskctlError, Unavailable
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, one_line
from taskctl.formats.values import HUMAN, PRIORITY_NAMES, STATUSES
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.messages import Failed
from taskctl.tui.views.base import View
from taskctl.tui.widgets.rows import Rows

ROW_FIELDS = "id,title,status,priority,original_priority,assigned_to_agent,category,tags,deadline"
ROW_FIELDS += ",created_at,updated_at,closed_at"
FILTERS = "priority assigned_to unassigned overdue category tag parent_task_id"
_NEW = "title description priority assigned_to_agent deadline category tags depends_on ... -status -created_by_agent"
NOBODY = "(nobody)"


def named(tasks: list[Json]) -> str:
    return f"#{tasks[0]['id']} {one_line(tasks[0]['title'], 40)}" if len(tasks) == 1 else count(len(tasks), "task")


async def pick_agent(view: View, heading: str, without: str = "") -> str | None:
    """An agent's id, or NOBODY."""
    agents = await view.api.items("agent_query.list", all=True)
    options = [
        (
            Text.assemble(
                f"{it['agent_id']:<24}  ",
                fmt.status(it["current_status"]),
                (f"  {len(it['active_tasks'])} of {it['max_concurrent_tasks']} running", fmt.MUTED),
            ),
            it["agent_id"],
        )
        for it in agents
        if it["agent_id"] != without
    ]
    options += [(Text(HUMAN), HUMAN), (Text.assemble(NOBODY, ("  the dispatcher chooses", fmt.MUTED)), NOBODY)]

    def unregistered(typed: str) -> tuple[Text, str] | None:
        is_known = any(typed == name for _, name in options)
        return None if is_known else (fmt.line(f"{typed}  (not registered)", fmt.MUTED), typed)

    chosen: str | None = await ask(Picker(heading, options, unregistered))
    return chosen


@dataclass
class TaskActions:
    view: View
    # The selected tasks, or else the one under the cursor.
    targets: list[Json]
    rows: Rows | None = None

    @classmethod
    def over(cls, view: View, rows: Rows) -> "TaskActions":
        return cls(view, list(rows.marked.values()) or ([rows.current] if rows.current else []), rows)

    def commands(self) -> list[Command]:
        def on_all(run: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[object] | None]:
            return lambda: run() if self.targets else None

        def on_one(run: Callable[[Json], Awaitable[object]]) -> Callable[[], Awaitable[object] | None]:
            task = self.rows.current if self.rows else self.targets[0]
            return lambda: run(task) if task else None

        return [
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
        ]

    async def create(self, **start: Any) -> None:
        if task := await self.view.form("New task", "task_create", ask=f"{_NEW} -idempotency_key", start=start):
            self.view.say(f"Created {named([task])}")
            if self.rows:
                self.rows.seek(task["id"])

    async def edit(self, row: Json) -> None:
        api = self.view.api
        task = await api.call("task_query.get", id=row["id"])

        async def save(changes: Json) -> Json:
            if isinstance(changes.get("metadata"), dict):
                # Metadata merges, so a key that was deleted in the form has to be cleared.
                changes["metadata"] = dict.fromkeys(task["metadata"]) | changes["metadata"]
            return await api.call("task_update", task_id=task["id"], **changes)

        editing, ask = task | {"priority": task["original_priority"]}, "title ... -task_id -agent_id -note"
        if await self.view.form(f"Edit #{task['id']}", "task_update", ask=ask, editing=editing, submit=save):
            self.view.say(f"Saved #{task['id']}")

    async def _add_to(self, task: Json, heading: str, action: str, ask: str, done: str) -> None:
        if await self.view.form(f"{heading} {named([task])}", action, ask=ask, fixed={"task_id": task["id"]}):
            self.view.say(f"{done} #{task['id']}")

    async def comment(self, task: Json) -> None:
        await self._add_to(task, "Comment on", "task_comment", "content is_internal", "Commented on")

    async def log_work(self, task: Json) -> None:
        await self._add_to(task, "Log work on", "worklog_add", "time_spent_minutes notes", "Logged work on")

    async def escalate(self, task: Json) -> None:
        await self._add_to(task, "Escalate", "escalation_trigger", "reason to_agent", "Escalated")

    async def choose_status(self) -> None:
        options = [(fmt.status(name), name) for name in STATUSES]
        if status := await ask(Picker(f"Status of {named(self.targets)}", options)):
            await self.set_status(status)

    async def set_status(self, status: str) -> bool:
        what, done = named(self.targets), f"is {status.replace('_', ' ')}"
        if status == "blocked":
            block = partial(self._apply, "task_status", done)
            fixed = {"status": status}
            return bool(await self.view.form(f"Block {what}", "task_status", ask="note", fixed=fixed, submit=block))
        if status == "cancelled" and not await confirm(f"Cancel {what}?"):
            return False
        if status == "done" and len(self.targets) > 1 and not await confirm(f"Mark {what} done?"):
            return False
        return bool(await self._apply("task_status", done, {"status": status}))

    async def choose_assignee(self) -> None:
        if agent := await pick_agent(self.view, f"Assign {named(self.targets)}"):
            running = [it for it in self.targets if it["status"] == "in_progress" and it["assigned_to_agent"] != agent]
            if not running or await confirm(f"Stop the work in progress on {named(running)}?"):
                await self.assign(agent)

    async def assign(self, agent: str) -> None:
        if agent == NOBODY:
            await self._apply("task_unassign", "is unassigned", {})
        else:
            await self._apply("task_assign", f"is assigned to {agent}", {"assigned_to_agent": agent})

    async def choose_priority(self) -> None:
        options = [(fmt.priority(number), name) for number, name in PRIORITY_NAMES.items()]
        if priority := await ask(Picker(f"Priority of {named(self.targets)}", options)):
            await self._apply("task_update", f"is {priority}", {"priority": priority})

    async def _apply(self, action: str, outcome: str, arguments: Json) -> Json:
        """One refusal does not stop the rest. Refused tasks stay selected."""
        refusals: list[tuple[int, TaskctlError]] = []
        for task in self.targets:
            try:
                await self.view.api.call(action, task_id=task["id"], **arguments)
            except Unavailable:
                raise
            except TaskctlError as error:
                refusals.append((task["id"], error))
            else:
                if self.rows:
                    self.rows.marked.pop(task["id"], None)
        if len(refusals) == len(self.targets):
            raise refusals[0][1]
        changed = len(self.targets) - len(refusals)
        if len(self.targets) == 1:
            self.view.say(f"#{self.targets[0]['id']} {outcome}")
        else:
            self.view.say(f"Changed {count(changed, 'task')}")
        if refusals:
            reasons = "\n".join(f"#{task_id}: {error.message}" for task_id, error in refusals[:3])
            self.view.post_message(
                Failed(TaskctlError(f"{len(refusals)} of {len(self.targets)} were refused", reasons))
            )
        return {"changed": changed}
