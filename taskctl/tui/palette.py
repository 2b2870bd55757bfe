"""Finding commands: the help and the palette."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.columns import Columns
from rich.text import Text

from taskctl.tui import paint
from taskctl.tui.commands import Command
from taskctl.tui.dialogs import Pick, Reader

if TYPE_CHECKING:
    from taskctl.tui.app import Shell

_IN_FORMS = {"tab ↓ ↑": "Another field", "← →": "Change a choice", "^s ⏎": "Save", "esc": "Cancel"}


async def show_help(shell: "Shell") -> None:
    def keys_of(commands: Sequence[Command]) -> dict[str, str]:
        return {
            " ".join(it.shown_keys): it.label
            for it in commands
            if it.keys and not it.keys.isdigit() and shell.link.may(it.action)
        }

    parts = {
        "Here": keys_of(shell.view.commands()),
        "Everywhere": {"1-9": "Go to a tab"} | keys_of(shell.global_commands()),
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
    await shell.ask(Reader("Keys", paint.sections(*listed)))


async def show_palette(shell: "Shell") -> None:
    def task_by_number(typed: str) -> tuple[Text, Command] | None:
        if found := re.fullmatch(r"#?([0-9]{1,18})", typed):
            return Text(f"Open task #{found[1]}"), Command("", "", partial(shell.open_task, int(found[1])))
        return None

    pages = [
        Command("", f"Go to {tab.title} › {page}", partial(shell.show, tab.title, page))
        for tab in shell.tabs
        for page in tab.pages
        if page
    ]
    options = [
        (Text.assemble(f"{it.label:<44}", ("".join(it.shown_keys[:1]), paint.MUTED)), it)
        for it in [*shell.commands(), *pages]
        if not it.is_movement
    ]
    if chosen := await shell.ask(Pick("Commands, or a task's number", options, task_by_number)):
        shell.start(chosen.run)
