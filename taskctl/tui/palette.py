"""Finding commands: the help and the palette."""

import re
from collections.abc import Sequence
from functools import partial

from rich.columns import Columns
from rich.text import Text

from taskctl.tui import formatting as fmt
from taskctl.tui.commands import Command
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.picker import Picker
from taskctl.tui.dialogs.reader import Reader
from taskctl.tui.tabs import Tab
from taskctl.tui.views.base import View

_IN_FORMS = {"tab ↓ ↑": "Another field", "← →": "Change a choice", "^s ⏎": "Save", "esc": "Cancel"}


async def show_help(here: Sequence[Command], everywhere: Sequence[Command]) -> None:
    def keys_of(commands: Sequence[Command]) -> dict[str, str]:
        return {" ".join(it.shown_keys): it.label for it in commands if it.keys and not it.keys.isdigit()}

    parts = {
        "Here": keys_of(here),
        "Everywhere": {"1-9": "Go to a tab"} | keys_of(everywhere),
        "In forms": _IN_FORMS,
    }
    listed = [
        (
            heading,
            Columns(
                [Text.assemble((f"{keys:>15} ", "bold"), f"{label:<18}") for keys, label in labels.items()],
                padding=(0, 1),
            ),
        )
        for heading, labels in parts.items()
    ]
    await ask(Reader("Keys", fmt.sections(*listed)))


async def choose_command(commands: Sequence[Command], tabs: Sequence[Tab], view: View) -> Command | None:
    def task_by_number(typed: str) -> tuple[Text, Command] | None:
        if found := re.fullmatch(r"#?([0-9]{1,18})", typed):
            return Text(f"Open task #{found[1]}"), Command("", "", partial(view.open_task, int(found[1])))
        return None

    pages = [
        Command("", f"Go to {tab.title} › {page}", partial(view.go_to, tab.title, page))
        for tab in tabs
        for page in tab.pages
        if page
    ]
    options = [
        (Text.assemble(f"{it.label:<44}", ("".join(it.shown_keys[:1]), fmt.MUTED)), it)
        for it in [*commands, *pages]
        if not it.is_movement
    ]
    return await ask(Picker("Commands, or a task's number", options, task_by_number))
