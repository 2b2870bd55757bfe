"""A list that draws its own scrollbar, since Textual's costs more to draw than the rows beside it."""

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.scroll_view import ScrollView
from textual.strip import Strip

from taskctl.tui.widgets.box import Undecorated


class Scrolling(ScrollView, Undecorated, can_focus=False, inherit_bindings=False):
    _is_dragged = False

    @property
    def thumb(self) -> range:
        """The lines of the screen that it covers."""
        shown, whole = self.size.height, self.virtual_size.height
        if whole <= shown:
            return range(0)
        length = max(shown * shown // whole, 1)
        start = round((shown - length) * self.scroll_offset.y / (whole - shown))
        return range(start, start + length)

    @staticmethod
    def with_thumb(strip: Strip, style: Style) -> Strip:
        return Strip([*strip.crop(0, strip.cell_length - 1), Segment(" ", style)], strip.cell_length)

    def is_on_scrollbar(self, event: events.MouseEvent) -> bool:
        return event.x == self.size.width - 1 and bool(self.thumb)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.is_on_scrollbar(event):
            self._is_dragged = True
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self._is_dragged:
            self.scroll_to(y=self.max_scroll_y * event.y // max(self.size.height - 1, 1), animate=False, immediate=True)

    def on_mouse_up(self) -> None:
        self._is_dragged = False
        self.release_mouse()
