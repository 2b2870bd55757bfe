"""Finished work on its way to done, and where each task's worktree is."""

from datetime import datetime

import sqlalchemy as sa

from taskctl.store.columns import INTEGER, TEXT, TIME, Stored, column, partial_index, reference, serial, table_of


class Review(Stored, table=True):
    """One version of a task's work. A task is in review exactly while it has one that has not ended."""

    __tablename__ = "reviews"
    __table_args__ = (
        partial_index("ix_reviews_open", "task_id", where="ended_at IS NULL", unique=True),
        sa.Index("ix_reviews_task", "task_id", "id"),
        partial_index("ix_reviews_landing", "landing_clone", where="landing_clone IS NOT NULL"),
    )

    id: int = serial()
    task_id: int = reference("tasks.id")
    # Open: submitted (not yet committed), pending (with its reviewer), approved (waiting to land).
    # Ended: landed, accepted (nothing to land), rejected, returned (it could not land), withdrawn.
    status: str = column(TEXT)
    author: str = column(TEXT)
    reviewer: str | None = column(TEXT, null=True)
    commit: str | None = column(TEXT, null=True)
    files: int | None = column(INTEGER, null=True)
    insertions: int | None = column(INTEGER, null=True)
    deletions: int | None = column(INTEGER, null=True)
    created_at: datetime = column(TIME)
    # When its reviewer was last told of it.
    asked_at: datetime | None = column(TIME, null=True)
    # How often an agent has been woken for it.
    wakes: int = column(INTEGER, default=0)
    decided_by: str | None = column(TEXT, null=True)
    ended_at: datetime | None = column(TIME, null=True)
    landed_on: str | None = column(TEXT, null=True)
    # Set from just before that clone moves the landing branch until the board knows whether it did.
    landing_clone: str | None = column(TEXT, null=True)
    # The commit, itself failing the check, that this work does not fix.
    tried_on: str | None = column(TEXT, null=True)
    # What keeps it from landing, through no fault of its own.
    waiting: str | None = column(TEXT, null=True)
    check_result: str | None = column(TEXT, null=True)
    summary: str | None = column(TEXT, null=True)
    # The reviewer's words, or why it could not land.
    reason: str | None = column(TEXT, null=True)


class Worktree(Stored, table=True):
    __tablename__ = "worktrees"

    task_id: int = reference("tasks.id", primary_key=True)
    # The clone where the task was last worked on, which alone can commit what was left there.
    clone: str = column(TEXT)


reviews = table_of(Review)
worktrees = table_of(Worktree)
