"""The first view: what needs the person, then the board in numbers."""

import time
from collections.abc import Awaitable, Callable
from datetime import date
from functools import partial
from itertools import groupby, islice
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count, listed
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.reader import Reader
from taskctl.tui.messages import PressKey
from taskctl.tui.task_text import what_happened
from taskctl.tui.views.answers import answers, subject_of
from taskctl.tui.views.base import View
from taskctl.tui.views.task_actions import TaskActions
from taskctl.tui.widgets.loader import Loader
from taskctl.tui.widgets.rows import Rows

_DAYS = 14
_CHART_SECONDS = 5


class Panel(Loader):
    DEFAULT_CLASSES = "panel"

    def __init__(self, title: str, draw: Callable[[Json, int, int], Text], id: str | None = None) -> None:
        super().__init__(id=id)
        self.border_title, self._draw = title, draw
        self._data: Json | None = None

    def show(self, data: Json) -> None:
        if data != self._data:
            self._data = data
            self.refresh()

    def render(self) -> Text:
        if not self._data:
            return fmt.line("…" if self._data is None else "You may not read this.", fmt.MUTED)
        return self._draw(self._data, *self.size)


def _by_status(summary: Json, width: int, height: int) -> Text:
    return fmt.bars(
        [
            (fmt.status(name), number)
            for name, number in summary["by_status"].items()
            if name != "cancelled" or height > 5
        ],
        width,
    )


def _by_priority(summary: Json, width: int, height: int) -> Text:
    counts = [(fmt.priority(int(level)), number) for level, number in summary["by_priority"].items()]
    return fmt.bars([*counts, (fmt.line("! overdue", "red"), summary["overdue"])], width)


def _by_agent(summary: Json, width: int, height: int) -> Text:
    busiest = sorted(summary["by_agent"].items(), key=lambda pair: -pair[1])
    counts = [(fmt.line("unassigned", fmt.MUTED), summary["unassigned"])]
    counts += [(fmt.line(agent, "cyan"), number) for agent, number in busiest]
    shown = counts if len(counts) <= height else counts[: max(height - 1, 0)]
    return fmt.bars(shown, width) + Text(f"\n+{len(counts) - len(shown)} more" * (shown != counts), fmt.MUTED)


def _throughput(stats: Json, width: int, height: int) -> Text:
    days, rows = stats["by_day"][-max(width // 2, 1) :], max(height - 2, 1)
    step, most = max(width // len(days), 2), max(day["completed"] for day in days)
    heights = [-(-8 * rows * day["completed"] // (most or 1)) for day in days]
    chart = [
        Text("".join(" ▁▂▃▄▅▆▇█"[max(min(it - 8 * level, 8), 0)] * (step - 1) + " " for it in heights), "green")
        for level in reversed(range(rows))
    ]
    first = f"{date.fromisoformat(days[0]['date']):%b %d}"
    axis = fmt.spread(Text(first), Text(f"today {days[-1]['completed']:,}"), step * len(days) - 1)
    axis.style = fmt.MUTED
    minutes = stats["avg_resolution_minutes"]
    mean = f"{fmt.duration(round(minutes))} from creation to done" if minutes is not None and width > 55 else None
    return fmt.lines(
        [fmt.joined(f"{stats['completed']:,} in {stats['days']}d", f"peak {most:,}", mean), *chart, axis], wrap=False
    )


class Overview(View):
    areas = ("task", "escalation", "contradiction", "agent", "scheduler", "message", "handoff", "webhook", "cron")

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.rows = Rows(self._page_of_needs, self._draw_need, lambda need: need["key"], self._all_is_well)
        self._needs: list[Json] | None = None
        self._needs_panel = Vertical(self.rows, classes="panel", id="needs")
        self._needs_panel.border_title = "Needs you"
        self._counts = [
            Panel("Status", _by_status),
            Panel("Open by priority", _by_priority),
            Panel("Open by agent", _by_agent),
        ]
        self._chart = Panel("Done each day", _throughput)
        self._activity = Panel("Recent activity", self._draw_activity, id="activity")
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
                    fmt.fitted(subject_of(api, it), self.app.size.width // 3) if it["task_id"] else None,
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
        for warning in (await api.call_if_allowed("task_system_health")).get("warnings", ()):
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

    def _draw_activity(self, events: Json, width: int, height: int) -> Text:
        def line(event: Json) -> Text:
            data, (area, _, what) = event["data"], event["kind"].partition(".")
            about = (
                f"#{event['task_id']}"
                if event["task_id"]
                else data.get("agent_id") or data.get("name") or data.get("key")
            )
            kind = "" if data.get("status_to") and what != "created" else what if area == "task" else f"{area} {what}"
            when, actor = (
                Text(fmt.when(self.api, event["created_at"]), fmt.MUTED),
                fmt.line(event["actor"], "cyan"),
            )
            detail = None if what == "created" else what_happened(self.api, data)
            return fmt.joined(when, actor, kind.replace("_", " "), fmt.line(about), detail, between=" ")

        def with_repeats(text: Text, times: int) -> Text:
            return fmt.fitted(text + Text(f" ({times} times)" * (times > 1), fmt.MUTED), width)

        worth_telling = [it for it in events["items"] if it["kind"] not in ("message.queued", "message.sent")]
        runs = groupby(map(line, reversed(worth_telling or events["items"])))
        latest = [with_repeats(text, len(list(same))) for text, same in islice(runs, height)]
        return fmt.lines(latest, wrap=False) or fmt.line("Nothing has happened yet. Press n to add a task.", fmt.MUTED)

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
