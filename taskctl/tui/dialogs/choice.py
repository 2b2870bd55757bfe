"""One of a few values, on one line of a form."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Click, Key
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget

from taskctl.tui import formatting as fmt


class Choice(Widget, can_focus=True):
    """The arrows step through its values, and a letter jumps to one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("right,space", "step(1)"), Binding("left", "step(-1)")]
    value = reactive("")

    class Changed(Message):
        pass

    def __init__(self, choices: Sequence[str], value: str, blank: str = "") -> None:
        """`blank` is what the empty choice is called. Without one among them, it may start with none chosen."""
        super().__init__()
        self.choices = list(choices)
        self._blank = blank
        self.set_reactive(Choice.value, value)

    def watch_value(self) -> None:
        self.post_message(self.Changed())

    @property
    def _at(self) -> int:
        return self.choices.index(self.value) if self.value in self.choices else -1

    def action_step(self, by: int) -> None:
        if by:
            self.value = self.choices[(self._at + by + (self._at < 0 and by < 0)) % len(self.choices)]

    def on_key(self, event: Key) -> None:
        after = self._at + 1
        rotated = self.choices[after:] + self.choices[:after]
        self.value = next((it for it in rotated if event.character and it.startswith(event.character)), self.value)

    def on_click(self, event: Click) -> None:
        self.action_step(event.style.meta.get("step", 0))

    def render(self) -> Text:
        return drawn_choices(self.choices, self.value, self._blank, self.size.width)


def drawn_choices(choices: list[str], value: str, blank: str, width: int) -> Text:
    at = choices.index(value) if value in choices else -1
    names = [fmt.line(choice.replace("_", " ") or blank).plain for choice in choices]
    if sum(len(name) + 4 for name in names) > width:
        chosen = [(names[at], 0), (f" ›  {at + 1} of {len(names)}", 1)]
        parts = [("‹ ", -1), *(chosen if at >= 0 else [(f"choose one of {len(names)} ›", 1)])]
    else:
        parts = [(f"{'●' if place == at else '○'} {name}  ", place - at) for place, name in enumerate(names)]
    return Text().join(Text(words, fmt.MUTED if by else "bold").on(meta={"step": by}) for words, by in parts)
