"""Turns keys into commands, strictly in the order they were pressed."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import App
from textual.widgets import Input, TextArea

from taskctl.errors import TaskctlError
from taskctl.formats.text import one_line
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import Dialog
from taskctl.tui.messages import Copy, PressKey, RunCommand

# How long keys wait for the one before them to take effect. After that, slow work goes on in the background.
_PATIENCE_SECONDS = 3
_COPIED_SECONDS = 2


class KeyboardApp(App[TaskctlError | None]):
    """Someone who types `n` and a title without pausing must not have the title's letters run as commands."""

    running_commands = 0
    last_key_at = _wait_until = _failed_at = 0.0

    def commands(self) -> list[Command]:
        raise NotImplementedError

    def complain(self, error: TaskctlError) -> None:
        raise NotImplementedError

    def after_command(self) -> None:
        raise NotImplementedError

    def is_waiting_for_rows(self) -> bool:
        raise NotImplementedError

    @property
    def is_busy(self) -> bool:
        if isinstance(self.screen, Dialog):
            return self.screen.is_busy
        return self.running_commands > 0 or (not isinstance(self.focused, Input) and self.is_waiting_for_rows())

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
            return
        self.app_focus, self.last_key_at = True, time.monotonic()
        while self.is_busy and time.monotonic() < self._wait_until:
            await asyncio.sleep(0.003)
        if not self.is_busy:
            self._wait_until = time.monotonic() + _PATIENCE_SECONDS
        if event.time < self._failed_at:
            # It was typed ahead, for a form that never opened.
            return
        if not isinstance(event, events.Key) or not await self._act_on(event):
            await super().on_event(event)

    async def _act_on(self, event: events.Key) -> bool:
        if self.focused and event.is_printable:
            return False
        await self._let_typing_land()
        if event.key in ("ctrl+c", "super+c") and self._copy_selection():
            return True
        if not isinstance(self.screen, Dialog):
            for command in self.commands():
                if {event.key, event.character} & set(command.keys.split()):
                    self.start(command.run)
                    return True
        # Left to Textual, a key such as Backspace would act only after the letters that follow it.
        bound = self.screen.active_bindings.get(event.key) if self.focused or self.screen.is_modal else None
        return bound is not None and await self.run_action(bound.binding.action, bound.node)

    def _copy_selection(self) -> bool:
        """False leaves Ctrl+C its meaning in a terminal, which is to cancel or quit. In a browser it has no other."""
        typed = self.focused.selected_text if isinstance(self.focused, Input | TextArea) else ""
        default = self.screen.copied_by_default if isinstance(self.screen, Dialog) else ""
        if text := typed or self.screen.get_selected_text() or default:
            self.on_copy(Copy(text))
            self.screen.clear_selection()
        elif self.is_web:
            self.notify("Nothing is selected. Drag over text to select it, or press y on a row.", timeout=4)
        return bool(text) or self.is_web

    def on_copy(self, message: Copy) -> None:
        self.copy_to_clipboard(message.text)
        self.clear_notifications()
        lines = len(message.text.splitlines())
        self.notify(
            f"Copied {f'{lines:,} lines' if lines > 1 else one_line(message.text, 48)}",
            markup=False,
            timeout=_COPIED_SECONDS,
        )

    async def _let_typing_land(self) -> None:
        landed = asyncio.Event()
        if self.focused and self.focused.call_later(landed.set):
            await asyncio.wait([asyncio.ensure_future(landed.wait())], timeout=_PATIENCE_SECONDS)

    def on_press_key(self, message: PressKey) -> None:
        self.post_message(events.Key(message.key, None if len(message.key) > 1 else message.key))

    def on_run_command(self, message: RunCommand) -> None:
        self.start(message.run)

    def start(self, run: Callable[[], Awaitable[object] | None]) -> None:
        if (rest := run()) is None:
            self.after_command()
            return
        self.running_commands += 1
        self._wait_until = time.monotonic() + _PATIENCE_SECONDS
        self.run_worker(self._finish(rest))

    async def _finish(self, rest: Awaitable[object]) -> None:
        try:
            await rest
        except TaskctlError as error:
            self._failed_at = events.Event().time
            self.complain(error)
        finally:
            self.running_commands -= 1
        self.after_command()
