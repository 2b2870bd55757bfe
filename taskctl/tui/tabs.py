"""The tabs and their pages. A page's module is imported, and its view built, when it is first shown."""

import importlib
from dataclasses import dataclass, field

from taskctl.tui.api import Api
from taskctl.tui.views.base import View


@dataclass
class Tab:
    title: str
    module: str
    # Each page's name and class.
    pages: dict[str, str]
    views: dict[str, View] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.page = next(iter(self.pages))

    def view_of(self, page: str, api: Api) -> View:
        if page not in self.views:
            module = importlib.import_module(f"taskctl.tui.views.{self.module}")
            self.views[page] = getattr(module, self.pages[page])(api)
        return self.views[page]


def all_tabs() -> list[Tab]:
    return [
        Tab("Overview", "overview", {"": "Overview"}),
        Tab("Board", "board", {"": "Kanban"}),
        Tab("Tasks", "tasks", {"": "Tasks"}),
        Tab("Agents", "agents", {"": "Agents"}),
        Tab(
            "Escalations",
            "escalations",
            {"Inbox": "Inbox", "History": "History", "Rules": "Rules", "Contradictions": "Contradictions"},
        ),
        Tab("Webhooks", "webhooks", {"Events": "Events", "Sources": "Sources", "Templates": "Templates"}),
        Tab("Cron", "cron", {"": "Schedules"}),
        Tab("Logs", "logs", {"Activity": "Activity", "Time": "TimeReport"}),
        Tab(
            "Settings",
            "settings",
            {"Scheduler": "Settings", "Permissions": "Permissions", "Transports": "Transports", "Messages": "Messages"},
        ),
    ]
