"""A table over a list tool, with search, filters and a preview. Most views are a declaration over this."""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.events import Click
from textual.timer import Timer
from textual.widget import Widget

from taskctl.errors import TaskctlError
from taskctl.formats.inputs import Clock
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.copying import whole_text
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.reader import Reader
from taskctl.tui.messages import PressKey
from taskctl.tui.views.searchable import SearchableView
from taskctl.tui.widgets.box import Box
from taskctl.tui.widgets.loader import Loader
from taskctl.tui.widgets.pane import Pane
from taskctl.tui.widgets.rows import Rows

# How long the cursor rests before the preview follows it.
_PREVIEW_DELAY = 0.08
_ROOMY = 110


@dataclass(frozen=True)
class Column:
    name: str
    # Zero takes a share of what the others leave.
    width: int = 0
    # Shown only in a table at least this wide.
    needs: int = 0
    # And only in one narrower than this.
    below: int = 10_000
    heading: str = ""
    draw: Callable[[Clock, Json], Text] | None = None
    # Its width in a table with room to spare.
    roomy: int = 0

    def width_in(self, table_width: int) -> int:
        return max(self.width, self.roomy) if table_width >= _ROOMY else self.width


def _gap(table_width: int) -> Text:
    return Text("  " if table_width >= 100 else " ")


def words(name: str) -> Callable[[Clock, Json], Text]:
    """Draws a column of names such as `status_change` as words."""
    return lambda clock, row: fmt.line(row[name].replace("_", " "))


class _Preview(Pane, Loader):
    def __init__(self, view: "TableView") -> None:
        super().__init__(more="Enter", classes="preview")
        self.view = view

    async def load(self) -> None:
        row = self.view.rows.current
        body = await self.view.describe(row) if row else ""
        # The cursor may have moved meanwhile, and another load is then on its way.
        if row is self.view.rows.current:
            self.update(body)
        else:
            self.reload()

    def load_failed(self, error: TaskctlError) -> None:
        self.update(fmt.block(error.message, "red"))


class _Headings(Widget):
    DEFAULT_CLASSES = "headings"

    def __init__(self, view: "TableView") -> None:
        super().__init__()
        self.view = view

    def render(self) -> Text:
        # As wide as a row is without its scrollbar.
        return self.view.draw_headings(self.size.width - 1)


class TableView(SearchableView):
    columns: ClassVar[tuple[Column, ...]]
    key: ClassVar[str] = "id"
    noun: ClassVar[str]
    # What to do next, when there are no rows.
    advice: ClassVar[str]

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self._rows = Rows(self.fetch, self._draw, self.identify, self._when_empty)
        self._headings, self._preview = _Headings(self), _Preview(self)
        self._preview_timer: Timer | None = None
        self._previewed: Json | None = None
        self._previewed_key: Hashable = None

    @property
    def rows(self) -> Rows:
        return self._rows

    def compose(self) -> ComposeResult:
        yield self.top_line()
        with Box(classes="split"):
            yield Box(self._headings, self.rows, classes="table")
            yield self._preview

    def identify(self, row: Json) -> Hashable:
        key: Hashable = row[self.key]
        return key

    async def fetch(self, **page: Any) -> Json:
        """Short lists have no search of their own, and are searched here."""
        if not self.search:
            return await self.api.call(self.action, **self.filters, **page)
        return self.page_of((await self.api.call(self.action, **self.filters, all=True))["items"], **page)

    def page_of(self, rows: list[Json], offset: int, limit: int, total: bool) -> Json:
        wanted = self.search.casefold()
        found = [row for row in rows if any(wanted in fmt.plain_text(value).casefold() for value in row.values())]
        return {"items": found[offset : offset + limit], "total": len(found)}

    async def whole(self, row: Json) -> Json:
        """The row with the fields that a list leaves out."""
        return row

    async def describe(self, row: Json) -> RenderableType:
        return fmt.details(self.api, row)

    async def open(self, row: Json) -> None:
        await ask(Reader(self.noun.capitalize(), await self.describe(row), whole_text(await self.whole(row))))

    def row_commands(self) -> list[Command]:
        return []

    def on_row(self, keys: str, label: str, run: Callable[[Json], Awaitable[object]], action: str = "") -> Command:
        return Command(keys, label, lambda: run(self.rows.target) if self.rows.target else None, action)

    def commands(self) -> list[Command]:
        opening = self.on_row("enter", "Open", self.open)
        row = self.rows.target
        texts = self.text_commands(row.get(self.key, ""), partial(self.whole, row)) if row else []
        return [*self.row_commands(), opening, *texts, *super().commands(), *self.rows.commands()]

    async def open_its_task(self, row: Json) -> None:
        if task_id := row.get("task_id") or row.get("created_task_id"):
            await self.open_task(task_id)
        else:
            self.note("It has no task")

    @property
    def is_waiting(self) -> bool:
        return self.rows.is_waiting

    def reload(self) -> None:
        self._previewed = None
        self.rows.refetch()

    def restart(self) -> None:
        self._headings.refresh()
        self.rows.restart()

    def _when_empty(self) -> str:
        return "Nothing matches. Press Esc to clear the search and filters." if self.is_narrowed else self.advice

    def _placed_columns(self, width: int) -> list[tuple[Column, int]]:
        shown = [column for column in self.columns if column.needs <= width < column.below]
        spare = width - sum(column.width_in(width) + len(_gap(width)) for column in shown)
        share = max(spare // max(sum(not column.width for column in shown), 1), 6)
        return [(column, column.width_in(width) or share) for column in shown]

    def _draw(self, row: Json, width: int) -> list[Text]:
        placed = self._placed_columns(width)
        return [_gap(width).join(fmt.fitted(self.draw_cell(it, row, room), room) for it, room in placed)]

    def draw_cell(self, column: Column, row: Json, width: int) -> Text:
        return column.draw(self.api, row) if column.draw else fmt.cell(self.api, row, column.name)

    def heading_of(self, column: Column) -> str:
        return column.heading or fmt.label(column.name)

    def heading_clicked(self, name: str) -> None:
        pass

    def on_click(self, event: Click) -> None:
        if name := event.style.meta.get("column"):
            self.heading_clicked(name)

    def count_text(self) -> str:
        marked = f"{len(self.rows.marked):,} selected · " if self.rows.marked else ""
        place = "none" if self.rows.lost else f"{self.rows.cursor + 1:,}"
        return f"{marked}{place} of {self.rows.total:,}" if self.rows.total else ""

    def on_resize(self) -> None:
        self._previewed = None
        self._follow_cursor()

    def draw_headings(self, width: int) -> Text:
        placed = self._placed_columns(width)
        headings = (fmt.fitted(Text(self.heading_of(it)), room).on(meta={"column": it.name}) for it, room in placed)
        return _gap(width).join(headings)

    def on_rows_moved(self) -> None:
        self.count_line.update(Text(self.count_text()), layout=False)
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        row = self.rows.current
        if (key := self.identify(row) if row else None) != self._previewed_key:
            self._previewed_key = key
            self._preview.scroll_to(y=0, animate=False, immediate=True)
            if row is None:
                self._previewed = None
                self._preview.update("")
        if row and self._preview.display and row is not self._previewed:
            self._previewed = row
            if self._preview_timer:
                self._preview_timer.stop()
            self._preview_timer = self.set_timer(_PREVIEW_DELAY, self._load_preview)

    def _load_preview(self) -> None:
        self._preview_timer = None
        self._preview.reload()

    @property
    def is_preview_due(self) -> bool:
        return self._preview_timer is not None

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.twice:
            self.post_message(PressKey("enter"))
