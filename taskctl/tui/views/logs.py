"""The work log."""

from rich.text import Text

from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.task_text import what_happened
from taskctl.tui.views.table import Column, TableView, words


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
