"""Handoffs, agents' outputs, and contradictions between them."""

from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.store.columns import (
    INTEGER,
    JSON,
    TEXT,
    TIME,
    Stored,
    column,
    partial_index,
    reference,
    serial,
    table_of,
)


class _JsonInText(sa.TypeDecorator[Any]):
    """SQLite would turn a bare number in a JSON column into one of its own."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return None if value is None else orjson.loads(value)


_ANY_JSON = JSON.with_variant(_JsonInText(), "sqlite")


class Handoff(Stored, table=True):
    __tablename__ = "handoffs"
    __table_args__ = (
        partial_index("ix_handoffs_pending", "task_id", where="status = 'pending'", unique=True),
        sa.Index("ix_handoffs_task", "task_id", "id"),
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    from_agent: str = column(TEXT)
    to_agent: str = column(TEXT)
    # pending, accepted, rejected, or superseded when the task moved on without an answer.
    status: str = column(TEXT, default="pending")
    created_at: datetime = column(TIME)
    answered_at: datetime | None = column(TIME, null=True)
    reason: str | None = column(TEXT, null=True)
    done: list[str] = column(JSON, default=[])
    not_done: list[str] = column(JSON, default=[])
    decisions: list[str] = column(JSON, default=[])
    constraints: list[str] = column(JSON, default=[])
    next_action: str | None = column(TEXT, null=True)
    # The run whose start accepted it. It may still be rejected during that run.
    run_id: int | None = column(INTEGER, null=True)


class Output(Stored, table=True):
    """An agent's latest value for a key."""

    __tablename__ = "outputs"
    __table_args__ = (
        partial_index("ix_outputs_task", "task_id", "key", "agent_id", where="task_id IS NOT NULL", unique=True),
        partial_index("ix_outputs_board", "key", "agent_id", where="task_id IS NULL", unique=True),
    )

    id: int = serial()
    task_id: int | None = reference("tasks.id", null=True)
    key: str = column(TEXT)
    agent_id: str = column(TEXT)
    updated_at: datetime = column(TIME)
    value: Any = column(_ANY_JSON)
    # What a resolution put in its place, until the agent records something new.
    accepted_value: Any | None = column(_ANY_JSON, null=True)


class Contradiction(Stored, table=True):
    __tablename__ = "contradictions"
    __table_args__ = (
        partial_index("ix_contradictions_task", "task_id", "key", where="status = 'open'", unique=True),
        sa.Index("ix_contradictions_history", "task_id", "id"),
        partial_index("ix_contradictions_board", "key", where="status = 'open' AND task_id IS NULL", unique=True),
    )

    id: int = serial()
    task_id: int | None = reference("tasks.id", null=True)
    key: str = column(TEXT)
    # open, resolved or agreed.
    status: str = column(TEXT, default="open")
    escalation_id: int | None = column(INTEGER, null=True)
    created_at: datetime = column(TIME)
    resolved_at: datetime | None = column(TIME, null=True)
    resolved_by: str | None = column(TEXT, null=True)
    note: str | None = column(TEXT, null=True)
    # Each agent's value.
    outputs: dict[str, Any] = column(JSON)
    accepted_value: Any | None = column(_ANY_JSON, null=True)


handoffs = table_of(Handoff)
outputs = table_of(Output)
contradictions = table_of(Contradiction)
