"""Cron expressions with Vixie's meaning. croniter finds the wall times; clock changes are settled here."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from taskctl.formats.text import count, one_line
from taskctl.formats.values import Name

# The 29th of February can take forty years to fall on a given weekday.
_YEARS_AHEAD = 50
_MONTHS = "january february march april may june july august september october november december"
_FIELDS = {
    "minute": "0-59",
    "hour": "0-23",
    "day of month": "1-31",
    "month": "1-12 or jan-dec",
    "day of week": "0-7 or sun-sat",
}
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONG_NAMES = re.compile(rf"\b(?:{_MONTHS.replace(' ', '|')}|(?:sun|mon|tues|wednes|thurs|fri|satur)day)\b")
_VALUE = r"(?:[0-9]{1,2}|[a-z]{3})"
_ITEM = re.compile(rf"(?:\*|({_VALUE})(?:-({_VALUE}))?)(?:/([0-9]{{1,3}}))?")


def next_tick(expression: str, zone: ZoneInfo, after: datetime) -> datetime:
    """The first tick later than `after`, in UTC. Raises ValueError for an expression that is bad or never fires."""
    minute, hour, day, month, weekday = _fields(expression)
    # Either day field is enough, unless one starts with a star. croniter's own rule errs on `1-31` and `1,*`.
    days = [(day, weekday)] if "*" in (day[0], weekday[0]) else [(day, "*"), ("*", weekday)]
    follows_clock = "*" in (minute[0], hour[0])
    found = [_first(f"{minute} {hour} {one} {month} {other}", zone, after, follows_clock) for one, other in days]
    if not any(found):
        raise ValueError(f"{expression!r} can never fire: no such date or time exists")
    return min(filter(None, found))


def latest_tick(expression: str, zone: ZoneInfo, first: datetime, now: datetime) -> tuple[datetime, datetime]:
    """The last tick from `first` up to `now`, and the one after.

    Downtime may have lasted months, so it looks back from `now` in growing strides, and then bisects.
    """
    latest, ceiling, stride = first, now, timedelta()
    while (following := next_tick(expression, zone, latest)) <= now:
        stride = min(2 * stride or following - latest, now - first)
        middle = ceiling - min(stride, (ceiling - following) / 2)
        beyond = next_tick(expression, zone, middle)
        latest, ceiling = (beyond, ceiling) if beyond <= now else (following, middle)
    return latest, following


def _first(expression: str, zone: ZoneInfo, after: datetime, follows_clock: bool) -> datetime | None:
    from croniter import CroniterBadDateError, croniter

    local = after.astimezone(zone)
    # Inside a repeated hour, earlier wall times are still to come again.
    repeated = local.replace(fold=1).astimezone(UTC) - local.replace(fold=0).astimezone(UTC)
    start = local.replace(tzinfo=None, second=0, microsecond=0) - repeated
    walls = croniter(expression, start, day_or=False, max_years_between_matches=_YEARS_AHEAD)
    later: list[datetime] = []
    with suppress(CroniterBadDateError):
        while (wall := walls.get_next(datetime)).year <= after.year + _YEARS_AHEAD:
            instants = _instants(wall, zone, follows_clock)
            later += [instant for instant in instants if instant > after]
            if instants and instants[0] > after:
                return min(later)
    return None


def _instants(wall: datetime, zone: ZoneInfo, follows_clock: bool) -> list[datetime]:
    """A fixed time fires once in a repeated hour, and just after a skipped one."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return [first, second] if follows_clock else [first]
    if follows_clock:
        return []
    offset_before_gap = second.astimezone(zone).utcoffset()
    while second.astimezone(zone).utcoffset() == offset_before_gap:
        second += timedelta(minutes=1)
    return [second]


@lru_cache(maxsize=4096)
def _fields(expression: str) -> tuple[str, ...]:
    typed = _LONG_NAMES.sub(lambda name: name[0][:3], expression.strip().lower())
    fields = (_SHORTHANDS.get(typed) or _SHORTHANDS.get(f"@{typed}", typed)).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(
            f"{one_line(expression, 60)!r} has {count(len(fields), 'field')}; a schedule has five, in quotes: "
            f'{", ".join(_FIELDS)}, as in "0 9 * * mon-fri"'
        )
    return tuple(_field(position, field) for position, field in enumerate(fields))


def _field(position: int, field: str) -> str:
    from croniter import croniter

    items = [_ITEM.fullmatch(item) for item in field.split(",")]
    alone = " ".join(field if other == position else "*" for other in range(len(_FIELDS)))
    if not all(items) or not croniter.is_valid(alone):
        name, allowed = list(_FIELDS.items())[position]
        raise ValueError(f"the {name} cannot be {one_line(field, 60)!r}; use {allowed}, with * , - and /")
    return ",".join(_without_empty_range(item, position) for item in items if item)


def _without_empty_range(item: re.Match[str], position: int) -> str:
    """croniter reads `9-9` as every hour. Only `0-7` among the weekdays means that."""
    from croniter import croniter

    if item[2] is None or (position == 4 and item[2] == "7" and item[1] in ("0", "00", "sun")):
        return item[0]
    low, high = (
        croniter.expand(" ".join(end if other == position else "*" for other in range(len(_FIELDS))))[0][position]
        for end in (item[1], item[2])
    )
    return item[1] if low == high else item[0]


def _checked(expression: str) -> str:
    next_tick(expression, ZoneInfo("UTC"), datetime(2000, 1, 1, tzinfo=UTC))
    return " ".join(expression.split())


Expression = Annotated[Name, AfterValidator(_checked)]
