"""The base of whatever shows data from the board."""

import asyncio
from typing import TYPE_CHECKING, cast

from textual.widget import Widget

from taskctl.errors import TaskctlError, Unavailable
from taskctl.tui.commands import Command
from taskctl.tui.link import Link

if TYPE_CHECKING:
    from taskctl.tui.app import Shell


class Live(Widget):
    """Runs one `load` at a time. Requests that come meanwhile share one more."""

    is_loading = False
    _is_stale = False

    @property
    def shell(self) -> "Shell":
        return cast("Shell", self.app)

    @property
    def link(self) -> Link:
        return self.shell.link

    async def load(self) -> None:
        """Fetches what it shows, and shows it."""

    def load_failed(self, error: TaskctlError) -> None:
        self.shell.complain(error)

    def reload(self) -> None:
        self._is_stale = True
        if not self.is_loading and self.is_attached:
            self.is_loading = True
            self.run_worker(self._load_until_fresh)  # type: ignore[arg-type]

    async def _load_until_fresh(self) -> None:
        try:
            while self._is_stale:
                self._is_stale = False
                try:
                    await self.load()
                except Unavailable as error:
                    # The last rows stay on screen, and everything reloads when the board is back.
                    self.shell.show_outage(error)
                except TaskctlError as error:
                    self.load_failed(error)
                await asyncio.sleep(0)
        finally:
            self.is_loading = False


class View(Live):
    """What fills the space between the tabs and the footer."""

    # The areas of events after which it reloads.
    areas: tuple[str, ...] = ()

    def commands(self) -> list[Command]:
        return []

    @property
    def is_waiting(self) -> bool:
        """Whether a key would now act on something that is still on its way."""
        return False
