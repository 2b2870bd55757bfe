from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from taskctl.formats.times import parse_time, with_year

# A Wednesday, at noon in Toronto.
NOW = datetime(2027, 3, 10, 17, tzinfo=UTC)
TORONTO = ZoneInfo("America/Toronto")


@pytest.mark.parametrize(
    ("typed", "options", "expected"),
    [
        ("+90m", {}, "03-10 18:30:00"),
        ("1h30m", {}, "03-10 18:30:00"),
        ("in 3 days", {}, "03-13 17:00:00"),
        ("3d", {"past": True}, "03-07 17:00:00"),
        ("2h ago", {}, "03-10 15:00:00"),
        ("Tomorrow 9:00", {"day_end": True}, "03-11 14:00:00"),
        ("friday", {"day_end": True}, "03-13 04:59:59"),
        ("MON at 9am", {}, "03-15 13:00:00"),
        ("monday", {"past": True}, "03-08 05:00:00"),
        ("wednesday 9:00", {}, "03-17 13:00:00"),
        ("tomorrow noon", {}, "03-11 17:00:00"),
        ("eod", {}, "03-11 04:59:59"),
        ("next week", {}, "03-15 04:00:00"),
        ("next week", {"day_end": True}, "03-22 03:59:59"),
        ("last month", {"past": True}, "02-01 05:00:00"),
        ("eom", {"day_end": True}, "04-01 03:59:59"),
        ("last wednesday", {}, "03-03 05:00:00"),
        ("9:00", {}, "03-11 14:00:00"),
        ("2027-03-04", {}, "03-04 05:00:00"),
        ("2027-03-04 09:00", {}, "03-04 14:00:00"),
        ("2027-03-04 09:00 PM", {}, "03-05 02:00:00"),
        ("2027-03-04t09:00:00.000000123+01:00", {}, "03-04 08:00:00"),
        ("20270304T090000Z", {}, "03-04 09:00:00"),
        ("2027/3/4 9:00", {}, "03-04 14:00:00"),
        ("4th March 2027", {}, "03-04 05:00:00"),
        ("Mar 4, 2027", {}, "03-04 05:00:00"),
        ("04-MAR-2027", {}, "03-04 05:00:00"),
        ("25.03.2027", {}, "03-25 04:00:00"),
        ("3/25/2027", {}, "03-25 04:00:00"),
    ],
)
def test_times_as_people_type_them(typed, options, expected):
    assert parse_time(typed, NOW, TORONTO, **options).strftime("%Y-%m-%d %H:%M:%S") == f"2027-{expected}"


@pytest.mark.parametrize(
    "typed", ["03/04/2027", "13/04/27", "", "soon", "2027-02-30", "3 months", "25:00", "0001-01-01", "999999999w", "5"]
)
def test_what_is_ambiguous_or_no_time_is_refused(typed):
    with pytest.raises(ValueError, match=r"."):
        parse_time(typed, NOW, TORONTO)


def test_only_a_day_that_is_typed_now_may_lack_its_year():
    typed = [("Mar 25", False), ("Jan 5th 5pm", False), ("4 March", True), ("Dec 1", True), ("Mar 4, 2020", False)]
    assert [parse_time(with_year(text, NOW.date(), past), NOW, TORONTO).year for text, past in typed] == [
        *(2027, 2028, 2027, 2026, 2020)
    ]
    with pytest.raises(ValueError, match="not a time"):
        parse_time("Mar 25", NOW, TORONTO)
