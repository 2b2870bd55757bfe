"""What needs a person: the inbox, its history and rules, and contradictions."""

from typing import Any, ClassVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, confirm
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.views.base import View
from taskctl.tui.views.editable_table import EditableTable
from taskctl.tui.views.table import Column, TableView, words

_RESPOND = "escalation_respond"


def subject_of(clock: Clock, escalation: Json) -> Text:
    if escalation["task_id"]:
        return Text.assemble((f"#{escalation['task_id']} ", fmt.MUTED), fmt.line(escalation["task_title"]))
    return fmt.line(escalation["reason"])


def answers(view: View, escalation: Json | None) -> list[Command]:
    if escalation is None or escalation["status"] not in ("pending", "acknowledged"):
        return []
    about, named = one_line(subject_of(view.api, escalation).plain, 50), {"escalation_id": escalation["id"]}

    async def acknowledge() -> None:
        await view.api.call(_RESPOND, response="acknowledge", **named)
        view.say(f"Acknowledged {about}")

    async def resolve() -> None:
        fixed, intro = named | {"response": "resolve"}, escalation["reason"]
        if await view.form(f"Resolve {about}", _RESPOND, ask="message", fixed=fixed, intro=intro):
            view.say(f"Resolved {about}")

    async def take_over() -> None:
        if await confirm(f"Take over {about}? The work leaves its agent and becomes yours."):
            await view.api.call(_RESPOND, response="take_over", **named)
            view.say(f"Took over {about}")

    compare = Command("c", "Compare", lambda: view.go_to("Escalations", "Contradictions"), "contradiction_query.list")
    return [
        Command("a", "Acknowledge", acknowledge, _RESPOND),
        compare if escalation["trigger_condition"] == "contradiction" else Command("r", "Resolve", resolve, _RESPOND),
        Command("o", "Take over", take_over, _RESPOND),
    ]


class History(TableView):
    DEFAULT_CLASSES = "-with-preview"
    action = "escalation_query"
    areas = ("escalation",)
    noun = "escalation"
    advice = "Nothing has been escalated yet. The Rules page says when that happens."
    filter_by = "status to_agent trigger_condition task_id"
    can_search = False
    columns = (
        Column("status", 14),
        Column("subject", heading="About", draw=subject_of),
        Column("trigger_condition", 19, draw=words("trigger_condition")),
        Column("from_agent", 10, needs=90, heading="From"),
        Column("to_agent", 10, needs=100, heading="To"),
        Column("created_at", 8, heading="When"),
    )

    def row_commands(self) -> list[Command]:
        return [*answers(self, self.rows.current), self.on_row("t", "Task", self.open_its_task, "task_query.get")]

    async def describe(self, row: Json) -> RenderableType:
        route = Text(f"{row['from_agent'] or 'taskctl'} → {row['to_agent']}", "cyan")
        told = f"told {row['times_sent']} times" if row["times_sent"] > 1 else None
        state = fmt.joined(route, fmt.cell(self.api, row, "priority"), told, fmt.when(self.api, row["created_at"]))
        task = await self.api.call_if_allowed("task_query.get", id=row["task_id"]) if row["task_id"] else None
        answer = fmt.details(self.api, row, ("response_received", "responded_by", "response_at"))
        return fmt.sections(
            ("", state),
            ("", fmt.block(row["reason"], "bold")),
            ("Answer", answer if answer.rows else None),
            ("Task", task_text.headline(self.api, task) if task else None),
            ("", task_text.description(task) if task else None),
            ("Latest", task_text.timeline(self.api, task, most=8) if task else None),
        )


class Inbox(History):
    advice = "Nothing needs you. Questions from agents and stuck work appear here. History has everyone's."
    filter_by = "trigger_condition task_id"

    async def fetch(self, **page: Any) -> Json:
        return await super().fetch(status="open", to_agent=self.api.caller, **page)


class Rules(EditableTable):
    tool = "escalation_rules_manage"
    action = f"{tool}.list"
    areas = ("rule",)
    noun = "rule"
    advice = "With no rules, stuck work tells nobody. Press n to add one."
    ask = "name trigger_condition to_agent timeout_minutes ..."
    columns = (
        Column("enabled", 7),
        Column("name"),
        Column("trigger_condition", 20, draw=words("trigger_condition")),
        Column("task_category", 10, needs=100, heading="Category"),
        Column("to_agent", 10, heading="To"),
        Column("timeout_minutes", 7, heading="Minutes"),
        Column("cooldown_minutes", 8, needs=100, heading="Cooldown"),
        Column("max_escalations", 4, needs=100, heading="Max"),
    )


def _spelled_out(value: Any) -> list[str]:
    return fmt.block(value if isinstance(value, str) else fmt.indented(value)).plain.split("\n")


def _side_by_side(outputs: Json) -> Table:
    """A line that not every agent has is marked."""
    versions = {agent: _spelled_out(value) for agent, value in outputs.items()}
    shared = set.intersection(*({line.rstrip(",") for line in lines} for lines in versions.values()))
    table = Table.grid(padding=(0, 2), expand=True)
    for _ in versions:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*(fmt.line(agent, "bold cyan") for agent in versions))
    table.add_row(
        *(
            fmt.lines(Text(f"  {it}") if it.rstrip(",") in shared else Text(f"≠ {it}", "yellow") for it in lines)
            for lines in versions.values()
        )
    )
    return table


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
        return fmt.sections((row["key"], _side_by_side(row["outputs"])), ("Outcome", outcome if outcome.rows else None))

    async def _pick(self, row: Json) -> None:
        options = [
            (fmt.joined(fmt.line(it, "cyan"), fmt.line(value), between="  "), it)
            for it, value in row["outputs"].items()
        ]
        if agent := await ask(Picker(f"Whose {row['key']} stands?", options)):
            await self.api.call("contradiction_resolve", id=row["id"], accept_agent=agent)
            self.say(f"{agent}'s {row['key']} stands")

    async def _give_value(self, row: Json) -> None:
        await self.form(f"Settle {row['key']}", "contradiction_resolve", ask="value note", fixed={"id": row["id"]})
