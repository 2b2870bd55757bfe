"""The agents, and moving their work."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.agent_picker import pick_agent
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.dialogs.task_picker import task_picker
from taskctl.tui.task_text import ROW_FIELDS, brief, named
from taskctl.tui.views.base import View
from taskctl.tui.views.table import Column, TableView
from taskctl.tui.views.task_actions import TaskActions

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_TASKS_SHOWN = 25
_FACTS = "display_name role last_seen_at paused_until timezone capabilities reports_to transport max_runs_per_hour"


def _state(clock: Clock, agent: Json) -> Text:
    return fmt.status("paused" if agent["trouble"] else "silent" if agent["is_silent"] else agent["current_status"])


def _load(clock: Clock, agent: Json) -> Text:
    running, slots = len(agent["active_tasks"]), agent["max_concurrent_tasks"]
    filled = min(running, slots) if slots <= 4 else -(-4 * min(running, slots) // slots)
    return Text.assemble(f"{running}/{slots} ", ("■" * filled, "cyan"), ("□" * (min(slots, 4) - filled), fmt.MUTED))


def _days(numbers: list[int] | None) -> str:
    is_run = numbers and len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    names = [_DAYS[number] for number in numbers or ()]
    return f"{names[0]}-{names[-1]}" if is_run else ",".join(names)


def _hours(clock: Clock, agent: Json) -> Text:
    start, end = agent["working_hours_start"], agent["working_hours_end"]
    times = f"{start or '00:00'}-{end or '24:00'}".replace(":00", "") if start or end else ""
    hours = f"{times} {_days(agent['working_days'])}".strip() or "always"
    return Text(hours) if agent["in_hours"] else Text(f"☾ {hours}", fmt.MUTED)


async def resume(view: View, agent_id: str) -> None:
    agent = await view.api.call("agent_resume", agent_id=agent_id)
    view.say(f"{agent['agent_id']} takes work again", agent, moves_on=True)


class Agents(TableView):
    action = "agent_query.list"
    areas = ("agent", "task")
    key = "agent_id"
    noun = "agent"
    advice = "No agents yet. Press n to add one, or let one run `taskctl agent register`."
    columns = (
        Column("agent_id", 12, roomy=24),
        Column("role", needs=100),
        Column("current_status", 13, draw=_state),
        Column("last_seen_at", 9),
        Column("load", 9, draw=_load),
        Column("current_task_id", 7, needs=110, heading="Task"),
        Column("hours", 15, draw=_hours),
        Column("capabilities"),
    )

    async def fetch(self, **page: Any) -> Json:
        found = await super().fetch(**page)
        silent = {it["agent_id"] for it in (await self.api.call("agent_health_check"))["timed_out"]}
        return found | {"items": [it | {"is_silent": it["agent_id"] in silent} for it in found["items"]]}

    def row_commands(self) -> list[Command]:
        is_paused = self.rows.target and self.rows.target["trouble"]
        return [
            *(
                [self.on_row("r", "Resume", lambda it: resume(self, it["agent_id"]), "agent_resume")]
                if is_paused
                else []
            ),
            Command("n", "New", self._create, "agent_availability_set"),
            self.on_row("e", "Edit", self._edit, "agent_availability_set"),
            self.on_row("s", "Status", self._set_status, "agent_status_update"),
            self.on_row("a", "Assign", self._give_task, "task_assign"),
            self.on_row("m", "Move work", self._move_work, "task_assign"),
            self.on_row("t", "Tasks", self._show_tasks, "task_query.list"),
            self.on_row("D", "Remove", self._remove, "agent_deregister"),
        ]

    async def _open_tasks(self, agent: Json, **page: Any) -> list[Json]:
        question = {"assigned_to": agent["agent_id"], "status": "open", "fields": ROW_FIELDS}
        return await self.api.items("task_query.list", **question, **page)

    async def describe(self, row: Json) -> RenderableType:
        state = fmt.joined(_state(self.api, row), _load(self.api, row), _hours(self.api, row))
        advice = Text("It is silent. In the list, m moves its work.", "yellow") if row["is_silent"] else None
        trouble = row["trouble"] and f"{fmt.label(row['trouble'])}: {row['trouble_note']}"
        tasks = [brief(task) for task in await self._open_tasks(row, limit=_TASKS_SHOWN + 1)]
        tasks[_TASKS_SHOWN:] = [Text("… t lists them all", fmt.MUTED)] * (len(tasks) > _TASKS_SHOWN)
        return fmt.sections(
            ("", fmt.lines([fmt.line(row["agent_id"], "bold"), state])),
            ("Why it is paused", fmt.block(trouble, "yellow")),
            ("", advice),
            ("", fmt.details(self.api, row, _FACTS.split())),
            ("Open tasks", fmt.lines(tasks, wrap=False)),
        )

    async def _create(self) -> None:
        await self._saved(await self.form("New agent", "agent_availability_set", is_new=True))

    async def _edit(self, row: Json) -> None:
        async def look() -> Json:
            agent = await self.api.call("agent_query.get", agent_id=row["agent_id"])
            return agent | {"working_days": _days(agent["working_days"])}

        plan = {"fixed": {"agent_id": row["agent_id"]}, "editing": await look(), "look": look}
        await self._saved(await self.form(f"Edit {row['agent_id']}", "agent_availability_set", **plan))

    async def _saved(self, agent: Json | None) -> None:
        if agent:
            self.say(f"Saved {agent['agent_id']}", agent)
            await self.show_row(agent["agent_id"])

    async def _set_status(self, agent: Json) -> None:
        options = [(fmt.status(it), it) for it in ("available", "busy", "off_duty", "observation", "maintenance")]
        if status := await ask(Picker(f"Status of {agent['agent_id']}", options)):
            saved = await self.api.call("agent_status_update", agent_id=agent["agent_id"], status=status)
            self.say(f"{saved['agent_id']} is {saved['current_status'].replace('_', ' ')}", saved)

    async def _give_task(self, agent: Json) -> None:
        if task := await ask(task_picker(self.api, f"Give {agent['agent_id']} a task", unassigned=True)):
            await TaskActions(self, [task]).assign_with_care(agent["agent_id"])

    async def _move_work(self, agent: Json) -> None:
        name, tasks = agent["agent_id"], await self._open_tasks(agent, all=True)
        if not tasks:
            self.note(f"{name} has no open tasks")
        elif (heir := await pick_agent(self.api, f"Move {name}'s work to", without=name)) and await confirm(
            f"Move {named(tasks)} from {name} to {heir}? Work in progress starts again."
        ):
            await TaskActions(self, tasks).assign(heir)

    async def _show_tasks(self, agent: Json) -> None:
        await self.go_to("Tasks", filters={"assigned_to": agent["agent_id"]})

    async def _remove(self, agent: Json) -> None:
        if await confirm(f"Remove {agent['agent_id']} and release its open tasks?"):
            result = await self.api.call("agent_deregister", agent_id=agent["agent_id"])
            released = count(len(result["released_tasks"]), "task")
            self.say(f"Removed {result['agent_id']} and released {released}", result, moves_on=True)
