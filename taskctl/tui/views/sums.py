"""Time and cost, added up."""

from collections.abc import Hashable
from typing import Any, ClassVar

from rich.console import RenderableType
from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.views.table import Column, TableView


class _Sums(TableView):
    DEFAULT_CLASSES = "-without-preview"
    noun = "total"
    can_search = False
    groups: ClassVar[tuple[str, ...]]
    # The field that the bars show.
    measure: ClassVar[str]
    totals: Json

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._group, self.totals = self.groups[0], {}

    def identify(self, row: Json) -> Hashable:
        return row["group"], row[row["group"]]

    async def fetch(self, **page: Any) -> Json:
        group = self._group
        question = self.filters | {"group_by": group}
        self.totals = found = await self.api.call(self.action, **question, **page)
        # Days come in date order, and the other sums the largest first.
        largest = await self.api.call(self.action, **question, all=group == "date", limit=1)
        most = max((it[self.measure] or 0 for it in largest["items"]), default=0)
        scale = {"group": group, "most": most, "of": found["total_" + self.measure.removeprefix("total_")]}
        return found | {"items": [row | scale | {"id": row[group]} for row in found["items"]]}

    def figure(self, name: str, row: Json) -> str:
        raise NotImplementedError

    def draw_cell(self, column: Column, row: Json, width: int) -> Text:
        amount, name = row[self.measure], row[row["group"]]
        if column.name == "name":
            return fmt.line(f"#{name} {row['title']}" if "title" in row else name) or Text("none", fmt.MUTED)
        if column.name == "share":
            return Text(f"{amount / row['of']:>4.0%} ") + fmt.bar(amount, row["most"], width - 6) if amount else Text()
        return Text(self.figure(column.name, row).rjust(width - 1))

    def heading_of(self, column: Column) -> str:
        if column.name in ("name", "share"):
            return fmt.label(self._group if column.name == "name" else column.name)
        return super().heading_of(column).rjust(column.width - 1)

    def row_commands(self) -> list[Command]:
        return [Command("b", f"By {self._next_group}", self._regroup)]

    @property
    def _next_group(self) -> str:
        return self.groups[(self.groups.index(self._group) + 1) % len(self.groups)]

    def _regroup(self) -> None:
        self._group = self._next_group
        self.restart()

    async def whole(self, row: Json) -> Json:
        return {name: value for name, value in row.items() if name not in ("id", "group", "most", "of")}

    async def describe(self, row: Json) -> RenderableType:
        return fmt.details(self.api, await self.whole(row))

    async def open(self, row: Json) -> None:
        await (self.open_task(row["task"]) if "task" in row else super().open(row))


class Time(_Sums):
    action = "worklog_time_report"
    areas = ("task",)
    advice = "No time is logged. Press w on a task to log some."
    filter_by = "agent_id date_from date_to"
    groups = ("agent", "task", "category", "date")
    measure = "total_minutes"
    columns = (Column("name", 28), Column("time", 9), Column("entries", 8), Column("share"))

    def figure(self, name: str, row: Json) -> str:
        return fmt.duration(row["total_minutes"]) if name == "time" else f"{row['entries']:,}"

    def count_text(self) -> str:
        return f"{fmt.duration(self.totals.get('total_minutes', 0))} in all"


class Cost(_Sums):
    action = "usage_report"
    areas = ("usage",)
    advice = "Nothing has been spent. Runs of Claude Code and Codex record their tokens and cost here."
    filter_by = "project agent_id task_id date_from date_to"
    groups = ("agent", "task", "project", "model", "date")
    measure = "cost_usd"
    columns = (
        Column("name", 24, roomy=48),
        Column("cost_usd", 11),
        Column("runs", 6),
        Column("input_tokens", 7, heading="In"),
        Column("cached_tokens", 8, needs=100, heading="Cached"),
        Column("output_tokens", 7, heading="Out"),
        Column("share"),
    )

    def figure(self, name: str, row: Json) -> str:
        return fmt.cost(row) if name == "cost_usd" else fmt.tokens(row[name])

    def count_text(self) -> str:
        return fmt.usage({name.removeprefix("total_"): value for name, value in self.totals.items()})
