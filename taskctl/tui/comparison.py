"""Agents' values side by side, with a mark on every line where they differ."""

import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from rich.table import Table
from rich.text import Text

from taskctl.formats.jsonio import Json
from taskctl.tui import formatting as fmt

_MOST_LINES = 300
# Lines that all agree on are left out of a long value, except this near to a difference.
_NEAR = 3
# A line, and what must be the same in another value for it to count as shared.
Line = tuple[str, Hashable]


def side_by_side(outputs: Json) -> Table:
    versions = {agent: _lines_of(value) for agent, value in outputs.items()}
    table = Table.grid(padding=(0, 2), expand=True)
    for _ in versions:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*(fmt.line(agent, "bold cyan") for agent in versions))
    table.add_row(*(fmt.lines(_marked(lines, list(versions.values()))) for lines in versions.values()))
    return table


def _lines_of(value: Any) -> list[Line]:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return list(_json_lines(json.loads(value), (), ""))
    if isinstance(value, str):
        return [(line, line) for line in value.strip().splitlines() or [""]]
    return list(_json_lines(value, (), ""))


def _json_lines(value: Any, path: tuple[Hashable, ...], name: str) -> Iterator[Line]:
    """A line is shared only at the same path, so values that have changed places differ."""
    indent = "  " * len(path)
    if not value or not isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        yield f"{indent}{name}{text}", (path, text) if path else text
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    yield f"{indent}{name}{opening}", (path, opening)
    for key, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
        label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(value, dict) else ""
        yield from _json_lines(item, (*path, key), label)
    yield f"{indent}{closing}", (path, closing)


def _differing(lines: list[Line], versions: list[list[Line]]) -> set[int]:
    own, found = [key for _, key in lines], set[int]()
    for other in versions:
        if other is not lines:
            blocks = SequenceMatcher(None, own, [key for _, key in other]).get_matching_blocks()
            found |= set(range(len(own))).difference(*(range(it.a, it.a + it.size) for it in blocks))
    return found


def _marked(lines: list[Line], versions: list[list[Line]]) -> Iterator[Text]:
    differing = _differing(lines, versions)
    near = {at + by for at in differing for by in range(-_NEAR, _NEAR + 1)}
    shown = [at for at in range(len(lines)) if len(lines) <= 30 or at in near][:_MOST_LINES]
    texts = {
        at: fmt.block(f"≠ {lines[at][0]}", "yellow") if at in differing else fmt.block(f"  {lines[at][0]}")
        for at in shown
    }
    return fmt.with_gaps(texts, len(lines), "V shows all")
