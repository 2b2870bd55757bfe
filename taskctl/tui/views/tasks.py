"""The table of tasks."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from taskctl.errors import Invalid
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.task_text import ROW_FIELDS
from taskctl.tui.views.table import Column, TableView
from taskctl.tui.views.task_actions import FILTERS, TaskActions

_SORTS = ("id", "title", "status", "priority", "assigned_to_agent", "category", "deadline", "created_at", "updated_at")
_MOST_SELECTED = 1000


class Tasks(TableView):
    action = "task_query.list"
    areas = ("task",)
    noun = "task"
    advice = "No tasks yet. Press n to create one."
    filter_by = f"status {FILTERS}"
    columns = (
        Column("id", 7, heading="#"),
        Column("title"),
        Column("status", 13),
        Column("priority", 9, needs=100),
        Column(
            "priority",
            5,
            below=100,
            heading="Pri",
            draw=lambda clock, it: fmt.priority(it["original_priority"], it["priority"], short=True),
        ),
        Column("assigned_to_agent", 10, roomy=16),
        Column("project", 10, needs=125),
        Column("category", 10, needs=140),
        Column("tags", 14, needs=160),
        Column("deadline", 9, draw=fmt.deadline),
        Column("created_at", 6, needs=90, heading="Age", draw=lambda clock, it: Text(fmt.age(clock, it["created_at"]))),
        Column("updated_at", 9, needs=175),
    )

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._order: Json = {}

    async def fetch(self, **page: Any) -> Json:
        question = self.filters | self._order | {"query": self.search or None, "fields": ROW_FIELDS}
        return await self.api.call(self.action, **question | page)

    def row_commands(self) -> list[Command]:
        return [
            *TaskActions.over(self, self.rows).commands(),
            Command("space", "Select", self.rows.toggle_mark),
            Command("*", "Select all", self._mark_all, in_footer=False),
            Command("o", "Sort", self._choose_order),
            *([Command("escape", "Unselect", self._unmark)] if self.rows.marked else []),
        ]

    async def open(self, row: Json) -> None:
        await self.open_task(row["id"])

    async def show_new_task(self, task_id: int) -> None:
        await self.show_row(task_id)

    async def whole(self, row: Json) -> Json:
        return await self.api.call("task_query.get", id=row["id"])

    async def describe(self, row: Json) -> RenderableType:
        task = await self.whole(row)
        why = await self.api.call("task_query.why", id=row["id"]) if task["status"] == "todo" else {}
        return fmt.sections(
            ("", task_text.headline(self.api, task)),
            ("Waiting for", fmt.block(why.get("reason"), "yellow")),
            ("Review", task_text.review(task)),
            ("", task_text.facts(self.api, task)),
            ("Description", task_text.description(task)),
            ("Latest", task_text.timeline(self.api, task, most=8)),
        )

    async def _mark_all(self) -> None:
        page = await self.fetch(limit=_MOST_SELECTED)
        if page["next_offset"]:
            raise Invalid(f"More than {_MOST_SELECTED:,} tasks match", "Narrow the list with / or f first.")
        self.rows.marked = {task["id"]: task for task in page["items"]}
        self.rows.redraw()

    def _unmark(self) -> None:
        self.rows.marked.clear()
        self.rows.redraw()

    async def _choose_order(self) -> None:
        options = [(Text(fmt.label(name)), name) for name in _SORTS]
        if name := await ask(Picker("Sort by; the same again reverses", [*options, (Text("Queue"), "queue")])):
            self.heading_clicked(name)

    def heading_clicked(self, name: str) -> None:
        is_again = self._order == {"sort": name, "descending": False}
        self._order = {"sort": name, "descending": is_again} if name in _SORTS else {}
        self.restart()

    def heading_of(self, column: Column) -> str:
        arrow = " ↓" if self._order.get("descending") else " ↑"
        return super().heading_of(column) + arrow * (self._order.get("sort") == column.name)
