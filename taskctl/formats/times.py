"""Times as people type and read them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
# As a result holds it.
JSON_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_UNIT_SECONDS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400}
_UNIT_SECONDS["weeks"] = 7 * 86400
_DAY_FORMATS = ("YYYY/M/D", "YYYY.M.D", "YYYY-M-D", "D MMMM YYYY", "D MMM YYYY", "MMMM D YYYY", "MMM D YYYY")
_SPAN_PART = r"(\d{1,9}(?:\.\d+)?) ?([a-z]+) ?"
_CLOCK = r"(\d{1,2})(?::(\d\d)(?::(\d\d))?)? ?(am|pm)?"
_MONTH, _DAY = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r"\d{1,2}(?:st|nd|rd|th)?"
_YEARLESS = re.compile(rf"({_MONTH} {_DAY}|{_DAY} {_MONTH}),?( (?:at )?\d{{1,2}}(?::\d\d| ?[ap]m).*)?")
_PHRASES = {"noon": "12:00", "eod": "today 23:59:59", "end of day": "today 23:59:59", "tonight": "today 23:59:59"}
_PHRASES |= {"eow": "end of week", "eom": "end of month", "last night": "yesterday 18:00", "this morning": "today 0:00"}
_EXAMPLES = "try 2027-03-04, 2027-03-04T09:00, +90m, 2h, 3d, 'tomorrow 9:00' or friday"


@cache
def zone_name(typed: str) -> str:
    """The IANA name of a time zone typed in any letter case."""
    for name in available_timezones():
        if name.lower() == typed.strip().lower().replace(" ", "_"):
            return name
    raise ValueError(f"{typed[:60]!r} is not a time zone; use a name such as Europe/Paris or UTC")


def parse_time(text: str, now: datetime, zone: ZoneInfo, *, day_end: bool = False, past: bool = False) -> datetime:
    """`day_end` takes a bare day as its last second. `past` looks back for `3d` and `friday`."""
    typed = " ".join(text.split())
    if len(typed) > 64:
        raise ValueError(f"a time is at most 64 characters long; {_EXAMPLES}")
    try:
        moment = _relative(typed.lower(), now, past) or _absolute(typed, now, zone, day_end, past)
        return within_range(moment.astimezone(UTC))
    except OverflowError:
        raise ValueError(f"{typed!r} is too far away") from None


def with_year(text: str, today: date, past: bool) -> str:
    """`Jan 15` is the next such day, or the last. That holds for what is typed now, but not for an old file."""
    if not (found := _YEARLESS.fullmatch(" ".join(text.lower().split()))):
        return text
    day = _spelled_day(f"{found[1]} {today.year}")
    year = today.year + (-(day > today) if past else day < today)
    return f"{found[1]} {year}{found[2] or ''}"


def within_range(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("the year must be between 1900 and 9000")
    return moment


def parse_span(text: str) -> timedelta | None:
    """`90m`, `1h30m` or `2 days`; None for anything else."""
    if len(text) > 64 or not re.fullmatch(f"(?:{_SPAN_PART})+", text):
        return None
    seconds = 0.0
    for amount, unit in re.findall(_SPAN_PART, text):
        size = next((size for name, size in _UNIT_SECONDS.items() if name.startswith(unit)), None)
        if size is None:
            return None
        seconds += float(amount) * size
    return timedelta(seconds=min(seconds, 1e12))


def parse_clock(text: str) -> time:
    """`9`, `09:30` or `5pm`."""
    found = re.fullmatch(_CLOCK, text.strip().lower())
    if not found or (found[4] and not 1 <= int(found[1]) <= 12):
        raise ValueError(f"{text[:60]!r} is not a time of day; try 09:00 or 5pm")
    hour = int(found[1]) % 12 + 12 * (found[4] == "pm") if found[4] else int(found[1])
    return time(hour, int(found[2] or 0), int(found[3] or 0))


def weekday_number(name: str) -> int | None:
    """0 for Sunday."""
    return next((number for number, day in enumerate(WEEKDAYS) if len(name) >= 3 and day.startswith(name)), None)


def local_text(moment: datetime, zone: ZoneInfo) -> str:
    return moment.astimezone(zone).strftime("%Y-%m-%d %H:%M %Z")


def span_text(span: timedelta) -> str:
    minutes = int(abs(span.total_seconds()) // 60)
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // 1440} days"


def _relative(typed: str, now: datetime, past: bool) -> datetime | None:
    if typed == "now":
        return now
    span = parse_span(re.sub(r"^(\+|-|in )| ago$", "", typed))
    if span is None:
        return None
    backwards = typed.startswith("-") or typed.endswith(" ago") or (past and not typed.startswith(("+", "in ")))
    return now - span if backwards else now + span


def _absolute(typed: str, now: datetime, zone: ZoneInfo, day_end: bool, past: bool) -> datetime:
    if re.match(r"(\d{4}-\d\d-\d\d[Tt ]\d\d:|\d{4}-?\d\d-?\d\d[Tt]\d)", typed) and typed[-1] not in "mM":
        moment = datetime.fromisoformat(re.sub(r" ?UTC$", "Z", typed.upper()))
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    words = re.sub(rf"\b(?:{'|'.join(_PHRASES)})$", lambda it: _PHRASES[it[0]], typed.lower().replace(",", ""))
    clock = re.search(r"(?:^| )(?:at )?(\d{1,2}(?::\d\d){1,2} ?(?:am|pm)?|\d{1,2} ?(?:am|pm))$", words)
    today = now.astimezone(zone).date()
    if clock is None:
        day = _edge_of_period(words, today, day_end) or _day(words, today, past)
        return datetime.combine(day, time(23, 59, 59) if day_end else time(), zone)
    day_words = words[: clock.start()]
    moment = datetime.combine(_day(day_words or "today", today, past), parse_clock(clock[1]), zone)
    # A bare time or weekday means the next such moment, or the last one when looking back.
    period = 7 if weekday_number(day_words) is not None else 0 if day_words else 1
    if (moment > now) if past else (moment < now):
        moment += timedelta(days=-period if past else period)
    return moment


def _edge_of_period(words: str, today: date, last_day: bool) -> date | None:
    """Like a bare day, `next week` is its end for a deadline and its start otherwise. Weeks start on Monday."""
    if not (found := re.fullmatch(r"(this|next|last|end of)(?: the)? (week|month)", words)):
        return None
    last_day = last_day or found[1] == "end of"
    ahead = {"next": 1, "last": -1}.get(found[1], 0) + last_day
    if found[2] == "week":
        start = today + timedelta(days=7 * ahead - today.weekday())
    else:
        years, month = divmod(today.month - 1 + ahead, 12)
        start = date(today.year + years, month + 1, 1)
    return start - timedelta(days=last_day)


def _day(words: str, today: date, past: bool) -> date:
    if words in _DAY_OFFSETS:
        return today + timedelta(days=_DAY_OFFSETS[words])
    if (weekday := weekday_number(re.sub("^(next|last|this) ", "", words))) is not None:
        ahead = (weekday - today.isoweekday()) % 7
        if words.startswith("last "):
            return today + timedelta(days=ahead - 7)
        if words.startswith("next "):
            return today + timedelta(days=ahead or 7)
        return today + timedelta(days=-(-ahead % 7) if past else ahead)
    if found := re.fullmatch(r"(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d\d)", words):
        first, second, year = map(int, found.groups())
        if year < 100:
            raise ValueError(f"{words} is ambiguous: any of its parts could be the year; write YYYY-MM-DD")
        if first != second and max(first, second) <= 12:
            raise ValueError(f"{words} is ambiguous: day/month or month/day; write YYYY-MM-DD")
        return date(year, min(first, second), max(first, second))
    if re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}|\d{4}-w\d\d-\d", words):
        return date.fromisoformat(words.upper())
    return _spelled_day(words)


def _spelled_day(words: str) -> date:
    import pendulum

    spelled = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", words)
    spelled = re.sub(r"[-./]", " ", spelled) if re.search("[a-z]", spelled) else spelled
    for day_format in _DAY_FORMATS if re.search(r"\d{4}", spelled) else ():
        try:
            parsed = pendulum.from_format(" ".join(spelled.title().split()), day_format)
        except ValueError:
            continue
        return date(parsed.year, parsed.month, parsed.day)
    raise ValueError(f"{words!r} is not a time; {_EXAMPLES}")
