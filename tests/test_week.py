"""A week on a board in Toronto, with the default rules, across each change of daylight-saving time."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

TORONTO = ZoneInfo("America/Toronto")
# From a Thursday: the clocks change on the Sunday. Then, that night's runs of the 01:30 and 02:30 jobs.
WEEKS = {
    "spring": (datetime(2027, 3, 11, tzinfo=TORONTO), "01:30 EST", "03:00 EDT"),
    "autumn": (datetime(2027, 11, 4, tzinfo=TORONTO), "01:30 EDT", "02:30 EST"),
}


def local(stamp, form="%a %H:%M"):
    return datetime.fromisoformat(stamp).astimezone(TORONTO).strftime(form)


def work(fleet, agent, read):
    """Does at once whatever it is told to start."""
    for message in fleet.inbox(agent):
        read.append((agent, message["kind"], message["created_at"]))
        for line in message["text"].splitlines():
            if line.startswith("START"):
                fleet.status(line.split()[1], "done", by=agent)


@pytest.mark.parametrize("season", WEEKS)
def test_a_week_yields_exactly_the_expected_tasks_escalations_and_messages(fleet, season):
    start, sunday_early, sunday_late = WEEKS[season]
    fleet.now = start.astimezone(UTC)
    fleet.call("config_set", key="timezone", value="America/Toronto")
    fleet.agent("owl")
    fleet.agent("clerk", working_hours_start="9:00", working_hours_end="17:00", working_days="mon-fri")
    fleet.agent("idler")
    for name, cron, agent in (
        ("early", "30 1 * * *", "owl"),
        ("late", "30 2 * * *", "owl"),
        ("report", "0 18 * * fri", "clerk"),
    ):
        template = {"name": name, "schedule_expr": cron, "task_title_template": name + " {{day_short}}"}
        fleet.call("task_template_manage", action="create", assigned_to_agent=agent, **template)
    fleet.task("Ignored", assigned_to_agent="idler")
    fleet.task("Stuck", status="blocked", deadline="sunday 12:00")

    read = []
    while fleet.now < (start + timedelta(days=7)).astimezone(UTC):
        assert fleet.cycle()["errors"] == []
        for agent in ("owl", "clerk"):
            work(fleet, agent, read)
        read += [(name, it["kind"], it["created_at"]) for name in ("idler", "human") for it in fleet.inbox(name)]
        if fleet.now.astimezone(TORONTO).strftime("%a %H:%M") == "Mon 08:00":
            for escalation in fleet.items("escalation_query", status="pending"):
                fleet.call("escalation_respond", escalation_id=escalation["id"], response="acknowledge")
        fleet.advance(minutes=30)

    done = {task["title"]: task for task in fleet.items("task_query", action="list", status="done")}
    days = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")
    assert set(done) == {f"{name} {day}" for name in ("early", "late") for day in days} | {"report Fri"}
    assert fleet.call("task_query", action="list", total=True)["total"] == len(done) + 2
    assert [local(done[f"{name} Sun"]["closed_at"], "%H:%M %Z") for name in ("early", "late")] == [
        sunday_early,
        sunday_late,
    ]
    assert local(done["report Fri"]["closed_at"]) == "Mon 09:00"
    assert [
        (it["trigger_condition"], local(it["created_at"]), it["status"]) for it in fleet.items("escalation_query")[::-1]
    ] == [
        ("blocked", "Thu 00:30", "acknowledged"),
        ("unacknowledged", "Thu 01:30", "acknowledged"),
        ("deadline_approaching", "Sun 11:30", "expired"),
        ("deadline_missed", "Sun 12:00", "acknowledged"),
    ]
    assert [(kind, local(at)) for who, kind, at in read if who == "human"] == [
        ("escalation", "Thu 00:30"),
        ("escalation", "Thu 01:30"),
        ("reminder", "Fri 00:30"),
        ("reminder", "Sat 00:30"),
        ("reminder", "Sun 00:30"),
        ("escalation", "Sun 11:30"),
        ("escalation", "Sun 12:00"),
        ("reminder", "Mon 01:30" if season == "spring" else "Sun 23:30"),
    ]
    assert [[who for who, _, _ in read].count(name) for name in ("owl", "clerk", "idler")] == [14, 1, 3]
