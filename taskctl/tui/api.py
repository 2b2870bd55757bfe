"""The TUI's way to the board: calls off the UI thread, and the stream of changes."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from taskctl.config.permissions import ANYONE
from taskctl.errors import TaskctlError, as_taskctl_error
from taskctl.formats.jsonio import Json
from taskctl.formats.values import HUMAN
from taskctl.tools.catalog import resolve
from taskctl.tools.declaration import Action
from taskctl.tools.parameters import Parameter, parameters_of
from taskctl.tools.session import Client

_WAIT_SECONDS = 5
_RETRY_SECONDS = 1
# Lets a burst of changes gather into one reload.
_REST_SECONDS = 0.2


def _split(action: str) -> tuple[str, Json]:
    tool, _, name = action.partition(".")
    return tool, {"action": name} if name else {}


def declaration_of(action: str) -> Action:
    """An action is named as it is declared: `task_create`, or `task_query.get`."""
    return resolve(*_split(action))[0]


def parameter_of(action: str, name: str) -> Parameter:
    return next(it for it in parameters_of(declaration_of(action).model) if it.name == name)


class Api:
    is_out_of_reach = False

    def __init__(self, client: Client) -> None:
        self._client = client
        self._closed = threading.Event()
        # For each task, the commit whose diff was last read here.
        self.commits_seen: dict[int, str | None] = {}
        # Taken before any view loads, so that no change falls between the two.
        self._cursor: int = client.call("event_query", {"limit": 0})["cursor"]
        self.learn(client.call("board_info"))

    def learn(self, info: Json) -> None:
        self.caller: str = info["caller"]
        self.zone = ZoneInfo(info["timezone"])
        self.paused: bool = info["paused"]
        self._groups = {*info["groups"], ANYONE}
        self._clock_offset = datetime.fromisoformat(info["now"]) - datetime.now(UTC)

    @property
    def now(self) -> datetime:
        """The board's time, which may not be this host's."""
        return datetime.now(UTC) + self._clock_offset

    def may(self, action: str) -> bool:
        """Only decides what is offered. The tool itself enforces it."""
        return self.caller == HUMAN or not action or declaration_of(action).group in self._groups

    async def call(self, action: str, /, **arguments: Any) -> Json:
        tool, named = _split(action)
        try:
            return await asyncio.to_thread(self._client.call, tool, arguments | named)
        except Exception as error:
            raise as_taskctl_error(error) from error

    async def call_if_allowed(self, action: str, /, **arguments: Any) -> Json:
        return await self.call(action, **arguments) if self.may(action) else {}

    async def items(self, action: str, /, **arguments: Any) -> list[Json]:
        """A list's rows, or none if the caller may not read them."""
        rows: list[Json] = (await self.call_if_allowed(action, **arguments)).get("items", [])
        return rows

    async def agent_ids(self) -> list[str]:
        return [it["agent_id"] for it in await self.items("agent_query.list", all=True, fields=["agent_id"])]

    def follow(self, hear: Callable[[set[str] | TaskctlError], None]) -> None:
        """After each poll, `hear` gets the areas that changed, or the failure, on the running loop."""
        loop = asyncio.get_running_loop()

        def poll_until_closed() -> None:
            failed = False
            while not self._closed.is_set():
                news = self._poll(0 if failed else _WAIT_SECONDS)
                failed = isinstance(news, TaskctlError)
                # The loop may have closed during the poll.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(hear, news)
                self._closed.wait(_RETRY_SECONDS if failed else _REST_SECONDS)

        # A daemon, so that quitting need not wait for a poll to end.
        threading.Thread(target=poll_until_closed, name="changes", daemon=True).start()

    def _poll(self, seconds: float) -> set[str] | TaskctlError:
        try:
            batch = self._client.call("event_query", {"since": self._cursor, "wait_seconds": seconds, "limit": 200})
            areas = {event["kind"].partition(".")[0] for event in batch["items"]}
            if batch["more"]:
                # Views reload from the tables, so a flood is skipped instead of read.
                batch, areas = self._client.call("event_query", {"limit": 0}), {"board"}
        except Exception as error:
            return as_taskctl_error(error)
        self._cursor = batch["cursor"]
        return areas

    def close(self) -> None:
        self._closed.set()
