"""Cells as spreadsheets and their users write them. Each parser raises ValueError with the reason."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from taskctl.errors import Invalid
from taskctl.formats import jsonio, times
from taskctl.formats.values import parse_priority, parse_status

# What people and programs write in a cell that has no value.
NOTHING = frozenset(("", "-", "--", "–", "—", "n/a", "na", "#n/a", "none", "null", "nan", "tbd", "unassigned", "\\n"))
_YES = ("true", "yes", "y", "x", "1", "✓", "✔")
_NO = ("false", "no", "n", "0")
_STATUS_WORDS = {
    "todo": ("open", "new", "notstarted", "backlog", "pending", "planned", "ready", "reopened", "incomplete", *_NO),
    "in_progress": ("doing", "active", "wip", "ongoing", "working", "inreview", "review"),
    "blocked": ("onhold", "waiting", "stuck"),
    "done": ("closed", "complete", "finished", "resolved", "fixed", *_YES),
    "cancelled": ("wontdo", "wontfix", "dropped", "abandoned", "rejected", "duplicate"),
}
_STATUSES = {word: status for status, words in _STATUS_WORDS.items() for word in words}
_PRIORITIES = {"0": 1, "p0": 1, "highest": 1, "blocker": 1, "h": 2, "major": 2, "m": 3, "med": 3}
_PRIORITIES |= {"l": 4, "minor": 4, "lowest": 4, "trivial": 4}
_NUMERIC_DATE = re.compile(r"(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4}|\d\d)(?!\d)")
_SHORT_YEAR = re.compile(r"^(\d{1,2}[ /-][A-Za-z]{3,9}[ /-])(\d\d)(?![\d:])")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? (?=.*\d{4})", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;|\n]")
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?")
# Day 0 of Excel, LibreOffice and Google Sheets.
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


def text(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking the text for a formula."""
    return cell[1:] if cell[0] == "'" and cell[1:].lstrip()[:1] in tuple("=+-@＝＋－＠") else cell


def parts(cell: str) -> list[str]:
    return [part.strip() for part in _SEPARATOR.split(text(cell)) if part.strip()]


def key(cell: str) -> str:
    """`#7`, `7` and `7.0` are one id."""
    return cell if cell.isdigit() else re.sub(r"^(\d+)\.0+$", r"\1", cell.removeprefix("#")).casefold()


def switch(cell: str) -> bool:
    if cell.lower() not in (*_YES, *_NO):
        raise ValueError(f"{cell[:60]!r} is neither yes nor no")
    return cell.lower() in _YES


def check_name(cell: str) -> str:
    if cell.lower() in (*_YES, *_NO):
        raise ValueError(f"{cell!r} is a tick, not the name of a check that must pass")
    return text(cell)


@lru_cache(maxsize=256)
def status(cell: str) -> str:
    return _STATUSES.get(re.sub(r"[\s_'’-]", "", cell.lower())) or parse_status(cell)


@lru_cache(maxsize=256)
def priority(cell: str) -> int:
    word = re.sub(r"[.,]0+$| priority$", "", cell.lower())
    if numbered := re.fullmatch(r"p?\d\W+([a-z]+)\)?", word):
        word = numbered[1]
    return _PRIORITIES.get(word) or parse_priority(word)


def minutes(cell: str, unit: int = 1) -> int:
    """`90`, `1h30m` or `1:30`. `unit` is the minutes in one of the column's bare numbers."""
    typed = cell.lower()
    if clock := re.fullmatch(r"(\d{1,6}):([0-5]\d)(:00)?", typed):
        return int(clock[1]) * 60 + int(clock[2])
    # Nobody counts thousandths of a minute, so there three digits after a mark are thousands.
    if unit == 1 and (grouped := re.fullmatch(r"([1-9]\d{0,2}(?:[,.'’\s]\d{3})+)([.,]0{1,2})?", typed)):
        return int(re.sub(r"\D", "", grouped[1]))
    typed = typed.replace(",", ".")
    if re.fullmatch(r"\d{1,9}(\.\d+)?(e[+-]?0?\d)?|\.\d+", typed):
        if 0 < float(typed) * unit < 1:
            raise ValueError(f"{cell[:60]!r} is under a minute; if it is hours, head the column Hours")
        return round(float(typed) * unit)
    if (span := times.parse_span(typed)) is None:
        raise ValueError(f"{cell[:60]!r} is not a length of time; try 90, 1.5h or 1:30")
    return round(span.total_seconds() / 60)


def json_object(cell: str) -> jsonio.Json:
    with suppress(Invalid):
        if isinstance(value := jsonio.loads(cell, "The cell"), dict):
            return value
    raise ValueError("should be a JSON object")


def date_order(cell: str) -> str | None:
    """`dmy` or `mdy`, where only one of them can be meant."""
    found = _NUMERIC_DATE.match(cell)
    if found is None or (int(found[1]) > 12) == (int(found[2]) > 12):
        return None
    return "dmy" if int(found[1]) > 12 else "mdy"


def moment(cell: str, order: str | None, now: datetime, zone: ZoneInfo, day_end: bool) -> datetime:
    if _SERIAL.fullmatch(cell):
        days = float(cell.replace(",", "."))
        serial = _SERIAL_EPOCH + timedelta(seconds=round(days * 86400))
        cell = serial.strftime("%Y-%m-%d" if days.is_integer() else "%Y-%m-%d %H:%M:%S")
    elif found := _NUMERIC_DATE.match(cell):
        first, second, year = map(int, found.groups())
        if order is None and first != second and max(first, second) <= 12:
            raise ValueError(f"{found[0]} could be day/month or month/day; add --date-order dmy or --date-order mdy")
        day, month = (first, second) if order == "dmy" else (second, first)
        cell = f"{year + 2000 * (year < 100)}-{month:02}-{day:02}{cell[found.end() :]}"
    elif not cell[:4].isdigit():
        cell = _SHORT_YEAR.sub(r"\g<1>20\2", _WEEKDAY.sub("", cell))
    return times.parse_time(cell, now, zone, day_end=day_end)
