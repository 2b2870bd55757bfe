"""An agent's working hours."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from taskctl.store.rows import Agent

WORKING_STATUSES = ("available", "busy")


def has_hours(agent: Agent) -> bool:
    return bool(agent["working_hours_start"] or agent["working_hours_end"]) or agent["working_days"] is not None


def within_hours(agent: Agent, moment: datetime, board_zone: ZoneInfo) -> bool:
    """A shift that crosses midnight belongs to the day on which it starts. Equal ends make a 24-hour shift."""
    if not has_hours(agent):
        return True
    local = moment.astimezone(_zone(agent, board_zone))
    start, end = _clock(agent["working_hours_start"]), _clock(agent["working_hours_end"])
    days = range(7) if agent["working_days"] is None else agent["working_days"]
    weekday, clock = local.isoweekday() % 7, local.time()
    if clock >= start:
        return weekday in days and (clock < end or end <= start)
    return end <= start and clock < end and (weekday - 1) % 7 in days


def on_duty(agent: Agent, moment: datetime, board_zone: ZoneInfo) -> bool:
    """Whether it may be given ordinary work at this hour."""
    return agent["after_hours_capable"] or within_hours(agent, moment, board_zone)


def duty_roster(agents: Sequence[Agent], moment: datetime, board_zone: ZoneInfo) -> dict[str, bool]:
    """`on_duty` for each agent. One whose hours this host cannot read is left out, so that it stops no other."""
    roster = {}
    for agent in agents:
        with suppress(KeyError, ValueError):
            roster[agent["agent_id"]] = on_duty(agent, moment, board_zone)
    return roster


def next_shift(agent: Agent, after: datetime, board_zone: ZoneInfo) -> datetime | None:
    zone = _zone(agent, board_zone)
    today = after.astimezone(zone).date()
    for ahead in range(8):
        start = datetime.combine(today + timedelta(days=ahead), _clock(agent["working_hours_start"]), zone)
        if start.astimezone(UTC) > after and within_hours(agent, start.astimezone(UTC), board_zone):
            return start.astimezone(UTC)
    return None


def _zone(agent: Agent, board_zone: ZoneInfo) -> ZoneInfo:
    return ZoneInfo(agent["timezone"]) if agent["timezone"] else board_zone


def _clock(stored: str | None) -> time:
    return time.fromisoformat(stored) if stored else time()


def is_away(agent: Agent) -> bool:
    """Whether its status holds back messages that can wait."""
    return agent["current_status"] in ("off_duty", "maintenance")
