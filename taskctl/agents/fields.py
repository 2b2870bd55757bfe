"""The fields of an agent, as people type them."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from taskctl.formats.inputs import Flags, Input, optional, required
from taskctl.formats.times import parse_clock, weekday_number
from taskctl.formats.values import AgentId, Capabilities, Count, Name, Zone, one_of

_DAY_SETS = {"weekdays": "mon-fri", "weekends": "sat-sun", "all": "sun-sat", "daily": "sun-sat"}


def _clock(typed: str) -> str:
    return "00:00" if typed.strip() in ("24", "24:00", "24:00:00") else parse_clock(typed).strftime("%H:%M")


def _day(word: str) -> int:
    number = int(word) % 7 if word in tuple("01234567") else weekday_number(word)
    if number is None:
        raise ValueError(f"{word[:60]!r} is not a day; use names such as mon-fri, or numbers with 0 for Sunday")
    return number


def _days(typed: object) -> list[int]:
    words = ",".join(map(str, typed)) if isinstance(typed, list) else str(typed)
    days = set()
    for part in re.split(r"[,;\s]+", re.sub(r" ?- ?", "-", words[:1000].lower().strip())):
        first, dash, last = _DAY_SETS.get(part, part).partition("-")
        start, end = _day(first), _day(last if dash else first)
        length = 7 if (first, last) == ("0", "7") else (end - start) % 7 + 1
        days |= {(start + step) % 7 for step in range(length)}
    return sorted(days)


ClockTime = Annotated[str, AfterValidator(_clock)]
Days = Annotated[list[int], BeforeValidator(_days)]
AgentStatus = Annotated[str, one_of("available", "busy", "off_duty", "observation", "maintenance")]


class Availability(Input):
    agent_id: AgentId = required("The agent; created if new")
    display_name: Annotated[Name | None, Flags("--name")] = optional("How people know it")
    working_hours_start: Annotated[ClockTime | None, Flags("--start")] = optional("Such as 09:00")
    working_hours_end: Annotated[ClockTime | None, Flags("--end")] = optional("Such as 17:00; may be past midnight")
    working_days: Annotated[Days | None, Flags("--days")] = optional("Such as mon-fri; 0 is Sunday")
    timezone: Annotated[Zone | None, Flags("--tz")] = optional("The zone of its hours; default: the board's")
    after_hours_capable: bool = optional("Gets work outside its hours too", False)
    max_concurrent_tasks: Annotated[Count, Field(ge=1, le=10_000), Flags("--slots")] = optional("Tasks at once", 1)
    capabilities: Annotated[Capabilities, Flags("--capability")] = optional("What tasks may require of it", [])
    reports_to: AgentId | None = optional("Whom its escalations climb to")
    transport: Name | None = optional("A transport in the scheduler's config.toml; default: default")
    max_runs_per_hour: Annotated[Count, Field(ge=1)] | None = optional("A cap on its claims")
