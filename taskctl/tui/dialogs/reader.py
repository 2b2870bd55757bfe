"""Something to read, over the current view."""

from collections.abc import Mapping
from typing import ClassVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from taskctl.formats.text import printable
from taskctl.tui import formatting as fmt
from taskctl.tui.dialogs.base import Dialog
from taskctl.tui.messages import Copy, Edited
from taskctl.tui.widgets.pane import LinePane, Pane

FAR = 10**9


class Reader(Dialog[None]):
    """`text` is what it stands for, uncut: `y` copies that, and `V` shows it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,enter,question_mark", "answer(None)"),
        Binding("j,down", "step(1)"),
        Binding("k,up", "step(-1)"),
        Binding("g,home", f"step(-{FAR})"),
        Binding("G,end", f"step({FAR})"),
        Binding("space", "page(1)"),
        Binding("y", "copy"),
        Binding("V", "whole"),
    ]
    pane: Pane

    def __init__(self, heading: str, body: RenderableType, text: str = "") -> None:
        super().__init__(heading)
        self.pane, self.text = Pane(body), text

    def hints(self) -> dict[str, str]:
        return {"y Copy": "copy", "V Whole text": "whole"} if self.text else {}

    def compose(self) -> ComposeResult:
        with self.frame(self.hints() | {"esc Close": "answer(None)"}):
            yield self.pane

    def action_step(self, lines: int) -> None:
        self.pane.scroll_by(lines)

    def action_copy(self) -> None:
        if self.text:
            self.post_message(Copy(self.text))

    def action_whole(self) -> None:
        if self.text and not isinstance(self, Pager):
            self.app.push_screen(Pager(self.heading, self.text))


class Secret(Reader):
    """Shown only once, so Ctrl+C copies it instead of closing it, and the browser asks before it reloads."""

    def __init__(self, advice: str, secret: str) -> None:
        super().__init__("Its secret", fmt.sections(("", fmt.block(advice)), ("", fmt.block(secret, "bold"))), secret)
        self.copied_by_default = secret

    @property
    def has_unsaved(self) -> bool:
        return True

    def hints(self) -> dict[str, str]:
        return {"y Copy": "copy"}

    def on_mount(self) -> None:
        self.post_message(Edited())


class Pager(Reader):
    """Plain text of any length, on the whole screen."""

    pane: LinePane

    def __init__(self, heading: str, text: str = "", styles: Mapping[str, str] | None = None) -> None:
        """`styles` go by how a line begins, and the first that fits counts."""
        super().__init__(heading, "")
        self.pane, self._styles = LinePane(), styles or {}
        self.append(text)

    def hints(self) -> dict[str, str]:
        return {"g G Top, end": f"step({FAR})", "y Copy": "copy"}

    def _style_of(self, line: str) -> str:
        starts = tuple(self._styles)
        return next(self._styles[it] for it in starts if line.startswith(it)) if line.startswith(starts) else ""

    def clear(self) -> None:
        self.text = ""
        self.pane.replace_from(0, [])

    def append(self, text: str) -> None:
        """It may go on in the middle of a line."""
        start = max(len(self.pane.source) - 1, 0)
        unfinished = "".join(line for line, _ in self.pane.source[start:])
        lines = (unfinished + printable(text)).expandtabs(4).split("\n")
        self.text += text
        self.pane.replace_from(start, [(line, self._style_of(line)) for line in lines])
