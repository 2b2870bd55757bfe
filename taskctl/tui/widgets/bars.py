"""The lines above and below every view."""

from collections.abc import Sequence

from rich.text import Text
from textual.events import Click
from textual.reactive import reactive
from textual.widget import Widget

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.messages import PressKey, ShowPage
from taskctl.tui.widgets.loader import Loader


class KeyLine(Widget):
    """A line on which a click stands for a key."""

    def on_click(self, event: Click) -> None:
        if key := event.style.meta.get("key"):
            self.post_message(PressKey(key))


class TabBar(KeyLine):
    current = reactive("")

    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__()
        self._titles = titles

    def render(self) -> Text:
        is_roomy = self.size.width >= sum(len(title) + 4 for title in self._titles)
        parts = []
        for at, title in enumerate(self._titles):
            is_open = title == self.current
            number = f" {at + 1} " if is_roomy else "¹²³⁴⁵⁶⁷⁸⁹"[at]
            part = Text.assemble((number, "" if is_open else fmt.MUTED), title, " " * is_roomy)
            part.style = "bold reverse blue" if is_open else ""
            parts.append(part.on(meta={"key": str(at + 1)}))
        return fmt.fitted(Text(" " * (not is_roomy)) + Text(" " * (not is_roomy)).join(parts), self.size.width)


class PageBar(Widget):
    _tab = _current = ""
    _pages: Sequence[str] = ()

    def show(self, tab: str, pages: Sequence[str], current: str) -> None:
        self._tab, self._pages, self._current = tab, pages, current
        self.display = len(pages) > 1
        self.refresh()

    def render(self) -> Text:
        names = (
            Text(name, "bold underline blue" if name == self._current else fmt.MUTED).on(meta={"page": name})
            for name in self._pages
        )
        return Text("  ") + Text("   ").join(names)

    def on_click(self, event: Click) -> None:
        if page := event.style.meta.get("page"):
            self.post_message(ShowPage(self._tab, page))


class Footer(KeyLine):
    shown: Sequence[tuple[str, str, str]] = ()

    def offer(self, commands: Sequence[Command]) -> None:
        shown = [(it.keys.split()[0], it.shown_keys[0], it.label) for it in commands if it.in_footer and it.keys]
        if shown != self.shown:
            self.shown = shown
            self.refresh()

    def render(self) -> Text:
        """The last two, the palette and the help, always show. The others show as far as they fit."""
        hints = [
            Text.assemble(" ", (key, "bold blue"), f" {label} ").on(meta={"key": name})
            for name, key, label in self.shown
        ]
        left, right = Text(), Text().join(hints[-2:])
        for hint in hints[:-2]:
            if left.cell_len + hint.cell_len + right.cell_len >= self.size.width:
                break
            left += hint
        return fmt.spread(left, right, self.size.width)


def scheduler_state(api: Api, status: Json) -> Text:
    if api.paused:
        return Text("‖ paused", "bold yellow")
    if not status:
        return Text()
    if status["alive"]:
        return Text("● scheduler alive", "green")
    return Text("✗ scheduler stopped" if status["last_run_at"] else "✗ no scheduler", "bold red")


class StatusLine(KeyLine, Loader):
    areas = ("escalation", "scheduler", "config", "board", "run")
    message: Text | None = None
    _waiting = 0
    _spent = ""
    scheduler: Json = {}  # noqa: RUF012

    def __init__(self, api: Api) -> None:
        super().__init__()
        self.api = api

    async def load(self) -> None:
        api = self.api
        api.learn(await api.call("board_info"))
        waiting = await api.call_if_allowed(
            "escalation_query", status="pending", to_agent=api.caller, limit=1, total=True
        )
        self._waiting = waiting.get("total", 0)
        self.refresh()
        self.scheduler = await api.call_if_allowed("scheduler_status")
        today = await api.call_if_allowed("usage_report", group_by="date", date_from="today")
        self._spent = f"{fmt.cost(today['items'][0])} today" if today.get("total_cost_usd") else ""
        self.refresh()

    def render(self) -> Text:
        api = self.api
        left = Text.assemble((" taskctl ", "bold"), self.message or (api.caller, fmt.MUTED))
        waiting = Text(f"⚑ {self._waiting:,} for you", "bold yellow").on(meta={"key": "5"}) if self._waiting else None
        clock = Text(api.now.astimezone(api.zone).strftime("%H:%M %Z "), fmt.MUTED)
        is_crowded = bool(self.message) and self.size.width < 120
        spent = Text(self._spent, "magenta")
        right = fmt.joined(waiting, *(() if is_crowded else (spent, scheduler_state(api, self.scheduler))), clock)
        return fmt.spread(left, right, self.size.width)
