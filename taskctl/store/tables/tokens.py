"""Bearer tokens for the HTTP API."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.store.columns import (
    NEVER_REUSE_IDS,
    TEXT,
    TIME,
    Stored,
    column,
    serial,
    table_of,
)


class Token(Stored, table=True):
    __tablename__ = "tokens"
    __table_args__ = (
        sa.Index("ix_tokens_hash", "token_hash", unique=True),
        NEVER_REUSE_IDS,
    )

    id: int = serial()
    agent_id: str = column(TEXT)
    name: str | None = column(TEXT, null=True)
    token_hash: str = column(TEXT)
    created_at: datetime = column(TIME)
    revoked_at: datetime | None = column(TIME, null=True)


tokens = table_of(Token)
