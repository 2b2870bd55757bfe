"""The application: its keys, its themes and how it ends."""

import os
import re
from functools import partial
from typing import TYPE_CHECKING, cast

from textual import on
from textual.screen import Screen
from textual.widgets import Static

from taskctl.errors import TaskctlError, as_taskctl_error
from taskctl.formats.text import count
from taskctl.tools.session import Client
from taskctl.tui import idle, themes
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import WIDE, Confirm, Dialog, confirm
from taskctl.tui.keyboard import KeyboardApp
from taskctl.tui.main_screen import MainScreen
from taskctl.tui.messages import CommandsChanged, Edited, Failed
from taskctl.tui.palette import choose_command, show_help
from taskctl.tui.views.searchable import SearchableView
from taskctl.tui.widgets.rows import Rows

if TYPE_CHECKING:
    from textual.drivers.web_driver import WebDriver


def run_tui(client: Client, *, light: bool = False) -> None:
    idle.put_off_collecting()
    app = TaskctlApp(Api(client), light=light)
    if error := app.run():
        raise error
    if app.return_code:
        raise TaskctlError("The TUI stopped on an error", "This is a bug in taskctl.")


class TaskctlApp(KeyboardApp):
    TITLE = "taskctl"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012

    _told_unsaved = False

    def __init__(self, api: Api, *, light: bool = False) -> None:
        super().__init__()
        self.api = api
        self.animation_level = "none"
        self.ansi_theme_dark, self.ansi_theme_light = themes.DARK_COLOURS, themes.LIGHT_COLOURS
        self.register_theme(themes.DARK_THEME)
        self.register_theme(themes.LIGHT_THEME)
        self.theme = themes.LIGHT if light else themes.DARK

    def get_default_screen(self) -> Screen[None]:
        self.main = MainScreen(self.api)
        return self.main

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report is a traceback with every local variable, a typed secret among them."""
        if self.is_headless or os.environ.get("TASKCTL_DEBUG"):
            super()._handle_exception(error)
        else:
            self.exit(as_taskctl_error(getattr(error, "error", error)))

    def on_ready(self) -> None:
        if not self.is_headless:
            self.set_timer(0.2, lambda: self.run_worker(idle.warm_up(self.api, self.main)))
            self.set_interval(2, lambda: idle.collect_if_idle(self.last_key_at))

    def on_unmount(self) -> None:
        self.api.close()

    def is_waiting_for_rows(self) -> bool:
        return self.main.is_waiting

    def complain(self, error: TaskctlError) -> None:
        self.main.view.post_message(Failed(error))

    def commands(self) -> list[Command]:
        view = self.main.view
        if isinstance(view, SearchableView) and self.focused is view.search_box:
            return [
                Command("enter down tab", "Keep", partial(view.end_search, keep=True)),
                Command("escape", "Clear", partial(view.end_search, keep=False)),
            ]
        offered, taken = [], set[str]()
        for command in (*view.commands(), *self.global_commands()):
            keys = command.keys.split()
            if taken.isdisjoint(keys[:1]) and self.api.may(command.action):
                offered.append(command)
                taken.update(keys)
        return offered

    def global_commands(self) -> list[Command]:
        hidden = partial(Command, in_footer=False)
        return [
            *self.main.commands(),
            hidden("P", "Resume dispatch" if self.api.paused else "Pause dispatch", self._toggle_pause, "board_pause"),
            hidden("", "Run a scheduler cycle", self._run_cycle, "scheduler_run_cycle"),
            hidden("T", "Light or dark", self._toggle_theme),
            hidden("ctrl+r", "Reload", self.main.reload),
            hidden("", "Save a screenshot", self._save_screenshot),
            hidden("q" if self.is_web else "q ctrl+c", "Quit", self.exit),
            Command(": ctrl+p", "Commands", self._show_palette),
            Command("?", "Help", self._show_help),
        ]

    @on(CommandsChanged)
    @on(Rows.Moved)
    def after_command(self) -> None:
        self.main.footer.offer(self.commands())
        self.on_edited()

    @property
    def has_unsaved(self) -> bool:
        return any(isinstance(it, Dialog) and it.has_unsaved for it in self.screen_stack)

    def on_edited(self, message: Edited | None = None) -> None:
        """Tells the dashboard's page, which then asks before it is reloaded or closed."""
        if self.is_web and self.has_unsaved != self._told_unsaved:
            self._told_unsaved = self.has_unsaved
            cast("WebDriver", self._driver).write_meta({"type": "unsaved", "value": self.has_unsaved})

    async def action_quit(self) -> None:
        if self.has_unsaved:
            self.push_screen(
                Confirm("Quit, and lose what is in this dialog?"), lambda sure: self.exit() if sure else None
            )
        else:
            self.exit()

    async def _show_palette(self) -> None:
        if chosen := await choose_command(self.commands(), self.main.tabs, self.main.view):
            self.start(chosen.run)

    async def _show_help(self) -> None:
        here, everywhere = self.main.view.commands(), self.global_commands()
        await show_help(*([it for it in part if self.api.may(it.action)] for part in (here, everywhere)))

    async def _toggle_pause(self) -> None:
        if self.api.paused or await confirm("Pause all dispatch and claims? Running tasks go on."):
            result = await self.api.call("board_resume" if self.api.paused else "board_pause")
            self.api.paused = result["paused"]
            self.main.view.say("Paused" if result["paused"] else "Resumed", result)

    async def _run_cycle(self) -> None:
        report = await self.api.call("scheduler_run_cycle")
        failed = report["delivery"].get("failed")
        undelivered = failed and f"{count(failed, 'message')} could not be sent. See Settings › Messages."
        self.main.view.say("Ran a cycle", {"warnings": report["errors"], "warning": undelivered})

    def _toggle_theme(self) -> None:
        self.theme = themes.LIGHT if self.current_theme.dark else themes.DARK
        # Textual keeps a Static's text in the colours of the theme under which it was first drawn.
        for text in self.main.query(Static):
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
