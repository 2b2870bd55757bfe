"""One parameter of a tool, as a line of a form."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.geometry import Size
from textual.strip import Strip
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
from taskctl.tui.dialogs.choice import Choice, drawn_choices

# These may be long, but are seldom more than a few words.
_ONE_LINE = ("secret", "task_title_template", "task_priority_expr", "external_ref_id_expr")
# As in the stylesheet.
_LABEL_WIDTH = 22
TASK_FIELDS = ("depends_on", "parent_task_id", "task_id")


class Field(Widget):
    """Until it is first used it only draws its value, since mounting every editor would make a form slow to open."""

    COMPONENT_CLASSES = {"field--box"}  # noqa: RUF012

    def __init__(
        self, parameter: Parameter, value: Any, clock: Clock, suggestions: Sequence[str] = (), blank: str = "none"
    ) -> None:
        super().__init__()
        self.parameter, self._suggestions, self._blank = parameter, suggestions or parameter.choices, blank
        self._heading = fmt.label(parameter.name) + "*" * parameter.required
        self._first_text = printable(_as_typed(parameter, value, clock))
        self.is_long = parameter.kind in ("long_text", "json") and parameter.name not in _ONE_LINE
        self.editor: Input | TextArea | Choice | None = None
        self.set_class(self.is_long, "-long")

    def compose(self) -> ComposeResult:
        if self.editor is None and self._first_text and (self.is_long or "\n" in self._first_text):
            self.prepare()
        if self.editor is not None:
            yield from (self._label, self.editor, self._fault)

    def prepare(self) -> Input | TextArea | Choice:
        """Gives it its editor. After it is mounted, `open` does that."""
        self._label, self._fault = Static(Text(self._heading), classes="label"), Static(classes="fault")
        self.editor = self._new_editor()
        self._first_text = self.text
        return self.editor

    async def open(self) -> Input | TextArea | Choice:
        if self.editor is None:
            editor = self.prepare()
            await self.mount(self._label, editor, self._fault)
            return editor
        return self.editor

    @property
    def _choices(self) -> list[str]:
        it, value = self.parameter, self._first_text
        if it.kind not in ("switch", "choice"):
            return []
        listed = ["no", "yes"] if it.kind == "switch" else [""] * (it.nullable and not it.required) + list(it.choices)
        return listed if value in listed or not value else [value, *listed]

    @property
    def _placeholder(self) -> str:
        return self.parameter.description + "; ^f searches" * (self.parameter.name in TASK_FIELDS)

    def _new_editor(self) -> Input | TextArea | Choice:
        text = self._first_text
        if self._choices:
            return Choice(self._choices, text, self._blank)
        if self.is_long:
            area = TextArea(text, compact=True, placeholder=self._placeholder, highlight_cursor_line=False)
            area.cursor_blink = False
            if len(text) < 200:
                area.move_cursor(area.document.end)
            return area
        box = line_input(text, self._placeholder)
        box.password = self.parameter.name == "secret"
        if self._suggestions:
            box.suggester = SuggestFromList(self._suggestions)
        return box

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 if self.editor is None else super().get_content_height(container, viewport, width)

    def render_line(self, y: int) -> Strip:
        plain, width = self.rich_style, self.size.width - _LABEL_WIDTH
        if self.editor is not None:
            return Strip.blank(self.size.width, plain)
        if self._choices:
            value = drawn_choices(self._choices, self._first_text, self._blank, width)
        else:
            value = fmt.line(self._first_text) or fmt.line(self._placeholder, f"italic {fmt.MUTED}")
            value = fmt.fitted(Text() if y else value, width)
            value.stylize(Style(bgcolor=self.get_component_rich_style("field--box").bgcolor))
        label = fmt.fitted(fmt.line("" if y else self._heading, fmt.MUTED), _LABEL_WIDTH - 1)
        line = fmt.fitted(Text.assemble(label, " ", value), self.size.width)
        return Strip(Segment.apply_style(line.render(self.app.console), plain))

    def on_descendant_focus(self) -> None:
        self._label.add_class("-focused")

    def on_descendant_blur(self) -> None:
        self._label.remove_class("-focused")

    @property
    def text(self) -> str:
        if self.editor is None:
            return self._first_text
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

    async def show_fault(self, reason: str) -> None:
        if reason or (self.editor is not None and self._fault.display):
            await self.open()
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
