"""What every view has: the board's tools, its keys, and ways to ask and tell the person."""

from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any

from taskctl.formats.jsonio import Json
from taskctl.tui.api import Api
from taskctl.tui.commands import Command
from taskctl.tui.copying import choose_part, whole_text
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.form import Form
from taskctl.tui.dialogs.form_plan import FormPlan
from taskctl.tui.dialogs.reader import Pager
from taskctl.tui.messages import Copy, Done, GoBack, Navigation, Note, OpenTask, ShowPage
from taskctl.tui.widgets.box import Box
from taskctl.tui.widgets.loader import Loader


class View(Box, Loader):
    """What fills the space between the tabs and the footer."""

    # The areas of events after which it reloads.
    areas: tuple[str, ...] = ()
    was_shown = _is_behind = False

    def __init__(self, api: Api) -> None:
        super().__init__()
        self.api = api

    def commands(self) -> list[Command]:
        return []

    @property
    def is_waiting(self) -> bool:
        """Whether a key would now act on something that is still on its way."""
        return False

    def say(self, text: str, result: Json, *, moves_on: bool = False) -> None:
        """Reports what a tool did, with its warnings. `moves_on` is for an action that may take its row away."""
        warnings = [*result.get("warnings", ()), *filter(None, [result.get("warning")])]
        self.post_message(Done(text, warnings))
        if moves_on:
            self.let_go()
        self.catch_up()

    def catch_up(self) -> None:
        """Reloads, and keys wait for that, since they would name a version that the person has just replaced."""
        self._is_behind = True
        self.reload()

    @property
    def is_behind(self) -> bool:
        self._is_behind = self._is_behind and self.has_loads
        return self._is_behind

    def note(self, text: str) -> None:
        self.post_message(Note(text))

    def copy(self, text: str) -> None:
        self.post_message(Copy(text))

    def let_go(self) -> None:
        """If the row under the cursor now leaves, the cursor may pass to the next."""

    async def show_new_task(self, task_id: int) -> None:
        await self.go_to("Tasks", row=task_id)

    def text_commands(self, key: object, look: Callable[[], Awaitable[Json]]) -> list[Command]:
        """Copying from a row, and reading it uncut."""

        async def copy_part() -> None:
            if text := await choose_part(await look()):
                self.copy(text)

        async def read() -> None:
            await ask(Pager("Whole text", whole_text(await look())))

        hidden = partial(Command, in_footer=False)
        return [
            hidden("y", "Copy its id", partial(self.copy, str(key))),
            hidden("Y", "Copy a part", copy_part),
            hidden("V", "Whole text", read),
        ]

    async def form(self, heading: str, action: str, **plan: Any) -> Json | None:
        """Takes the fields of `FormPlan`. Gives the tool's result, or None if cancelled."""
        # In an outage the form opens without suggestions, and can be sent when the board is back.
        agents = () if self.api.is_out_of_reach else await self.api.agent_ids()
        named = dict.fromkeys(("assigned_to_agent", "assigned_to", "agent_id", "agentId", "reports_to"), agents)
        suggestions = named | dict.fromkeys(("to_agent", "from_agent"), ("human", *agents))
        result = await ask(Form(self.api, FormPlan(heading, action, suggestions=suggestions, **plan)))
        self.reload()
        return result

    async def go_to(self, tab: str, page: str | None = None, filters: Json | None = None, row: Hashable = None) -> None:
        await self._navigate(ShowPage(tab, page, filters, row))

    async def open_task(self, task_id: int) -> None:
        await self._navigate(OpenTask(await self.api.call("task_query.get", id=task_id)))

    async def go_back(self) -> None:
        await self._navigate(GoBack())

    async def _navigate(self, message: Navigation) -> None:
        if self.post_message(message):
            await message.arrived.wait()
