"""Small questions asked over the current view."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.events import Resize, ScreenResume
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from taskctl.tui import paint

T = TypeVar("T")


def line_input(value: str = "", placeholder: str = "") -> Input:
    box = Input(value, placeholder, compact=True, select_on_focus=False)
    box.cursor_blink = False
    return box


class Dialog(ModalScreen[T | None], Generic[T]):
    """Dismissed with None when cancelled. Its keys have priority, so that they keep their order with typed text."""

    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "answer(None)", priority=True)]
    # Keys wait while it is opening or at work.
    is_busy = True

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self._laid_out_for = self.app.size

    def frame(self, hints: dict[str, str]) -> Vertical:
        """`hints` maps a key and its label to the action that a click on them runs."""
        box = Vertical(classes="dialog")
        box.border_title = paint.line(self.heading)
        box.border_subtitle = "   ".join(f"[@click=screen.{action}]{hint}[/]" for hint, action in hints.items())
        return box

    def on_mount(self) -> None:
        self.call_later(self._opened)

    def on_screen_resume(self, event: ScreenResume) -> None:
        # Its widgets were styled as they were mounted, and Textual would style every one again.
        event.refresh_styles = False

    def on_resize(self, event: Resize) -> None:
        # Its first layout counts as a resize, after which Textual would lay out and draw every screen again.
        if event.size == self._laid_out_for:
            event.prevent_default().stop()
        self._laid_out_for = event.size

    def _opened(self) -> None:
        self.focus_next()
        self.is_busy = False

    def action_answer(self, answer: T | None) -> None:
        if self.is_active:
            self.dismiss(answer)


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer(True)", priority=True),
        Binding("n", "answer(None)", priority=True),
    ]

    def __init__(self, question: str) -> None:
        super().__init__("Are you sure?")
        self.question = question

    def compose(self) -> ComposeResult:
        with self.frame({"y Yes": "answer(True)", "n No": "answer(None)"}):
            yield Static(paint.block(self.question))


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


class Pick(Dialog[T]):
    """One of a list, narrowed by typing. `invent` may offer what was typed as one more."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", priority=True),
        Binding("down,tab,ctrl+n", "step(1)", priority=True),
        Binding("up,shift+tab,ctrl+p", "step(-1)", priority=True),
    ]

    def __init__(
        self,
        heading: str,
        options: Sequence[tuple[Text, T]],
        invent: Callable[[str], tuple[Text, T] | None] = lambda typed: None,
    ) -> None:
        super().__init__(heading)
        self._options, self._invent = options, invent
        self._typed: str | None = None
        self._box, self._list = line_input(placeholder="Type to narrow"), OptionList(compact=True)
        self._list.can_focus = False
        self._narrow()

    def compose(self) -> ComposeResult:
        with self.frame({"⏎ Choose": "choose", "esc Cancel": "answer(None)"}):
            yield self._box
            yield self._list

    def _narrow(self) -> None:
        typed = self._box.value.strip()
        if typed == self._typed:
            return
        words = typed.casefold().split()

        def closeness(option: tuple[Text, T]) -> tuple[bool, bool]:
            own = [word for word in option[0].plain.casefold().split() if word[0].isalnum()] or [""]
            return own[: len(words)] != words, not own[0].startswith(words[0])

        # What follows a wide gap is a remark, such as a key, and is not searched.
        found = [it for it in self._options if all(word in it[0].plain.casefold().split("  ")[0] for word in words)]
        invented = self._invent(typed) if typed else None
        self._typed = typed
        self._shown = (sorted(found, key=closeness) if words else found) + ([invented] if invented else [])
        self._list.set_options(text for text, _ in self._shown)
        self._list.highlighted = 0 if self._shown else None

    def on_input_changed(self) -> None:
        self._narrow()

    def action_step(self, by: int) -> None:
        self._narrow()
        if self._shown:
            self._list.highlighted = ((self._list.highlighted or 0) + by) % len(self._shown)

    def action_choose(self) -> None:
        self._narrow()
        if self._list.highlighted is not None:
            self.action_answer(self._shown[self._list.highlighted][1])

    def on_option_list_option_selected(self) -> None:
        self.action_choose()
