"""Search as you type, and filters asked for with a form."""

from collections.abc import Hashable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.containers import Horizontal
from textual.widgets import Input, Static

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask, line_input
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.views.base import View
from taskctl.tui.widgets.bars import KeyLine
from taskctl.tui.widgets.rows import Rows


class _FiltersLine(KeyLine, Static):
    pass


class SearchableView(View):
    """A view with a line above it for the search, the filters and a count."""

    action: ClassVar[str]
    # The action's parameters that `f` asks for.
    filter_by: ClassVar[str] = ""
    first_filters: ClassVar[Json] = {}
    can_search: ClassVar[bool] = True

    def __init__(self, api: Api) -> None:
        super().__init__(api)
        self.filters = dict(self.first_filters)
        self.search_box = line_input(placeholder="Type to search")
        self.search_box.can_focus = self.search_box.display = False
        self._filters_line, self.count_line = _FiltersLine(id="filters"), Static(id="count")
        self._searched = ""

    def top_line(self) -> Horizontal:
        self._show_filters()
        return Horizontal(self.search_box, self._filters_line, self.count_line, classes="top-line")

    @property
    def search(self) -> str:
        return self.search_box.value.strip()

    @property
    def is_narrowed(self) -> bool:
        return bool(self.search) or self.filters != self.first_filters

    def restart(self) -> None:
        """Asks again from the top, after the search or the filters changed."""

    @property
    def rows(self) -> Rows:
        raise NotImplementedError

    def let_go(self) -> None:
        self.rows.let_go()

    async def show_row(self, key: Hashable) -> None:
        """The search and the filters give way if they hide it."""
        if not await self.rows.find(key) and self.is_narrowed:
            self.narrow(self.first_filters)
            await self.rows.find(key)

    def commands(self) -> list[Command]:
        offered = [Command("/", "Search", self._start_search, in_footer=False)] if self.can_search else []
        if self.filter_by:
            offered.append(Command("f" if self.can_search else "f /", "Filter", self._ask_filters, in_footer=False))
        if "project" in self.filter_by.split():
            offered.append(Command("@", "Project", self._choose_project, in_footer=False))
        if self.is_narrowed:
            offered.append(Command("escape", "Clear", partial(self.narrow, self.first_filters)))
        return offered

    def narrow(self, filters: Json, search: str = "") -> None:
        self.filters = dict(filters)
        self.search_box.value = self._searched = search
        self.search_box.display = bool(search)
        self._show_filters()
        self.restart()

    def _show_filters(self) -> None:
        chips = [
            Text.assemble((f"{fmt.label(name).lower()}: ", fmt.MUTED), fmt.line(value, "bold magenta"))
            for name, value in self.filters.items()
        ]
        hints = [("/", "search")] * (self.can_search and not self.search_box.display) + [("f", "filter")] * bool(
            self.filter_by
        )
        offers = [
            Text.assemble((key, "bold blue"), (f" {label}", fmt.MUTED)).on(meta={"key": key}) for key, label in hints
        ]
        self._filters_line.update(fmt.joined(*offers, *chips, between="   "))

    def _start_search(self) -> None:
        self.search_box.can_focus = self.search_box.display = True
        self.screen.set_focus(self.search_box, scroll_visible=False)
        self._show_filters()

    def end_search(self, keep: bool) -> None:
        self.screen.set_focus(None)
        self.search_box.can_focus = False
        if not keep:
            self.search_box.value = ""
        self.search_box.display = bool(self.search)
        self._show_filters()
        self.on_input_changed()

    def on_input_changed(self, event: Input.Changed | None = None) -> None:
        if self.search != self._searched:
            self._searched = self.search
            self.restart()

    async def _choose_project(self) -> None:
        """Projects are defined on hosts, so those offered are the ones that open tasks name."""
        rows = await self.api.items("task_query.list", status="open", fields="project", all=True)
        names = sorted({row["project"] for row in rows} - {None})
        options = [(Text("Every project", fmt.MUTED), ""), *((fmt.line(name), name) for name in names)]
        chosen = await ask(Picker("Show", options, lambda typed: None if typed in names else (fmt.line(typed), typed)))
        if chosen is not None:
            others = {name: value for name, value in self.filters.items() if name != "project"}
            self.narrow(others | ({"project": chosen} if chosen else {}), self.search)

    async def check_filters(self, filters: Json) -> None:
        await self.api.call(self.action, **filters, limit=1)

    async def _ask_filters(self) -> None:
        async def check(filters: Json) -> Json:
            given = {name: value for name, value in filters.items() if value not in (False, [])}
            await self.check_filters(given)
            self.narrow(given, self.search)
            return given

        await self.form("Filter", self.action, ask=self.filter_by, start=self.filters, submit=check, is_filter=True)
