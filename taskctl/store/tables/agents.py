"""The registry of agents."""

from datetime import datetime
from typing import Any

from taskctl.store.columns import (
    BOOLEAN,
    INTEGER,
    JSON,
    TEXT,
    TIME,
    Stored,
    column,
    table_of,
)


class Agent(Stored, table=True):
    __tablename__ = "agents"

    agent_id: str = column(TEXT, primary_key=True)
    display_name: str | None = column(TEXT, null=True)
    role: str | None = column(TEXT, null=True)
    channel: str | None = column(TEXT, null=True)
    current_status: str = column(TEXT, default="available")
    current_task_id: int | None = column(INTEGER, null=True)
    working_hours_start: str | None = column(TEXT, null=True)
    working_hours_end: str | None = column(TEXT, null=True)
    working_days: list[int] | None = column(JSON, null=True)
    timezone: str | None = column(TEXT, null=True)
    after_hours_capable: bool = column(BOOLEAN, default=False)
    max_concurrent_tasks: int = column(INTEGER, default=1)
    capabilities: list[str] = column(JSON, default=[])
    reports_to: str | None = column(TEXT, null=True)
    transport: str | None = column(TEXT, null=True)
    max_runs_per_hour: int | None = column(INTEGER, null=True)
    last_heartbeat: datetime | None = column(TIME, null=True)
    last_seen_at: datetime | None = column(TIME, null=True)
    timed_out_at: datetime | None = column(TIME, null=True)
    # A rate-limited agent gets no work until then.
    paused_until: datetime | None = column(TIME, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


agents = table_of(Agent)
