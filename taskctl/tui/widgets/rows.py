"""A scrolling list of any length that fetches only the rows on and next to the screen."""

import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip

from taskctl.errors import TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.messages import Note
from taskctl.tui.widgets.loader import Loader
from taskctl.tui.widgets.scrolling import Scrolling

# Takes limit, offset and total, and gives a page.
Source = Callable[..., Awaitable[Json]]
_SPARE_ROWS = 12
# How many rows `find` reads at a time, and at most.
_SCANNED_AT_ONCE, _MOST_SCANNED = 2000, 40_000
# Rows that have not changed are still drawn again after this long, for their ages.
_FRESH_SECONDS = 15


class _Look(NamedTuple):
    width: int
    plain: Style
    cursor: Style
    card: Style


class Rows(Scrolling, Loader, can_focus=False, inherit_bindings=False):
    COMPONENT_CLASSES = {"rows--cursor", "rows--card"}  # noqa: RUF012

    class Moved(Message):
        """The cursor or the rows changed."""

    class Clicked(Message):
        def __init__(self, rows: "Rows", twice: bool) -> None:
            super().__init__()
            self.rows, self.twice = rows, twice

    def __init__(
        self,
        source: Source,
        draw: Callable[[Json, int], list[Text]],
        identify: Callable[[Json], Hashable],
        when_empty: Callable[[], str],
    ) -> None:
        super().__init__()
        self._source, self._draw, self._identify, self._when_empty = source, draw, identify, when_empty
        # Lines past those that `draw` gives are left blank, between cards.
        self.row_height = 1
        self.is_active = True
        self.total: int | None = None
        self.cursor = 0
        self.fetched: dict[int, Json] = {}
        self.marked: dict[Hashable, Json] = {}
        # The row that left the list from under the cursor. Keys never pass from it to its neighbour by themselves.
        self.lost: Json | None = None
        self._may_leave: Hashable = None
        self._failure = ""
        self._generation = 0
        self._fetched_generation = -1
        self._must_count = True
        self._drawn: dict[tuple[int, bool, bool], list[Strip]] = {}
        self._drawn_at = 0.0
        self._thumb, self._top_line = range(0), 0
        self._look, self._blank = _Look(0, Style(), Style(), Style()), Strip.blank(0)

    @property
    def current(self) -> Json | None:
        return self.fetched.get(self.cursor) if self._fetched_generation == self._generation and not self.lost else None

    @property
    def target(self) -> Json | None:
        """What a key acts on: the row that the person chose, as they last saw it."""
        return self.current or (self.lost if self.total else None)

    @property
    def is_waiting(self) -> bool:
        return self.is_loading and self.current is None

    @property
    def page_size(self) -> int:
        # Keys can arrive before its first layout.
        return max((self.size.height or self.app.size.height) // self.row_height, 1)

    @property
    def _top(self) -> int:
        return self.scroll_offset.y // self.row_height

    def refetch(self) -> None:
        """After the board changed. The cursor stays on its row."""
        self._must_count = True
        self.reload()

    def restart(self) -> None:
        """After the question changed. Marks go too, so that no action reaches a row that is out of sight."""
        self._generation += 1
        self.cursor, self.lost = 0, None
        self.marked.clear()
        self.scroll_to(y=0, animate=False, immediate=True)
        self.refetch()

    def let_go(self) -> None:
        """The person knows that the row may leave, so the cursor passes to the next."""
        self._may_leave = self._identify(self.current) if self.current else None
        self.lost = None

    async def find(self, key: Hashable) -> bool:
        """Puts the cursor on that row, however far down it is."""
        offset: int | None = 0
        limit = self.app.size.height
        while offset is not None and offset < _MOST_SCANNED:
            page = await self._source(offset=offset, limit=limit, total=False)
            rows = dict(enumerate(page["items"], offset))
            if (index := self._index_of(key, rows)) is not None:
                self.total = max(self.total or 0, index + 1)
                self._generation += 1
                self._resize_canvas()
                self.move_to(index)
                # Until the rows around it have been fetched.
                self.lost = rows[index]
                self.refetch()
                return True
            offset, limit = offset + limit if len(page["items"]) == limit else None, _SCANNED_AT_ONCE
        return False

    @property
    def _held(self) -> Hashable:
        row = self.current or self.lost
        return self._identify(row) if row else None

    async def load(self) -> None:
        generation, counting, self._must_count = self._generation, self._must_count, False
        top, height = self._top, self.app.size.height
        rows, total = await self._fetch(top, counting)
        if self._held and self._index_of(self._held, rows) is None and top == self._top and total != self.total:
            # Rows that came or went above it have pushed it this far.
            shifted, _ = await self._fetch(max(top + total - (self.total or 0), 0), False)
            rows = shifted | rows
        if generation != self._generation:
            return
        if top != self._top and counting:
            # The cursor has moved on, to rows that this fetch may not cover.
            self.refetch()
            return
        found = self._index_of(self._held, rows)
        if found is not None and self.lost:
            self.lost = None
            self.refresh()
        elif found is None and self.current and self._held != self._may_leave and top == self._top:
            self.lost = self.current
            if self.is_active and total:
                self.post_message(Note("The row under the cursor has left this list. Move to choose another."))
        is_same = (rows, total, generation, "") == (self.fetched, self.total, self._fetched_generation, self._failure)
        self.fetched, self.total, self._failure, self._fetched_generation = rows, total, "", generation
        if not self._must_count:
            self._may_leave = None
        self._resize_canvas()
        if found is not None and found != self.cursor:
            # At the top, new rows come into sight. Further down, the cursor keeps its line on the screen.
            lines = (found - self.cursor) * self.row_height if self._top else 0
            self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True, force=True)
            self.move_to(found)
        self.cursor = max(min(self.cursor, total - 1), 0)
        if is_same and time.monotonic() - self._drawn_at < _FRESH_SECONDS:
            self.post_message(self.Moved())
        else:
            self._drawn_at = time.monotonic()
            self._drawn.clear()
            self.redraw()
        if (top, height) != (self._top, self.app.size.height):
            self._fetch_if_missing()

    async def _fetch(self, top: int, counting: bool) -> tuple[dict[int, Json], int]:
        offset = max(top - _SPARE_ROWS, 0)
        counting = counting or self.total is None
        # The screen's height, because this widget's own can grow during the call.
        limit = self.app.size.height // self.row_height + 2 * _SPARE_ROWS
        page = await self._source(offset=offset, limit=limit, total=counting)
        return dict(enumerate(page["items"], offset)), page["total"] if counting else self.total or 0

    def _index_of(self, key: Hashable, rows: dict[int, Json]) -> int | None:
        return next((index for index, row in rows.items() if self._identify(row) == key), None) if key else None

    def load_failed(self, error: TaskctlError) -> None:
        self.fetched, self.total, self._failure = {}, 0, error.message
        self._resize_canvas()
        self.redraw()

    def _resize_canvas(self) -> None:
        self.virtual_size = Size(0, (self.total or 0) * self.row_height)

    def _fetch_if_missing(self) -> None:
        on_screen = range(self._top, min(self._top + self.page_size + 1, self.total or 0))
        if any(index not in self.fetched for index in on_screen):
            self.reload()
            if self.total and self.cursor not in self.fetched:
                self.run_worker(self.paint_once_loaded)  # type: ignore[arg-type]

    def redraw(self) -> None:
        self.refresh()
        self.post_message(self.Moved())

    def move_to(self, index: int) -> None:
        self.lost = None
        self._scroll_cursor_to(index)

    def _scroll_cursor_to(self, index: int) -> None:
        before, self.cursor = self.cursor, max(min(index, (self.total or 0) - 1), 0)
        top = min(max(self._top, self.cursor - self.page_size + 1), self.cursor)
        if top != self._top:
            self.scroll_to(y=top * self.row_height, animate=False, immediate=True, force=True)
        for changed in (before, self.cursor):
            self.refresh_lines(changed * self.row_height, self.row_height)
        self.post_message(self.Moved())

    def _step(self, rows: int) -> None:
        # The row below a lost one has taken its place.
        self.move_to(self.cursor + (0 if self.lost and rows == 1 else rows))

    def toggle_mark(self) -> None:
        if row := self.current:
            if self.marked.pop(self._identify(row), None) is None:
                self.marked[self._identify(row)] = row
            self._step(1)

    def commands(self) -> list[Command]:
        steps = {"down j": ("Down", 1), "up k": ("Up", -1)}
        steps |= {"pagedown ctrl+d": ("Page down", self.page_size), "pageup ctrl+u": ("Page up", -self.page_size)}
        steps |= {"home g": ("First row", -self.cursor), "end G": ("Last row", self.total or 0)}
        return [Command(keys, label, partial(self._step, by), in_footer=False) for keys, (label, by) in steps.items()]

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        # The wheel and the scrollbar take the cursor along, so that keys never act on a row out of sight.
        cursor = min(max(self.cursor, self._top), self._top + self.page_size - 1)
        if cursor != self.cursor:
            self.cursor, self.lost = cursor, None
            self.post_message(self.Moved())
        self._fetch_if_missing()

    def on_resize(self) -> None:
        self._resize_canvas()
        self._scroll_cursor_to(self.cursor)
        self._fetch_if_missing()

    def on_click(self, event: events.Click) -> None:
        index = (self.scroll_offset.y + event.y) // self.row_height
        if index in self.fetched and not self.is_on_scrollbar(event):
            self.move_to(index)
            self.post_message(self.Clicked(self, event.chain > 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        # Working these out costs more than drawing a line, so it is done once for all of them.
        cursor, card = (self.get_component_rich_style(f"rows--{it}").bgcolor for it in ("cursor", "card"))
        look = _Look(self.size.width - 1, self.rich_style, Style(bgcolor=cursor), Style(bgcolor=card))
        if look != self._look:
            self._look, self._blank = look, Strip.blank(self.size.width, look.plain)
            self._drawn.clear()
        self._thumb, self._top_line = self.thumb, self.scroll_offset.y
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self.with_thumb(self._line(y), self._look.cursor) if y in self._thumb else self._line(y)

    def _line(self, y: int) -> Strip:
        index, part = divmod(self._top_line + y, self.row_height)
        if row := self.fetched.get(index):
            state = (
                index,
                index == self.cursor and self.is_active and not self.lost,
                self._identify(row) in self.marked,
            )
            if state not in self._drawn:
                self._drawn[state] = self._strips_of(row, *state[1:])
            return self._drawn[state][part]
        text = Text("  …" if not part and index < (1 if self.total is None else self.total) else "", fmt.MUTED)
        if self.total == 0:
            advice = fmt.block(self._failure or self._when_empty(), "red" if self._failure else fmt.MUTED)
            wrapped = advice.wrap(self.app.console, max(self._look.width - 4, 8))
            text = Text("  ") + wrapped[y - 1] if 0 < y <= len(wrapped) else text
        return self._strip(text, self._look.plain) if text else self._blank

    def _strips_of(self, row: Json, is_cursor: bool, is_marked: bool) -> list[Strip]:
        look, is_card = self._look, self.row_height > 1
        style = look.plain + (look.cursor if is_cursor else look.card if is_card else None)
        gutter = Text.assemble(
            ("▌" if is_cursor else " ", "blue"), ("✓" if is_marked else " " * (not is_card), "bold magenta")
        )
        strips = [self._strip(gutter + line, style) for line in self._draw(row, look.width - gutter.cell_len)]
        return strips + [self._blank] * (self.row_height - len(strips))

    def _strip(self, text: Text, style: Style) -> Strip:
        padded = fmt.fitted(Text.assemble(text), self._look.width)
        gutter = Segment(" ", self._look.plain)
        return Strip([*Segment.apply_style(padded.render(self.app.console), style), gutter], self._blank.cell_length)
