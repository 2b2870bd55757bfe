"""What needs a person: the inbox, its history, and the rules."""

from typing import Any

from rich.console import RenderableType
from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui import task_text
from taskctl.tui.commands import Command
from taskctl.tui.views.answers import answers, subject_of
from taskctl.tui.views.editable_table import EditableTable
from taskctl.tui.views.table import Column, TableView, words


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
        return [*answers(self, self.rows.target), self.on_row("t", "Task", self.open_its_task, "task_query.get")]

    async def describe(self, row: Json) -> RenderableType:
        route = Text(f"{row['from_agent'] or 'taskctl'} → {row['to_agent']}", "cyan")
        told = f"told {row['times_sent']} times" if row["times_sent"] > 1 else None
        state = fmt.joined(route, fmt.cell(self.api, row, "priority"), told, fmt.when(self.api, row["created_at"]))
        task = await self.api.call_if_allowed("task_query.get", id=row["task_id"]) if row["task_id"] else None
        if task:
            # The question is already above.
            task["history"] = [it for it in task["history"] if it["action"] != "escalation"]
        answer = fmt.details(self.api, row, ("response_received", "responded_by", "response_at"))
        return fmt.sections(
            ("", state),
            ("", fmt.block(row["reason"], "bold")),
            ("Options", fmt.lines(fmt.block(f"• {it}") for it in row["options"] or ())),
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
