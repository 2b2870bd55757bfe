"""A list of things that a person also creates, edits, switches off and deletes."""

from functools import partial
from typing import ClassVar

from rich.console import RenderableType

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import confirm
from taskctl.tui.views.table import TableView


class EditableTable(TableView):
    tool: ClassVar[str]
    ask: ClassVar[str] = "name ..."

    def row_commands(self) -> list[Command]:
        return [
            Command("n", "New", self.create, f"{self.tool}.create"),
            self.on_row("e", "Edit", self.edit, f"{self.tool}.update"),
            self.on_row("space", "On/off", self.toggle, f"{self.tool}.update"),
            self.on_row("D", "Delete", self.delete, f"{self.tool}.delete"),
        ]

    def tool_and_key(self, row: Json) -> tuple[str, Json]:
        return self.tool, {"id": row["id"]}

    async def whole(self, row: Json) -> Json:
        return await self.api.call(f"{self.tool}.get", id=row["id"])

    async def describe(self, row: Json) -> RenderableType:
        return fmt.details(self.api, await self.whole(row))

    async def create(self) -> None:
        if made := await self.form(f"New {self.noun}", f"{self.tool}.create", ask=self.ask):
            await self.saved(made)

    async def edit(self, row: Json) -> None:
        editing = await self.whole(row)
        plan = {"fixed": {"id": row["id"]}, "editing": editing, "look": partial(self.whole, row)}
        warn = partial(self.question_before, editing)
        if changed := await self.form(f"Edit {row['name']}", f"{self.tool}.update", ask=self.ask, warn=warn, **plan):
            await self.saved(changed)

    def question_before(self, row: Json, changes: Json) -> str | None:
        """For changes that destroy more than they show."""
        return None

    async def saved(self, row: Json) -> None:
        self.say(f"Saved {row['name']}", row)
        await self.show_row(self.identify(row))

    async def toggle(self, row: Json) -> None:
        tool, key = self.tool_and_key(row)
        saved = await self.api.call(f"{tool}.update", **key, enabled=not row["enabled"])
        self.say(f"{saved['name']} is {'on' if saved['enabled'] else 'off'}", saved)

    def deletion_question(self, row: Json) -> str:
        return f"Delete the {self.noun} {row['name']}?"

    async def delete(self, row: Json) -> None:
        if await confirm(self.deletion_question(row)):
            tool, key = self.tool_and_key(row)
            self.say(f"Deleted {row['name']}", await self.api.call(f"{tool}.delete", **key), moves_on=True)
