"""The registry of agents."""

from datetime import datetime
from typing import Any

from taskctl.store import rows
from taskctl.store.columns import (
    BOOLEAN,
    INTEGER,
    JSON,
    TEXT,
    TIME,
    Stored,
    column,
    typed_table_of,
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
    # An agent in trouble gets no work until then, and afterwards one task at a time.
    paused_until: datetime | None = column(TIME, null=True)
    # One of `liveness.TROUBLES`, until a run succeeds. The note holds its program's last words.
    trouble: str | None = column(TEXT, null=True)
    trouble_note: str | None = column(TEXT, null=True)
    trouble_since: datetime | None = column(TIME, null=True)
    # When the person is to be told. Null once they have been.
    trouble_alert_at: datetime | None = column(TIME, null=True)
    # How often this trouble has paused it.
    pauses: int = column(INTEGER, default=0)
    # Its workers' runs that have failed since the last success, in the order in which they ended.
    failed_runs: list[int] | None = column(JSON, null=True)
    # The tasks of each earlier streak of failures that may have been their own fault.
    suspect_tasks: list[list[int]] | None = column(JSON, null=True)
    created_at: datetime = column(TIME)
    updated_at: datetime = column(TIME)
    metadata_: dict[str, Any] = column(JSON, name="metadata", default={})


agents = typed_table_of(Agent, rows.Agent)
