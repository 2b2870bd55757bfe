"""What a person does to tasks, the same from the board, the table and a task's own page."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rich.text import Text

from taskctl.errors import TaskctlError, Unavailable
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.formats.values import HUMAN, PRIORITY_NAMES, STATUSES
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.task_text import named
from taskctl.tui.views.base import View
from taskctl.tui.views.work_actions import work_commands
from taskctl.tui.widgets.rows import Rows

FILTERS = "project priority assigned_to unassigned overdue category tag parent_task_id"
_NEW = "title description priority assigned_to_agent deadline category tags depends_on ... -status -created_by_agent"
NOBODY = "(nobody)"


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
        if task := await self.view.form("New task", "task_create", ask=f"{_NEW} -idempotency_key", start=start):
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
        if saved := await self.view.form(f"Edit #{task['id']}", "task_update", ask=ask, editing=task, submit=save):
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
        """Gives the last task that was changed."""
        what = named(self.targets)
        if status == "blocked":
            plan: Json = {"ask": "note", "fixed": {"status": status}, "submit": partial(self._apply, "task_status")}
            return await self.view.form(f"Block {what}", "task_status", require="note", **plan)
        if status == "cancelled" and not await confirm(f"Cancel {what}?"):
            return None
        if status == "done" and len(self.targets) > 1 and not await confirm(f"Mark {what} done?"):
            return None
        return await self._apply("task_status", {"status": status})

    async def choose_assignee(self) -> None:
        if agent := await pick_agent(self.view, f"Assign {named(self.targets)}"):
            await self.assign_with_care(agent)

    async def assign_with_care(self, agent: str) -> None:
        running = [it for it in self.targets if it["status"] == "in_progress" and it["assigned_to_agent"] != agent]
        if not running or await confirm(f"Stop the work in progress on {named(running)}?"):
            await self.assign(agent)

    async def assign(self, agent: str) -> None:
        await (
            self._apply("task_unassign", {})
            if agent == NOBODY
            else self._apply("task_assign", {"assigned_to_agent": agent})
        )

    async def choose_priority(self) -> None:
        options = [(fmt.priority(number), name) for number, name in PRIORITY_NAMES.items()]
        if priority := await ask(Picker(f"Priority of {named(self.targets)}", options)):
            await self._apply("task_update", {"priority": priority})

    async def _apply(self, action: str, arguments: Json) -> Json:
        """One refusal does not stop the rest. Refused tasks stay selected."""
        changed: list[Json] = []
        refusals: list[tuple[int, TaskctlError]] = []
        for task in self.targets:
            try:
                changed.append(await self.view.api.call(action, task_id=task["id"], **arguments))
            except Unavailable:
                raise
            except TaskctlError as error:
                refusals.append((task["id"], error))
            else:
                if self.rows:
                    self.rows.marked.pop(task["id"], None)
        if not changed:
            raise refusals[0][1]
        warnings = [*dict.fromkeys(warning for task in changed for warning in task.get("warnings", ()))]
        if refusals:
            warnings += [f"{len(refusals)} of {len(self.targets)} were refused:"]
            warnings += [f"#{task_id}: {error.message}" for task_id, error in refusals]
        text = _outcome(action, changed[0]) if len(self.targets) == 1 else f"Changed {count(len(changed), 'task')}"
        self.view.say(text, {"warnings": warnings}, moves_on=True)
        return changed[-1]


def _outcome(action: str, task: Json) -> str:
    if action == "task_status":
        state = "in review" if task["status"] == "review" else task["status"].replace("_", " ")
    elif action == "task_update":
        state = PRIORITY_NAMES[task["original_priority"]]
    else:
        state = f"assigned to {task['assigned_to_agent']}" if task["assigned_to_agent"] else "unassigned"
    return f"#{task['id']} is {state}"
