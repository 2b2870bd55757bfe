"""The settings that live in the database and hold for the whole board."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from taskctl.config.permissions import ALIASES, GROUPS
from taskctl.formats.inputs import Input, optional
from taskctl.formats.times import parse_clock
from taskctl.formats.values import AgentId, Count, Minutes, one_of, split_commas

Grants = Annotated[
    list[Annotated[str, one_of(*ALIASES, *GROUPS)]],
    BeforeValidator(split_commas),
    AfterValidator(lambda names: list(dict.fromkeys(names))),
]
AtLeastOne = Field(ge=1)


def _unless_off(typed: object) -> object:
    return None if typed is False or str(typed).strip().lower() in ("", "none", "null", "off") else typed


def _time_of_day(typed: str) -> str:
    return "00:00" if typed.strip() == "24:00" else parse_clock(typed).strftime("%H:%M")


def _daily_span(typed: str) -> str:
    ends = re.split("[-–—]| to ", typed)
    if len(ends) != 2:
        raise ValueError("should be two times of day, such as 22:00-07:00, or none")
    start, end = map(_time_of_day, ends)
    if start == end:
        raise ValueError("should not start and end at the same time")
    return f"{start}-{end}"


TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]
DailySpan = Annotated[str, AfterValidator(_daily_span)]


class SchedulerSettings(Input):
    agent_id: AgentId = optional("The agent asked to find a person when no transport reaches one", "scheduler")
    check_interval_minutes: Annotated[Minutes, AtLeastOne] = optional("The longest gap between cycles", 5)
    stuck_threshold_minutes: Minutes = optional("How long a task may be idle or blocked before it escalates", 30)
    deadline_warning_minutes: Minutes = optional("How long before a deadline the warning comes", 30)
    cleanup_days: Annotated[Count, Field(ge=1, le=36500)] = optional(
        "How long sent messages, events and handled webhook bodies are kept", 30
    )
    dispatch_cooldown_minutes: Minutes = optional("The gap between two offers of one task", 15)
    priority_aging_minutes: Minutes = optional("How long a ready task waits before it rises a level; 0 is off", 60)
    preemption_enabled: bool = optional("Whether a higher priority sends a running task back to todo", True)
    wake_timeout_seconds: Annotated[Count, Field(le=86400)] = optional("How long a cycle waits for a wake command", 120)
    max_dispatch_attempts: Annotated[Count, AtLeastOne] = optional("How often a task is offered to one agent", 3)
    agent_timeout_minutes: Minutes = optional("How long a working agent may be silent", 30)
    max_runs_per_task: Annotated[Count, AtLeastOne] = optional("How often one task may be claimed", 20)
    max_runs_per_hour: Annotated[Count, AtLeastOne] = optional(
        "Claims an hour for an agent with no cap of its own", 2000
    )
    max_spawned_tasks: Count = optional("How many descendants agents may give one task; more wait in triage", 100)


class BoardSettings(Input):
    timezone: str
    paused: bool = False
    quiet_hours: Annotated[DailySpan | None, BeforeValidator(_unless_off)] = optional(
        "When a person gets only urgent alerts, such as 22:00-07:00; or none"
    )
    daily_report: Annotated[TimeOfDay | None, BeforeValidator(_unless_off)] = optional(
        "When the report is sent to a person each day, such as 07:30; or none"
    )
    permissions: dict[str, Grants] = {"*": ["task_ops"], "scheduler": ["full"]}  # noqa: RUF012
    scheduler: SchedulerSettings = Field(default_factory=SchedulerSettings)


@lru_cache(maxsize=8)
def parse_settings(stored: str) -> BoardSettings:
    """Every transaction reads the settings, so equal text is parsed once."""
    return BoardSettings.model_validate_json(stored)
