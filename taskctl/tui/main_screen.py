"""The screen under every dialog: the tabs, the current view, and the lines that report."""

import asyncio
from collections.abc import Awaitable, Hashable
from functools import partial

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Static

from taskctl.errors import Forbidden, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line, printable
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.reader import Pager
from taskctl.tui.messages import CommandsChanged, Done, Failed, GoBack, Navigation, Note, OpenTask, OutOfReach, ShowPage
from taskctl.tui.tabs import all_tabs
from taskctl.tui.views.base import View
from taskctl.tui.views.searchable import SearchableView
from taskctl.tui.views.table import TableView
from taskctl.tui.views.task_detail import TaskDetail
from taskctl.tui.widgets.bars import Footer, PageBar, StatusLine, TabBar
from taskctl.tui.widgets.box import Box

# Ages and heartbeats change without an event.
_TICK_SECONDS = 20
_MESSAGE_SECONDS = 4
_LONGEST_TOAST = 400


class MainScreen(Screen[None]):
    """It answers the views' messages itself, because the app's own queue stands still while a key waits."""

    def __init__(self, api: Api) -> None:
        super().__init__()
        self.api = api
        self.tabs = all_tabs()
        self.tab = self.tabs[0]
        # The page, then the tasks that were opened over it.
        self._stack: list[View] = []
        self.status_line, self.banner, self.footer = StatusLine(api), Static(id="banner"), Footer()
        self._tab_bar, self._page_bar = TabBar([tab.title for tab in self.tabs]), PageBar()
        self._body = Box()
        self._message_timer: Timer | None = None
        self._last_report = ""
        self._navigating = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield from (self.status_line, self._tab_bar, self.banner, self._page_bar, self._body, self.footer)

    async def on_mount(self) -> None:
        await self.show(self.tab.title)
        self.status_line.reload()
        self.api.follow(self._hear)
        self.set_interval(_TICK_SECONDS, self.reload)

    @property
    def view(self) -> View:
        return self._stack[-1]

    @property
    def is_waiting(self) -> bool:
        return not self._stack or self.view.is_behind or self.view.is_waiting

    async def show(
        self, title: str, page: str | None = None, filters: Json | None = None, row: Hashable = None
    ) -> None:
        async with self._navigating:
            self.tab = next(tab for tab in self.tabs if tab.title == title)
            self.tab.page = self.tab.page if page is None else page
            view = self.tab.view_of(self.tab.page, self.api)
            view.let_go()
            await self._set_stack([view])
            if filters is not None and isinstance(view, SearchableView):
                view.narrow(filters)
            if row and isinstance(view, TableView):
                await view.show_row(row)

    async def prepare_tabs(self) -> None:
        """Builds each tab's first view ahead of its key, with a rest after each in case one is pressed."""
        for tab in self.tabs:
            async with self._navigating:
                if not (view := tab.view_of(tab.page, self.api)).is_attached:
                    view.display = False
                    await self._body.mount(view)
            await asyncio.sleep(0.03)

    @on(Navigation)
    async def _navigate(self, message: Navigation) -> None:
        message.stop()
        match message:
            case ShowPage(tab, page, filters, row):
                await self.show(tab, page, filters, row)
            case OpenTask(task):
                async with self._navigating:
                    await self._set_stack([*self._stack, TaskDetail(self.api, task)])
            case GoBack():
                async with self._navigating:
                    await self._set_stack(self._stack[:-1] or self._stack)
        message.arrived.set()

    async def _set_stack(self, stack: list[View]) -> None:
        if self._stack and isinstance(self.view, SearchableView) and self.view.search_box.has_focus:
            self.view.end_search(keep=True)
        closed = [view for view in self._stack[1:] if view not in stack]
        with self.app.batch_update():
            if not stack[-1].is_attached:
                await self._body.mount(stack[-1])
            self._stack = stack
            for view in self._body.children:
                view.display = view is self.view
            self._tab_bar.current = self.tab.title
            self._page_bar.show(self.tab.title, list(self.tab.pages) if len(stack) == 1 else [], self.tab.page)
            self.view.catch_up()
            self.app.post_message(CommandsChanged())
            if not self.view.was_shown:
                self.view.was_shown = True
                await self.view.paint_once_loaded()
        self.check_idle()
        await self._body.remove_children(closed)

    def commands(self) -> list[Command]:
        hidden = partial(Command, in_footer=False)
        found = [hidden(str(n), f"Go to {it.title}", partial(self.show, it.title)) for n, it in enumerate(self.tabs, 1)]
        if self._last_report:
            found.append(hidden("M", "Last message", lambda: ask(Pager("The last message", self._last_report))))
        if self._page_bar.display:
            found += [Command("tab ]", "Next page", partial(self._turn_page, 1))]
            found += [hidden("shift+tab [", "Previous page", partial(self._turn_page, -1))]
        return found

    def _turn_page(self, by: int) -> Awaitable[None]:
        pages = list(self.tab.pages)
        return self.show(self.tab.title, pages[(pages.index(self.tab.page) + by) % len(pages)])

    def reload(self) -> None:
        self.view.reload()
        self.status_line.reload()

    def _hear(self, news: set[str] | TaskctlError) -> None:
        if not self.app.is_running:
            return
        if isinstance(news, Forbidden):
            self.app.exit(news)
        elif isinstance(news, TaskctlError):
            self.post_message(OutOfReach(news))
        elif self.api.is_out_of_reach or news & {"board", "config"}:
            self.api.is_out_of_reach = self.banner.display = False
            self.reload()
        else:
            for loader in (self.view, self.status_line):
                if news.intersection(loader.areas):
                    loader.reload()

    def on_out_of_reach(self, message: OutOfReach) -> None:
        self._last_report = message.error.message
        self.banner.update(fmt.line(f"✗ Out of reach, retrying. What you see may be old. {message.error.message}"))
        self.api.is_out_of_reach = self.banner.display = True

    def on_done(self, message: Done) -> None:
        self.app.clear_notifications()
        self._last_report = message.text
        self._show_message(
            fmt.line(f"! {message.text}", "yellow") if message.warnings else fmt.line(f"✓ {message.text}", "green")
        )
        if message.warnings:
            self._toast(one_line(message.text, 50), "\n".join(message.warnings), "warning")
        self.status_line.reload()

    def on_note(self, message: Note) -> None:
        self._show_message(fmt.line(message.text, "yellow"))

    def _show_message(self, message: Text | None) -> None:
        self.status_line.message = message
        self.status_line.refresh()
        if self._message_timer:
            self._message_timer.stop()
        if message:
            self._message_timer = self.set_timer(_MESSAGE_SECONDS, partial(self._show_message, None))

    def on_failed(self, message: Failed) -> None:
        self._show_message(None)
        self._toast("Not done", f"{message.error.message}\n{message.error.hint or ''}".strip(), "error")

    def _toast(self, title: str, text: str, severity: SeverityLevel) -> None:
        self._last_report = f"{title}\n\n{text}"
        shown = "\n".join(text[:_LONGEST_TOAST].split("\n")[:8])
        self.app.clear_notifications()
        rest = "" if shown == text else "\n… M shows the rest."
        self.notify(printable(shown) + rest, title=title, severity=severity, markup=False, timeout=12)
