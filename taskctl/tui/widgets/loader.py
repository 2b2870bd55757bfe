"""The base of whatever shows data from the board."""

import asyncio
import time

from textual.widget import Widget

from taskctl.errors import TaskctlError, Unavailable
from taskctl.tui.messages import Failed, OutOfReach

# The longest that the screen stands still for what is being fetched.
_HOLD_SECONDS = 0.15


class Loader(Widget):
    """Runs one `load` at a time. Requests that come meanwhile share one more."""

    is_loading = False
    _is_stale = False

    async def load(self) -> None:
        """Fetches what it shows, and shows it."""

    def load_failed(self, error: TaskctlError) -> None:
        self.post_message(Failed(error))

    def reload(self) -> None:
        self._is_stale = True
        if not self.is_loading and self.is_attached:
            self.is_loading = True
            self.run_worker(self._load_until_fresh)  # type: ignore[arg-type]

    @property
    def has_loads(self) -> bool:
        """Whether it or any of its parts is loading."""
        return any(it.is_loading for it in self.walk_children(Loader, with_self=True))

    async def paint_once_loaded(self) -> None:
        """Drawing costs more than most fetches, so the empty frame that would come first is skipped."""
        give_up_at = time.monotonic() + _HOLD_SECONDS
        with self.app.batch_update():
            while self.has_loads and time.monotonic() < give_up_at:
                await asyncio.sleep(0.001)
        # A screen that went idle meanwhile would not look for changes again.
        self.app.screen.check_idle()

    async def _load_until_fresh(self) -> None:
        try:
            while self._is_stale:
                self._is_stale = False
                try:
                    await self.load()
                except Unavailable as error:
                    # The last rows stay on screen, and everything reloads when the board is back.
                    self.post_message(OutOfReach(error))
                except TaskctlError as error:
                    self.load_failed(error)
                await asyncio.sleep(0)
        finally:
            self.is_loading = False
