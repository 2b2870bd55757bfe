"""The application: tabs, the current view, and what every view can ask of it."""

import asyncio
import gc
import os
import re
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.timer import Timer
from textual.widgets import Static

from taskctl.errors import Forbidden, TaskctlError, as_taskctl_error
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line, printable
from taskctl.tools.session import Client
from taskctl.tui import paint, themes
from taskctl.tui.chrome import Footer, Pages, StatusLine, Tabs
from taskctl.tui.commands import Command
from taskctl.tui.dialogs import Confirm, Dialog
from taskctl.tui.keyboard import KeyboardApp
from taskctl.tui.link import Link
from taskctl.tui.listing import ListView
from taskctl.tui.live import View
from taskctl.tui.palette import show_help, show_palette
from taskctl.tui.searchable import Searchable
from taskctl.tui.tabs import all_tabs

T = TypeVar("T")
# Ages and heartbeats change without an event.
_TICK_SECONDS = 20
_MESSAGE_SECONDS = 4
_WIDE = 130


def run_tui(client: Client, *, light: bool = False) -> None:
    # Drawing makes many short-lived objects, and collecting them often would double its cost.
    gc.freeze()
    gc.set_threshold(20_000)
    shell = Shell(Link(client), light=light)
    if error := shell.run():
        raise error
    if shell.return_code:
        raise TaskctlError("The TUI stopped on an error", "This is a bug in taskctl.")


class Shell(KeyboardApp):
    TITLE = "taskctl"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_WIDE, "-wide")]  # noqa: RUF012

    def __init__(self, link: Link, *, light: bool = False) -> None:
        super().__init__()
        self.link = link
        self.tabs = all_tabs()
        self.tab = self.tabs[0]
        # The page, then the tasks that were opened over it.
        self._stack: list[View] = []
        self.status_line, self.banner = StatusLine(), Static(id="banner")
        self._tabs_line, self._pages_line, self._footer = Tabs(), Pages(), Footer()
        self._body = Container(id="body")
        self._message_timer: Timer | None = None
        self._navigating = asyncio.Lock()
        self.animation_level = "none"
        self.ansi_theme_dark, self.ansi_theme_light = themes.DARK_COLOURS, themes.LIGHT_COLOURS
        self.register_theme(themes.DARK_THEME)
        self.register_theme(themes.LIGHT_THEME)
        self.theme = themes.LIGHT if light else themes.DARK

    def compose(self) -> ComposeResult:
        yield from (self.status_line, self._tabs_line, self.banner, self._pages_line, self._body, self._footer)

    async def on_mount(self) -> None:
        await self.show(self.tab.title)
        self.status_line.reload()
        self.link.follow(self._hear)
        self.set_interval(_TICK_SECONDS, self.reload)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report is a traceback with every local variable, a typed secret among them."""
        if self.is_headless or os.environ.get("TASKCTL_DEBUG"):
            super()._handle_exception(error)
        else:
            self.exit(as_taskctl_error(getattr(error, "error", error)))

    def on_unmount(self) -> None:
        self.link.close()

    @property
    def view(self) -> View:
        return self._stack[-1]

    async def show(
        self, title: str, page: str | None = None, filters: Json | None = None, row: Hashable = None
    ) -> None:
        async with self._navigating:
            self.tab = next(tab for tab in self.tabs if tab.title == title)
            self.tab.page = self.tab.page if page is None else page
            view = self.tab.view_of(self.tab.page)
            await self._set_stack([view])
            if filters is not None and isinstance(view, Searchable):
                view.narrow(filters)
            if row and isinstance(view, ListView):
                view.rows.seek(row)

    async def open_task(self, task_id: int) -> None:
        from taskctl.tui.views.task_detail import TaskDetail

        detail = TaskDetail(await self.link.call("task_query.get", id=task_id))
        async with self._navigating:
            await self._set_stack([*self._stack, detail])

    async def go_back(self) -> None:
        async with self._navigating:
            await self._set_stack(self._stack[:-1] or self._stack)

    async def _set_stack(self, stack: list[View]) -> None:
        if self._stack and isinstance(self.view, Searchable) and self.view.search_box.has_focus:
            self.view.end_search(keep=True)
        closed = [view for view in self._stack[1:] if view not in stack]
        with self.batch_update():
            if not stack[-1].is_attached:
                await self._body.mount(stack[-1])
            self._stack = stack
            for view in self._body.children:
                view.display = view is self.view
            self._pages_line.display = len(self.tab.pages) > 1 and len(stack) == 1
            for line in (self._tabs_line, self._pages_line):
                line.refresh()
            self.view.reload()
            self.after_command()
        await self._body.remove_children(closed)

    def _turn_page(self, by: int) -> Any:
        pages = list(self.tab.pages)
        return self.show(self.tab.title, pages[(pages.index(self.tab.page) + by) % len(pages)])

    def reload(self) -> None:
        self.view.reload()
        self.status_line.reload()

    def _hear(self, news: set[str] | TaskctlError) -> None:
        if not self.is_running:
            return
        if isinstance(news, Forbidden):
            self.exit(news)
        elif isinstance(news, TaskctlError):
            self.show_outage(news)
        elif self.banner.display or news & {"board", "config"}:
            self.banner.display = False
            self.reload()
        else:
            for live in (self.view, self.status_line):
                if news.intersection(live.areas):
                    live.reload()

    def show_outage(self, error: TaskctlError) -> None:
        self.banner.update(paint.line(f"✗ Out of reach, retrying. What you see may be old. {error.message}"))
        self.banner.display = True

    def is_waiting_for_rows(self) -> bool:
        return not self._stack or self.view.is_waiting

    def commands(self) -> list[Command]:
        view = self.view
        if isinstance(view, Searchable) and self.focused is view.search_box:
            return [
                Command("enter down tab", "Keep", partial(view.end_search, keep=True)),
                Command("escape", "Clear", partial(view.end_search, keep=False)),
            ]
        offered, taken = [], set[str]()
        for command in (*view.commands(), *self.global_commands()):
            keys = command.keys.split()
            if taken.isdisjoint(keys[:1]) and self.link.may(command.action):
                offered.append(command)
                taken.update(keys)
        return offered

    def global_commands(self) -> list[Command]:
        hidden = partial(Command, in_footer=False)
        found = []
        if self._pages_line.display:
            found += [Command("tab ]", "Next page", partial(self._turn_page, 1))]
            found += [hidden("shift+tab [", "Previous page", partial(self._turn_page, -1))]
        return [
            *found,
            *(
                hidden(str(n), f"Go to {tab.title}", partial(self.show, tab.title))
                for n, tab in enumerate(self.tabs, 1)
            ),
            hidden("P", "Resume dispatch" if self.link.paused else "Pause dispatch", self._toggle_pause, "board_pause"),
            hidden("", "Run a scheduler cycle", self._run_cycle, "scheduler_run_cycle"),
            hidden("T", "Light or dark", self._toggle_theme),
            hidden("ctrl+r", "Reload", self.reload),
            hidden("", "Save a screenshot", self._save_screenshot),
            hidden("q ctrl+c", "Quit", self.exit),
            Command(": ctrl+p", "Commands", partial(show_palette, self)),
            Command("?", "Help", partial(show_help, self)),
        ]

    def after_command(self) -> None:
        self._footer.offer(self.commands())

    def on_rows_moved(self) -> None:
        self.after_command()

    async def _toggle_pause(self) -> None:
        if self.link.paused or await self.confirm("Pause all dispatch and claims? Running tasks go on."):
            self.link.paused = (await self.link.call("board_resume" if self.link.paused else "board_pause"))["paused"]
            self.say("Paused" if self.link.paused else "Resumed")

    async def _run_cycle(self) -> None:
        await self.link.call("scheduler_run_cycle")
        self.say("Ran a cycle")

    def _toggle_theme(self) -> None:
        self.theme = themes.LIGHT if self.current_theme.dark else themes.DARK
        # Textual keeps a Static's text in the colours of the theme under which it was first drawn.
        for text in self.query(Static):
            text.update(text.content)

    def _save_screenshot(self) -> None:
        # In a browser this is a download, and nothing is written on the server.
        self.set_timer(0.2, self.deliver_screenshot)

    def export_screenshot(self, *, title: str | None = None, simplify: bool = False) -> str:
        """Rich's picture would fetch a font from another host, and some viewers would drop its spaces."""
        picture = super().export_screenshot(title=title, simplify=simplify)
        head, end_of_styles, rest = picture.partition("</style>")
        head = re.sub(r"@font-face \{.*?\}", "", head, flags=re.S)
        return head + end_of_styles + rest.replace("<text ", '<text xml:space="preserve" ')

    async def ask(self, dialog: Dialog[T]) -> T | None:
        # Textual would add this only after styling the dialog once without it.
        dialog.add_class("-wide" if self.size.width >= _WIDE else "-narrow")
        return await self.push_screen_wait(dialog)

    async def confirm(self, question: str) -> bool:
        return bool(await self.ask(Confirm(question)))

    async def form(self, heading: str, action: str, **plan: Any) -> Json | None:
        """Takes the fields of `FormPlan`. Gives the tool's result, or None if cancelled."""
        from taskctl.tui.forms import Form, FormPlan

        # In an outage the form opens without suggestions, and can be sent when the board is back.
        agents = () if self.banner.display else await self.agent_ids()
        named = dict.fromkeys(("assigned_to_agent", "assigned_to", "agent_id", "agentId", "reports_to"), agents)
        suggestions = named | dict.fromkeys(("to_agent", "from_agent"), ("human", *agents))
        result = await self.ask(Form(self.link, FormPlan(heading, action, suggestions=suggestions, **plan)))
        self.view.reload()
        return result

    async def agent_ids(self) -> Sequence[str]:
        return [it["agent_id"] for it in await self.link.items("agent_query.list", all=True, fields=["agent_id"])]

    def say(self, message: str) -> None:
        """Reports what a command did, and shows its effect at once."""
        self.clear_notifications()
        self._show_message(f"✓ {one_line(message)}")
        if self._message_timer:
            self._message_timer.stop()
        self._message_timer = self.set_timer(_MESSAGE_SECONDS, partial(self._show_message, ""))
        self.reload()

    def _show_message(self, message: str) -> None:
        self.status_line.message = message
        self.status_line.refresh()

    def complain(self, error: TaskctlError) -> None:
        text = printable(f"{error.message}\n{error.hint or ''}".strip()[:600])
        self.clear_notifications()
        self.notify(text, title="Not done", severity="error", markup=False, timeout=8)
