"""The tabs and their pages. A page's module is imported, and its view built, when it is first shown."""

import importlib
from dataclasses import dataclass, field

from taskctl.tui.api import Api
from taskctl.tui.views.base import View


@dataclass
class Tab:
    title: str
    # Each page's name, and its module and class.
    pages: dict[str, str]
    views: dict[str, View] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.page = next(iter(self.pages))

    def view_of(self, page: str, api: Api) -> View:
        if page not in self.views:
            module, _, name = self.pages[page].partition(".")
            self.views[page] = getattr(importlib.import_module(f"taskctl.tui.views.{module}"), name)(api)
        return self.views[page]


def all_tabs() -> list[Tab]:
    def pages(module: str, *names: str, **others: str) -> dict[str, str]:
        return {name: f"{module}.{name}" for name in names} | others

    return [
        Tab("Overview", {"Now": "overview.Overview", "Report": "report.Report"}),
        Tab("Board", {"": "board.Kanban"}),
        Tab("Tasks", {"": "tasks.Tasks"}),
        Tab("Agents", {"": "agents.Agents"}),
        Tab(
            "Escalations",
            pages("escalations", "Inbox", "History", "Rules", Contradictions="contradictions.Contradictions"),
        ),
        Tab("Webhooks", pages("webhooks", "Events", "Sources", "Templates")),
        Tab("Cron", {"": "cron.Schedules"}),
        Tab("Logs", pages("logs", "Activity", Time="sums.Time", Cost="sums.Cost", Budgets="budgets.Budgets")),
        Tab("Settings", pages("settings", "Scheduler", "Permissions", "Transports", "Messages")),
    ]
