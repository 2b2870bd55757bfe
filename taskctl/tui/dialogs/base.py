"""What every dialog has, and the question that takes yes or no."""

from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.events import Paste, Resize, ScreenResume
from textual.screen import ModalScreen
from textual.widgets import Input

from taskctl.tui import formatting as fmt
from taskctl.tui.widgets.pane import Pane

T = TypeVar("T")
# From this many columns, lists have their details beside them and dialogs are wider.
WIDE = 130


class _LineInput(Input):
    def _on_paste(self, event: Paste) -> None:
        # Textual's own handler runs next, and would keep only the first line.
        event.text = " ".join(event.text.strip("\r\n").splitlines())


def line_input(value: str = "", placeholder: str = "") -> Input:
    box = _LineInput(value, placeholder, compact=True, select_on_focus=False)
    box.cursor_blink = False
    return box


class Dialog(ModalScreen[T | None], Generic[T]):
    """Dismissed with None when cancelled. Its keys have priority, so that they keep their order with typed text."""

    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "answer(None)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
    ]
    # What Ctrl+C copies when nothing is selected.
    copied_by_default = ""
    # Keys wait while it is opening or at work.
    is_busy = True

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self._laid_out_for = self.app.size
        # Textual would add this only after styling the dialog once without it.
        self.add_class("-wide" if self.app.size.width >= WIDE else "-narrow")

    @property
    def has_unsaved(self) -> bool:
        return False

    def frame(self, hints: dict[str, str]) -> Vertical:
        """`hints` maps a key and its label to the action that a click on them runs."""
        box = Vertical(classes="dialog")
        box.border_title = fmt.line(self.heading)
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

    def action_page(self, by: int) -> None:
        for pane in self.query(Pane):
            pane.turn(by)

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
            yield Pane(fmt.block(self.question, whole=True))


async def ask(dialog: Dialog[T]) -> T | None:
    return await dialog.app.push_screen_wait(dialog)


async def confirm(question: str) -> bool:
    return bool(await ask(Confirm(question)))
