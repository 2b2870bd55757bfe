"""Text that may not fit. It scrolls, its last line says how much is left, and the mouse selects it."""

from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.console import RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from taskctl.formats.text import count
from taskctl.tui import formatting as fmt


class Pane(ScrollView, can_focus=False, inherit_bindings=False):
    ALLOW_SELECT = True

    def __init__(
        self, body: RenderableType = "", *, more: str = "PgDn", id: str | None = None, classes: str = ""
    ) -> None:
        """`more` names the key that shows what does not fit."""
        super().__init__(id=id, classes=classes)
        self._body, self._more = body, more
        # Keys and text can arrive before its first layout.
        self._width = self._scroll_asked = 0
        self._lines: list[list[Segment]] = []
        self._plain, self._blank = Style(), Strip.blank(0)

    def update(self, body: RenderableType) -> None:
        self._body, self._width = body, 0
        self._fit(self.size.width)
        self.refresh(layout=self.styles.is_auto_height)

    def _wrap(self, width: int) -> None:
        console = self.app.console
        options = console.options.update(width=width, height=None, highlight=False, markup=False)
        self._lines = console.render_lines(self._body, options, pad=False) if self._body else []

    @property
    def line_count(self) -> int:
        return len(self._lines)

    def _segments(self, index: int) -> list[Segment]:
        return self._lines[index]

    def _fit(self, width: int) -> None:
        if width > 0 and width != self._width:
            self._width = width
            self._wrap(width)
        self.virtual_size = Size(0, self.line_count)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._fit(width)
        return self.line_count

    def on_resize(self) -> None:
        self._fit(self.size.width)
        lines, self._scroll_asked = self._scroll_asked, 0
        self.scroll_by(lines)

    def scroll_by(self, lines: int) -> None:
        if self._width:
            self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True, force=True)
        else:
            self._scroll_asked += lines

    def turn(self, pages: int) -> None:
        self.scroll_by(pages * max(self.size.height - 2, 1))

    @property
    def lines_below(self) -> int:
        return max(self.line_count - self.scroll_offset.y - self.size.height, 0)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._fit(self.size.width)
        self._plain = self.rich_style
        self._blank = Strip.blank(self.size.width, self._plain)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, width = self.scroll_offset.y + y, self.size.width
        if self.lines_below and y == self.size.height - 1:
            mark = fmt.line(f"↓ {count(self.lines_below + 1, 'more line')} · {self._more}", "italic blue")
            return Strip(Segment.apply_style(fmt.fitted(mark, width).render(self.app.console), self._plain))
        if index >= self.line_count:
            return self._blank
        segments = self._segments(index)
        if (selection := self.text_selection) and (span := selection.get_span(index)):
            text = Text.assemble(*((it.text, it.style or "") for it in segments))
            text.stylize("reverse", span[0], None if span[1] < 0 else span[1])
            segments = list(text.render(self.app.console))
        strip = Strip(Segment.apply_style(segments, self._plain)).adjust_cell_length(width, self._plain)
        return strip.apply_offsets(0, index)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = ("".join(it.text for it in self._segments(at)).rstrip() for at in range(self.line_count))
        return selection.extract("\n".join(lines)), "\n"


def _wrapped(line: str, width: int) -> Iterator[str]:
    """At a space where there is one in the second half. Rich's wrapping would take minutes over a large log."""
    start = 0
    while start < len(line) or not start:
        part = line[start : start + width]
        part = part if part.isascii() or cell_len(part) <= width else chop_cells(part, width)[0]
        if start + len(part) < len(line):
            part = part[: part.rfind(" ", width // 2) + 1 or None]
        yield part
        start += len(part) or 1


class LinePane(Pane):
    """For text of any length: only the lines on the screen are styled."""

    def __init__(self) -> None:
        super().__init__()
        self.source: list[tuple[str, str]] = []
        self._wrapped: list[tuple[str, str]] = []
        # Where each line of the source starts, once wrapped.
        self._starts: list[int] = []

    def replace_from(self, start: int, lines: list[tuple[str, str]]) -> None:
        """Takes printable lines, each with its style."""
        self.source[start:] = lines
        if self._width:
            self._wrap(self._width, start)
        self._fit(self.size.width)
        self.refresh()

    def _wrap(self, width: int, start: int = 0) -> None:
        if start < len(self._starts):
            del self._wrapped[self._starts[start] :], self._starts[start:]
        for text, style in self.source[start:]:
            self._starts.append(len(self._wrapped))
            self._wrapped += [(part, style) for part in _wrapped(text, width)]

    @property
    def line_count(self) -> int:
        return len(self._wrapped)

    def _segments(self, index: int) -> list[Segment]:
        text, style = self._wrapped[index]
        return [Segment(text, Style.parse(style))]
