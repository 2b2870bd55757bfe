"""The core rows as types that mypy checks. Written from the models by `python -m scripts.rows`."""

from datetime import datetime
from typing import TypedDict


class Task(TypedDict):
    id: int
    uuid: str
    title: str
    status: str
    priority: int
    original_priority: int
    category: str
    created_by_agent: str
    assigned_to_agent: str | None
    assigned_at: datetime | None
    deadline: datetime | None
    not_before: datetime | None
    estimated_minutes: int | None
    actual_minutes: int
    external_ref_type: str | None
    external_ref_id: str | None
    after_hours_auth: bool
    parent_task_id: int | None
    tags: list[str]
    requires: list[str]
    check: str | None
    triage: bool
    untrusted: bool
    idempotency_key: str | None
    escalation_level: int
    created_at: datetime
    updated_at: datetime
    status_changed_at: datetime
    closed_at: datetime | None
    last_activity_at: datetime
    waiting_since: datetime
    unblocks_itself: bool
    project: str | None
    reviewer: str | None
    branch: str | None
    landed_commit: str | None
    status_note: str | None
    description: str | None
    metadata: dict[str, object]


class Run(TypedDict):
    id: int
    task_id: int
    agent_id: str
    ordinal: int
    counted: bool
    worker_id: str | None
    slot: int | None
    previous_assignee: str | None
    started_at: datetime
    lease_seconds: int | None
    lease_expires_at: datetime | None
    time_limit_at: datetime | None
    ended_at: datetime | None
    ended_by: str | None
    outcome: str | None
    exit_code: int | None
    output: str | None
    role: str
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    model: str | None
    session_id: str | None
    commit: str | None
    unseen_updates: list[str] | None
    refused_calls: list[str] | None
    allowance_usd: float | None
    stopped_by_budget: int | None


class Agent(TypedDict):
    agent_id: str
    display_name: str | None
    role: str | None
    channel: str | None
    current_status: str
    current_task_id: int | None
    working_hours_start: str | None
    working_hours_end: str | None
    working_days: list[int] | None
    timezone: str | None
    after_hours_capable: bool
    max_concurrent_tasks: int
    capabilities: list[str]
    reports_to: str | None
    transport: str | None
    max_runs_per_hour: int | None
    last_heartbeat: datetime | None
    last_seen_at: datetime | None
    timed_out_at: datetime | None
    paused_until: datetime | None
    trouble: str | None
    trouble_note: str | None
    trouble_since: datetime | None
    trouble_alert_at: datetime | None
    pauses: int
    failed_runs: list[int] | None
    suspect_tasks: list[list[int]] | None
    created_at: datetime
    updated_at: datetime
    metadata: dict[str, object]


class Escalation(TypedDict):
    id: int
    task_id: int | None
    rule_id: int | None
    trigger_condition: str
    from_agent: str | None
    to_agent: str
    status: str
    priority: int
    urgent: bool
    times_sent: int
    created_at: datetime
    notified_at: datetime | None
    due_at: datetime | None
    cause_since: datetime | None
    superseded_by: int | None
    responded_by: str | None
    response_at: datetime | None
    response_received: str | None
    reason: str
    message_sent: str
    cause: str | None
    options: list[str] | None


class Message(TypedDict):
    id: int
    recipient: str
    kind: str
    status: str
    urgent: bool
    interrupts: bool
    attempts: int
    created_at: datetime
    due_at: datetime
    finished_at: datetime | None
    turn_until: datetime | None
    last_error: str | None
    subject: dict[str, object]
    text: str


class Budget(TypedDict):
    id: int
    scope: str
    task_id: int | None
    per: str
    usd: float | None
    tokens: int | None
    spent_usd: float
    spent_tokens: int
    runs_without_cost: int
    period_end: datetime | None
    held_until: datetime | None
    created_at: datetime
    updated_at: datetime
