"""Limits on spending."""

from rich.console import RenderableType
from rich.text import Text

from taskctl.errors import NotFound
from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.formats.usage import dollars
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import confirm
from taskctl.tui.views.table import Column, TableView

_COLOURS = {"spent": "red", "nearly_spent": "yellow", "no_cost": "yellow", "ok": "green"}
_METER = 10


def _amounts(clock: Clock, budget: Json) -> Text:
    spent = "unknown" if budget["spent_usd"] is None else dollars(budget["spent_usd"])
    return fmt.joined(
        None if budget["usd"] is None else f"{spent} of {dollars(budget['usd'])}",
        None if budget["tokens"] is None else f"{fmt.tokens(budget['spent_tokens'])} of {fmt.tokens(budget['tokens'])}",
    )


def _meter(clock: Clock, budget: Json) -> Text:
    colour, percent = _COLOURS[budget["state"]], budget["percent"]
    if percent is None:
        return fmt.line("no cost known", colour)
    filled = min(percent, 100) * _METER // 100
    return Text.assemble(("■" * filled, colour), ("□" * (_METER - filled), fmt.MUTED), (f" {percent}%", colour))


class Budgets(TableView):
    DEFAULT_CLASSES = "-with-preview"
    action = "budget_list"
    areas = ("budget", "usage")
    noun = "budget"
    advice = "There is no limit on spending. Press n to set one for the board, a project, an agent or a task."
    columns = (
        Column("covers", 16, roomy=24),
        Column("per", 6),
        Column("percent", 16, heading="Used", draw=_meter),
        Column("spent", draw=_amounts),
        Column("resets_at", 8),
    )

    def row_commands(self) -> list[Command]:
        return [
            Command("n", "New", self._create, "budget_set"),
            self.on_row("e", "Change", self._edit, "budget_set"),
            self.on_row("D", "Delete", self._delete, "budget_delete"),
        ]

    async def describe(self, row: Json) -> RenderableType:
        return fmt.sections(
            ("", fmt.block(row["summary"], f"bold {_COLOURS[row['state']]}")),
            ("", fmt.block(row["warning"], "yellow")),
            ("", fmt.details(self.api, row, ("spent_usd", "spent_tokens", "resets_at"))),
        )

    async def _create(self) -> None:
        intro = "With no agent, project or task, it covers the whole board."
        await self._saved(
            await self.form("New budget", "budget_set", ask="usd tokens per ...", intro=intro, is_new=True)
        )

    async def _edit(self, row: Json) -> None:
        scope = {name: row[name] for name in ("agent_id", "project", "task_id")}

        async def look() -> Json:
            found = [it for it in await self.api.items(self.action, **scope, all=True) if it["id"] == row["id"]]
            if not found:
                raise NotFound("This budget has been deleted")
            return found[0]

        plan: Json = {"ask": "usd tokens", "fixed": scope | {"per": row["per"]}, "editing": row, "look": look}
        await self._saved(await self.form(f"Budget of {row['covers']}", "budget_set", intro=row["summary"], **plan))

    async def _saved(self, budget: Json | None) -> None:
        if budget:
            self.say(budget["summary"], budget)
            await self.show_row(budget["id"])

    async def _delete(self, row: Json) -> None:
        if await confirm(f"Delete this budget? What it holds back goes on.\n\n{row['summary']}"):
            gone = await self.api.call("budget_delete", id=row["id"], if_version=row["version"])
            self.say(f"Deleted the budget of {gone['covers']}", gone, moves_on=True)
