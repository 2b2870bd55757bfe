"""Choosing one of a list."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList, Static

from taskctl.errors import TaskctlError
from taskctl.tui import formatting as fmt
from taskctl.tui.dialogs.base import Dialog, line_input
from taskctl.tui.widgets.pane import Pane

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
        self._remark = Static(classes="remark")
        self._narrow()

    def compose(self) -> ComposeResult:
        with self.frame({"⏎ Choose": "choose", "esc Cancel": "answer(None)"}):
            yield from (*self.above(), self._box, self._list, self._remark)

    def above(self) -> ComposeResult:
        return ()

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
        self._show((sorted(found, key=closeness) if words else found) + ([invented] if invented else []))

    def _show(self, options: list[tuple[Text, T]], remark: str = "") -> None:
        self._shown = options
        self._remark.update(fmt.line(remark or ("" if options else "Nothing matches.")))
        self._remark.display = bool(remark) or not options
        self._list.set_options(text for text, _ in self._shown)
        self._list.highlighted = 0 if self._shown else None

    def on_input_changed(self) -> None:
        self._narrow()

    async def action_step(self, by: int) -> None:
        self._narrow()
        if self._shown:
            self._list.highlighted = ((self._list.highlighted or 0) + by) % len(self._shown)

    async def action_choose(self) -> None:
        self._narrow()
        if self._list.highlighted is not None:
            self.action_answer(self._shown[self._list.highlighted][1])

    async def on_option_list_option_selected(self) -> None:
        await self.action_choose()


class SearchPicker(Picker[T]):
    """One of more than could be listed. `find` gives the first matches for what was typed, and whether more match."""

    def __init__(self, heading: str, find: Callable[[str], Awaitable[tuple[list[tuple[Text, T]], bool]]]) -> None:
        self._find, self._searched = find, asyncio.Lock()
        super().__init__(heading, [])
        self._box.placeholder = "Words, or a number"
        self._show([], "…")

    def on_mount(self) -> None:
        self.on_input_changed()

    def _narrow(self) -> None:
        pass

    def on_input_changed(self) -> None:
        self.run_worker(self._search)  # type: ignore[arg-type]

    async def _search(self) -> None:
        async with self._searched:
            if (typed := self._box.value.strip()) == self._typed:
                return
            try:
                options, has_more = await self._find(typed)
                self._show(options, "… and more. Type to narrow." * has_more)
            except TaskctlError as error:
                self._show([], f"✗ {error.message}")
            self._typed = typed

    async def action_step(self, by: int) -> None:
        await self._search()
        await super().action_step(by)

    async def action_choose(self) -> None:
        await self._search()
        await super().action_choose()


class AnswerPicker(Picker[str]):
    """A question's options. What is typed is an answer of its own, even where an option contains it."""

    def __init__(self, heading: str, question: str, options: Sequence[str]) -> None:
        self._question = Pane(fmt.block(question, whole=True), id="intro")
        super().__init__(heading, [(fmt.line(it), it) for it in options])
        self._box.placeholder = "Choose, or type your own answer"

    def above(self) -> ComposeResult:
        yield self._question

    def _narrow(self) -> None:
        if (typed := self._box.value.strip()) != self._typed:
            self._typed = typed
            self._show([(fmt.line(f"“{typed}”"), typed)] * bool(typed) + list(self._options))
