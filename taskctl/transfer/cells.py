"""Cells as spreadsheets and their users write them. Each parser raises ValueError with the reason."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from taskctl.errors import Invalid
from taskctl.formats import jsonio, times
from taskctl.formats.values import parse_priority

# What people and programs write in a cell that has no value.
NOTHING = frozenset(("", "-", "--", "–", "—", "n/a", "na", "#n/a", "none", "null", "nan", "tbd", "unassigned", "\\n"))
_YES = ("true", "yes", "y", "x", "1", "✓", "✔")
_NO = ("false", "no", "n", "0")
# Stands for a status where a task is set aside: todo, and in triage.
PARKED = "triage"
STATUS_WORDS = {
    "todo": "todo open new notstarted backlog pending planned ready reopened incomplete unblocked next upnext "
    "selectedfordevelopment",
    "in_progress": "inprogress started doing active wip ongoing working inreview review codereview",
    "blocked": "blocked onhold waiting stuck",
    "done": "done closed complete completed finished resolved fixed merged shipped",
    "cancelled": "cancelled canceled wontdo wontfix dropped abandoned rejected duplicate declined invalid obsolete "
    "notplanned cannotreproduce notabug",
    PARKED: "triage deferred",
}
_STATUSES = {word: status for status, words in STATUS_WORDS.items() for word in words.split()}
_STATUSES |= dict.fromkeys(_YES, "done") | dict.fromkeys(_NO, "todo")
_PRIORITIES = {"0": 1, "p0": 1, "highest": 1, "blocker": 1, "h": 2, "major": 2, "m": 3, "med": 3}
_PRIORITIES |= {"l": 4, "minor": 4, "lowest": 4, "trivial": 4, "no": 3}
_NUMERIC_DATE = re.compile(r"(\d{1,2})[/.-] ?(\d{1,2})[/.-] ?(\d{4}|\d\d)(?!\d)")
_SHORT_YEAR = re.compile(r"^(\d{1,2}[ /-][A-Za-z]{3,9}[ /-])(\d\d)(?![\d:])")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? (?=.*\d{4})", re.IGNORECASE)
_JAVASCRIPT_TIME = re.compile(r"\w{3} (\w{3} \d\d \d{4} \d\d:\d\d:\d\d) GMT([+-]\d{4})( \(.*\))?")
_MIDNIGHT = re.compile(r"[ T](12:00(:00)? ?am|0?0:00(:00(\.0+)?)?)$", re.IGNORECASE)
_ZONED_MIDNIGHT = re.compile(r"T00:00:00(\.0+)?(Z|[+-]\d\d:?\d\d)$")
_UTC_TIME = re.compile(r"20\d\d-\d\d-\d\dT\d\d:\d\d:[\d.]+Z")
_SEPARATOR = re.compile(r"[,;|\n]")
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d+)?")
# Day 0 of Excel, LibreOffice and Google Sheets.
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


# When it was written, by whom, and what it says. The first two may be empty.
Comment = tuple[str, str, str]


class AmbiguousDate(ValueError):
    pass


def text(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking the text for a formula."""
    return cell[1:] if cell[0] == "'" and cell[1:].lstrip()[:1] in tuple("=+-@＝＋－＠") else cell


def parts(cell: str) -> list[str]:
    return [part.strip() for part in _SEPARATOR.split(text(cell)) if part.strip()]


def key(cell: str) -> str:
    """`#7`, `7` and `7.0` are one id."""
    return cell if cell.isdigit() else re.sub(r"^(\d+)\.0+$", r"\1", cell.removeprefix("#")).casefold()


def is_rounded(cell: str) -> bool:
    """Whether a spreadsheet has taken a long id for a number, and kept only its first digits: `1.2E+15`."""
    return "E+" in cell and bool(re.fullmatch(r"\d([.,]\d+)?E\+1\d", cell))


def switch(cell: str) -> bool:
    if cell.lower() not in (*_YES, *_NO):
        raise ValueError(f"{cell[:60]!r} is neither yes nor no")
    return cell.lower() in _YES


def check_name(cell: str) -> str:
    if cell.lower() in (*_YES, *_NO):
        raise ValueError(f"{cell!r} is a tick, not the name of a check that must pass")
    return text(cell)


@lru_cache(maxsize=256)
def status(cell: str) -> str | None:
    """None for a word that we do not know. Boards decorate their lists: `Done 🎉`."""
    return _STATUSES.get(cell.lower()) or _STATUSES.get(re.sub(r"[^\w?]|_", "", cell.lower()))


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


def seconds_as_minutes(cell: str) -> int:
    """A bare number is seconds, however a spreadsheet has respelled it."""
    if re.fullmatch(r"[\d.,'’\s]+(e[+-]?\d+)?", cell, re.IGNORECASE):
        return round(minutes(cell) / 60)
    return minutes(cell)


def without_brackets(cell: str) -> str:
    """`Sam (1234)` is Sam, and `Urgent (red)` is Urgent."""
    return re.sub(r"\s*\(\w+\)$", "", text(cell)) or cell.strip("()")


def coloured_labels(cell: str) -> list[str]:
    return list(map(without_brackets, parts(cell)))


def plain_comment(cell: str) -> list[Comment]:
    return [("", "", text(cell))]


def signed_comment(cell: str) -> list[Comment]:
    """`02/Mar/27 9:05 AM;author;text`."""
    found = re.fullmatch(r"(\d[^;\n]{4,30}\d:\d\d[^;\n]{0,12});([^;\n]*);(.*)", cell, re.DOTALL)
    return [(found[1], found[2], found[3])] if found else plain_comment(cell)


def listed_comments(cell: str) -> list[Comment]:
    return sorted(map(tuple, json.loads(cell)))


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


def moment(cell: str, order: str | None, now: datetime, zone: ZoneInfo) -> datetime:
    # Nearly every row has its own, so the commonest form is read directly.
    if _UTC_TIME.fullmatch(cell):
        return datetime.fromisoformat(cell)
    return times.parse_time(_as_typed(cell, order), now, zone)


def due(cell: str, order: str | None, now: datetime, zone: ZoneInfo, by_day: bool) -> datetime:
    """Programs write a bare day as its midnight. With a zone that is an exact time, unless all are `by_day`."""
    typed = _MIDNIGHT.sub("", _as_typed(cell, order))
    found = times.parse_time(_ZONED_MIDNIGHT.sub("", typed) if by_day else typed, now, zone, day_end=True)
    local = found.astimezone(zone)
    return times.parse_time(str(local.date()), now, zone, day_end=True) if by_day and local.time() == time() else found


def _as_typed(cell: str, order: str | None) -> str:
    """In a form that `parse_time` reads."""
    if cell[4:5] == "-" and cell[:4].isdigit():
        return cell
    if written := _JAVASCRIPT_TIME.fullmatch(cell):
        cell = datetime.strptime(written[1] + written[2], "%b %d %Y %H:%M:%S%z").isoformat()
    elif _SERIAL.fullmatch(cell):
        days = float(cell.replace(",", "."))
        serial = _SERIAL_EPOCH + timedelta(seconds=round(days * 86400))
        cell = serial.strftime("%Y-%m-%d" if days.is_integer() else "%Y-%m-%d %H:%M:%S")
    elif found := _NUMERIC_DATE.match(cell):
        first, second, year = map(int, found.groups())
        if order is None and first != second and max(first, second) <= 12:
            raise AmbiguousDate(f"{found[0]} could be day/month or month/day; add --date-order dmy or --date-order mdy")
        day, month = (first, second) if order == "dmy" else (second, first)
        cell = f"{year + 2000 * (year < 100)}-{month:02}-{day:02}{cell[found.end() :]}"
    elif not cell[:4].isdigit():
        cell = _SHORT_YEAR.sub(r"\g<1>20\2", _WEEKDAY.sub("", cell))
    return cell
