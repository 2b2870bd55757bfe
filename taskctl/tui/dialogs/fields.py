"""One parameter of a tool, as a line of a form."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Click, Key
from textual.message import Message
from textual.reactive import reactive
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Input, Static, TextArea

from taskctl.errors import Invalid
from taskctl.formats import jsonio
from taskctl.formats.inputs import Clock
from taskctl.formats.text import printable
from taskctl.formats.values import PRIORITY_NAMES
from taskctl.tools.parameters import Parameter
from taskctl.tui import formatting as fmt
from taskctl.tui.dialogs.base import line_input

# These may be long, but are seldom more than a few words.
_ONE_LINE = ("secret", "task_title_template", "task_priority_expr", "external_ref_id_expr")
TASK_FIELDS = ("depends_on", "parent_task_id", "task_id")


class Choice(Widget, can_focus=True):
    """The arrows step through its values, and a letter jumps to one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("right,space", "step(1)"), Binding("left", "step(-1)")]
    value = reactive("")

    class Changed(Message):
        pass

    def __init__(self, choices: Sequence[str], value: str, blank: str = "") -> None:
        """`blank` is what the empty choice is called. Without one among them, it may start with none chosen."""
        super().__init__()
        self.choices = list(choices) if value in choices or not value else [value, *choices]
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
        at = self._at
        names = [fmt.line(choice.replace("_", " ") or self._blank).plain for choice in self.choices]
        if sum(len(name) + 4 for name in names) > self.size.width:
            chosen = [(names[at], 0), (f" ›  {at + 1} of {len(names)}", 1)]
            parts = [("‹ ", -1), *(chosen if at >= 0 else [(f"choose one of {len(names)} ›", 1)])]
        else:
            parts = [(f"{'●' if place == at else '○'} {name}  ", place - at) for place, name in enumerate(names)]
        return Text().join(Text(words, fmt.MUTED if by else "bold").on(meta={"step": by}) for words, by in parts)


class Field(Widget):
    def __init__(
        self, parameter: Parameter, value: Any, clock: Clock, suggestions: Sequence[str] = (), blank: str = "none"
    ) -> None:
        super().__init__()
        self.parameter = parameter
        self._label = Static(Text(fmt.label(parameter.name) + "*" * parameter.required), classes="label")
        self._fault = Static(classes="fault")
        self.editor = _editor_for(parameter, printable(_as_typed(parameter, value, clock)), blank)
        suggestions = suggestions or parameter.choices
        if suggestions and isinstance(self.editor, Input):
            self.editor.suggester = SuggestFromList(suggestions)
        self._first_text = self.text

    def compose(self) -> ComposeResult:
        yield from (self._label, self.editor, self._fault)

    def on_descendant_focus(self) -> None:
        self._label.add_class("-focused")

    def on_descendant_blur(self) -> None:
        self._label.remove_class("-focused")

    @property
    def text(self) -> str:
        return self.editor.text if isinstance(self.editor, TextArea) else self.editor.value

    @property
    def is_changed(self) -> bool:
        return self.text != self._first_text

    @property
    def value(self) -> Any:
        """The tool parses what was typed. An empty field is null, or an empty list."""
        if not self.text.strip():
            return None if self.parameter.nullable or self.parameter.default not in ([], {}) else self.parameter.default
        if self.parameter.kind == "json":
            try:
                return jsonio.loads(self.text, "This")
            except Invalid as error:
                raise Invalid(error.message, fields={self.parameter.name: error.message}) from None
        return self.text == "yes" if self.parameter.kind == "switch" else self.text

    def show_fault(self, reason: str) -> None:
        if reason or self._fault.display:
            self._fault.update(fmt.block(f"✗ {reason}"))
            self._fault.display = bool(reason)


def _as_typed(parameter: Parameter, value: Any, clock: Clock) -> str:
    if value in fmt.NOTHING:
        return ""
    if parameter.kind == "json" and isinstance(value, list):
        return "[" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in value) + "]"
    if parameter.kind == "json":
        compact = json.dumps(value, ensure_ascii=False)
        return compact if len(compact) < 50 else fmt.indented(value)
    if parameter.kind == "choice" and isinstance(value, int):
        return PRIORITY_NAMES[value]
    if parameter.kind == "time" and value.endswith("Z") and value[:4].isdigit():
        return datetime.fromisoformat(value).astimezone(clock.zone).strftime("%Y-%m-%d %H:%M")
    return fmt.plain_text(value)


def _editor_for(parameter: Parameter, text: str, blank: str) -> Input | TextArea | Choice:
    if parameter.kind == "switch":
        return Choice(("no", "yes"), text)
    if parameter.kind == "choice":
        return Choice([""] * (parameter.nullable and not parameter.required) + list(parameter.choices), text, blank)
    if parameter.kind in ("long_text", "json") and parameter.name not in _ONE_LINE:
        area = TextArea(text, compact=True, placeholder=parameter.description, highlight_cursor_line=False)
        area.cursor_blink = False
        if len(text) < 200:
            area.move_cursor(area.document.end)
        return area
    is_task = parameter.name in TASK_FIELDS
    box = line_input(text, f"{parameter.description}; ^f searches" if is_task else parameter.description)
    box.password = parameter.name == "secret"
    return box
