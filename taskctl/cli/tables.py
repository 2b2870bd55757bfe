"""Results as Rich tables. Every value goes in as plain text, so none is read as markup."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from textwrap import indent
from typing import Any
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from taskctl.cli.for_people import OWN_OBJECTS, heading, is_empty, is_worth_showing, reworded
from taskctl.cli.invocation import current
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.text import one_line, printable
from taskctl.formats.times import JSON_TIME, local_text
from taskctl.formats.values import PRIORITY_NAMES

_USERS_TEXT = ("title", "description", "content", "notes", "text", "value")
# What a caller needs even when the action shows only a few of its fields.
_ALWAYS_SHOWN = ("duplicate", "next", "run_id", "cancelled_subtasks", "waits_for")
_STYLES = {"urgent": "bold red", "high": "yellow", "in_progress": "cyan", "blocked": "red", "done": "green"}
_STYLES |= {"review": "magenta", "cancelled": "dim", "pending": "yellow", "dead": "red", "error": "red"}
_CELL_CHARACTERS = 300
# Of longer text in a list, the start and the end are shown: a traceback ends with its cause.
_FIRST_LINES, _LAST_LINES = 10, 40


def print_for_people(result: Json, columns: Sequence[str]) -> None:
    painter, result = _Painter(), dict(result)
    warnings = () if "warnings" in painter.asked_for else result.pop("warnings", None) or ()
    if "items" in result:
        next_offset, items = result.pop("next_offset", None), result.pop("items")
        painter.rows(items, columns)
        painter.thing(result)
        if next_offset:
            painter.console.print(Text(f"More rows: add --offset {next_offset} or --all.", "dim"))
    else:
        painter.thing(result, [*columns, *_ALWAYS_SHOWN] if not result.keys().isdisjoint(columns) else ())
    for warning in warnings:
        painter.console.print(Text.assemble(("Warning: ", "yellow"), printable(str(warning))), soft_wrap=True)


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _has_lines(value: Any) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


def _shortened(text: str) -> str:
    lines = text.splitlines()
    if (left_out := len(lines) - _FIRST_LINES - _LAST_LINES) < 2:
        return text
    return "\n".join([*lines[:_FIRST_LINES], f"… {left_out} more lines; --json has them", *lines[-_LAST_LINES:]])


class _Painter:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        self.asked_for = current().fields

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(current().call("board_info")["timezone"])

    def thing(self, thing: Json, chosen: Sequence[str] = ()) -> None:
        """Its short fields, then its long text, then each of its lists."""
        thing = thing if self.asked_for else reworded(thing)
        shown = [name for name, value in thing.items() if is_worth_showing(name, value, self.asked_for)]
        lists = [name for name in shown if _is_rows(thing[name])]
        fields = [name for name in shown if name not in lists and (not chosen or name in chosen)]
        texts = [name for name in fields if _has_lines(thing[name])]
        if short := [name for name in fields if name not in texts]:
            self.console.print(self.grid(thing, short))
        for name in texts + lists:
            self.console.print(Text(f"\n{heading(name).capitalize()}", "bold"))
            if name in texts:
                self.block(thing[name])
            elif any(map(_is_rows, thing[name][0].values())):
                for row in thing[name]:
                    self.thing(row)
            else:
                self.rows(thing[name], ())

    def block(self, text: str) -> None:
        """The terminal wraps it, so that what is copied has the same lines."""
        self.console.print(Text(indent(printable(text.strip("\r\n")), "  ")), soft_wrap=True)

    def rows(self, rows: list[Json], columns: Sequence[str]) -> None:
        if not rows:
            self.console.print(Text("Nothing here.", "dim"))
            return
        offered = [name for name in columns if name in rows[0]] or [name for name in rows[0] if name != "metadata"]
        names = [
            name
            for name in offered
            if name in self.asked_for or any(is_worth_showing(name, row.get(name), self.asked_for) for row in rows)
        ]
        if any(_has_lines(row.get(name)) for row in rows for name in names if name != "title"):
            for row in rows:
                self.record(row, names)
            return
        cells = [[self.cell(row, name, in_list=True) for name in names] for row in rows]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for position, name in enumerate(names):
            is_short = all(row[position].cell_len <= 20 for row in cells)
            table.add_column(Text(heading(name)), no_wrap=is_short and len(names) <= 6, overflow="fold")
        for row_cells in cells:
            table.add_row(*row_cells)
        self.console.print(table)

    def record(self, row: Json, names: list[str]) -> None:
        """A row of a list in which some text has several lines, which a column would be too narrow for."""
        names = [name for name in names if is_worth_showing(name, row.get(name), self.asked_for)]
        texts = [name for name in names if _has_lines(row[name]) or name in ("content", "text", "output", "notes")]
        pairs = [
            Text.assemble((f"{heading(name)} ", "dim"), self.cell(row, name, in_list=True))
            for name in names
            if name not in texts
        ]
        self.console.print(Text("  ").join(pairs))
        for name in texts:
            if name.startswith("previous_"):
                self.console.print(Text(f"{heading(name)}:", "dim"))
            self.block(_shortened(str(row[name])))

    def grid(self, thing: Json, names: Sequence[str], nested: bool = False, own_keys: bool = True) -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim" if nested else "bold")
        grid.add_column(overflow="fold")
        for name in names:
            value = thing[name]
            is_ours = own_keys and name in OWN_OBJECTS
            inner = [
                key
                for key, it in (value.items() if isinstance(value, dict) else ())
                if (is_worth_showing(key, it) if is_ours else not is_empty(it))
            ]
            shown = self.grid(value, inner, True, is_ours) if inner else self.cell(thing, name, in_list=False)
            grid.add_row(Text(heading(name) if own_keys else one_line(name)), shown)
        return grid

    def cell(self, row: Json, name: str, in_list: bool) -> Text:
        value = row.get(name)
        if name.endswith("priority") and isinstance(value, int) and value in PRIORITY_NAMES:
            chosen = row.get("original_priority", value)
            word = PRIORITY_NAMES.get(chosen, str(chosen))
            return Text(word + ("↑" if value < chosen else ""), _STYLES.get(word, ""))
        if name.endswith("usd") and isinstance(value, int | float):
            return Text(f"${value:,.2f}" if value >= 0.01 or not value else f"${value:.4f}")
        if name.endswith("tokens") and isinstance(value, int):
            return Text(f"{value:,}")
        if name.endswith("_rate") and isinstance(value, float):
            return Text(f"{value:.0%}")
        if isinstance(value, str) and name not in _USERS_TEXT and JSON_TIME.fullmatch(value):
            local = local_text(datetime.fromisoformat(value), self.zone)
            return Text(local.rpartition(" ")[0] if in_list else local)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            value = ("\n" if any(" " in str(item) for item in value) and not in_list else ", ").join(map(str, value))
        if isinstance(value, bool):
            value = "yes" if value else "no"
        text = dumps(value).decode() if isinstance(value, dict | list) else "" if value is None else str(value)
        style = _STYLES.get(text, "") if name.endswith("status") else ""
        text += " (triage)" * (in_list and (name, value) == ("status", "todo") and bool(row.get("triage")))
        is_cut = in_list and name not in ("text", "diff")
        return Text(one_line(text, _CELL_CHARACTERS) if is_cut else printable(text), style)
