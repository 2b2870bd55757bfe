"""A form made from a tool's input model. It stays open, with the faults beside their fields, until the call works."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from rich.console import RenderableType
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.widgets import Input, Static, TextArea

from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.tools.parameters import Parameter, parameters_of
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api, declaration_of
from taskctl.tui.dialogs.base import Confirm, Dialog
from taskctl.tui.dialogs.fields import Choice, Field
from taskctl.tui.widgets.loader import Loader


@dataclass
class FormPlan:
    heading: str
    action: str
    # What to read before answering.
    intro: str = ""
    # The parameters to ask for, in order. `...` stands for all the others that are not fixed, and `-name` drops one.
    ask: str = "..."
    fixed: Json = field(default_factory=dict)
    # The thing being edited. Only the fields that were changed are sent.
    editing: Json | None = None
    # Values to start from. They are sent even if left alone.
    start: Json = field(default_factory=dict)
    # Questions that are not parameters of the action, or that replace one's description.
    extra: Sequence[Parameter] = ()
    suggestions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Replaces the call of the action.
    submit: Callable[[Json], Awaitable[Json]] | None = None
    # Given every field's value after each change, and shown beside the fields.
    preview: Callable[[Json], Awaitable[RenderableType]] | None = None

    def parameters(self) -> list[Parameter]:
        known = {it.name: it for it in (*parameters_of(declaration_of(self.action).model), *self.extra)}
        named = self.ask.split()
        others = [name for name in known if not {name, f"-{name}"} & {*named, *self.fixed}]
        return [known[name] for word in named if word[0] != "-" for name in (others if word == "..." else [word])]


class _Preview(Loader, Static):
    def __init__(self, form: "Form") -> None:
        super().__init__()
        self.form = form

    async def load(self) -> None:
        assert self.form.plan.preview
        shown = await self.form.plan.preview(self.form.values(every=True))
        self.update(shown)

    def load_failed(self, error: TaskctlError) -> None:
        self.update(fmt.block(f"✗ {error.message}", "red"))


class Form(Dialog[Json]):
    """Dismissed with the tool's result."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "cancel", priority=True),
        Binding("ctrl+s", "submit", priority=True),
        Binding("enter", "enter", priority=True),
        Binding("tab", "step(1)", priority=True),
        Binding("shift+tab", "step(-1)", priority=True),
        Binding("down", "arrow(1)", priority=True),
        Binding("up", "arrow(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
    ]

    def __init__(self, api: Api, plan: FormPlan) -> None:
        super().__init__(plan.heading)
        self.api, self.plan = api, plan
        known = (plan.editing or {}) | plan.start
        self.fields = {
            it.name: Field(it, known.get(it.name, it.default), api, plan.suggestions.get(it.name, ()))
            for it in plan.parameters()
        }
        self._fault = Static(classes="fault")
        self._preview = _Preview(self)
        self.set_class(plan.preview is not None, "-previewed")

    def compose(self) -> ComposeResult:
        save = "⏎ Save" if not self._is_multiline(*self.fields.values()) else "^s Save"
        with self.frame({save: "submit", "tab Next": "step(1)", "esc Cancel": "cancel"}):
            if self.plan.intro:
                yield Static(fmt.block(self.plan.intro), id="intro")
            with Container(id="halves"):
                yield VerticalScroll(*self.fields.values(), id="fields", can_focus=False)
                if self.plan.preview:
                    yield VerticalScroll(self._preview, id="preview", can_focus=False)
            yield self._fault

    def on_mount(self) -> None:
        self._changed()

    @on(Input.Changed)
    @on(TextArea.Changed)
    @on(Choice.Changed)
    def _changed(self) -> None:
        if self.plan.preview:
            self._preview.reload()

    @staticmethod
    def _is_multiline(*fields: Field) -> bool:
        return any(isinstance(it.editor, TextArea) and it.parameter.name not in _REMARKS for it in fields)

    @property
    def _focused_field(self) -> Field:
        return next((it for it in self.fields.values() if it.editor is self.focused), next(iter(self.fields.values())))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Within long text, Enter and the arrows keep their usual meaning."""
        editor = self._focused_field.editor
        if action == "arrow" and isinstance(editor, TextArea):
            edge = (
                editor.navigator.is_last_wrapped_line if parameters[0] == 1 else editor.navigator.is_first_wrapped_line
            )
            return edge(editor.cursor_location)
        return action != "enter" or not self._is_multiline(self._focused_field)

    def action_step(self, by: int) -> None:
        fields = list(self.fields.values())
        self._focus(fields[(fields.index(self._focused_field) + by) % len(fields)])

    action_arrow = action_step

    def action_page(self, by: int) -> None:
        pane = self.query_one("#preview" if self.plan.preview else "#fields")
        pane.scroll_relative(y=by * (pane.size.height - 1), animate=False)

    def _focus(self, target: Field) -> None:
        self.set_focus(target.editor, scroll_visible=False)
        self.call_after_refresh(target.scroll_visible, animate=False)

    def values(self, *, every: bool = False) -> Json:
        sent = [it for name, it in self.fields.items() if every or it.is_changed or name in self.plan.start]
        if not every and (empty := [it for it in sent if self.plan.editing and it.value is None]):
            # A null would count as "not given", and the old value would stay without a word.
            faults = {it.parameter.name: "cannot be empty" for it in empty if not it.parameter.nullable}
            if faults:
                raise Invalid("A field cannot be empty", fields=faults)
        values = {it.parameter.name: it.value for it in sent}
        return {name: value for name, value in values.items() if value is not None or self.plan.editing}

    def show_faults(self, error: TaskctlError | None) -> None:
        faults: dict[str, str] = {}
        for place, reason in (error.fields if error else {}).items():
            name, _, within = place.partition(".")
            faults[name] = f"{within}: {reason}" if within else reason
        for name, it in self.fields.items():
            it.show_fault(faults.get(name, ""))
        self._fault.display = bool(error) and not (faults and faults.keys() <= self.fields.keys())
        if error:
            self._fault.update(fmt.block(f"✗ {error.message} {error.hint or ''}"))
        if first := next((it for name, it in self.fields.items() if name in faults), None):
            self._focus(first)

    def action_submit(self) -> None:
        if not self.is_busy:
            self.is_busy = True
            self.run_worker(self._submit())

    action_enter = action_submit

    async def _submit(self) -> None:
        try:
            arguments = self.values() | self.plan.fixed
            send = self.plan.submit or (lambda given: self.api.call(self.plan.action, **given))
            self.action_answer(await send(arguments))
        except TaskctlError as error:
            self.show_faults(error)
        finally:
            self.is_busy = False

    def action_cancel(self) -> None:
        if any(it.is_changed and len(it.text) > _WORTH_ASKING for it in self.fields.values()):
            self.app.push_screen(
                Confirm("Discard what you typed?"), lambda sure: self.action_answer(None) if sure else None
            )
        else:
            self.action_answer(None)


# Text that is seldom more than a sentence, so that Enter saves it.
_REMARKS = ("note", "notes", "reason", "message", "value")
_WORTH_ASKING = 20
