"""Results as Rich tables. Every value goes in as plain text, so none is read as markup."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from taskctl.cli.invocation import current
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.text import one_line, printable
from taskctl.formats.times import local_text
from taskctl.formats.values import PRIORITY_NAMES

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_USERS_TEXT = ("title", "description", "content", "notes", "text", "value")
_HEADINGS = {"assigned_to_agent": "assignee", "agent_id": "agent", "task_id": "task", "trigger_condition": "trigger"}
_HEADINGS |= {"created_at": "created", "current_status": "status", "time_spent_minutes": "minutes"}
_STYLES = {"urgent": "bold red", "high": "yellow", "in_progress": "cyan", "blocked": "red", "done": "green"}
_STYLES |= {"cancelled": "dim", "pending": "yellow", "dead": "red", "error": "red"}
_NOTHING: tuple[Any, ...] = (None, "", [], {})


def print_for_people(result: Json, columns: Sequence[str]) -> None:
    console, painter = Console(highlight=False), _Painter()
    if "items" not in result:
        console.print(painter.details(result, shown_names=[name for name in columns if name in result]))
        for name, value in result.items():
            if not _is_rows(value):
                continue
            console.print(Text(f"\n{_heading(name).capitalize()}", "bold"))
            if any(map(_is_rows, value[0].values())):
                for row in value:
                    print_for_people(row, ())
            else:
                console.print(painter.rows(value, ()))
        return
    console.print(painter.rows(result["items"], columns) if result["items"] else Text("Nothing here.", "dim"))
    if rest := {name: value for name, value in result.items() if name not in ("items", "next_offset")}:
        console.print(painter.details(rest))
    if result.get("next_offset"):
        console.print(Text(f"More rows: add --offset {result['next_offset']} or --all.", "dim"))


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _heading(name: str) -> str:
    return one_line(_HEADINGS.get(name, name).replace("_", " "))


class _Painter:
    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(current().call("board_info")["timezone"])

    def rows(self, rows: list[Json], columns: Sequence[str]) -> Table:
        names = [name for name in columns if name in rows[0]] or [
            name for name in rows[0] if name != "metadata" and any(row.get(name) not in _NOTHING for row in rows)
        ]
        cells = [[self.cell(row, name, in_list=True) for name in names] for row in rows]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for position, name in enumerate(names):
            is_short = all(row[position].cell_len <= 20 for row in cells)
            table.add_column(Text(_heading(name)), no_wrap=is_short and len(names) <= 6, overflow="fold")
        for row in cells:
            table.add_row(*row)
        return table

    def details(self, thing: Json, nested: bool = False, shown_names: Sequence[str] = ()) -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(style="dim" if nested else "bold")
        grid.add_column(overflow="fold")
        for name, value in thing.items():
            if value in _NOTHING or (_is_rows(value) and not nested) or name not in (shown_names or thing):
                continue
            shown: RenderableType = (
                self.details(value, True)
                if isinstance(value, dict) and value
                else self.cell(thing, name, in_list=False)
            )
            grid.add_row(Text(one_line(name) if nested else _heading(name)), shown)
        return grid

    def cell(self, row: Json, name: str, in_list: bool) -> Text:
        value = row.get(name)
        if name.endswith("priority") and isinstance(value, int) and value in PRIORITY_NAMES:
            chosen = row.get("original_priority", value)
            word = PRIORITY_NAMES.get(chosen, str(chosen))
            return Text(word + ("↑" if value < chosen else ""), _STYLES.get(word, ""))
        if isinstance(value, str) and name not in _USERS_TEXT and _TIME.fullmatch(value):
            local = local_text(datetime.fromisoformat(value), self.zone)
            return Text(local.rpartition(" ")[0] if in_list else local)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            value = ("\n" if any(" " in str(item) for item in value) and not in_list else ", ").join(map(str, value))
        if isinstance(value, bool):
            value = "yes" if value else "no"
        text = dumps(value).decode() if isinstance(value, dict | list) else "" if value is None else str(value)
        style = _STYLES.get(text, "") if name.endswith("status") else ""
        return Text(one_line(text, 300) if in_list and name not in ("text", "diff") else printable(text), style)
