"""Values on which agents disagree, and settling them."""

from functools import partial
from typing import ClassVar

from rich.console import RenderableType

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.comparison import side_by_side
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.versions import if_unchanged
from taskctl.tui.views.table import Column, TableView


class Contradictions(TableView):
    DEFAULT_CLASSES = "-with-preview -wide-preview"
    action = "contradiction_query.list"
    areas = ("contradiction",)
    noun = "contradiction"
    advice = "The agents agree. When two record different values for one key, you pick between them here."
    filter_by = "status task_id"
    first_filters: ClassVar[Json] = {"status": "open"}
    can_search = False
    columns = (
        Column("status", 10),
        Column("key"),
        Column("task_id", 7),
        Column("outputs", heading="Agents", draw=lambda clock, it: fmt.line(list(it["outputs"]))),
        Column("created_at", 8, heading="When"),
    )

    def row_commands(self) -> list[Command]:
        return [
            self.on_row("p", "Pick one", self._pick, "contradiction_resolve"),
            self.on_row("v", "Another value", self._give_value, "contradiction_resolve"),
            self.on_row("t", "Task", self.open_its_task, "task_query.get"),
        ]

    async def describe(self, row: Json) -> RenderableType:
        outcome = fmt.details(self.api, row, ("accepted_value", "resolved_by", "resolved_at", "note"))
        return fmt.sections((row["key"], side_by_side(row["outputs"])), ("Outcome", outcome if outcome.rows else None))

    async def _pick(self, row: Json) -> None:
        options = [
            (fmt.joined(fmt.line(it, "cyan"), fmt.line(value), between="  "), it)
            for it, value in row["outputs"].items()
        ]
        if agent := await ask(Picker(f"Whose {row['key']} stands?", options)):
            await self._settle(row, {"accept_agent": agent})

    async def _give_value(self, row: Json) -> None:
        plan: Json = {"ask": "value note", "require": "value", "submit": partial(self._settle, row)}
        await self.form(f"Settle {row['key']}", "contradiction_resolve", **plan)

    async def _settle(self, row: Json, answer: Json) -> Json:
        result = await if_unchanged(
            row,
            ["outputs"],
            partial(self.api.call, "contradiction_query.get", id=row["id"]),
            lambda version: self.api.call("contradiction_resolve", id=row["id"], if_version=version, **answer),
        )
        self.say(f"{result['key']} is {fmt.plain_text(result['accepted_value'])}", result, moves_on=True)
        return result
