"""The kanban board: a lane of cards for each status."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from taskctl.formats.jsonio import Json
from taskctl.formats.text import one_line
from taskctl.formats.values import STATUSES
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.messages import PressKey
from taskctl.tui.task_text import ROW_FIELDS
from taskctl.tui.views.searchable import SearchableView
from taskctl.tui.views.task_actions import FILTERS, TaskActions
from taskctl.tui.widgets.box import Box
from taskctl.tui.widgets.rows import Rows

_NARROWEST_LANE = 20
# Work flows from in progress to done, and a closed task reopens only to todo.
_FORWARD = {"todo": "in_progress", "in_progress": "done", "blocked": "done"}
_BACK = {"in_progress": "todo", "blocked": "in_progress", "done": "todo", "cancelled": "todo"}
_ADVICE = {
    "todo": "Press n to create a task.",
    "in_progress": "Nothing is running.",
    "review": "Nothing waits for a review or to land.",
    "blocked": "Nothing is blocked.",
    "done": "Nothing is done yet.",
    "cancelled": "Nothing was cancelled.",
}


class Lane(Box):
    def __init__(self, board: "Kanban", status: str) -> None:
        super().__init__()
        self.board, self.status = board, status
        self.rows = Rows(self._fetch, self._card, lambda task: task["id"], self._when_empty)
        self.rows.row_height, self.rows.is_active = 5, status == STATUSES[0]
        self._title = Static(classes="lane-title")

    def compose(self) -> ComposeResult:
        yield from (self._title, self.rows)

    async def _fetch(self, **page: Any) -> Json:
        question = self.board.filters | {"query": self.board.search or None, "status": self.status}
        return await self.board.api.call(self.board.action, fields=ROW_FIELDS, **question, **page)

    def _when_empty(self) -> str:
        return "Nothing matches." if self.board.is_narrowed else _ADVICE[self.status]

    def _card(self, task: Json, width: int) -> list[Text]:
        clock, width = self.board.api, width - 1
        first, *rest = fmt.line(task["title"], "" if task["closed_at"] else "bold").wrap(self.app.console, width)
        for part in rest:
            part.rstrip()
        number = fmt.cell(clock, task, "id")
        priority = fmt.priority(task["original_priority"], task["priority"], short=width - number.cell_len < 14)
        assignee = fmt.line(task["assigned_to_agent"], "cyan") or Text("nobody", fmt.MUTED)
        age, deadline = Text(fmt.age(clock, task["created_at"]), fmt.MUTED), fmt.deadline(clock, task)
        return [
            first,
            fmt.fitted(Text(" ").join(rest), width),
            fmt.spread(fmt.joined(number, priority, between=" "), age, width),
            fmt.spread(assignee, deadline or fmt.styled(one_line(task["project"] or "", width // 2), fmt.MUTED), width),
        ]

    def on_rows_moved(self) -> None:
        title = fmt.status(self.status)
        title.stylize("bold reverse" if self.rows.is_active else "bold")
        if (
            title := title + Text("" if self.rows.total is None else f" {self.rows.total:,}", fmt.MUTED)
        ) != self._title.content:
            self._title.update(title, layout=False)


class Kanban(SearchableView):
    action = "task_query.list"
    areas = ("task",)
    filter_by = FILTERS

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.lanes = [Lane(self, status) for status in STATUSES]
        self._at = 0
        self._placed: list[Lane] = []

    def compose(self) -> ComposeResult:
        yield self.top_line()
        yield Box(*self.lanes, classes="across")

    @property
    def rows(self) -> Rows:
        return self.lanes[self._at].rows

    @property
    def is_waiting(self) -> bool:
        return self.rows.is_waiting

    def reload(self) -> None:
        for lane in self.lanes:
            if lane.display or lane.status == "review":
                lane.rows.refetch()

    def restart(self) -> None:
        for lane in self.lanes:
            lane.rows.restart()

    async def show_new_task(self, task_id: int) -> None:
        self._go_to(0)
        await self.show_row(task_id)

    def commands(self) -> list[Command]:
        moves = [
            Command("L shift+right >", "Move →", partial(self._move_card, 1), "task_status"),
            Command("H shift+left <", "Move ←", partial(self._move_card, -1), "task_status"),
        ]
        return [
            *(moves if self.lanes[self._at].status != "review" else ()),
            *TaskActions.over(self, self.rows).commands(),
            Command("enter", "Open", self._open),
            *super().commands(),
            Command("right l tab", "Next lane", partial(self._step, 1), in_footer=False),
            Command("left h shift+tab", "Previous lane", partial(self._step, -1), in_footer=False),
            *self.rows.commands(),
        ]

    def _open(self) -> Awaitable[None] | None:
        return self.open_task(self.rows.target["id"]) if self.rows.target else None

    async def _move_card(self, by: int) -> None:
        task = self.rows.target
        status = task and (_FORWARD if by > 0 else _BACK).get(task["status"])
        if task and status and (moved := await TaskActions(self, [task]).set_status(status)):
            self._go_to(STATUSES.index(moved["status"]))
            await self.rows.find(task["id"])

    @property
    def _in_use(self) -> list[Lane]:
        """Many boards have no reviews, so that lane takes room only while it has a card or the cursor."""
        return [it for it in self.lanes if it.status != "review" or it.rows.total or it.rows is self.rows]

    def _step(self, by: int) -> None:
        lanes = self._in_use
        at = max(min(lanes.index(self.lanes[self._at]) + by, len(lanes) - 1), 0)
        self._go_to(self.lanes.index(lanes[at]))

    def on_rows_moved(self) -> None:
        if self._in_use != self._placed:
            self.on_resize()

    def _go_to(self, index: int) -> None:
        before, self._at = self._at, index
        for at in (before, self._at):
            self.lanes[at].rows.is_active = at == self._at
            self.lanes[at].rows.redraw()
        self.on_resize()

    def on_resize(self) -> None:
        """Lanes that do not fit slide in when the cursor reaches them."""
        self._placed = lanes = self._in_use
        fitting = max(self.app.size.width // _NARROWEST_LANE, 1)
        first = max(lanes.index(self.lanes[self._at]) - fitting + 1, 0)
        for lane in self.lanes:
            was_shown, lane.display = lane.display, lane in lanes[first : first + fitting]
            if lane.display and not was_shown:
                lane.rows.refetch()
        names = [lane.status.replace("_", " ") for lane in lanes]
        left, right = ", ".join(names[:first]), ", ".join(names[first + fitting :])
        self.count_line.update(fmt.joined(left and f"← {left}", right and f"{right} →"), layout=False)

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        self._go_to([lane.rows for lane in self.lanes].index(event.rows))
        if event.twice:
            self.post_message(PressKey("enter"))
