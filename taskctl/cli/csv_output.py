"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from taskctl.cli.output import print_bytes
from taskctl.formats.jsonio import Json, dumps
from taskctl.formats.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def print_csv(result: Json, columns_when_empty: Sequence[str]) -> None:
    """A list gives its rows. Any other result gives a row for each of its values."""
    rows = result["items"] if "items" in result else list(_flattened(result))
    names = list(dict.fromkeys(name for row in rows for name in row)) or list(columns_when_empty)
    if not names:
        return
    text = io.StringIO()
    csv.writer(text).writerows([names, *([_cell(row.get(name)) for name in names] for row in rows)])
    # Excel reads UTF-8 only behind a byte order mark, which scripts would rather not meet.
    print_bytes(text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig"))


def _flattened(result: Json, prefix: str = "") -> Iterator[Json]:
    for name, value in result.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = {str(position): item for position, item in enumerate(value)}
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield {"field": prefix + name, "value": value}


def _cell(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    if isinstance(value, dict | list | bool):
        return dumps(value).decode()
    if isinstance(value, str):
        return ("'" if value.lstrip().startswith(_FORMULA_STARTS) else "") + printable(value)
    return value
