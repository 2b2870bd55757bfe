"""The lines above and below every view."""

from collections.abc import Sequence

from rich.text import Text
from textual.events import Click

from taskctl.formats.jsonio import Json
from taskctl.tui import paint
from taskctl.tui.commands import Command
from taskctl.tui.link import Link
from taskctl.tui.live import Live


class KeyLine(Live):
    """A line on which a click stands for a key."""

    def on_click(self, event: Click) -> None:
        if key := event.style.meta.get("key"):
            self.shell.press(key)


class Tabs(KeyLine):
    def render(self) -> Text:
        tabs = self.shell.tabs
        is_roomy = self.size.width >= sum(len(tab.title) + 4 for tab in tabs)
        parts = []
        for at, tab in enumerate(tabs):
            is_open = tab is self.shell.tab
            number = f" {at + 1} " if is_roomy else "¹²³⁴⁵⁶⁷⁸⁹"[at]
            part = Text.assemble((number, "" if is_open else paint.MUTED), tab.title, " " * is_roomy)
            part.style = "bold reverse blue" if is_open else ""
            parts.append(part.on(meta={"key": str(at + 1)}))
        return paint.fitted(Text(" " * (not is_roomy)) + Text(" " * (not is_roomy)).join(parts), self.size.width)


class Pages(Live):
    def render(self) -> Text:
        tab = self.shell.tab
        names = (
            Text(name, "bold underline blue" if name == tab.page else paint.MUTED).on(meta={"page": name})
            for name in tab.pages
        )
        return Text("  ") + Text("   ").join(names)

    def on_click(self, event: Click) -> None:
        if page := event.style.meta.get("page"):
            self.shell.start(lambda: self.shell.show(self.shell.tab.title, page))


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
        return paint.spread(left, right, self.size.width)


def scheduler_state(link: Link, status: Json) -> Text:
    if link.paused:
        return Text("‖ paused", "bold yellow")
    if not status:
        return Text()
    if status["alive"]:
        return Text("● scheduler alive", "green")
    return Text("✗ scheduler stopped" if status["last_run_at"] else "✗ no scheduler", "bold red")


class StatusLine(KeyLine):
    areas = ("escalation", "scheduler", "config", "board")
    message = ""
    _waiting = 0
    scheduler: Json = {}  # noqa: RUF012

    async def load(self) -> None:
        link = self.link
        link.learn(await link.call("board_info"))
        waiting = await link.call_if_allowed(
            "escalation_query", status="pending", to_agent=link.caller, limit=1, total=True
        )
        self._waiting = waiting.get("total", 0)
        self.refresh()
        self.scheduler = (await link.call_if_allowed("task_system_health")).get("scheduler", {})
        self.refresh()

    def render(self) -> Text:
        link = self.link
        left = Text.assemble((" taskctl ", "bold"), paint.line(self.message, "green") or (link.caller, paint.MUTED))
        waiting = Text(f"⚑ {self._waiting:,} for you", "bold yellow").on(meta={"key": "5"}) if self._waiting else None
        clock = Text(link.now.astimezone(link.zone).strftime("%H:%M %Z "), paint.MUTED)
        is_crowded = bool(self.message) and self.size.width < 120
        right = paint.joined(waiting, None if is_crowded else scheduler_state(link, self.scheduler), clock)
        return paint.spread(left, right, self.size.width)
