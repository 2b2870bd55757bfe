"""What a task's runs printed, followed as it comes."""

import re
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.dialogs.reader import FAR, Pager
from taskctl.tui.task_text import run_outcome
from taskctl.tui.widgets.loader import Loader

# Logs make no events, so a live one is polled.
_POLL_SECONDS = 0.4
# Drawing after every page of a long log would take longer than reading it.
_DRAWN_AT_ONCE = 2_000_000
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[mK]")
_STYLES = {"$ ": "cyan", "> ": "cyan", "Failed": "red", "Warning:": "yellow", "Finished": "green"}


class _Follower(Loader):
    def __init__(self, log: "RunLog") -> None:
        super().__init__()
        self._log, self.display = log, False

    async def load(self) -> None:
        await self._log.read_on()

    def load_failed(self, error: TaskctlError) -> None:
        self._log.stop(f"✗ {error.message}")


class RunLog(Pager):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "raw"),
        Binding("left_square_bracket,left,[", "run(-1)"),
        Binding("right_square_bracket,right,]", "run(1)"),
    ]

    def __init__(self, api: Api, task_id: int, runs: list[Json]) -> None:
        """`runs` is empty if only a check has printed."""
        super().__init__(f"Log of #{task_id}", styles=_STYLES)
        self._api, self._runs = api, sorted(runs, key=_number)
        self._question: Json = {"task_id": task_id, "run_id": self._runs[-1]["id"] if runs else None, "raw": False}
        self._cursor, self._is_live, self._has_read = 0, True, False
        self._follower = _Follower(self)

    def hints(self) -> dict[str, str]:
        return {"← → Other runs": "run(-1)"} if len(self._runs) > 1 else {}

    def compose(self) -> ComposeResult:
        hints = self.hints() | {"r Raw": "raw"} | super().hints() | {"esc Close": "answer(None)"}
        with self.frame(hints) as self._box:
            yield from (self.pane, self._follower)

    def on_mount(self) -> None:
        self._follower.reload()
        self.set_interval(_POLL_SECONDS, lambda: self._follower.reload() if self._is_live else None)

    async def read_on(self) -> None:
        question = self._question
        page = await self._api.call("task_logs", **question, after=self._cursor)
        while page["more"] and len(page["text"]) < _DRAWN_AT_ONCE:
            following = await self._api.call("task_logs", **question | {"run_id": page["run_id"]}, after=page["cursor"])
            page = following | {"text": page["text"] + following["text"]}
        if page["run_id"] and not page["live"] and not page["more"]:
            # How it ended, and what it cost.
            self._runs = sorted(await self._api.items("run_query", task_id=page["task_id"], all=True), key=_number)
        if question is not self._question:
            return
        is_following = not self.pane.lines_below or not self._has_read
        self.append(page["text"] if question["raw"] else _COLOUR_CODES.sub("", page["text"]))
        if page["run_id"]:
            question["run_id"] = page["run_id"]
        self._cursor, self._is_live = page["cursor"], page["live"]
        self._has_read |= not page["more"]
        self._show_heading()
        if is_following and page["text"]:
            self.action_step(FAR)
        if page["more"]:
            self._follower.reload()
        elif not self.text and not self._is_live:
            self.append("Nothing was kept. Only programs that `taskctl work` runs, and checks, leave a log.")

    def stop(self, reason: str) -> None:
        self._is_live = False
        self.append(f"\n{reason}")

    def _show_heading(self) -> None:
        run = next((it for it in self._runs if it["id"] == self._question["run_id"]), None)
        place = f"run {run['id']} by {run['agent_id']}" if run else ""
        state = "● live" if self._is_live else run_outcome(run).plain if run else ""
        parts = (self.heading, place, state, "raw" * self._question["raw"])
        self._box.border_title = fmt.line(" · ".join(filter(None, parts)))

    def _start_again(self, **changes: object) -> None:
        self._question = self._question | changes
        self._cursor, self._is_live, self._has_read = 0, True, False
        self.clear()
        self._follower.reload()

    def action_raw(self) -> None:
        self._start_again(raw=not self._question["raw"])

    def action_run(self, by: int) -> None:
        ids = [run["id"] for run in self._runs]
        if self._question["run_id"] in ids:
            self._start_again(run_id=ids[(ids.index(self._question["run_id"]) + by) % len(ids)])


def _number(run: Json) -> int:
    return int(run["id"])
