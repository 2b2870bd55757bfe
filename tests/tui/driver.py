"""Drives the TUI by keys and reads its screen. The app runs only while a method here does."""

import asyncio
import time

from textual import events
from textual._context import visible_screen_stack

from taskctl.tui.api import Api
from taskctl.tui.app import TaskctlApp
from taskctl.tui.views.table import TableView
from taskctl.tui.widgets.loader import Loader

PATIENCE = 30


class Driver:
    def __init__(self, client, size):
        self.app = TaskctlApp(Api(client))
        self._runner = asyncio.Runner()
        self._session = self.app.run_test(size=size, notifications=True)

    def __enter__(self):
        self.pilot = self._runner.run(self._session.__aenter__())
        return self.settle()

    def __exit__(self, *_):
        with self._runner:
            self._runner.run(self._session.__aexit__(None, None, None))

    def press(self, keys):
        """Keys with spaces between, all sent at once as a fast typist would. 'Quoted_text' is typed."""
        for word in keys.split():
            for key in word.strip("'").replace("_", " ").replace("‿", "_") if word[0] == "'" else [word]:
                self.app.post_message(events.Key("space" if key == " " else key, key if len(key) == 1 else None))
        return self.settle()

    def paste(self, text):
        self.app.post_message(events.Paste(text))
        return self.settle()

    def click(self, text, times=1):
        self.see(text)
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        self._runner.run(self.pilot.click(offset=(line.index(text), y), times=times))
        return self.settle()

    def resize(self, width, height):
        self._runner.run(self.pilot.resize_terminal(width, height))
        return self.settle()

    def settle(self):
        handled = []
        self.app.call_later(handled.append, True)

        def is_loading():
            return any(live.is_loading for screen in self.app.screen_stack for live in screen.query(Loader))

        self.until(lambda: not self.app.is_running or (handled and not self.app.is_busy and not is_loading()))
        # What was loaded reaches the screen only with the next layout.
        return self.until(lambda: not self.app.is_running or not self.app.screen._layout_required)

    def rest(self):
        """Until side panes have followed the cursor, and all that is pending has been drawn."""
        self._runner.run(self.pilot.pause())
        self.until(lambda: not any(view.is_preview_due for view in self.app.main.query(TableView)))
        self._runner.run(self.settle().pilot.pause())
        return self

    def until(self, condition):
        async def wait():
            give_up_at = time.monotonic() + PATIENCE
            await asyncio.sleep(0.02)
            while not condition():
                assert self.app.is_running and time.monotonic() < give_up_at, f"it never happened:\n{self.text}"
                await asyncio.sleep(0.02)

        self._runner.run(wait())
        return self

    def see(self, *texts):
        return self.until(lambda: (shown := self.text) and all(text in shown for text in texts))

    def miss(self, text):
        return self.until(lambda: text not in self.text)

    @property
    def lines(self):
        with self.app._context():
            # As when Textual draws it: a dialog takes its backdrop from these.
            visible_screen_stack.set(self.app._background_screens)
            return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def on_row(self, text):
        """Waits until the cursor's line holds that text."""
        return self.until(lambda: any(text in line.partition("▌")[2] for line in self.lines))
