"""Work logs, and the time that they add up to."""

from collections.abc import Hashable
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.task_text import what_happened
from taskctl.tui.views.table import Column, TableView, words

_GROUPS = ("agent", "task", "category", "date")


class Activity(TableView):
    action = "worklog_query"
    areas = ("task",)
    noun = "log entry"
    advice = "Nothing has happened yet. Changes to tasks, notes and logged time appear here."
    filter_by = "task_id agent_id action date_from date_to"
    can_search = False
    columns = (
        Column(
            "created_at",
            12,
            heading="When",
            draw=lambda clock, it: Text(fmt.when(clock, it["created_at"]), fmt.MUTED),
        ),
        Column("task_id", 7),
        Column("agent_id", 11, roomy=22),
        Column("action", 15, draw=words("action")),
        Column("details", draw=what_happened),
    )

    def row_commands(self) -> list[Command]:
        return [self.on_row("t", "Task", self.open_its_task, "task_query.get")]


class Time(TableView):
    DEFAULT_CLASSES = "-without-preview"
    action = "worklog_time_report"
    areas = ("task",)
    noun = "total"
    advice = "No time is logged. Press w on a task to log some."
    filter_by = "agent_id date_from date_to"
    can_search = False
    columns = (Column("name", 28), Column("time", 9), Column("entries", 7), Column("share"))

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._group = _GROUPS[0]
        self._total = 0

    def identify(self, row: Json) -> Hashable:
        return row["group"], row[row["group"]]

    async def fetch(self, **page: Any) -> Json:
        group = self._group
        question = self.filters | {"group_by": group}
        found = await self.api.call(self.action, **question, **page)
        # Days come in date order, and the other sums the largest first.
        largest = await self.api.call(self.action, **question, all=group == "date", limit=1)
        self._total = found["total_minutes"]
        longest = max((it["total_minutes"] for it in largest["items"]), default=0)
        scale = {"group": group, "longest": longest, "of": self._total}
        return found | {"items": [row | scale | {"id": row[group]} for row in found["items"]]}

    def draw_cell(self, column: Column, row: Json, width: int) -> Text:
        minutes, name = row["total_minutes"], row[row["group"]]
        if column.name == "name":
            return fmt.line(f"#{name} {row['title']}" if "title" in row else name)
        if column.name == "share":
            return Text(f"{minutes / (row['of'] or 1):>4.0%} ") + fmt.bar(minutes, row["longest"], width - 6)
        return Text(f"{fmt.duration(minutes) if column.name == 'time' else row['entries']:>{width - 1}}")

    def heading_of(self, column: Column) -> str:
        if column.name in ("time", "entries"):
            return fmt.label(column.name).rjust(column.width - 1)
        return fmt.label(self._group if column.name == "name" else column.name)

    def count_text(self) -> str:
        return f"{fmt.duration(self._total)} in all"

    def row_commands(self) -> list[Command]:
        return [Command("b", f"By {self._next_group}", self._regroup)]

    @property
    def _next_group(self) -> str:
        return _GROUPS[(_GROUPS.index(self._group) + 1) % len(_GROUPS)]

    def _regroup(self) -> None:
        self._group = self._next_group
        self.restart()

    async def describe(self, row: Json) -> RenderableType:
        return fmt.details(self.api, await self.whole(row))

    async def whole(self, row: Json) -> Json:
        return {name: row.get(name) for name in (row["group"], "title", "total_minutes", "entries")}

    async def open(self, row: Json) -> None:
        await (self.open_task(row["task"]) if "task" in row else super().open(row))
