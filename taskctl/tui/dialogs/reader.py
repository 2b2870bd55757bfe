"""Something to read, over the current view."""

from typing import ClassVar

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from taskctl.tui.dialogs.base import Dialog


class Reader(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,enter,question_mark", "answer(None)", priority=True),
        Binding("j", "step(1)"),
        Binding("k", "step(-1)"),
    ]

    def __init__(self, heading: str, body: RenderableType) -> None:
        super().__init__(heading)
        self.body = body

    def compose(self) -> ComposeResult:
        with self.frame({"esc Close": "answer(None)"}), VerticalScroll():
            yield Static(self.body)

    def action_step(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
