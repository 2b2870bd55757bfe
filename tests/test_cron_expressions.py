"""Schedules against a minute-by-minute model of Vixie cron."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskctl.cron.expressions import latest_tick, next_tick

MINUTE = timedelta(minutes=1)


def preview(fleet, expr, after, count, tz="America/Toronto"):
    return [row["local"] for row in fleet.call("cron_preview", expr=expr, tz=tz, after=after, count=count)["items"]]


@pytest.mark.parametrize(
    ("expr", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-13T12:00Z", ["03-14 03:00 EDT", "03-15 02:30 EDT"]),
        ("10,40 2,3 * * *", "2027-03-13T12:00Z", ["03-14 03:00 EDT", "03-14 03:10 EDT"]),
        ("30 1 * * *", "2027-11-06T12:00Z", ["11-07 01:30 EDT", "11-08 01:30 EST"]),
        ("30 1 * * *", "2027-11-07T06:10Z", ["11-08 01:30 EST"]),
        ("*/30 * * * *", "2027-03-14T06:10Z", ["03-14 01:30 EST", "03-14 03:00 EDT"]),
        ("*/30 * * * *", "2027-11-07T05:10Z", ["11-07 01:30 EDT", "11-07 01:00 EST", "11-07 01:30 EST"]),
        ("0 0 */2 * 1", "2027-01-01T12:00Z", ["01-11 00:00 EST", "01-25 00:00 EST"]),
        ("0 0 13 * FRI", "2027-01-09T12:00Z", ["01-13 00:00 EST", "01-15 00:00 EST"]),
        ("0 9-9 * JANUARY sunday-sun", "2027-01-01T12:00Z", ["01-03 09:00 EST"]),
        ("0 0 * * fri-sun", "2027-01-01T12:00Z", ["01-02 00:00 EST", "01-03 00:00 EST", "01-08 00:00 EST"]),
        ("@Weekly", "2027-01-01T12:00Z", ["01-03 00:00 EST", "01-10 00:00 EST"]),
    ],
)
def test_preview(sqlite_fleet, expr, after, expected):
    assert [local[9:] for local in preview(sqlite_fleet, expr, after, len(expected))] == expected


def test_a_rare_date_is_found(sqlite_fleet):
    assert preview(sqlite_fleet, "0 0 29 2 */7", "2088-03-01T00:00Z", 1, "UTC") == ["Sun 2128-02-29 00:00 UTC"]


@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        ("0 9 * *", "has 4 fields"),
        ("0 0 9 * * *", "has 6 fields"),
        ("@reboot", "has 1 field"),
        ("60 * * * *", "the minute cannot be '60'"),
        ("0 24 * * *", "the hour"),
        ("0 0 0 * *", "the day of month"),
        ("0 0 * mon *", "the month"),
        ("0 0 * * 8", "the day of week"),
        ("*/0 * * * *", "the minute"),
        ("R * * * *", "the minute"),
        ("1,,2 * * * *", "the minute"),
        ("0 0 31 2 *", "can never fire"),
        ("* 2 8-14 3 */7", "can never fire"),
    ],
)
def test_bad_schedules_are_refused(sqlite_fleet, expr, cause):
    result = sqlite_fleet.cli("template", "create", "t", "--title", "t", "--cron", expr, "--tz", "america/toronto")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert sqlite_fleet.items("cron_list") == []


@st.composite
def fields(draw, low, high):
    """A field's text and the numbers that it stands for."""
    items, numbers = [], set()
    for _ in range(draw(st.integers(1, 2))):
        first, last = sorted(draw(st.integers(low, high)) for _ in range(2))
        step = draw(st.integers(1, high))
        text, span = draw(
            st.sampled_from(
                [
                    ("*", range(low, high + 1)),
                    (f"*/{step}", range(low, high + 1, step)),
                    (f"{first}", [first]),
                    (f"{first}-{last}", range(first, last + 1)),
                    (f"{first}-{last}/{step}", range(first, last + 1, step)),
                    (f"{low}-{high}", range(low, high + 1)),
                ]
            )
        )
        items.append(text)
        numbers |= set(span)
    return ",".join(items), numbers


def model_ticks(chosen, zone, start, end):
    (minute, minutes), (hour, hours), (day, days), (_, months), (weekday, weekdays) = chosen
    join = all if "*" in (day[0], weekday[0]) else any

    def matches(wall):
        on_day = join([wall.day in days, bool({wall.isoweekday(), wall.isoweekday() % 7} & weekdays)])
        return on_day and wall.minute in minutes and wall.hour in hours and wall.month in months

    reached = start.astimezone(zone).replace(tzinfo=None)
    for step in range(1, (end - start) // MINUTE):
        wall = (start + step * MINUTE).astimezone(zone).replace(tzinfo=None)
        passed = [reached + MINUTE * ahead for ahead in range(1, (wall - reached) // MINUTE + 1)]
        reached = max(reached, wall)
        if any(map(matches, [wall] if "*" in (minute[0], hour[0]) else passed)):
            yield start + step * MINUTE


CLOCK_CHANGES = [
    ("America/Toronto", "2027-03-13"),
    ("America/Toronto", "2027-11-06"),
    ("Australia/Lord_Howe", "2027-04-02"),
    ("Australia/Lord_Howe", "2027-10-01"),
    ("America/Santiago", "2027-09-04"),
    ("America/Santiago", "2027-04-03"),
]


@settings(max_examples=80)
@given(
    st.tuples(fields(0, 59), fields(0, 23), fields(1, 31), st.just(("*", range(1, 13))), fields(0, 7)),
    st.sampled_from(CLOCK_CHANGES),
    st.integers(0, 3 * 1440 - 2),
)
def test_ticks_are_vixies(chosen, change, minutes_in):
    expr, zone = " ".join(text for text, _ in chosen), ZoneInfo(change[0])
    start = datetime.fromisoformat(change[1]).replace(tzinfo=UTC)
    expected = list(model_ticks(chosen, zone, start, start + timedelta(days=3)))
    if not expected:
        assert next_tick(expr, zone, start) >= start + timedelta(days=3)
        return
    pairs = list(zip([start, *expected], expected, strict=False))
    for before, tick in pairs[:: len(pairs) // 60 + 1]:
        assert next_tick(expr, zone, before) == next_tick(expr, zone, tick - timedelta(seconds=1)) == tick
    now = max(expected[0], start + minutes_in * MINUTE)
    assert latest_tick(expr, zone, expected[0], now)[0] == max(tick for tick in expected if tick <= now)
