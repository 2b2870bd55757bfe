"""Work that would delay a key, done while none is being pressed."""

import asyncio
import gc
import importlib
import time
from contextlib import suppress

from taskctl.errors import TaskctlError
from taskctl.tui.api import Api
from taskctl.tui.main_screen import MainScreen

# Drawing makes so many short-lived objects that collecting at Python's pace would double a key's cost.
_COLLECT_AT_ONCE, _COLLECT_WHEN_IDLE = 1_000_000, 50_000
_IDLE_SECONDS = 1


def put_off_collecting() -> None:
    gc.freeze()
    gc.set_threshold(_COLLECT_AT_ONCE)


def collect_if_idle(last_key_at: float) -> None:
    if gc.get_count()[0] > _COLLECT_WHEN_IDLE and time.monotonic() - last_key_at > _IDLE_SECONDS:
        gc.collect()


async def warm_up(api: Api, screen: MainScreen) -> None:
    """A view's first opening would import and build it, and build its tool's input model and statement."""
    await screen.prepare_tabs()
    await asyncio.to_thread(importlib.import_module, "taskctl.tui.markdown")
    for action in ("task_query.list", "agent_query.list"):
        # A view that cannot read says so itself.
        with suppress(TaskctlError):
            await api.call(action, limit=1, total=True)
