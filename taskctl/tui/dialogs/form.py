"""A form made from a tool's input model. It stays open, with the faults beside their fields, until the call works."""

from collections.abc import Awaitable
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.events import Click
from textual.widgets import Input, TextArea

from taskctl.errors import Invalid, TaskctlError
from taskctl.formats.jsonio import Json
from taskctl.formats.versions import NEW
from taskctl.tools.parameters import parameters_of
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api, declaration_of
from taskctl.tui.dialogs.base import Confirm, Dialog, confirm
from taskctl.tui.dialogs.choice import Choice
from taskctl.tui.dialogs.faults import faults_by_field, in_plain_words
from taskctl.tui.dialogs.fields import TASK_FIELDS, Field
from taskctl.tui.dialogs.form_plan import FormPlan
from taskctl.tui.dialogs.task_picker import task_picker
from taskctl.tui.messages import Edited
from taskctl.tui.versions import Changed, if_unchanged, is_stale
from taskctl.tui.widgets.loader import Loader
from taskctl.tui.widgets.pane import Pane


class _Preview(Pane, Loader):
    def __init__(self, form: "Form") -> None:
        super().__init__(id="preview")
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
        Binding("ctrl+f", "find_task", priority=True),
    ]

    def __init__(self, api: Api, plan: FormPlan) -> None:
        super().__init__(plan.heading)
        self.api, self.plan = api, plan
        known, blank = (plan.editing or {}) | plan.start, "any" if plan.is_filter else "none"
        self.fields = {
            it.name: Field(it, known.get(it.name, it.default), api, plan.suggestions.get(it.name, ()), blank)
            for it in plan.parameters()
        }
        next(iter(self.fields.values())).prepare()
        self._fault = Pane(classes="fault")
        self._preview = _Preview(self)
        self.set_class(plan.preview is not None, "-previewed")

    @property
    def has_unsaved(self) -> bool:
        return not self.plan.is_filter and any(it.is_changed for it in self.fields.values())

    def compose(self) -> ComposeResult:
        save = "⏎ Save" if not self._is_multiline(*self.fields.values()) else "^s Save"
        with self.frame({save: "submit", "tab Next": "step(1)", "esc Cancel": "cancel"}):
            if self.plan.intro:
                yield Pane(fmt.block(self.plan.intro, whole=True), id="intro")
            with Container(id="halves"):
                yield VerticalScroll(*self.fields.values(), id="fields", can_focus=False)
                if self.plan.preview:
                    yield self._preview
            yield self._fault

    def on_mount(self) -> None:
        self._changed()

    @on(Input.Changed)
    @on(TextArea.Changed)
    @on(Choice.Changed)
    def _changed(self) -> None:
        self.post_message(Edited())
        if self.plan.preview:
            self._preview.reload()

    @staticmethod
    def _is_multiline(*fields: Field) -> bool:
        return any(it.is_long and it.parameter.name not in _REMARKS for it in fields)

    @property
    def _focused_field(self) -> Field:
        return next(
            (it for it in self.fields.values() if it.editor is self.focused is not None),
            next(iter(self.fields.values())),
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Within long text, Enter and the arrows keep their usual meaning."""
        editor = self._focused_field.editor
        if action == "arrow" and isinstance(editor, TextArea):
            edge = (
                editor.navigator.is_last_wrapped_line if parameters[0] == 1 else editor.navigator.is_first_wrapped_line
            )
            return edge(editor.cursor_location)
        return action != "enter" or not self._is_multiline(self._focused_field)

    async def action_step(self, by: int) -> None:
        fields = list(self.fields.values())
        await self._focus(fields[(fields.index(self._focused_field) + by) % len(fields)])

    action_arrow = action_step

    def action_find_task(self) -> None:
        field, box = self._focused_field, self._focused_field.editor

        def take(task: Json | None) -> None:
            if task and isinstance(box, Input):
                others = [box.value.strip(", ")] if field.parameter.kind == "list" else []
                box.value = ", ".join(filter(None, [*others, str(task["id"])]))
                box.action_end()

        if field.parameter.name in TASK_FIELDS:
            self.app.push_screen(task_picker(self.api, fmt.label(field.parameter.name)), take)

    async def on_click(self, event: Click) -> None:
        if isinstance(event.widget, Field):
            await self._focus(event.widget)
            if isinstance(event.widget.editor, Choice):
                event.widget.editor.on_click(event)

    async def _focus(self, target: Field) -> None:
        self.set_focus(await target.open(), scroll_visible=False)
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

    async def show_faults(self, error: TaskctlError) -> None:
        faults = faults_by_field(error)
        parameters = [*parameters_of(declaration_of(self.plan.action).model), *self.plan.extra]
        for name, it in self.fields.items():
            await it.show_fault(in_plain_words(faults.get(name, ""), parameters))
        self._fault.display = not (faults and faults.keys() <= self.fields.keys())
        self._fault.update(
            fmt.block(f"✗ {in_plain_words(error.message, parameters)}\n{error.hint or ''}".strip(), "red")
        )
        if first := next((it for name, it in self.fields.items() if name in faults), None):
            await self._focus(first)

    def action_submit(self) -> None:
        if not self.is_busy:
            self.is_busy = True
            self.run_worker(self._submit())

    action_enter = action_submit

    async def _submit(self) -> None:
        try:
            if empty := [name for name, it in self.fields.items() if it.parameter.required and not it.text.strip()]:
                raise Invalid("A field is required", fields=dict.fromkeys(empty, "required"))
            changes = self.values()
            question = self.plan.warn and self.plan.warn(changes)
            if (not question or await confirm(question)) and (result := await self._save(changes)) is not None:
                self.action_answer(result)
        except TaskctlError as error:
            await self.show_faults(error)
        finally:
            self.is_busy = False

    async def _save(self, changes: Json) -> Json | None:
        """None if the person chose to keep what another wrote."""
        plan, seen, is_new = self.plan, self.plan.editing or {}, self.plan.is_new

        def send(version: str | None) -> Awaitable[Json]:
            arguments = changes | plan.fixed | ({"if_version": version} if version else {})
            return plan.submit(arguments) if plan.submit else self.api.call(plan.action, **arguments)

        while True:
            try:
                return await (
                    if_unchanged(seen, changes, plan.look, send) if plan.look else send(NEW if is_new else None)
                )
            except Changed as changed:
                theirs = "\n\n".join(f"{fmt.label(name)}: {fmt.plain_text(it)}" for name, it in changed.now.items())
                question = f"Replace what someone else saved while you were editing?\n\n{theirs}"
                seen = seen | changed.now
            except TaskctlError as error:
                if not (is_new and is_stale(error)):
                    raise
                question, is_new = f"{error.message}. Overwrite it with what you typed?", False
            if not await confirm(question):
                return None

    def action_cancel(self) -> None:
        if self.has_unsaved:
            self.app.push_screen(
                Confirm("Discard what you typed?"), lambda sure: self.action_answer(None) if sure else None
            )
        else:
            self.action_answer(None)


# Text that is seldom more than a sentence, so that Enter saves it.
_REMARKS = ("note", "notes", "reason", "message", "value")
