"""Choosing one of a list."""

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from taskctl.tui.dialogs.base import Dialog, line_input

T = TypeVar("T")


class Picker(Dialog[T]):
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
