"""What the copy keys take from a row."""

import re
from collections.abc import Iterator

from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt
from taskctl.tui.dialogs.base import ask
from taskctl.tui.dialogs.picker import Picker

# In backticks, or from the program's name to the end of the line.
_COMMAND = re.compile(r"`([^`\n]+ [^`\n]+)`|(?:^ *|: )((?:taskctl|git) [^\n]+)", re.M)


def whole_text(row: Json) -> str:
    """Every field, uncut and as it was typed."""
    parts = ((fmt.label(name), "\n".join(_spelled_out(value))) for name, value in _filled(row))
    return "\n".join(f"\n{name}:\n{text}\n" if "\n" in text else f"{name}: {text}" for name, text in parts)


def _filled(row: Json) -> list[tuple[str, object]]:
    return [(name, value) for name, value in row.items() if value not in fmt.NOTHING and name != "version"]


def _spelled_out(value: object) -> Iterator[str]:
    if isinstance(value, list) and all(isinstance(it, dict) for it in value):
        yield from ("  " + whole_text(it).replace("\n", "\n  ") + "\n" for it in value)
    else:
        yield fmt.indented(value) if isinstance(value, dict) else fmt.plain_text(value)


async def choose_part(row: Json) -> str | None:
    commands = dict.fromkeys(quoted or bare for quoted, bare in _COMMAND.findall(whole_text(row)))
    parts = [("Command", it) for it in commands]
    parts += [(fmt.label(name), "\n".join(_spelled_out(value))) for name, value in _filled(row)]
    options = [(Text.assemble((f"{name:<14}  ", fmt.MUTED), fmt.line(text)), text) for name, text in parts]
    chosen: str | None = await ask(Picker("Copy", options))
    return chosen
