"""The first view: what needs the person, then the board in numbers."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.timer import Timer

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, listed
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.reader import Reader
from taskctl.tui.messages import PressKey
from taskctl.tui.views.answers import answers, subject_of
from taskctl.tui.views.base import View
from taskctl.tui.views.task_actions import TaskActions
from taskctl.tui.widgets import panels
from taskctl.tui.widgets.panels import Panel
from taskctl.tui.widgets.rows import Rows

_DAYS = 14
_CHART_SECONDS = 5


class Overview(View):
    areas = (
        "task",
        "escalation",
        "contradiction",
        "agent",
        "scheduler",
        "message",
        "handoff",
        "webhook",
        "cron",
        "budget",
    )

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.rows = Rows(self._page_of_needs, self._draw_need, lambda need: need["key"], self._all_is_well)
        self._needs: list[Json] | None = None
        self._needs_panel = Vertical(self.rows, classes="panel", id="needs")
        self._needs_panel.border_title = "Needs you"
        self._counts = [
            Panel("Status", panels.by_status),
            Panel("Open by priority", panels.by_priority),
            Panel("Open by agent", panels.by_agent),
        ]
        self._chart = Panel("Done each day", panels.throughput)
        self._activity = Panel("Recent activity", partial(panels.activity, api), id="activity")
        self._warnings: list[str] = []
        self._health_due_at = 0.0
        self._health_timer: Timer | None = None
        self._charted: object = None
        self._charted_at = -float(_CHART_SECONDS)

    def compose(self) -> ComposeResult:
        yield self._needs_panel
        yield Horizontal(*self._counts, id="counts")
        yield Horizontal(self._chart, self._activity, id="trends")

    async def load(self) -> None:
        api = self.api
        summary = await api.call_if_allowed("task_summary")
        for panel in self._counts:
            panel.show(summary)
        await self._check_health()
        self._needs = await self._find_needs(summary)
        self.rows.refetch()
        self._activity.show(await api.call("event_query", limit=200))
        # The chart is the dearest thing here to fetch, and the slowest to change.
        state = (
            summary.get("by_status", {}).get("done"),
            api.now.astimezone(api.zone).date(),
            api.may("task_system_stats"),
        )
        if state != self._charted and time.monotonic() - self._charted_at >= _CHART_SECONDS:
            self._chart.show(await api.call_if_allowed("task_system_stats", days=_DAYS))
            self._charted, self._charted_at = state, time.monotonic()

    async def _check_health(self) -> None:
        """On a large board this is dear, so it rests for long enough to take little of the time."""
        started = time.monotonic()
        if started < self._health_due_at:
            self._health_timer = self._health_timer or self.set_timer(self._health_due_at - started, self.reload)
            return
        health, self._health_timer = await self.api.call_if_allowed("task_system_health"), None
        self._health_due_at = started + min((time.monotonic() - started) * 20, 10)
        told = tuple(it["finding"] for it in health.get("stalls", ()) if it["escalation_id"])
        self._warnings = [it for it in health.get("warnings", ()) if not it.startswith(told)]

    async def _find_needs(self, summary: Json) -> list[Json]:
        api, needs = self.api, []

        def need(key: object, text: Text, go: Callable[[], Awaitable[object]], **more: Any) -> None:
            needs.append({"key": key, "text": text, "go": go} | more)

        def counted(number: int, words: str, *place: Any) -> None:
            if number:
                need(
                    place[:2] + tuple(map(str, place[2:])),
                    Text.assemble(("! ", "yellow"), words),
                    partial(self.go_to, *place),
                )

        most = max(self.rows.page_size // 2, 3)
        inbox = await api.call_if_allowed(
            "escalation_query", status="pending", to_agent=api.caller, limit=most, total=True
        )
        for it in inbox.get("items", ()):
            text = Text.assemble(
                ("⚑ ", "bold yellow"),
                fmt.joined(
                    fmt.fitted(subject_of(api, it), self.app.size.width // 3, pad=False) if it["task_id"] else None,
                    fmt.line(it["reason"], "bold"),
                ),
            )
            need(it["id"], text, partial(self.go_to, "Escalations", "Inbox", {}, it["id"]), escalation=it, about=it)
        more = max(inbox.get("total", 0) - most, 0)
        counted(more, f"{count(more, 'more escalation')} in your inbox", "Escalations", "Inbox")
        disputes = (await api.call_if_allowed("contradiction_query.list", status="open", limit=1, total=True)).get(
            "total", 0
        )
        counted(disputes, f"{count(disputes, 'contradiction')} to settle", "Escalations", "Contradictions")
        for warning in self._warnings:
            read = partial(lambda text: ask(Reader("Warning", fmt.block(text), text)), warning)
            need(warning[:20], Text.assemble(("✗ ", "red"), fmt.line(warning)), read, about={"warning": warning})
        silent = [it["agent_id"] for it in (await api.call_if_allowed("agent_health_check")).get("timed_out", ())]
        counted(len(silent), f"{count(len(silent), 'silent agent')}: {listed(silent)}", "Agents")
        if summary:
            overdue, blocked = summary["overdue"], summary["by_status"]["blocked"]
            yours = summary["by_agent"].get(api.caller, 0)
            counted(overdue, count(overdue, "overdue task"), "Tasks", "", {"overdue": True})
            counted(blocked, count(blocked, "blocked task"), "Tasks", "", {"status": "blocked"})
            counted(
                yours,
                f"{count(yours, 'task')} assigned to you",
                "Tasks",
                "",
                {"assigned_to": api.caller, "status": "open"},
            )
            for task_id in summary["held_by_cancelled"]:
                text = Text.assemble(("! ", "yellow"), f"#{task_id} waits for a cancelled task")
                need(("held", task_id), text, partial(self.open_task, task_id))
        return needs

    async def _page_of_needs(self, offset: int, limit: int, total: bool) -> Json:
        return {"items": (self._needs or [])[offset : offset + limit], "total": len(self._needs or ())}

    def _draw_need(self, need: Json, width: int) -> list[Text]:
        age = fmt.age(self.api, need["escalation"]["created_at"]) if "escalation" in need else ""
        return [fmt.spread(need["text"], Text(age, fmt.MUTED), width)]

    def _all_is_well(self) -> str:
        return "…" if self._needs is None else "Nothing needs you. Press 2 to watch the board, or n to add a task."

    def let_go(self) -> None:
        self.rows.let_go()

    def load_failed(self, error: TaskctlError) -> None:
        self.rows.load_failed(error)

    @property
    def is_waiting(self) -> bool:
        return (self.is_loading and self._needs is None) or self.rows.is_waiting

    def commands(self) -> list[Command]:
        need = self.rows.target or {}

        async def about() -> Json:
            return dict(need["about"])

        return [
            *answers(self, need.get("escalation")),
            *([Command("enter", "Open", need["go"])] if need else []),
            *(self.text_commands(need["about"].get("id", need["text"].plain), about) if "about" in need else ()),
            Command("n", "New task", TaskActions(self, []).create, "task_create"),
            *self.rows.commands(),
        ]

    def on_rows_moved(self) -> None:
        self._needs_panel.border_subtitle = (
            f"{self.rows.total} in all" if (self.rows.total or 0) > self.rows.page_size else ""
        )

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.twice:
            self.post_message(PressKey("enter"))
